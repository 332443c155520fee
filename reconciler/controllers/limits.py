"""Turns a workload's partition, maxSurge and maxUnavailable into numbers of pods, for a given size."""

import math
import re
from dataclasses import dataclass

from reconciler.model.wire.cloneset import DEFAULT_MAX_UNAVAILABLE
from reconciler.model.workload import IntOrPercent, Workload

_PERCENT = re.compile(r"[0-9]{1,10}(\.[0-9]+)?%")


@dataclass(frozen=True)
class Limits:
    replicas: int
    partition: int
    surge: int
    unavailable: int


def scaled(amount: IntOrPercent, total: int, *, round_up: bool) -> int:
    """Return a number or a percentage of `total` as a number. As in the controllers, bad text gives 0."""
    if isinstance(amount, int):
        return amount
    share = float(amount[:-1]) * total / 100 if _PERCENT.fullmatch(amount) else 0
    return math.ceil(share) if round_up else math.floor(share)


def cloneset_limits(workload: Workload, replicas: int) -> Limits:
    partition = scaled(workload.partition, replicas, round_up=True)
    # Any percentage other than 100% leaves at least one pod to update.
    if isinstance(workload.partition, str) and workload.partition != "100%" and partition == replicas > 1:
        partition -= 1
    surge = 0 if workload.paused else scaled(workload.max_surge, replicas, round_up=True)
    if workload.max_unavailable is None:
        unavailable = scaled(DEFAULT_MAX_UNAVAILABLE, replicas, round_up=False)
    else:
        unavailable = scaled(workload.max_unavailable, replicas, round_up=not surge)
    return Limits(replicas, max(min(partition, replicas), 0), surge, unavailable)


def deployment_limits(workload: Workload, replicas: int) -> Limits:
    surge = scaled(workload.max_surge, replicas, round_up=True)
    unavailable = scaled(workload.max_unavailable or 0, replicas, round_up=False)
    return Limits(replicas, 0, surge, min(unavailable if surge or unavailable else 1, replicas))
