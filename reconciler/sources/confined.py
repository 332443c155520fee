"""A live read for some PVCs alone, whose cost does not grow with the rest of the cluster."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.meta import Object, Ref
from reconciler.model.policy import Policy
from reconciler.model.snapshot import SOME_NAMESPACES, Confines, Snapshot
from reconciler.model.storage import Claim
from reconciler.sources.connection import Connection
from reconciler.sources.discovery import Discovery
from reconciler.sources.listing import Listing, list_kind
from reconciler.sources.live import read_snapshot

# A PVC is cloned into another namespace by CDI, or under a ReferenceGrant. Neither works without its API.
_CLONING_GROUPS = ("cdi.kubevirt.io", "gateway.networking.k8s.io")


def read_confined(
    connection: Connection, policy: Policy, claims: Collection[Ref], only: Iterable[Kind]
) -> Snapshot:
    """Their namespaces, their own PVs and the custom kinds, in the order of safety rule 2."""
    namespaces = sorted({claim.namespace for claim in claims})
    confines = Confines(frozenset(namespaces), frozenset(claim.uid for claim in claims))
    groups = Discovery(connection).groups
    # With no answer from discovery, either may be there.
    clones_cross = "apps" not in groups or any(group in groups for group in _CLONING_GROUPS)
    names = {kinds.NAMESPACE: namespaces, kinds.VOLUME: []}
    narrowed = set()

    def fetch(connection: Connection, kind: Kind, api_version: str, _namespace: str) -> Listing:
        if kind in names:
            selectors = (f"metadata.name={name}" for name in names[kind])
            parts = [list_kind(connection, kind, api_version, fieldSelector=each) for each in selectors]
            narrowed.add(kind.key)
        elif kind in kinds.KNOWN and kind.namespaced and not (kind == kinds.CLAIM and clones_cross):
            parts = [list_kind(connection, kind, api_version, namespace) for namespace in namespaces]
            narrowed.add(kind.key)
        else:
            parts = [list_kind(connection, kind, api_version)]
        objects = [item for part in parts for item in part.objects]
        if kind == kinds.CLAIM:
            names[kinds.VOLUME] = _volume_names(objects, confines)
        return Listing(objects, "")

    within = namespaces[0] if len(namespaces) == 1 else ""
    snapshot = read_snapshot(connection, policy, pods_in=within, only=only, fetch=fetch)
    read = {key: SOME_NAMESPACES if key in narrowed else was for key, was in snapshot.coverage.read.items()}
    return Snapshot(snapshot.objects, replace(snapshot.coverage, read=read, confines=confines))


def _volume_names(objects: list[Object], confines: Confines) -> list[str]:
    claims = (item for item in objects if isinstance(item, Claim) and item.uid in confines.claims)
    return sorted({claim.spec.volume_name for claim in claims} - {""})
