"""Reads live objects for a step's guards, with the manifests that its writes need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import msgspec

from reconciler.executor import lockstep
from reconciler.executor.manifests import Manifest
from reconciler.model.decode import ListMeta, Undecodable, decode_object, decode_page
from reconciler.model.kinds import CLAIM, Kind, kind_of
from reconciler.model.meta import Object, Ref
from reconciler.sources.connection import Connection, Query, at_once
from reconciler.sources.errors import ClusterError, Rejected
from reconciler.sources.listing import MOST_VOLUMES_READ_BY_NAME, list_with
from reconciler.sources.live import list_objects

T = TypeVar("T", bound=Object, covariant=True)
M = TypeVar("M", bound=Object)

# To read more objects than this, list the namespace instead of getting each by name.
MOST_READ_BY_NAME = 4


@dataclass(frozen=True)
class Live(Generic[T]):
    """An object that was just read: decoded for guards, and as a manifest for patches and the audit log."""

    object: T
    manifest: Manifest

    @property
    def pin(self) -> dict[str, str]:
        return {"uid": self.object.uid, "resourceVersion": self.object.metadata.resource_version}


def live_from(reply: bytes, ref: Ref, model: type[M]) -> Live[M]:
    """Return the object in a reply. Raise ClusterError if it cannot be decoded."""
    try:
        found = decode_object(reply)
    except Undecodable as error:
        raise ClusterError(f"{ref} could not be decoded: {error}") from None
    assert isinstance(found, model)
    return Live(found, msgspec.json.decode(reply))


def _kind(ref: Ref) -> Kind:
    return kind_of(ref.api_version, ref.kind) or Kind(ref.group, ref.kind, f"{ref.kind.lower()}s")


def collection_of(ref: Ref) -> str:
    return _kind(ref).path(ref.api_version, ref.namespace)


def path_of(ref: Ref) -> str:
    return f"{collection_of(ref)}/{ref.name}"


def _version(kind: Kind) -> str:
    return f"{kind.group}/v1".lstrip("/")


class _Manifests(msgspec.Struct):
    items: list[Manifest] | None = None


class Reader:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def named(self, ref: Ref, model: type[M]) -> Live[M] | None:
        """Return the object that now has this name, whatever its UID, or None.

        Plans that run together share their reads of PVCs.
        """
        if ref.kind != CLAIM.name:
            return self._named(ref, model)

        def read(refs: Sequence[Ref]) -> Sequence[Live[M] | None]:
            found = self.each_named(refs, model)
            return [found.get(each.name) for each in refs]

        return lockstep.shared(("claims-by-name", ref.namespace), read, ref)

    def _named(self, ref: Ref, model: type[M]) -> Live[M] | None:
        try:
            reply = self.connection.get(path_of(ref))
        except Rejected as error:
            # A 404 from a proxy, or for an API that is no longer served, does not prove that the object is
            # gone.
            if error.status == 404 and error.object_name == ref.name:
                return None
            raise
        return live_from(reply, ref, model)

    def get(self, ref: Ref, model: type[M]) -> Live[M] | None:
        """Return the object with this name and UID, or None. One recreated under the name counts as gone."""
        live = self.named(ref, model)
        return live if live and live.object.uid == ref.uid else None

    def each_named(self, refs: Iterable[Ref], model: type[M]) -> dict[str, Live[M]]:
        """Return the objects that now have these names, by name. All must be of one kind and namespace."""
        by_name = {ref.name: ref for ref in refs}
        first = next(iter(by_name.values()), None)
        found: Iterable[Live[M] | None]
        if first and len(by_name) > (MOST_READ_BY_NAME if first.namespace else MOST_VOLUMES_READ_BY_NAME):
            found = self.every(_kind(first), model, first.namespace)
        else:
            found = at_once(partial(self._named, model=model), tuple(by_name.values()))
        return {live.object.name: live for live in found if live and live.object.name in by_name}

    def all_named(self, refs: Sequence[Ref], model: type[M]) -> dict[tuple[str, str], Live[M]]:
        """Return the objects that now have these names, by (namespace, name).

        All are of one built-in kind.
        """
        found: Iterable[Live[M] | None]
        if len(refs) > MOST_VOLUMES_READ_BY_NAME:
            namespace, *others = {ref.namespace for ref in refs}
            found = self.every(_kind(refs[0]), model, "" if others else namespace)
        else:
            found = at_once(partial(self._named, model=model), refs)
        return {(live.object.namespace, live.object.name): live for live in found if live}

    def every(self, kind: Kind, model: type[M], namespace: str) -> Sequence[Live[M]]:
        """List a built-in kind, with the whole manifests that writes need."""
        manifests: dict[str, Manifest] = {}

        def decode(kind: Kind, api_version: str, body: bytes) -> tuple[list[Object], ListMeta]:
            objects, meta = decode_page(kind, api_version, body)
            whole = msgspec.json.decode(body, type=_Manifests).items or []
            header = {"apiVersion": api_version, "kind": kind.name}
            manifests.update((item.uid, header | each) for item, each in zip(objects, whole, strict=True))
            return objects, meta

        listed = list_with(decode, self.connection, kind, _version(kind), namespace, {}).objects
        return [Live(item, manifests[item.uid]) for item in listed if isinstance(item, model)]

    def list(self, kind: Kind, model: type[M], namespace: str, **query: Query) -> list[M]:
        listed = list_objects(self.connection, kind, _version(kind), namespace, **query)
        return [item for item in listed if isinstance(item, model)]
