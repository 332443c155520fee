"""Ranks pods in the order in which a ReplicaSet removes them.

The controller puts ages into buckets by their base-2 logarithm. Two pods in the same bucket are ordered by
UID, unless their times are exactly equal, in which case the next criterion decides.

For example, pods that have been ready for 20 s and 30 s share a bucket, so the lower UID goes first. Ten
seconds later they are in different buckets, and the younger goes first.

So the order changes with time, and is not always transitive. It is returned as a list of tiers. Within a
tier, the controller's choice is arbitrary.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import accumulate, pairwise
from typing import TypeVar

from reconciler.controllers import criteria
from reconciler.controllers.criteria import Criterion, Key
from reconciler.controllers.forecast import Member
from reconciler.model.pod import Pod

Tiers = list[list[Member]]
Sortable = TypeVar("Sortable", Key, int, float)

_CRITERIA = (
    *(criteria.SCHEDULED, criteria.PHASE, criteria.READY, criteria.COST, criteria.CROWDING),
    *(criteria.READY_TIME, criteria.RESTARTS, criteria.RESTARTS, criteria.AGE),
)
_BY_UID = Criterion(
    "It is about as old as a pod that stays, and its UID sorts first.",
    "It is about as old as a pod that goes, and its UID sorts later.",
)


def settled_tiers(members: list[Member], crowding: Mapping[str, int]) -> Tiers:
    """Return the pods in tiers, using only the criteria that do not change with time."""
    return _split(members, lambda pod: _settled_key(pod, crowding))


def tiers_at(members: list[Member], crowding: Mapping[str, int], now: datetime) -> Tiers:
    def by_age(group: list[Member]) -> Tiers:
        return _by_time(group, _created, now, lambda same: [same])

    def by_restarts(group: list[Member]) -> Tiers:
        return [tier for same in _split(group, _restarts) for tier in by_age(same)]

    groups = settled_tiers(members, crowding)
    return [tier for group in groups for tier in _by_time(group, criteria.ready_since, now, by_restarts)]


def turning_points(members: list[Member], now: datetime, span: timedelta) -> set[datetime]:
    """Return the moments within `span` at which some pod's age has just moved into another bucket."""
    stamps = {stamp(m.pod) for m in members for stamp in (criteria.ready_since, _created)}
    return {
        stamp + timedelta(microseconds=2**bucket // 1000 + 2)
        for stamp in stamps
        if stamp
        for bucket in range(_bucket(stamp, now) + 1, _bucket(stamp, now + span) + 1)
    }


def explain(order: list[Member], count: int, crowding: Mapping[str, int], now: datetime) -> None:
    def key(pod: Pod) -> Key:
        ready, created = _bucket(criteria.ready_since(pod), now), _bucket(_created(pod), now)
        return (*_settled_key(pod, crowding), ready, *_restarts(pod), created)

    def criterion(pod: Pod, rival: Pod) -> Criterion:
        reached = _CRITERIA if criteria.ready_since(pod) == criteria.ready_since(rival) else _CRITERIA[:6]
        same = len(reached) > 6 and _created(pod) == _created(rival)
        return criteria.deciding(reached, key(pod), key(rival), criteria.TIE if same else _BY_UID)

    for member in order[:count]:
        member.reason = criterion(member.pod, order[count].pod).goes
    for member in order[count:]:
        member.reason = criterion(member.pod, order[count - 1].pod).stays


def _settled_key(pod: Pod, crowding: Mapping[str, int]) -> Key:
    return (*criteria.facts(pod)[:4], -crowding.get(pod.spec.node_name, 0))


def _created(pod: Pod) -> datetime | None:
    return pod.metadata.creation_timestamp


def _restarts(pod: Pod) -> Key:
    return -criteria.restarts(pod), -criteria.sidecar_restarts(pod)


def _bucket(stamp: datetime | None, now: datetime) -> int:
    """Return the base-2 logarithm of the age in nanoseconds.

    A missing time sorts first, then a future one.
    """
    if stamp is None:
        return -2
    return int(math.log2((now - stamp).total_seconds() * 1e9)) if now > stamp else -1


def _split(members: Iterable[Member], key: Callable[[Pod], Sortable]) -> Tiers:
    groups = defaultdict(list)
    for member in members:
        groups[key(member.pod)].append(member)
    return [groups[value] for value in sorted(groups)]


def _by_time(
    members: list[Member],
    stamp: Callable[[Pod], datetime | None],
    now: datetime,
    when_equal: Callable[[list[Member]], Tiers],
) -> Tiers:
    if len(members) == 1:
        return [members]
    tiers: Tiers = []
    for bucket in _split(members, lambda pod: _bucket(stamp(pod), now)):
        same_time = _split(bucket, lambda pod: criteria.newest_first(stamp(pod)))
        tiers += _merge_by_uid([run for group in same_time for run in _runs(when_equal(group))])
    return tiers


def _uids(tiers: Tiers) -> list[str]:
    return [member.pod.uid for tier in tiers for member in tier]


def _runs(tiers: Tiers) -> list[Tiers]:
    """Split the tiers into runs, wherever all UIDs before the split sort ahead of all UIDs after it."""
    highest = list(accumulate((max(_uids([tier])) for tier in tiers), max))
    lowest = list(accumulate((min(_uids([tier])) for tier in reversed(tiers)), min))[::-1]
    cuts = [0, *(i for i in range(1, len(tiers)) if highest[i - 1] < lowest[i]), len(tiers)]
    return [tiers[start:end] for start, end in pairwise(cuts)]


def _merge_by_uid(runs: list[Tiers]) -> Tiers:
    """Return the runs' tiers in order of UID. Runs whose UIDs interleave become a single tier.

    The comparisons among such runs can form a cycle, and a sort may leave a cycle in any order.
    """
    blocks: list[list[Tiers]] = []
    highest = ""
    for run in sorted(runs, key=lambda run: min(_uids(run))):
        if not blocks or min(_uids(run)) > highest:
            blocks.append([])
        blocks[-1].append(run)
        highest = max(highest, *_uids(run))
    tiers: Tiers = []
    for block in blocks:
        tiers += block[0] if len(block) == 1 else [[m for run in block for tier in run for m in tier]]
    return tiers
