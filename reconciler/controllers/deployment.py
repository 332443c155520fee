"""Predicts a Deployment's scale-down: the Deployment resizes its ReplicaSets, and they choose the pods."""

import math
from dataclasses import dataclass
from datetime import datetime

from reconciler.controllers import criteria, replicaset, replicaset_ranking
from reconciler.controllers.forecast import Forecast, Member, Notice
from reconciler.controllers.limits import Limits, deployment_limits
from reconciler.model.phrases import count
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload

_REVISION = "deployment.kubernetes.io/revision"
_MAX_REPLICAS = "deployment.kubernetes.io/max-replicas"


@dataclass(eq=False)
class _Share:
    """One ReplicaSet of the Deployment, with its size as the simulation changes it."""

    members: list[Member]
    size: int
    newest: bool
    # The Deployment's replicas plus surge when this ReplicaSet was last resized.
    sized_for: int
    # The smallest size that it has had in the simulation, which decides how many pods it loses.
    least: int

    def resize(self, size: int) -> None:
        self.size, self.least = size, min(size, self.least)

    @property
    def available(self) -> int:
        return min(sum(member.available for member in self.members), self.least)


def forecast(
    snapshot: Snapshot, workload: Workload, replicas: int, now: datetime, *, any_time: bool = False
) -> Forecast:
    limits = deployment_limits(workload, replicas)
    shares = _shares(snapshot, workload, now)
    members = sorted((member for share in shares for member in share.members), key=lambda m: m.name)
    if workload.paused or replicas != workload.replicas or not workload.caught_up:
        _scale(workload, shares, limits)
    proportional = {share: share.least for share in shares}
    rolling = not workload.paused and any(share.size and not share.newest for share in shares)
    if rolling:
        _roll(workload, shares, limits)
    rolled = any(share.least < proportional[share] for share in shares)

    crowding = replicaset.crowding_of(members)
    shrinking = [share for share in shares if share.least < len(share.members)]
    for share in shrinking:
        replicaset.shrink(share.members, share.least, crowding, now, any_time=any_time)
        if len(shrinking) > 1 or rolled:
            _race(share)
    result = Forecast(members, surge=max(sum(share.size for share in shares) - replicas, 0))
    if rolling:
        _follow(result, rolled)
    if result.surge and shrinking:
        text = f"The pods are of several revisions, so maxSurge keeps {count(result.surge, 'extra pod')}."
        result.notices.append(Notice("rollout", text))
    return result


def _number(workload: Workload, annotation: str) -> int:
    text = workload.metadata.annotations.get(annotation, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0


def _shares(snapshot: Snapshot, workload: Workload, now: datetime) -> list[_Share]:
    """Return the Deployment's ReplicaSets, oldest first."""
    sets = replicaset.replica_sets_of(snapshot, workload.uid)
    sets.sort(key=lambda each: (-criteria.newest_first(each.metadata.creation_timestamp), each.name))
    newest = max(reversed(sets), key=lambda each: _number(each, _REVISION), default=None)
    shares = []
    for each in sets:
        members, size = replicaset.members_of(snapshot, each, now), each.replicas or 0
        for member in members:
            member.updated = each is newest
        sized_for = _number(each, _MAX_REPLICAS) or workload.status.replicas
        shares.append(_Share(members, size, each is newest, sized_for, size))
    return shares


def _scale(workload: Workload, shares: list[_Share], limits: Limits) -> None:
    active = [share for share in shares if share.size] or [share for share in shares if share.newest]
    if len(active) == 1:
        active[0].resize(limits.replicas)
        return
    if not active or workload.update_policy != "RollingUpdate":
        return
    _share_out(active, limits)
    # A paused Deployment repeats this scaling at every sync. An unpaused one goes on to its rollout.
    if workload.paused:
        left = [share for share in active if share.size]
        full = [s for s in left if s.newest and s.size == s.available == limits.replicas]
        if len(left) == 1 or full:
            for share in left:
                share.resize(limits.replicas if share in (full or left) else 0)
        elif left:
            _share_out(left, limits)


def _share_out(active: list[_Share], limits: Limits) -> None:
    """Resize the ReplicaSets in proportion, the largest first. The largest also takes any remainder."""
    allowed = limits.replicas + limits.surge if limits.replicas else 0
    change = left = allowed - sum(share.size for share in active)
    order = sorted(active if change < 0 else reversed(active), key=lambda share: -share.size)
    sizes = []
    for share in order:
        fair = math.floor(share.size * allowed / share.sized_for + 0.5) if share.sized_for else share.size
        step = (min if change > 0 else max)(fair - share.size, left) if left else 0
        sizes.append(share.size + step)
        left -= step
    sizes[0] = max(sizes[0] + left, 0)
    for share, size in zip(order, sizes, strict=True):
        share.resize(size)
        share.sized_for = allowed


def _roll(workload: Workload, shares: list[_Share], limits: Limits) -> None:
    """Resize the ReplicaSets as far as the rollout gets if no further pod becomes available."""
    new = next(share for share in shares if share.newest)
    old = [share for share in shares if share is not new]
    if workload.update_policy == "Recreate":
        for share in old:
            share.resize(0)
        new.resize(limits.replicas)
        return
    needed = limits.replicas - limits.unavailable
    while True:
        room = limits.replicas + limits.surge - sum(share.size for share in shares)
        new.resize(min(new.size + max(room, 0), limits.replicas))
        before = sum(share.size for share in old)
        if (spare := before + new.available - needed) <= 0:
            return
        for share in old:
            unhealthy = min(share.size - share.available, spare)
            share.resize(share.size - unhealthy)
            spare -= unhealthy
        spare = max(sum(share.available for share in shares) - needed, 0)
        for share in old:
            step = min(share.size, spare)
            share.resize(share.size - step)
            spare -= step
        if sum(share.size for share in old) == before:
            return


def _race(share: _Share) -> None:
    """Mark as uncertain the pods whose fate may depend on crowding.

    Crowding also counts the pods of the other ReplicaSets, which are being removed at the same time.
    """
    tiers = replicaset_ranking.settled_tiers(share.members, {})
    for member in replicaset.cut_through(tiers, len(share.members) - share.least):
        member.uncertain = True


def _follow(result: Forecast, rolled: bool) -> None:
    old = [member for member in result.members if not member.updated]
    left = [member for member in old if member.fate == "kept"]
    for member in left:
        member.decide("recreated", "The rollout replaces it as new pods become available.")
        member.deferred = True
    if left:
        # The controller may act on counts of available pods from before the ReplicaSets shrank.
        for member in old:
            member.uncertain = member.uncertain or rolled or member.fate == "recreated"
        text = f"A rollout is under way, and goes on to replace {count(len(left), 'old pod')}."
        result.notices.append(Notice("rollout", text))
