"""Stores each cluster's last snapshot in the database, and loads all or part of it.

A snapshot is split into shards by kind and namespace, so that a read rewrites only the shards that changed.
"""

import contextlib
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime

import msgspec
from django.db.models import Q

from fleet.models import Cluster, Shard
from fleet.services.core import rows
from fleet.services.core.errors import Refused
from fleet.services.inventory import read_cache
from reconciler.model import kinds, packing
from reconciler.model.deployers import DEPLOYER_KINDS, DEPLOYERS
from reconciler.model.keys import Key
from reconciler.model.kinds import Kind
from reconciler.model.memo import Remembering
from reconciler.model.meta import Object
from reconciler.model.packing import Cursor, Mirror, ShardKey, UnknownFormat
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Coverage, Snapshot, grouped
from reconciler.sources.known_lists import KnownLists
from reconciler.sources.listing import Listing

logger = logging.getLogger(__name__)

# The header is stored as a shard too, so that one query returns it and the objects from the same read.
_HEADER = ShardKey("", "", 0)


class Header(msgspec.Struct, frozen=True):
    coverage: Coverage
    cursors: dict[str, Cursor]
    # When every kind is next listed in full, as a check on the watches.
    list_after: datetime
    # A watch can resume only if both still match: cursors are invalid in another cluster, and stored objects
    # lack any fields that the model has gained.
    identity: str
    fingerprint: str


@dataclass(frozen=True)
class Resumed:
    header: Header
    objects: dict[str, list[Object]]
    shards: dict[ShardKey, list[Object]]
    # The id and the digest of each shard's row.
    rows: dict[ShardKey, tuple[int, str]]
    # This worker's last read, which may be older than the stored one.
    earlier: Remembering | None


@dataclass
class Changes:
    written: list[Shard] = field(default_factory=list)
    removed: list[int] = field(default_factory=list)
    # Every shard as it will then be stored.
    decoded: read_cache.Decoded = field(default_factory=dict)


def load(cluster: Cluster, namespace: str = "", *, pods_in: str = "", only: Kind | None = None) -> Snapshot:
    """Return the stored snapshot. It may be out of date, so never make a plan to apply from it.

    `namespace` limits every kind except nodes to that namespace, `pods_in` limits only pods, and `only` loads
    a single kind.
    """
    wanted, scopes = Q(), {}
    if namespace:
        whole = Q(namespace="", kind__in=[_HEADER.kind, kinds.NODE.key])
        wanted = whole | Q(namespace=packing.shard_namespace(namespace))
        scopes = {kind.key: namespace for kind in (*kinds.KNOWN, kinds.CUSTOM) if kind != kinds.NODE}
    elif pods_in:
        wanted = ~Q(kind=kinds.POD.key) | Q(namespace=packing.shard_namespace(pods_in))
        scopes = {kinds.POD.key: pods_in}
    blobs = _blobs(cluster, wanted & Q(kind__in=[_HEADER.kind, only.key]) if only else wanted)
    if _HEADER not in blobs:
        raise Refused("cluster-not-read", f"{cluster} has not been read yet. Try again after its first read.")
    try:
        coverage = packing.unpack(blobs.pop(_HEADER), Header).coverage
        objects = [item for key, blob in blobs.items() for item in packing.unpack_objects(key.kind, blob)]
    except UnknownFormat as error:
        _rewrite_at_next_read(cluster)
        raise Refused(
            "cluster-not-read",
            f"The stored snapshot of {cluster} cannot be used, as {error}. Read the cluster again.",
        ) from None
    read = {
        key: scope or scopes.get(key, scope)
        for key, scope in _kinds_read(coverage).items()
        if not only or key == only.key
    }
    return Snapshot(objects, msgspec.structs.replace(coverage, read=read))


def deployers(cluster: Cluster) -> list[Object]:
    """Return the stored Argo CD and Flux objects of every namespace. A shard that is damaged is left out."""
    # A dump keeps all of its custom resources under one kind.
    wanted = Q(kind__in=[kinds.CUSTOM.key, *(kind.key for kind in DEPLOYER_KINDS)])
    found = []
    for key, blob in _blobs(cluster, wanted).items():
        with contextlib.suppress(UnknownFormat):
            found += packing.unpack_objects(key.kind, blob)
    return [each for each in found if Key.of(each).type in DEPLOYERS]


def _kinds_read(coverage: Coverage) -> dict[str, str]:
    """Return the kinds that the snapshot covers, each with the namespace that was read.

    Release 0.1.0 read ScaledObjects as ordinary custom resources, so its snapshots list them as neither read
    nor unread.
    """
    key = kinds.SCALED_OBJECT.key
    if kinds.CUSTOM.key not in coverage.read or any(gap.kind == key for gap in coverage.unread):
        return coverage.read
    return {key: coverage.read[kinds.CUSTOM.key]} | coverage.read


def versions(cluster: Cluster) -> dict[str, str]:
    """Return the resourceVersion of each kind as of the stored read."""
    blob = _blobs(cluster, Q(**_HEADER._asdict())).get(_HEADER)
    cursors = packing.unpack(blob, Header).cursors if blob else {}
    return {key: cursor.resource_version for key, cursor in cursors.items()}


def known_pods(cluster: Cluster, namespaces: Collection[str]) -> KnownLists:
    """Return the stored pods of these namespaces, as lists that a watch can bring up to date."""
    known = KnownLists()
    wanted = Q(**_HEADER._asdict()) | Q(kind=kinds.POD.key, namespace__in=namespaces)
    blobs = _blobs(cluster, wanted) if namespaces else {}
    with contextlib.suppress(KeyError, UnknownFormat):
        header: Header = packing.unpack(blobs.pop(_HEADER), Header)
        version = header.cursors[kinds.POD.key].resource_version
        if (header.identity, header.fingerprint) == (cluster.identity, packing.model_fingerprint()):
            pods = (pod for key, blob in blobs.items() for pod in packing.unpack_objects(key.kind, blob))
            for namespace, found in grouped(pods, lambda pod: [pod.namespace]).items():
                known.remember(kinds.POD, namespace, Listing(found, version))
    return known


def resume(cluster: Cluster, now: datetime) -> Resumed | None:
    """Return the stored state from which a watch can resume, or None if a full list is needed."""
    blob = _blobs(cluster, Q(**_HEADER._asdict())).get(_HEADER)
    if blob is None:
        return None
    try:
        header: Header = packing.unpack(blob, Header)
        same = (header.identity, header.fingerprint) == (cluster.identity, packing.model_fingerprint())
        if not same or header.list_after <= now:
            return None
        stored, kept = _rows(cluster), read_cache.take(cluster.pk)
        shards = _decoded({key: row for key, row in stored.items() if key != _HEADER}, kept)
    except UnknownFormat as error:
        logger.warning("Listing again: %s", error, extra={"cluster": cluster.name})
        _rewrite_at_next_read(cluster)
        return None
    if shards is None:
        return None
    objects: dict[str, list[Object]] = defaultdict(list)
    for key, items in shards.items():
        objects[key.kind] += items
    return Resumed(header, dict(objects), shards, stored, kept.snapshot if kept else None)


def _rows(cluster: Cluster) -> dict[ShardKey, tuple[int, str]]:
    columns = Shard.objects.filter(cluster=cluster).values_list(*ShardKey._fields, "pk", "digest")
    return {ShardKey(*row[:3]): row[3:] for row in columns}


def _decoded(
    stored: dict[ShardKey, tuple[int, str]], kept: read_cache.Kept | None
) -> dict[ShardKey, list[Object]] | None:
    """Return the objects of these shards. Only the shards that this worker does not have are loaded.

    Return None if one has been rewritten or removed meanwhile, by a worker that took over the lease. Its
    objects would otherwise be cached under a digest that is not theirs.
    """
    known = kept.shards if kept else {}
    missing = [pk for key, (pk, digest) in stored.items() if (key.kind, digest) not in known]
    loaded = {}
    for batch in rows.batches(missing):
        found = Shard.objects.filter(pk__in=batch).values_list("pk", "digest", "kind", "data")
        for pk, digest, kind, data in found:
            objects = packing.unpack_objects(kind, bytes(data))
            loaded[pk, digest] = packing.reusing(kept.snapshot.by_uid, objects) if kept else objects
    try:
        return {key: known.get((key.kind, row[1])) or loaded[row] for key, row in stored.items()}
    except KeyError:
        return None


def compare(cluster: Cluster, mirror: Mirror, list_after: datetime, resumed: Resumed | None) -> Changes:
    """Return the shards to write and to remove. This writes nothing, so it can run before the transaction."""
    stored = dict(resumed.rows) if resumed else _rows(cluster)
    header = Header(
        mirror.snapshot.coverage, mirror.cursors, list_after, cluster.identity, packing.model_fingerprint()
    )
    changes = Changes()

    def note(key: ShardKey, content: object, unchanged: bool = False) -> str:
        old_digest: str = stored.pop(key, (None, ""))[1]
        if unchanged and old_digest:
            return old_digest
        encoded = msgspec.json.encode(content)
        if (digest := packing.digest_of(encoded)) != old_digest:
            shard = Shard(cluster=cluster, **key._asdict(), digest=digest, data=packing.pack(encoded))
            changes.written.append(shard)
        return digest

    note(_HEADER, header)
    for key, objects in _shards(mirror, resumed):
        # Objects that no event replaced are the same Python objects, so this comparison is quick.
        unchanged = resumed is not None and resumed.shards.get(key) == objects
        ordered = objects if unchanged else packing.in_stored_order(objects)
        changes.decoded[key.kind, note(key, ordered, unchanged)] = ordered
    changes.removed = [pk for pk, _ in stored.values()]
    return changes


def write(changes: Changes) -> None:
    rows.upsert(Shard, changes.written, ["cluster", *ShardKey._fields], ["digest", "data"])
    rows.delete(Shard, changes.removed)


def departed_pods(cluster: Cluster, mirror: Mirror) -> Iterator[Pod]:
    """Yield the pods that have gone since the stored read."""
    yield from (each for each in mirror.departed if isinstance(each, Pod))
    if kinds.POD.key in mirror.watched or mirror.snapshot.gaps([kinds.POD]):
        return
    # Decode one shard at a time, so that the old pods are never all in memory beside the new ones.
    for blob in _blobs(cluster, Q(kind=kinds.POD.key)).values():
        try:
            pods: list[Pod] = packing.unpack(blob, list[Pod])
        except UnknownFormat:
            continue
        yield from (pod for pod in pods if pod.uid not in mirror.snapshot.by_uid)


def _rewrite_at_next_read(cluster: Cluster) -> None:
    """Clear the stored digests. Otherwise a damaged shard would pass for current, and never be replaced."""
    Shard.objects.filter(cluster=cluster).update(digest="")


def _shards(mirror: Mirror, resumed: Resumed | None) -> Iterator[tuple[ShardKey, list[Object]]]:
    for kind, objects in mirror.objects.items():
        if resumed and objects is resumed.objects.get(kind):
            yield from ((key, items) for key, items in resumed.shards.items() if key.kind == kind)
        else:
            yield from packing.split(kind, objects)


def _blobs(cluster: Cluster, wanted: Q) -> dict[ShardKey, bytes]:
    columns = Shard.objects.filter(wanted, cluster=cluster).values_list(*ShardKey._fields, "data")
    return {ShardKey(*row[:3]): bytes(row[3]) for row in columns}
