"""Builds the warnings of a scale-down preview that apply to every kind of workload."""

from collections.abc import Iterator

from reconciler.controllers.forecast import LEAVING, Forecast, Member, Notice
from reconciler.model import kinds
from reconciler.model.budget import Budget
from reconciler.model.kinds import Kind
from reconciler.model.phrases import count, listed
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner.claims import managers

_STORAGE = (kinds.CLAIM, kinds.VOLUME)
_BUDGETS = (kinds.DISRUPTION_BUDGET, kinds.UNAVAILABLE_BUDGET)


def kinds_behind(workload: Workload) -> tuple[Kind, ...]:
    """Return the kinds that a forecast for this workload reads, besides the pods."""
    own = {"CloneSet": (kinds.REVISION,), "Deployment": (kinds.REPLICA_SET,)}.get(workload.kind, ())
    spread = workload.kind == "CloneSet" and workload.template.topology_spread_constraints
    return (*_STORAGE, *kinds.AUTOSCALERS, *_BUDGETS, *own, *([kinds.NODE] if spread else []))


def notices(snapshot: Snapshot, workload: Workload, replicas: int, forecast: Forecast) -> Iterator[Notice]:
    """Yield the preview's warnings, the most serious first."""
    if forecast.stall:
        yield Notice("stall", forecast.stall)
    yield from _managers(snapshot, workload, replicas)
    yield from _behind(workload, forecast)
    for gap in snapshot.gaps(kinds_behind(workload), workload.namespace):
        yield Notice("unread", f"{gap}, so this preview may be incomplete.")
    yield from forecast.notices
    leaving = [member for member in forecast.members if member.fate in LEAVING]
    yield from _budgets(snapshot, workload, leaving)
    if held := [member.name for member in forecast.having("held")]:
        yield Notice(
            "hook",
            f"A preDelete hook delays the deletion of {listed(held)}. "
            "Such a pod and its PVCs are deleted only once the hook is cleared.",
        )
    if unsure := [member for member in forecast.members if member.uncertain]:
        going = sum(member.fate in LEAVING for member in unsure)
        yield Notice(
            "toss-up",
            f"The controller removes {going:,} of these {count(len(unsure), 'pod')}, and could pick any of "
            f"them because they tie: {listed(member.name for member in unsure)}.",
        )
    if (more := replicas - (len(forecast.members) - len(leaving))) > 0:
        yield Notice("scale-up", f"The controller creates {count(more, 'new pod')} to reach {replicas:,}.")


def _managers(snapshot: Snapshot, workload: Workload, replicas: int) -> Iterator[Notice]:
    if replicas == workload.replicas:
        return
    for rival in managers.replica_rivals(snapshot, workload, replicas):
        yield Notice("manager", str(rival))
    if not workload.managers.known and (tool := managers.tracked_by(workload)):
        yield Notice(
            "manager",
            f"{tool} applies this workload, and will undo the change if Git sets the replicas. The manifest "
            "has no managedFields that would show this. Dump the workload with --show-managed-fields.",
        )


def _behind(workload: Workload, forecast: Forecast) -> Iterator[Notice]:
    if not workload.caught_up:
        yield Notice("behind", f"{not_caught_up(workload)} The outcome may differ.")
    elif len(forecast.members) < workload.status.replicas:
        yield Notice(
            "behind",
            f"The workload's status counts {count(workload.status.replicas, 'pod')}, but only "
            f"{len(forecast.members):,} were read. The outcome may differ.",
        )


def not_caught_up(workload: Workload) -> str:
    return (
        f"The controller has not caught up with the spec: it has seen generation "
        f"{workload.status.observed_generation} of {workload.metadata.generation}."
    )


def _budgets(snapshot: Snapshot, workload: Workload, leaving: list[Member]) -> Iterator[Notice]:
    ready = [member.pod for member in leaving if member.ready]
    for budget in snapshot.all(Budget):
        if budget.namespace != workload.namespace:
            continue
        if covered := sum(budget.covers(workload, pod) for pod in ready):
            lead = f"{budget.ref} covers {count(covered, 'ready pod')} to be removed and allows "
            effect = (
                "This budget also limits deletions, so the scale-down may have to wait."
                if budget.binds_deletes
                else "This budget does not limit a scale-down, but may block drains at the smaller size."
            )
            yield Notice("budget", f"{lead}{count(budget.allowed, 'disruption')} now. {effect}")
