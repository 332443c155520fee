"""Chooses the pods for the `keep-healthy` scale-down strategy.

Unready pods go first, whatever their revision. Among pods that are equally ready, old pods go first for as
long as more of them are left than the partition asks for.
"""

from reconciler.controllers.cloneset.ranking import Ranker
from reconciler.controllers.cloneset.scaling import Controller
from reconciler.controllers.forecast import Member


def choose(controller: Controller, ranker: Ranker) -> list[Member]:
    """Return the pods to name in podsToDelete, besides those that are already being deleted."""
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
                member.reason = "This pod is healthy, and broken pods are removed first."
    return chosen


def _worst(group: list[Member], count: int, ranker: Ranker) -> list[Member]:
    if 0 < count < len(group):
        ranking = ranker.rank(group)
        ranking.explain(count)
        return ranking.order[:count]
    for member in group[:count]:
        member.reason = (
            "No broken pod is left to remove. To reach the new size and follow the partition, every healthy "
            "pod on this revision is removed."
            if member.ready
            else "This pod is broken, and broken pods are removed first on either revision."
            if member.pod.spec.node_name
            else "This pod has no node, and such pods are removed first on either revision."
        )
    return group[:count]
