"""Counts the replicas that a plan unblocked. A replica counts only once a pod is seen running for it.

For example, a StatefulSet has 1 running pod and 2 that are stuck, and a plan deletes the stuck ones.
`expected` stores blocked=2 and running_before=1. When a later read shows 2 running pods, one of which became
Ready after the plan was made, `catch_up` credits the plan with 1 replica.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.utils import timezone

from fleet.models import Cluster, Plan
from reconciler.model import kinds
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner import plan as planner
from reconciler.planner.plan import Change
from reconciler.planner.request import FixFinding

# How long after a plan's end a change in the cluster can still be credited to that plan.
WATCHED_FOR = timedelta(days=1)


class Awaited(msgspec.Struct):
    """The replicas that a plan should unblock for one controller, or for a pod that has none."""

    blocked: int
    running_before: int
    # When the plan was made, by the cluster's clock.
    since: datetime
    # The UIDs of the pods that the plan has been credited with.
    credited: list[str] = []


def expected(detail: planner.Plan, snapshot: Snapshot, now: datetime) -> dict[str, Any]:
    """Return the value of `Plan.awaited_replicas`, from the read that the plan was made on."""
    # An update replaces pods that nothing was blocking.
    if not isinstance(detail.request, FixFinding) or detail.revisions:
        return {}
    down = {pod.uid: pod for pod in _affected_pods(detail, snapshot) if not _runs(snapshot, pod)}
    owners = Counter(
        pod.controller.uid if pod.controller else pod.uid for pod in down.values() if not pod.finished
    )
    since = now.replace(microsecond=0)
    return {
        uid: msgspec.to_builtins(Awaited(blocked, len(_running(snapshot, uid)), since))
        for uid, blocked in owners.items()
    }


def catch_up(cluster: Cluster, snapshot: Snapshot) -> None:
    """Credit recently finished plans with the pods that this read shows running in place of blocked ones."""
    if snapshot.gaps([kinds.POD, kinds.NODE]):
        return
    recent = Plan.objects.filter(
        cluster=cluster,
        identity=cluster.identity,
        state=Plan.State.SUCCEEDED,
        finished_at__gt=timezone.now() - WATCHED_FOR,
    ).exclude(awaited_replicas={})
    stored = recent.order_by("finished_at").values_list("pk", "awaited_replicas")
    plans = {pk: msgspec.convert(each, dict[str, Awaited]) for pk, each in stored}
    # Two plans on the same workload must not both be credited with the same pod.
    counted = {uid for awaited in plans.values() for each in awaited.values() for uid in each.credited}
    for pk, awaited in plans.items():
        before = len(counted)
        for uid, each in awaited.items():
            running = _running(snapshot, uid)
            room = min(each.blocked, len(running) - each.running_before) - len(each.credited)
            new = [pod.uid for pod in running if pod.uid not in counted and _ready_since(pod, each.since)]
            each.credited += new[: max(room, 0)]
            counted.update(each.credited)
        if len(counted) > before:
            Plan.objects.filter(pk=pk).update(
                awaited_replicas=msgspec.to_builtins(awaited),
                unblocked_replicas=sum(len(each.credited) for each in awaited.values()),
            )


def still_down(plan: Plan) -> int:
    """Return how many of the replicas that the plan should unblock have not been seen running yet."""
    blocked: int = sum(each["blocked"] for each in plan.awaited_replicas.values())
    return max(blocked - plan.unblocked_replicas, 0)


def _affected_pods(detail: planner.Plan, snapshot: Snapshot) -> Iterator[Pod]:
    """Yield the pods that the plan targets, removes or replaces, and the pods that use its PVC or PV."""
    for ref in (detail.request.target, *detail.objects(Change.POD_REMOVED, Change.POD_REPLACED)):
        item = snapshot.by_uid.get(ref.uid)
        item = snapshot.claim_of(item) if isinstance(item, Volume) else item
        if isinstance(item, Claim):
            yield from snapshot.pods_using(item)
        elif isinstance(item, Pod):
            yield item


def _running(snapshot: Snapshot, uid: str) -> list[Pod]:
    itself = snapshot.by_uid.get(uid)
    pods = [itself] if isinstance(itself, Pod) else snapshot.pods_of(uid)
    return [pod for pod in pods if _runs(snapshot, pod)]


def _runs(snapshot: Snapshot, pod: Pod) -> bool:
    """Return whether the pod is Ready on a Ready node. A pod on a dead node may still report Ready."""
    node = snapshot.nodes.get(pod.spec.node_name)
    return pod.active and pod.ready and node is not None and node.ready


def _ready_since(pod: Pod, moment: datetime) -> bool:
    ready = pod.condition("Ready")
    return bool(ready and ready.last_transition_time and ready.last_transition_time >= moment)
