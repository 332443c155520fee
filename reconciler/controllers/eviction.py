"""What `kubectl drain` and the eviction API do with a node's pods."""

from collections.abc import Iterator

from reconciler.model.budget import Budget
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


def stays_on_node(pod: Pod) -> bool:
    """A drain passes over static pods, and those of a DaemonSet unless they have finished."""
    owner = pod.controller
    daemon = owner is not None and owner.kind == "DaemonSet" and not pod.finished
    return daemon or _MIRROR_ANNOTATION in pod.metadata.annotations


def top_workload(snapshot: Snapshot, pod: Pod) -> Workload | None:
    """The Deployment, for a pod of one of its ReplicaSets."""
    workload = snapshot.workload_of(pod)
    if workload and workload.kind == "ReplicaSet":
        return snapshot.workload_of(workload) or workload
    return workload


def budgets_asked(snapshot: Snapshot, budgets: list[Budget], pod: Pod) -> Iterator[Budget]:
    """The API server asks none for a pod that is Pending, finished or terminating."""
    if pod.active and pod.status.phase != "Pending":
        workload = top_workload(snapshot, pod)
        yield from (budget for budget in budgets if budget.binds_evictions and budget.covers(workload, pod))
