"""The remedies of the `stuck-pod` rule, and their plans."""

from datetime import datetime

from reconciler.controllers.garbage import claims_going_with, instance_claims
from reconciler.model.phrases import count, listed, titled
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.effects import (
    deletions,
    fate_of,
    removals,
)
from reconciler.planner.finding import Remedy
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.remedies.fences import plan_fence
from reconciler.planner.request import FixFinding
from reconciler.steps import AwaitReplacement, DeletePod, DetachClaims


def reused_claims(snapshot: Snapshot, workload: Workload | None, pod: Pod) -> list[Claim]:
    """Return the PVCs that make a CloneSet give its next pod the same name as this one."""
    if workload is None or workload.kind != "CloneSet" or not workload.reuses_claims:
        return []
    return [claim for claim in instance_claims(snapshot, workload, pod) if not claim.deleting]


def detach_remedy(workload: Workload) -> Remedy:
    return Remedy(
        "detach-claims",
        f"Detach the pod's PVCs from {titled(workload)}, so that the set can create a replacement under a "
        "new name.",
        keeps="The old pod, its PVCs and their data, untouched.",
        loses="No data, but the replacement starts on new, empty PVCs.",
    )


def removal_remedy(snapshot: Snapshot, pod: Pod) -> Remedy:
    fate = fate_of(claims_going_with(snapshot, [pod]))
    keeps = "Every PV. A replacement that has the same name mounts the same PVCs."
    if pod.deleting:
        summary = "Remove the pod without waiting for a kubelet that will not answer."
        return Remedy("force-delete", summary, keeps, f"The pod.{fate}")
    return Remedy("delete", "Delete the pod, to free its name.", keeps, f"The pod's status and logs.{fate}")


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    pod = snapshot.pods[request.target.namespace, request.target.name]
    if request.remedy == "fence":
        return plan_fence(snapshot, policy, snapshot.nodes[pod.spec.node_name])
    workload = snapshot.workload_of(pod)
    if request.remedy == "detach-claims" and workload:
        return _plan_detach(pod, workload, reused_claims(snapshot, workload, pod))
    going = claims_going_with(snapshot, [pod])
    step = DeletePod(target=pod.ref, because="node-lost" if pod.deleting else "finished", recheck=True)
    return Intent(
        f"{'Force-deletes' if pod.deleting else 'Deletes'} pod {pod.namespace}/{pod.name}.{fate_of(going)}",
        [step],
        (*removals(snapshot, [pod]), *deletions(snapshot, going)),
    )


def _plan_detach(pod: Pod, workload: Workload, claims: list[Claim]) -> Intent:
    refs = tuple(claim.ref for claim in claims)
    return Intent(
        f"Detaches {count(len(refs), 'PVC')} from {titled(workload)}, so that the set can replace pod "
        f"{pod.name}. Nothing is deleted.",
        (
            DetachClaims(target=pod.ref, workload=workload.ref, claims=refs, recheck=True),
            AwaitReplacement(target=workload.ref, pod=pod.ref),
        ),
        tuple(Effect(Change.CLAIM_DETACHED, ref) for ref in refs),
        (
            "Once the old pod is gone, these PVCs are reported as orphans: "
            f"{listed(ref.name for ref in refs)}.",
        ),
    )
