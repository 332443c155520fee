"""Explains, from a snapshot, why a finding has ended or why a plan can no longer work."""

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.node import Node
from reconciler.model.phrases import listed
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.plan import Change, Plan
from reconciler.planner.request import Purge, Restore, Tidy
from reconciler.steps import PinClaims, SetReplicas


def finding_ended(snapshot: Snapshot | None, target: Ref) -> str:
    cause = _state_of(snapshot, target) if snapshot else ""
    return f"{cause} The finding on {target} no longer applies.".strip()


def overtaken(snapshot: Snapshot, plan: Plan) -> str:
    """Return why the plan can no longer work, or an empty string.

    Only changes that cannot be reversed count, so a read that began before the plan was made cannot mislead.
    """
    request = plan.request
    if isinstance(request, Tidy):
        return ""
    target = snapshot.by_uid.get(request.target.uid)
    if target is None:
        return _state_of(snapshot, request.target)
    taken = isinstance(request, Restore | Purge) and isinstance(target, Volume) and snapshot.claim_of(target)
    if taken and not _is_planned_with(plan, taken):
        return _state_of(snapshot, request.target)
    patches = (step for step in plan.steps if isinstance(step, SetReplicas) and step.target == target.ref)
    if any(step.generation < target.metadata.generation for step in patches):
        return f"The spec of {target.ref} has changed since the plan was made."
    return ""


def _is_planned_with(plan: Plan, claim: Claim) -> bool:
    """Return whether the plan continues an earlier restore, and already expects the PV to have this PVC."""
    kept = (each.claim for step in plan.steps if isinstance(step, PinClaims) for each in step.restorations)
    return claim.ref in {*kept, *plan.objects(Change.CLAIM_DELETED)}


def awaited_pods(snapshot: Snapshot, workload: Workload) -> str:
    """Return advice to wait if the CloneSet is about to reuse PVCs that have no pod, or an empty string.

    Between an eviction and the replacement, a pod's PVCs look spare, but must be left alone.
    """
    pods = snapshot.pods_of(workload.uid)
    taken = {pod.metadata.labels.get(INSTANCE_ID_LABEL) for pod in pods if pod.active}
    claims = (claim for claim in snapshot.claims_owned_by(workload.uid) if not claim.deleting)
    spare = {claim.metadata.labels.get(INSTANCE_ID_LABEL) for claim in claims} - taken
    if not spare or not workload.reuses_claims:
        return ""
    going = [pod.name for pod in pods if pod.deleting and pod.metadata.labels.get(INSTANCE_ID_LABEL) in spare]
    if going:
        return f"Still terminating: {listed(going)}. Wait for the replacements, which take the same PVCs."
    if ClaimUse(snapshot).is_short(workload):
        return (
            f"{workload.ref} has yet to create a pod. Wait for that pod, which will take the PVCs that have "
            "no pod now."
        )
    return ""


def _state_of(snapshot: Snapshot, ref: Ref) -> str:
    item = snapshot.by_uid.get(ref.uid)
    if item is None:
        kind = kinds.kind_of(ref.api_version, ref.kind)
        return f"{ref} is gone." if kind and not snapshot.gaps([kind], ref.namespace) else ""
    if item.deleting:
        return f"{ref} is being deleted."
    match item:
        case Claim() if pods := [pod.name for pod in snapshot.pods_using(item) if not pod.finished]:
            return f"Pod {pods[0]} now uses this PVC."
        case Claim():
            return " ".join(ClaimUse(snapshot).uses(item)[:1])
        case Volume() if claim := snapshot.claim_of(item):
            return f"This PV is now bound to the PVC {claim.namespace}/{claim.name}."
        case Pod() if item.spec.node_name:
            return f"Pod {item.name} is {item.status.phase} on the node {item.spec.node_name}."
        case Node() if item.ready:
            return f"Node {item.name} is Ready again."
        case Workload() if item.paused:
            return awaited_pods(snapshot, item)
    return ""
