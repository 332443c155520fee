"""Safety rule 8: the claims that a workload's controller may yet delete, with no one asking it to."""

from reconciler.controllers.cloneset.method import update_method
from reconciler.controllers.forecast import is_condemned, on_revision
from reconciler.controllers.garbage import claims_going_with
from reconciler.controllers.limits import cloneset_limits
from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.controllers.replicaset import replica_sets_of
from reconciler.controllers.statefulset import template_claims
from reconciler.model.pod import INSTANCE_ID_LABEL, REVISION_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload


def claims_at_risk(snapshot: Snapshot, workload: Workload) -> list[Claim]:
    """Where the controller has a choice of pods, every pod that it could choose counts."""
    pods = [pod for owner in _pod_owners(snapshot, workload) for pod in snapshot.pods_of(owner.uid)]
    owned = snapshot.claims_owned_by(workload.uid)
    claims: list[Claim] = []
    if workload.deleting:
        leaving, claims = pods, list(owned)
    elif workload.kind == "CloneSet":
        leaving = _leaving_cloneset(snapshot, workload, [pod for pod in pods if pod.active])
        going, staying = _instances(leaving), _instances([pod for pod in pods if pod.active])
        for claim in owned:
            instance = claim.metadata.labels.get(INSTANCE_ID_LABEL, "")
            if instance in going or (instance not in staying and not workload.reuses_claims):
                claims.append(claim)
    elif workload.kind == "StatefulSet":
        leaving = [pod for pod in pods if not wants(workload, pod.name)]
        if workload.deletes_claims_when_scaled:
            claims = [claim for pod in leaving for claim in template_claims(snapshot, workload, pod)]
        leaving += _due_an_update(workload, pods)
    elif workload.expires:
        leaving, claims = [], list(owned)
    else:
        active = [pod for pod in pods if pod.active]
        surplus = workload.replicas is not None and len(active) > workload.replicas
        rolling = not workload.paused and len({pod.controller for pod in active}) > 1
        leaving = pods if surplus or rolling else []
    claims += claims_going_with(snapshot, leaving)
    return list({claim.uid: claim for claim in claims}.values())


def _pod_owners(snapshot: Snapshot, workload: Workload) -> list[Workload]:
    return replica_sets_of(snapshot, workload.uid) if workload.kind == "Deployment" else [workload]


def _instances(pods: list[Pod]) -> set[str]:
    return {pod.metadata.labels.get(INSTANCE_ID_LABEL, "") for pod in pods}


def _due_an_update(stateful_set: Workload, pods: list[Pod]) -> list[Pod]:
    """Its update keeps the claims from its templates, but not those that a pod owns."""
    newest, partition = stateful_set.status.update_revision, stateful_set.partition
    if not newest or stateful_set.paused or stateful_set.update_policy == "OnDelete":
        return []
    old = [pod for pod in pods if pod.active and not on_revision(pod, newest)]
    return old if any((ordinal_of(pod.name) or 0) >= int(partition) for pod in old) else []


def _leaving_cloneset(snapshot: Snapshot, workload: Workload, active: list[Pod]) -> list[Pod]:
    limits = cloneset_limits(workload, workload.replicas or 0)
    condemned = [pod for pod in active if is_condemned(workload, pod)]
    rolls = not workload.paused and workload.update_policy != "OnDelete"
    if len(active) - len(condemned) > limits.replicas or (rolls and not workload.caught_up):
        return active
    spared = {pod.uid for pod in active} - {pod.uid for pod in condemned}
    newest = workload.status.update_revision
    old = [pod for pod in active if pod.uid in spared and newest and not on_revision(pod, newest)]
    if not rolls or len(old) <= limits.partition:
        return condemned
    return condemned + [
        pod
        for pod in old
        if limits.surge
        or update_method(snapshot, workload, pod.metadata.labels.get(REVISION_LABEL, "")).may_recreate
    ]
