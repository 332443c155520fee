"""Confines a live read to certain PVCs, so that its cost does not grow with the rest of the cluster.

Such a read covers the PVCs' namespaces, their own PVs and the custom kinds.
"""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Ref
from reconciler.model.snapshot import ALL_NAMESPACES, SOME_NAMESPACES, Confines, Coverage
from reconciler.model.storage import Claim
from reconciler.sources.connection import Connection, at_once
from reconciler.sources.listing import MOST_VOLUMES_READ_BY_NAME, Fetch, Listing, list_kind

# A PVC can be cloned from another namespace only by CDI or under a ReferenceGrant. If either API is served,
# the PVCs of all namespaces are read.
_CLONING_GROUPS = ("cdi.kubevirt.io", "gateway.networking.k8s.io")

# Fetches the objects of a cluster-wide kind that have these names, given the kind and its API version.
FetchNamed = Callable[[Connection, Kind, str, list[str]], list[Object]]


class Confinement:
    """Narrows each list of one read to what the given PVCs need. The PVCs must be fetched before the PVs."""

    def __init__(
        self, claims: Collection[Ref], api_groups: Collection[str], fetch: Fetch, fetch_named: FetchNamed
    ) -> None:
        self._namespaces = sorted({claim.namespace for claim in claims})
        self._confines = Confines(frozenset(self._namespaces), frozenset(claim.uid for claim in claims))
        # Every cluster has `apps`. Without it, discovery failed, and either group may be served.
        self._clones_cross = "apps" not in api_groups or any(g in api_groups for g in _CLONING_GROUPS)
        self._fetch, self._fetch_named = fetch, fetch_named
        self._names = {kinds.NAMESPACE: self._namespaces, kinds.VOLUME: []}
        self._narrowed: set[str] = set()
        self.only_namespace = self._namespaces[0] if len(self._namespaces) == 1 else ALL_NAMESPACES

    def fetch(self, connection: Connection, kind: Kind, api_version: str, _namespace: str) -> Listing:
        if kind in self._names:
            objects = self._fetch_named(connection, kind, api_version, self._names[kind])
            self._narrowed.add(kind.key)
        elif kind in kinds.KNOWN and kind.namespaced and not (kind == kinds.CLAIM and self._clones_cross):
            parts = at_once(lambda place: self._fetch(connection, kind, api_version, place), self._namespaces)
            objects = [item for part in parts for item in part.objects]
            self._narrowed.add(kind.key)
        else:
            objects = self._fetch(connection, kind, api_version, ALL_NAMESPACES).objects
        if kind == kinds.CLAIM:
            ours = (each for each in objects if isinstance(each, Claim) and each.uid in self._confines.claims)
            self._names[kinds.VOLUME] = sorted({claim.spec.volume_name for claim in ours} - {""})
        return Listing(objects, "")

    def recorded_in(self, coverage: Coverage) -> Coverage:
        """Return the coverage, changed to say which kinds were read only for these PVCs."""
        read = {key: SOME_NAMESPACES if key in self._narrowed else was for key, was in coverage.read.items()}
        return replace(coverage, read=read, confines=self._confines)


def list_named(connection: Connection, kind: Kind, api_version: str, names: list[str]) -> list[Object]:
    """Return the objects with these names. It lists them, as a read-only role may not `get` them."""
    if len(names) > MOST_VOLUMES_READ_BY_NAME:
        wanted = set(names)
        return [item for item in list_kind(connection, kind, api_version).objects if item.name in wanted]
    selectors = [f"metadata.name={name}" for name in names]
    parts = at_once(lambda each: list_kind(connection, kind, api_version, fieldSelector=each), selectors)
    return [item for part in parts for item in part.objects]
