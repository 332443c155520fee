"""The criteria by which both ReplicaSets and CloneSets choose pods to remove. The lower key goes first."""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from reconciler.model.pod import Pod

Key = tuple[float, ...]

_COST_ANNOTATION = "controller.kubernetes.io/pod-deletion-cost"
_COST = re.compile(r"0|-0*[0-9]{1,10}|[1-9][0-9]{0,9}")
_PHASES = {"Unknown": 1, "Running": 2}


class Criterion(NamedTuple):
    goes: str
    stays: str


SCHEDULED = Criterion("It is not on any node.", "Pods that are not on any node go first.")
PHASE = Criterion("It is not running.", "Pods that are not running go first.")
AVAILABLE = Criterion("It is not available.", "Pods that are not available go first.")
READY = Criterion("It is not ready.", "Pods that are not ready go first.")
COST = Criterion("Its deletion cost is lower.", "Its deletion cost is higher.")
CROWDING = Criterion("It shares its node with more of the pods.", "Pods on more crowded nodes go first.")
SPREAD = Criterion(
    "Removing it evens out the topology spread.", "Pods in more crowded topology domains go first."
)
READY_TIME = Criterion("It became ready more recently.", "It has been ready for longer.")
RESTARTS = Criterion("It has restarted more often.", "It has restarted less often.")
AGE = Criterion("It is newer.", "It is older.")
TIE = Criterion("It ties with a pod that stays.", "It ties with a pod that goes.")


def deciding(criteria: Sequence[Criterion], key: Key, rival: Key, otherwise: Criterion = TIE) -> Criterion:
    for criterion, own, other in zip(criteria, key, rival, strict=False):
        if own != other:
            return criterion
    return otherwise


def facts(pod: Pod) -> tuple[bool, int, bool, int, float, int, float]:
    """Return the pod's sort key: scheduled, phase, ready, deletion cost, time ready, restarts and age.

    The times are exact, not rounded into buckets.
    """
    condition = pod.condition("Ready")
    ready = condition if condition and condition.status == "True" else None
    return (
        bool(pod.spec.node_name),
        _PHASES.get(pod.status.phase, 0),
        ready is not None,
        deletion_cost(pod),
        newest_first(ready.last_transition_time if ready else None),
        -restarts(pod),
        newest_first(pod.metadata.creation_timestamp),
    )


def deletion_cost(pod: Pod) -> int:
    text = pod.metadata.annotations.get(_COST_ANNOTATION)
    cost = int(text) if text and len(text) < 100 and _COST.fullmatch(text) else 0
    return cost if -(2**31) <= cost < 2**31 else 0


def ready_since(pod: Pod) -> datetime | None:
    condition = pod.condition("Ready")
    return condition.last_transition_time if condition and condition.status == "True" else None


def newest_first(moment: datetime | None) -> float:
    return -moment.timestamp() if moment else -math.inf


def restarts(pod: Pod) -> int:
    statuses = pod.status.container_statuses
    return max([status.restart_count for status in statuses]) if statuses else 0


def sidecar_restarts(pod: Pod) -> int:
    sidecars = {each.name for each in pod.spec.init_containers if each.restart_policy == "Always"}
    return max((s.restart_count for s in pod.status.init_container_statuses if s.name in sidecars), default=0)
