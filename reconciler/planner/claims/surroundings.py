"""Decides whether a PVC can be judged and quarantined without reading the whole cluster."""

from reconciler.controllers.reach import Reach
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.declared import may_be_declared_elsewhere
from reconciler.planner.claims.mentions import may_fill_another


def stands_alone(snapshot: Snapshot, claim: Claim) -> bool:
    """Return whether reading the PVC's namespace, its own PV and the custom resources is enough.

    If you add a check that looks at other namespaces, PVs or nodes, return False here for the PVCs it
    affects.
    """
    unseen_owner = any(owner.uid not in snapshot.by_uid for owner in claim.metadata.owner_references)
    if unseen_owner or snapshot.pods_using(claim) or may_be_declared_elsewhere(claim):
        return False
    reach = Reach(snapshot, claim.namespace)
    reach.remove([claim], "")
    reach.follow_all()
    return len(reach.causes) == 1 and not reach.involves_controllers and not may_fill_another(claim)
