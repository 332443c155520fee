"""What a pod that is about to come back puts at risk. No precondition stops it from coming just before a
scale-down's patch, and the controller then removes one pod more than the plan saw."""

from reconciler.controllers.forecast import is_condemned, own_pods
from reconciler.controllers.ordinals import wants
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload
from reconciler.planner.claims.use import ClaimUse


def claims_exposed(snapshot: Snapshot, workload: Workload, replicas: int) -> list[Claim]:
    if workload.kind == "CloneSet":
        return _of_clone_set(snapshot, workload)
    if workload.kind == "StatefulSet" and workload.deletes_claims_when_scaled:
        return _of_stateful_set(snapshot, workload, replicas)
    return []


def _of_clone_set(snapshot: Snapshot, workload: Workload) -> list[Claim]:
    """The new pod may take any spare claim, and the controller may then pick any pod."""
    pods = [pod for pod in own_pods(snapshot, workload) if pod.active]
    if sum(not is_condemned(workload, pod) for pod in pods) >= (workload.replicas or 0):
        return []
    owners = (workload.uid, *(pod.uid for pod in pods))
    return [claim for uid in owners for claim in snapshot.claims_owned_by(uid) if not claim.deleting]


def _of_stateful_set(snapshot: Snapshot, workload: Workload, replicas: int) -> list[Claim]:
    use = ClaimUse(snapshot)
    return [
        claim
        for claim in snapshot.claims_in(workload.namespace)
        if not claim.deleting
        and workload in use.sets_naming(claim.namespace, claim.name)
        and wants(workload, claim.name)
        and not wants(workload, claim.name, replicas)
    ]
