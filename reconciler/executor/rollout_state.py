"""Describes the state of a rollout by eviction whose plan has stopped, and how to finish or revert it."""

from typing import Any

from reconciler import steps
from reconciler.controllers.forecast import member_of
from reconciler.executor.handler import Handler
from reconciler.model.phrases import count, listed, when
from reconciler.model.workload import Workload
from reconciler.sources.errors import ClusterError


def describe_rollout(handler: Handler[Any]) -> list[str]:
    """Return sentences on the rollout's state, from a live read. A plan that evicts nothing gets none."""
    evictions = [step for step in handler.context.plan.steps if isinstance(step, steps.ReplacePods)]
    if not evictions:
        return []
    target = evictions[0].target
    try:
        live = handler.client.get(target, Workload)
        pods = [pod for pod in handler.pods_in(target.namespace) if pod.owned_by(target.uid)]
    except ClusterError:
        return [f"The cluster did not say how far the update of {target} has come."]
    if live is None:
        return []
    workload = live.object
    members = [member_of(pod, workload, handler.now) for pod in pods if pod.active]
    updated, present = sum(member.updated for member in members), {member.name for member in members}
    down = [f"{member.name} (not ready)" for member in members if not member.ready]
    down += [f"{pod.name} (terminating)" for pod in pods if pod.deleting]
    present.update(pod.name for pod in pods if pod.deleting)
    short = max((workload.replicas or 0) - len(present), 0)
    unmade = [entry.pod.name for step in evictions for entry in step.pods if entry.pod.name not in present]
    down += [f"{name} (not made again yet)" for name in unmade[:short]]
    at = when(handler.now)
    sentences = [
        f"{target} has {count(updated, 'updated pod')} and {len(members) - updated:,} on an old revision, "
        f"and is {'still paused' if workload.paused else 'not paused'}.",
        f"Down at {at}: {listed(down)}." if down else f"Every pod was ready at {at}.",
    ]
    if workload.paused:
        sentences += [
            f"To finish, {'wait until every pod is back, then ' if down else ''}plan it again.",
            "To revert, put the former pod template back and leave the set paused. Its finding then offers "
            "to replace the updated pods and keep their PVCs.",
        ]
    return sentences
