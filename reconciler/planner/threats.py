"""Which claims might still be deleted, so that their volumes must not lose Retain (safety rule 8)."""

from reconciler.controllers.garbage import claims_going_with
from reconciler.model import kinds
from reconciler.model.meta import Object
from reconciler.model.phrases import titled
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.risk import claims_at_risk

THREAT_KINDS = (kinds.CLAIM, *kinds.WORKLOADS, kinds.REVISION, kinds.POD, kinds.NODE, kinds.NAMESPACE)


def threats_to(snapshot: Snapshot, claims: list[Claim]) -> dict[str, str]:
    """Claim UID to the reason why it might still be deleted."""
    namespaces = {claim.namespace for claim in claims}
    dangers = {
        claim.uid: f"{titled(workload)} may yet delete claim {claim.name}"
        for workload in snapshot.all(Workload)
        if workload.namespace in namespaces
        for claim in claims_at_risk(snapshot, workload)
    }
    leaving = [pod for pod in snapshot.all(Pod) if _leaving(snapshot, pod)]
    dangers |= {
        c.uid: f"claim {c.name} goes with a pod that is leaving" for c in claims_going_with(snapshot, leaving)
    }
    for claim in claims:
        owners = (snapshot.by_uid.get(owner.uid) for owner in claim.metadata.owner_references)
        if claim.deleting:
            dangers[claim.uid] = f"claim {claim.name} is being deleted"
        elif claim.namespace in snapshot.deleting_namespaces:
            dangers[claim.uid] = f"the namespace of claim {claim.name} is being deleted"
        elif any(owner is None or _collectable(snapshot, owner) for owner in owners):
            dangers[claim.uid] = f"an owner of claim {claim.name} is being deleted, or was not found"
    return dangers


def _leaving(snapshot: Snapshot, pod: Pod) -> bool:
    node = snapshot.nodes.get(pod.spec.node_name)
    on_failed_node = bool(pod.spec.node_name) and (node is None or not node.ready or node.out_of_service)
    return not pod.active or on_failed_node


def _collectable(snapshot: Snapshot, item: Object) -> bool:
    """It, or what controls it at any remove, is going. Of a kind that was not read, nothing is assumed."""
    seen = set()
    while not item.deleting:
        seen.add(item.uid)
        owner = item.controller
        if owner is None or owner.uid in seen:
            return False
        if owner.uid not in snapshot.by_uid:
            return kinds.kind_of(owner.api_version, owner.kind) in (kinds.POD, *kinds.WORKLOADS)
        item = snapshot.by_uid[owner.uid]
    return True
