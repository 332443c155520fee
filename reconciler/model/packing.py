"""Stores a snapshot as small compressed shards, so that a change rewrites little and a page loads little.

A shard contains up to about SHARD_SIZE objects of one kind and namespace. Only the model's own fields are
stored, and they include no Secret and no environment value.
"""

import hashlib
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from reconciler.model import kinds
from reconciler.model.autoscaler import Autoscaler
from reconciler.model.budget import Budget
from reconciler.model.custom import CustomResource
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object
from reconciler.model.namespace import Namespace
from reconciler.model.node import Node
from reconciler.model.pod import Pod
from reconciler.model.podgroup import PodGroup
from reconciler.model.revision import Revision
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Attachment, Claim, Volume
from reconciler.model.workload import Workload

# The first byte of every blob. A later format takes the next number, and must still read this one.
FORMAT = b"\x01"
SHARD_SIZE = 32

_MODELS: dict[str, type[Object]] = {
    kinds.POD.key: Pod,
    kinds.NODE.key: Node,
    kinds.NAMESPACE.key: Namespace,
    kinds.CLAIM.key: Claim,
    kinds.VOLUME.key: Volume,
    kinds.ATTACHMENT.key: Attachment,
    kinds.REVISION.key: Revision,
    kinds.DISRUPTION_BUDGET.key: Budget,
    kinds.UNAVAILABLE_BUDGET.key: Budget,
    **{kind.key: Autoscaler for kind in kinds.AUTOSCALERS},
    **{kind.key: PodGroup for kind in kinds.POD_GROUPS},
    **{kind.key: Workload for kind in kinds.WORKLOADS},
}
_NAMESPACE = re.compile(r"[a-z0-9-]{1,63}")


class Cursor(msgspec.Struct, frozen=True):
    """The point from which the watch of one kind resumes."""

    kind: Kind
    api_version: str
    resource_version: str
    # For a large custom kind that was listed only in some namespaces: those namespaces.
    namespaces: frozenset[str] | None = None


@dataclass(frozen=True)
class Mirror:
    """A snapshot, with the cursors needed to bring it up to date. Both dicts are keyed by `Kind.key`."""

    snapshot: Snapshot
    objects: dict[str, list[Object]]
    cursors: dict[str, Cursor] = field(default_factory=dict)
    # The kinds that were updated by a watch, and the last state of the pods and PVs that it saw deleted.
    watched: set[str] = field(default_factory=set)
    departed: list[Pod | Volume] = field(default_factory=list)


class ShardKey(NamedTuple):
    kind: str
    # Empty for objects that belong to no one namespace.
    namespace: str
    bucket: int


class UnknownFormat(ValueError):
    """The blob is damaged, or was written by a later release."""


def mirror_of(snapshot: Snapshot) -> Mirror:
    """Return a Mirror without cursors, for a snapshot that came from a file."""
    objects = defaultdict(list)
    for item in snapshot.objects:
        ref = item.ref
        objects[(kinds.kind_of(ref.api_version, ref.kind) or kinds.CUSTOM).key].append(item)
    return Mirror(snapshot, dict(objects))


def shard_namespace(namespace: str) -> str:
    """Return the namespace, or "" if it is invalid.

    A file may contain names that the database would refuse.
    """
    return namespace if _NAMESPACE.fullmatch(namespace) else ""


def split(kind: str, objects: list[Object]) -> Iterator[tuple[ShardKey, list[Object]]]:
    """Split the objects into shards, keeping their order. A PV is filed under its PVC's namespace."""
    places = defaultdict(list)
    for item in objects:
        places[item.claim_namespace if type(item) is Volume else item.metadata.namespace].append(item)
    for odd in [name for name in places if name != shard_namespace(name)]:
        places[""] += places.pop(odd)
    for namespace, items in places.items():
        # The number of shards is a power of two, so objects move only when the namespace doubles or halves.
        mask = (1 << ((len(items) - 1) // SHARD_SIZE).bit_length()) - 1
        buckets = defaultdict(list)
        for item in items:
            buckets[zlib.crc32(item.metadata.name.encode()) & mask].append(item)
        for number, bucket in buckets.items():
            yield ShardKey(kind, namespace, number), bucket


def reusing(by_uid: dict[str, Object], objects: list[Object]) -> list[Object]:
    """Return the objects with each replaced by its equal in `by_uid`, so that it counts as unchanged."""
    return [known if (known := by_uid.get(each.metadata.uid)) == each else each for each in objects]


def in_stored_order(shard: list[Object]) -> list[Object]:
    """Return the shard sorted by UID, so that the same objects always give the same digest."""
    return sorted(shard, key=attrgetter("metadata.uid"))


def digest_of(encoded: bytes) -> str:
    return hashlib.sha256(encoded).hexdigest()[:32]


def pack(encoded: bytes) -> bytes:
    return FORMAT + zlib.compress(encoded, 1)


def unpack(blob: bytes, shape: Any) -> Any:
    if blob[:1] != FORMAT:
        raise UnknownFormat("it was stored in a format that this release does not know")
    try:
        return _decoder(shape).decode(zlib.decompress(blob[1:]))
    except (zlib.error, msgspec.DecodeError) as error:
        raise UnknownFormat(f"it is damaged: {error}") from None


def unpack_objects(kind: str, blob: bytes) -> list[Object]:
    objects: list[Object] = unpack(blob, list[_MODELS.get(kind, CustomResource)])  # type: ignore[misc]
    return objects


@cache
def model_fingerprint() -> str:
    """Return a hash of the model's schema. It changes with a new field, which older shards would lack."""
    return digest_of(msgspec.json.encode(msgspec.json.schema_components([*_MODELS.values(), CustomResource])))


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)
