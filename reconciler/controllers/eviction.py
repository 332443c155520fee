"""Predicts what `kubectl drain` and the eviction API do with a node's pods."""

from collections.abc import Iterator

from reconciler.model.budget import Budget
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"


def stays_on_node(pod: Pod) -> bool:
    """Return whether a drain skips the pod: a static pod, or a DaemonSet's pod that has not finished."""
    owner = pod.controller
    daemon = owner is not None and owner.kind == "DaemonSet" and not pod.finished
    return daemon or _MIRROR_ANNOTATION in pod.metadata.annotations


def top_workload(snapshot: Snapshot, pod: Pod) -> Workload | None:
    """Return the pod's workload. For a pod of a Deployment's ReplicaSet, return the Deployment."""
    workload = snapshot.workload_of(pod)
    if workload and workload.kind == "ReplicaSet":
        return snapshot.workload_of(workload) or workload
    return workload


def budgets_asked(snapshot: Snapshot, budgets: list[Budget], pod: Pod) -> Iterator[Budget]:
    """Yield the disruption budgets that are checked when the pod is evicted.

    None is checked for a pod that is Pending, finished or terminating.
    """
    if pod.active and pod.status.phase != "Pending":
        workload = top_workload(snapshot, pod)
        yield from (budget for budget in budgets if budget.binds_evictions and budget.covers(workload, pod))
