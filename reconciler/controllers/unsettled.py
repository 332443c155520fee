"""Finds what a workload's controller may still delete by itself, with no further change to the workload.

This is an upper bound, not a prediction. If the controller has work left, everything that the work could
delete is counted, whichever pods it picks and whatever feature gates it runs with. For example, a CloneSet
with 5 pods and `replicas: 4` exposes all 5 pods and their PVCs.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from reconciler.controllers.forecast import is_condemned, on_revision
from reconciler.controllers.limits import cloneset_limits
from reconciler.controllers.ordinals import claims_by_template, ordinal_of, wants
from reconciler.model.meta import Object
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload


def exposed(snapshot: Snapshot, workload: Workload) -> list[Object]:
    """Return the objects that the workload's controller may delete.

    What they own may be deleted with them.
    """
    pods, dependents = snapshot.pods_of(workload.uid), snapshot.dependents(workload.uid)
    if workload.deleting or workload.expires:
        return [workload]
    match workload.kind:
        case "CloneSet":
            return list(_of_clone_set(snapshot, workload, pods))
        case "StatefulSet":
            return list(_of_stateful_set(snapshot, workload, pods))
        case "Job":
            # A Job that fails deletes its other pods.
            return [] if workload.finished else list(dependents)
        case "CronJob":
            return list(dependents)
        case "DaemonSet":
            busy = workload.status.updated_replicas < workload.status.replicas
        case _:
            sets = snapshot.workloads_of(workload.uid)
            active = [pod for each in (workload, *sets) for pod in snapshot.pods_of(each.uid) if pod.active]
            revisions = {each.uid for each in sets if each.replicas or snapshot.pods_of(each.uid)}
            busy = len(active) > (workload.replicas or 0) or (len(revisions) > 1 and _may_roll(workload))
    return list(dependents) if busy or not workload.caught_up else []


def lacks_pods(snapshot: Snapshot, workload: Workload) -> bool:
    """Return whether the workload's controller may be trying to create a pod."""
    pods, wanted = [pod for pod in snapshot.pods_of(workload.uid) if pod.active], workload.replicas or 0
    match workload.kind:
        case "Deployment" | "CronJob":
            return False
        case "Job":
            return not (workload.finished or pods)
        case "DaemonSet":
            return workload.status.updated_replicas < workload.status.replicas
        case "StatefulSet":
            pods = [pod for pod in pods if wants(workload, pod.name)]
        case "CloneSet":
            staying = [pod for pod in pods if not is_condemned(workload, pod)]
            wanted += cloneset_limits(workload, wanted).surge if _old(workload, staying) else 0
            pods = staying
    return len(pods) < wanted


def _may_roll(workload: Workload) -> bool:
    return workload.released_in_steps or not (workload.paused or workload.update_policy == "OnDelete")


def _old(workload: Workload, pods: list[Pod]) -> list[Pod]:
    newest = workload.status.update_revision
    return [pod for pod in pods if not on_revision(pod, newest)] if newest and _may_roll(workload) else []


def _of_clone_set(snapshot: Snapshot, workload: Workload, pods: list[Pod]) -> Iterator[Object]:
    claims, replicas = snapshot.claims_owned_by(workload.uid), workload.replicas or 0
    staying = [pod for pod in pods if pod.active and not is_condemned(workload, pod)]
    partition = 0 if workload.released_in_steps else cloneset_limits(workload, replicas).partition
    if len(_old(workload, staying)) > partition or len(staying) > replicas or not workload.caught_up:
        yield from (*pods, *claims)
        return
    condemned = [pod for pod in pods if is_condemned(workload, pod)]
    yield from condemned
    going = {_instance(pod) for pod in condemned}
    going |= {name.removeprefix(f"{workload.name}-") for name in workload.pods_to_delete}
    kept = {_instance(pod) for pod in staying}
    for claim in claims:
        if _instance(claim) in going or not (workload.reuses_claims or _instance(claim) in kept):
            yield claim


def _instance(item: Object) -> str:
    return item.metadata.labels.get(INSTANCE_ID_LABEL, "")


def _of_stateful_set(snapshot: Snapshot, workload: Workload, pods: list[Pod]) -> Iterator[Object]:
    """Yield what a StatefulSet may delete. An update keeps its templates' PVCs, but not those a pod owns."""
    # Kruise uses a start ordinal only under a feature gate, so consider both cases.
    readings = [workload, *([replace(workload, start_ordinal=0)] if workload.group != "apps" else [])]

    def unwanted(item: Object) -> bool:
        return not all(wants(reading, item.name) for reading in readings)

    partition = 0 if workload.released_in_steps else int(workload.partition)
    old = _old(workload, pods)
    # An Advanced StatefulSet may read its partition as a count of pods.
    rolls = len(old) > partition or any((ordinal_of(pod.name) or 0) >= partition for pod in old)
    yield from pods if rolls or not workload.caught_up else filter(unwanted, pods)
    if workload.deletes_claims_when_scaled:
        # A PVC without a pod is not deleted. But its pod may come back just before the controller sees the
        # new size.
        present = {ordinal_of(pod.name) for pod in pods}
        for claim in filter(unwanted, claims_by_template(snapshot, workload)):
            if ordinal_of(claim.name) in present or not workload.caught_up:
                yield claim
