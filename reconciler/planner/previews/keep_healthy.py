"""The `keep-healthy` choice: broken pods go first across revisions, and the partition decides the rest."""

from reconciler.controllers.cloneset.ranking import Ranker
from reconciler.controllers.cloneset.scaling import Controller
from reconciler.controllers.forecast import Member


def choose(controller: Controller, ranker: Ranker) -> list[Member]:
    """The pods to name in podsToDelete, besides those that are going anyway."""
    free = [m for m in controller.live if m not in controller.marked and m not in controller.preparing]
    surplus = max(len(free) - controller.limits.replicas, 0)
    old_to_spare = sum(not member.updated for member in free) - controller.limits.partition
    chosen: list[Member] = []
    for ready in (False, True):
        old = [member for member in free if member.ready == ready and not member.updated]
        new = [member for member in free if member.ready == ready and member.updated]
        count = min(surplus - len(chosen), len(old) + len(new))
        from_old = max(min(old_to_spare, count, len(old)), count - len(new), 0)
        old_to_spare -= from_old
        chosen += _worst(old, from_old, ranker) + _worst(new, count - from_old, ranker)
    if chosen and not any(member.ready for member in chosen):
        for member in free:
            if member.ready:
                member.reason = "It is healthy, and broken pods go first."
    return chosen


def _worst(group: list[Member], count: int, ranker: Ranker) -> list[Member]:
    if 0 < count < len(group):
        ranking = ranker.rank(group)
        ranking.explain(count)
        return ranking.order[:count]
    for member in group[:count]:
        member.reason = (
            "No broken pod is left to take, and the partition has no room for its revision."
            if member.ready
            else "It is broken, and those go first on either revision."
            if member.pod.spec.node_name
            else "It is not on any node, and those go first on either revision."
        )
    return group[:count]
