"""Predicts which pods a ReplicaSet removes when it is scaled down."""

from collections import Counter
from datetime import datetime, timedelta

from reconciler.controllers import replicaset_ranking as ranking
from reconciler.controllers.forecast import Forecast, Member, member_of, own_pods
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload

# The controller deletes at most this many pods before it ranks them again.
_BURST = 500
# A pod counts as uncertain if the mere passing of this much time would change its fate.
_SOON = timedelta(seconds=30)
_MOST_TURNING_POINTS = 8


def forecast(
    snapshot: Snapshot, workload: Workload, replicas: int, now: datetime, *, any_time: bool = False
) -> Forecast:
    """Return what happens to each pod if the ReplicaSet is scaled to `replicas`.

    The order depends on the pods' ages. With `any_time`, a fate counts as certain only if it is the same
    whenever the change is made.
    """
    members = members_of(snapshot, workload, now)
    related = [m for each in _siblings(snapshot, workload) for m in members_of(snapshot, each, now)]
    shrink(members, replicas, crowding_of(related), now, any_time=any_time)
    return Forecast(members)


def replica_sets_of(snapshot: Snapshot, owner_uid: str) -> list[Workload]:
    return [each for each in snapshot.workloads_of(owner_uid) if each.kind == "ReplicaSet"]


def _siblings(snapshot: Snapshot, workload: Workload) -> list[Workload]:
    """Return the ReplicaSets whose pods count towards crowding: all of its owner's, or none without one."""
    return replica_sets_of(snapshot, workload.controller.uid) if workload.controller else []


def members_of(snapshot: Snapshot, replica_set: Workload, now: datetime) -> list[Member]:
    members = [member_of(pod, replica_set, now) for pod in own_pods(snapshot, replica_set) if pod.active]
    for member in members:
        member.revision = member.pod.metadata.labels.get("pod-template-hash", "")
        member.reason = "Its ReplicaSet has no pods to remove."
    return members


def crowding_of(related: list[Member]) -> Counter[str]:
    return Counter(member.pod.spec.node_name for member in related)


def shrink(
    members: list[Member], size: int, crowding: Counter[str], now: datetime, *, any_time: bool
) -> None:
    if size <= 0:
        for member in members:
            member.decide("removed", "Its ReplicaSet goes to zero.")
        return
    live, unsure = members, False
    while (count := min(len(live) - size, _BURST)) > 0:
        tiers = ranking.tiers_at(live, crowding, now)
        order = [member for tier in tiers for member in tier]
        # After a tie in an earlier round, the crowding that this round sees is unknown.
        toss_ups = (
            cut_through(ranking.settled_tiers(live, {}), count)
            if unsure
            else _toss_ups(live, tiers, count, crowding, now, any_time)
        )
        for member in toss_ups:
            member.uncertain = unsure = True
        ranking.explain(order, count, crowding, now)
        for member in order[:count]:
            member.fate = "removed"
        crowding = crowding - crowding_of(order[:count])
        live = order[count:]


def cut_through(tiers: ranking.Tiers, count: int) -> set[Member]:
    """Return the tier of tied pods that is split if the first `count` pods are removed, or an empty set."""
    for tier in tiers:
        if count < len(tier):
            return set(tier) if count else set()
        count -= len(tier)
    return set()


def _toss_ups(
    live: list[Member],
    tiers: ranking.Tiers,
    count: int,
    crowding: Counter[str],
    now: datetime,
    any_time: bool,
) -> set[Member]:
    by_clock = cut_through(ranking.settled_tiers(live, crowding), count)
    moments = ranking.turning_points(list(by_clock), now, _SOON)
    if any_time or len(moments) > _MOST_TURNING_POINTS:
        return by_clock
    going = _first(tiers, count)
    unsure = cut_through(tiers, count)
    for moment in moments:
        later = ranking.tiers_at(live, crowding, moment)
        unsure |= cut_through(later, count) | (going ^ _first(later, count))
    return unsure


def _first(tiers: ranking.Tiers, count: int) -> set[Member]:
    return set([member for tier in tiers for member in tier][:count])
