"""Decides how much of a cluster must be read to plan a request.

The narrowest read is a "confined" one, made for certain PVCs (see `sources/confined.py`). The next covers the
pods of one namespace, and the widest covers the whole cluster.
"""

from collections.abc import Mapping

from reconciler.model import kinds
from reconciler.model.kinds import Kind
from reconciler.model.meta import Ref
from reconciler.model.snapshot import ALL_NAMESPACES, Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner import retention
from reconciler.planner.catalog import RULES, names_of, traits_of
from reconciler.planner.claims.surroundings import stands_alone
from reconciler.planner.claims.use import SET_KINDS
from reconciler.planner.request import FixFinding, Purge, Request, Restore, Scale, Tidy, Unfence
from reconciler.steps.base import collecting

_NAMESPACED = frozenset(kind for kind in kinds.KNOWN if kind.namespaced)


def pod_scope(request: Request, volumes: Mapping[str, Volume]) -> str:
    """Return the namespace whose pods matter to this request, or ALL_NAMESPACES if it is not just one.

    Fencing a node, for example, evicts pods of every namespace.
    """
    if traits_of(*names_of(request)).cluster_wide:
        return ALL_NAMESPACES
    places = {place for ref in _subjects(request) for place in _namespaces_of(ref, volumes)}
    if isinstance(request, Restore) and request.namespace:
        places.add(request.namespace)
    return places.pop() if len(places) == 1 else ALL_NAMESPACES


def local_kinds(request: Request) -> frozenset[Kind]:
    """Return the kinds that need to be read only in the request's `pod_scope`, and not cluster-wide."""
    subjects = {ref.kind for ref in _subjects(request)}
    # Whether a PVC is wanted may depend on a Helm release's workloads, or on a clone, in any namespace.
    if kinds.CLAIM.name in subjects:
        return frozenset({kinds.POD})
    # A PVC of any namespace may ask for a PV by name, or be owned by one that is to be destroyed.
    ends_volumes = kinds.VOLUME.name in subjects or (isinstance(request, Scale) and request.destroy_data)
    return _NAMESPACED - {kinds.CLAIM} if ends_volumes else _NAMESPACED


def owns_beyond(snapshot: Snapshot) -> bool:
    """Return whether a PV of the namespace that was read owns something outside that namespace.

    A wider read is then needed, to decide which PVs the plan must retain.
    """
    if not (scope := snapshot.coverage.read.get(kinds.POD.key)):
        return False
    ours = (volume for volume in snapshot.all(Volume) if volume.claim_namespace == scope)
    return any(ref.namespace != scope for volume in ours for ref in collecting(snapshot, volume.ref).removes)


def _subjects(request: Request) -> tuple[Ref, ...]:
    return request.volumes if isinstance(request, Tidy | Restore) else (request.target,)


def _namespaces_of(ref: Ref, volumes: Mapping[str, Volume]) -> set[str]:
    """Return the object's namespaces. For a PV, they are those of its PVC, now and in its note."""
    if ref.kind != kinds.VOLUME.name:
        return {ref.namespace}
    if (volume := volumes.get(ref.name)) is None:
        return set()
    note = volume.retention
    return {volume.claim_namespace, *([note.former_claim.namespace] if note else [])}


def confined_reads(request: Request) -> tuple[Kind, ...]:
    """Return the kinds that a confined read needs for this request, or () if it needs a wider read."""
    confined = traits_of(*names_of(request)).confined
    return (*kinds_needed(request), *retention.READS) if confined else ()


def covers(snapshot: Snapshot, request: Request) -> bool:
    """Return False if the snapshot is a confined read, and a wider one might change this request's plan."""
    if (confines := snapshot.coverage.confines) is None:
        return True
    if request.target.uid not in confines.claims or not confined_reads(request):
        return False
    claim = snapshot.by_uid.get(request.target.uid)
    return not isinstance(claim, Claim) or stands_alone(snapshot, claim)


def kinds_needed(request: Request) -> tuple[Kind, ...]:
    """Return the kinds that this request needs, besides those that every plan does.

    The plans for a workload, and `retention.py`, check for further kinds themselves.
    """
    match request:
        case FixFinding():
            return RULES[request.rule].reads if request.rule in RULES else ()
        case Unfence():
            return (kinds.NODE,)
        case Restore() | Purge():
            return (*SET_KINDS, kinds.NODE)
        case Tidy():
            return retention.READS_TO_LIFT
    own = kinds.kind_of(request.target.api_version, request.target.kind)
    return (own,) if own else ()
