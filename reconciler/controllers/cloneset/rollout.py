"""Predicts the rollout that follows a CloneSet's scale-down: old pods beyond the partition are updated."""

from collections.abc import Callable, Iterator

from reconciler.controllers.cloneset.method import GATED_RECREATE, Method
from reconciler.controllers.cloneset.order import update_key
from reconciler.controllers.cloneset.scaling import Controller
from reconciler.controllers.forecast import Member, Notice, is_hooked
from reconciler.model.phrases import count, listed

# A plan does not wait for replacement pods whose minReadySeconds is longer than this.
_LONGEST_WARM_UP_SECONDS = 600


def follow(controller: Controller, method_of: Callable[[str], Method]) -> Iterator[Notice]:
    """Set the fate of each pod that the rollout updates, and yield notices about the rollout.

    This assumes that each replacement pod becomes healthy.
    """
    workload, limits = controller.workload, controller.limits
    kept = [member for member in controller.live if member.fate == "kept"]
    old = [member for member in kept if not member.updated]
    due = len(old) - limits.partition
    if due <= 0 or workload.update_policy == "OnDelete":
        return
    if workload.paused:
        yield Notice("rollout", f"The set is paused, so the update of {count(due, 'old pod')} waits.")
        return

    keys = {member: update_key(workload, member.pod) for member in old}
    old.sort(key=keys.__getitem__)
    methods = {digest: method_of(digest) for digest in {m.revision for m in old}}
    # Each surge pod replaces an old pod, which is deleted even if it could have been updated in place.
    displaced = min(limits.surge, due)
    for place, member in enumerate(old[:due]):
        method = methods[member.revision]
        if method.recreates:
            member.decide("recreated", f"The rollout then recreates it. {method.why}")
        elif place >= due - displaced:
            member.decide("recreated", "A surge pod then takes its place.")
        else:
            member.decide("updated", f"The rollout then updates it in place. {method.why}")
        member.gated = method.gated

    if limits.surge or workload.scatters_updates or any(member.uncertain for member in old):
        unsure = old if len({member.fate for member in old}) > 1 else []
    else:
        tied = due < len(old) and keys[old[due - 1]] == keys[old[due]]
        unsure = [member for member in old if tied and keys[member] == keys[old[due]]]
    _defer(controller, kept, old[:due])
    reached = sum(not member.deferred for member in old[:due])
    if 0 < reached < due and keys[old[reached - 1]] == keys[old[reached]]:
        # Among pods that tie, any may be the one that has to wait.
        for member in old:
            member.uncertain_later |= keys[member] == keys[old[reached]]
    for member in unsure:
        member.uncertain_later = True
    yield from _notices(old[:due], len(old), limits.partition, bool(unsure))


def _defer(controller: Controller, kept: list[Member], due: list[Member]) -> None:
    """Mark as `deferred` the pods that the rollout may not reach soon.

    The rollout stops when unready pods use up maxUnavailable, and may stop at a preDelete hook. If
    replacement pods may be slow to become available, only the pods that it reaches without them are counted
    on.
    """
    limits = controller.limits
    slow = controller.workload.min_ready_seconds > _LONGEST_WARM_UP_SECONDS
    doubtful = slow or any(m.updated and not m.ready for m in controller.members)
    up = {member for member in kept if (member.available if slow else member.ready)}
    size = max(len(kept), limits.replicas + controller.demand().surge)
    room = limits.unavailable + size - limits.replicas
    coming = size - len(kept) if doubtful else 0
    down = len(kept) - len(up) + coming
    new_down = sum(member.updated and member not in up for member in kept) + coming
    stuck = bool(controller.wanted)
    for member in due:
        hooked = member.fate == "recreated" and is_hooked(controller.workload, member.pod)
        stuck = stuck or hooked or new_down >= room or (member in up and down >= room)
        member.deferred = stuck
        if doubtful:
            down += member in up
            new_down += 1
        else:
            down -= member not in up


def _notices(due: list[Member], old: int, partition: int, unsure: bool) -> Iterator[Notice]:
    recreated = [member for member in due if member.fate == "recreated"]
    surplus = f"The scale-down leaves {count(old, 'old pod')} and the partition keeps {partition:,}"
    if recreated:
        which = "which ones cannot be predicted" if unsure else listed(member.name for member in recreated)
        text = f"{surplus}, so the rollout then recreates {len(recreated):,} ({which})."
    else:
        text = f"{surplus}, so the rollout then updates {len(due):,} in place, which keeps their PVCs."
        if any(member.gated for member in due):
            text += f" {GATED_RECREATE}"
    if waiting := sum(member.deferred for member in due):
        text += f" It reaches {waiting:,} of them only once enough pods are available, or hooks are cleared."
    yield Notice("rollout", text)
