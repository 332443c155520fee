"""Reports a workload that keeps more pods than its spec asks for."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.controllers.forecast import LEAVING, Forecast, Member
from reconciler.model import kinds
from reconciler.model.phrases import count, listed, titled
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner import retention
from reconciler.planner.evidence import pod_link, workload_links
from reconciler.planner.finding import Finding, Remedy
from reconciler.planner.plan import Intent, Refusal
from reconciler.planner.previews import scale_down
from reconciler.planner.previews.notices import not_caught_up
from reconciler.planner.request import FixFinding, Scale
from reconciler.planner.requests.scale import plan_scale
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits

NAME = "stalled-scale-down"
KEEP_HEALTHY = "keep-healthy"
SHOWN_PODS = 10


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    for workload in snapshot.all(Workload):
        replicas = workload.replicas
        # The workload's own status must show a surplus too. Pods are listed after workloads, so extra pods
        # may come from a scale-up in between.
        if replicas is None or workload.status.replicas <= replicas or _is_part_of_deployment(workload):
            continue
        try:
            forecast = scale_down.forecast(snapshot, workload, replicas, "controller", now, any_time=True)
        except Refusal:
            continue
        members = [member for member in forecast.members if member.pod.active]
        if len(members) <= replicas:
            continue
        cause = forecast.stall or _lasting_cause(workload, forecast, members, policy, now)
        if not cause:
            continue
        remedies, withheld = _remedies(snapshot, policy, now, workload)
        running = sum(member.ready for member in members)
        broken = [member for member in members if not member.available]
        yield Finding(
            rule=NAME,
            object=workload.ref,
            summary=f"{titled(workload)} is set to {count(replicas, 'replica')}, but stays at "
            f"{count(len(members), 'pod')}, with {running:,} running.",
            evidence=(cause, *([f"Not available: {listed(m.name for m in broken)}."] if broken else [])),
            remedies=remedies,
            withheld=withheld,
            chain=(*(pod_link(m.pod, at_fault=True) for m in broken[:SHOWN_PODS]), *workload_links(workload)),
        )


def _is_part_of_deployment(workload: Workload) -> bool:
    return workload.controller is not None and workload.controller.kind == "Deployment"


def _lasting_cause(
    workload: Workload, forecast: Forecast, members: list[Member], policy: Policy, now: datetime
) -> str:
    """Return why the surplus pods remain, or an empty string if a pod changed recently.

    In a healthy cluster these causes pass by themselves, so they count only after `stuck_after_seconds`.
    """
    if any(member.pod.seconds_unchanged(now) < policy.stuck_after_seconds for member in forecast.members):
        return ""
    if not workload.caught_up:
        return not_caught_up(workload)
    if held := [member.name for member in members if member.fate == "held"]:
        return f"A preDelete hook delays the deletion of {listed(held)}."
    if surplus := [member for member in members if member.fate in LEAVING]:
        return (
            f"The controller should have removed {count(len(surplus), 'pod')}, and has not. The workload's "
            "events show whether a webhook refuses the deletion."
        )
    if forecast.surge:
        state = "is paused" if workload.paused else "has not moved"
        return f"The rollout {state}, and maxSurge keeps {count(forecast.surge, 'extra pod')} until it ends."
    return ""


def _remedies(
    snapshot: Snapshot, policy: Policy, now: datetime, workload: Workload
) -> tuple[tuple[Remedy, ...], tuple[str, ...]]:
    if KEEP_HEALTHY not in scale_down.strategies_of(workload):
        return (), (
            f"A {workload.kind} has no way to name the pods to remove. Fix the cause of the stall instead.",
        )
    try:
        intent = _keep_healthy(snapshot, policy, now, workload)
    except Refusal as refusal:
        return (), refusal.reasons
    remedy = Remedy(
        KEEP_HEALTHY,
        "Name the surplus pods in podsToDelete, the broken ones first. spec.replicas does not change.",
        keeps="As many running pods as the replicas allow, and the data of the removed pods, in quarantine.",
        loses=intent.summary,
    )
    return (remedy,), ()


def _keep_healthy(snapshot: Snapshot, policy: Policy, now: datetime, workload: Workload) -> Intent:
    replicas = workload.replicas or 0
    if not scale_down.forecast(snapshot, workload, replicas, "controller", now).stall:
        raise Refusal(
            "nothing-to-do",
            "The controller has already chosen its pods, so naming them would change nothing.",
        )
    return plan_scale(snapshot, policy, now, Scale(workload.ref, replicas, "keep-healthy"))


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    return _keep_healthy(snapshot, policy, now, snapshot.workloads[request.target.uid])


RULE = Rule(
    NAME,
    title="Stalled scale-down",
    icon="workload",
    category=Category.PRESSING,
    reads=(*retention.READS, kinds.REVISION, kinds.NODE),
    find=find,
    plan=plan,
    blind_without=(kinds.POD,),
    remedies={KEEP_HEALTHY: Traits(passes_breaker=True)},
)
