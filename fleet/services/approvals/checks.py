"""The single checks of the gate. Each gives its reasons against a plan. `gate.py` says when each is made."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from django.utils import timezone

from fleet.models import Cluster, Plan, Role, StandingAuthority, TrackedVolume, User
from fleet.services.approvals import authority, breaker, caps, confirming, freezing, purge_review
from fleet.services.core import access, repeats, rows
from fleet.services.inventory import shared_disks
from fleet.services.plans import grounds
from reconciler.model import globs, windows
from reconciler.model.phrases import when
from reconciler.model.reasons import MaybeReason, Reason
from reconciler.planner.claims.disks import SHARED_ELSEWHERE
from reconciler.planner.claims.protection import Cover
from reconciler.planner.plan import Change
from reconciler.planner.purge_decision import TIME_TO_OBJECT, wipes_disk


@dataclass
class Batch:
    """Remembers what takes a query and is the same for many plans, so that a batch asks once."""

    halts: dict[int, MaybeReason] = field(default_factory=dict)
    breakers: dict[tuple[int, str, bool, bool], MaybeReason] = field(default_factory=dict)
    used: dict[tuple[str, bool], tuple[int, int]] = field(default_factory=dict)
    passed: list[Plan] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    plan: Plan
    actor: User | None
    standing: StandingAuthority | None
    # Nobody is there when it passes: a standing authority approves it, or its date has come.
    unattended: bool
    batch: Batch


Check = Callable[[Case], Iterable[Reason]]


def _if_any(reason: MaybeReason) -> list[Reason]:
    return [reason] if reason else []


def not_proposed(case: Case) -> Iterator[Reason]:
    plan = case.plan
    if plan.state != Plan.State.PROPOSED:
        text = f"Plan {plan.pk} is {plan.state}. Only a proposed plan can be approved, and only once."
        yield Reason("plan-not-proposed", text)
    elif plan.expires_at <= timezone.now():
        yield Reason("plan-expired", f"Plan {plan.pk} has expired. Propose it again.")


def lacks_role(case: Case) -> Iterator[Reason]:
    plan = case.plan
    for namespace in plan.namespaces:
        if case.actor and not access.can(case.actor, Role.APPROVER, plan.cluster, namespace):
            scope = f"{plan.cluster}/{namespace}" if namespace else f"all of {plan.cluster}"
            yield Reason("denied", f"Approving this plan takes an approver of {scope}.")


def lacks_authority(case: Case) -> Iterator[Reason]:
    """Yield why the standing authority does not count, or else why the approver is not a second person."""
    plan = case.plan
    if case.standing:
        yield from _if_any(authority.obstacle(case.standing))
        if plan.override:
            yield Reason("override-needs-person", "A standing approval never covers an override.")
    elif case.actor and plan.cluster.policy.second_person and (lack := _second_person(case.actor, plan)):
        yield Reason("second-person", f"{plan.cluster} requires a second person{lack}")


def _second_person(actor: User, plan: Plan) -> str:
    if plan.requested_by_id is None:
        return (
            ", and Fleetkeeper proposed this plan by itself. "
            "One person must propose it as their own, and another approve it."
        )
    if plan.requested_by_id == actor.pk:
        return ": you proposed this plan, so another must approve it."
    return "" if plan.queued else ", and the first has only looked at this plan."


def halted(case: Case) -> Iterator[Reason]:
    """Yield why nothing may be written for the plan: a freeze, a read-only cluster, or another cluster."""
    plan, halts = case.plan, case.batch.halts
    if plan.cluster_id not in halts:
        halts[plan.cluster_id] = freezing.why_no_writes(plan.cluster)
    if reason := halts[plan.cluster_id]:
        yield reason
    elif plan.cluster.identity != plan.identity:
        text = f"{plan.cluster} is no longer the cluster that this plan was made for."
        yield Reason("different-cluster", text)


def stopped(case: Case) -> Iterator[Reason]:
    """Yield the stop that was written on the plan. It holds even if its cause has since been undone."""
    if case.plan.stop_reason:
        yield Reason("plan-stopped", case.plan.stop_reason)


def outdated(case: Case) -> Iterator[Reason]:
    """Yield why a read marked the plan as unable to work. People were told so, so it never runs."""
    if case.plan.outdated:
        yield Reason("plan-outdated", case.plan.outdated)


def finding_is_hidden(case: Case) -> list[Reason]:
    return _if_any(grounds.why_hidden(case.plan.finding))


def protected_elsewhere(case: Case) -> Iterator[Reason]:
    """Yield a scope of another registration of the cluster that protects a PV whose Retain the plan lifts."""
    cluster = case.plan.cluster
    if not (lifted := [ref.uid for ref in case.plan.detail.objects(Change.VOLUME_UNPROTECTED)]):
        return
    for other in repeats.others(cluster).filter(allow_writes=True):
        scoped = [namespace for scope in other.policy.protect for namespace in scope.namespaces]
        protected = TrackedVolume.objects.filter(cluster=other, cover=Cover.PROTECTED)
        for seen in (each for batch in rows.batches(lifted) for each in protected.filter(uid__in=batch)):
            if globs.matches(seen.namespace, scoped):
                claim = f"{seen.namespace}/{seen.claim_name}"
                text = f"{cluster} is also registered as {other}, where a scope protects PVC {claim}."
                yield Reason("protected-elsewhere", text)
                return


def wipes_another_clusters_disk(case: Case) -> list[Reason]:
    """Refuse to wipe a disk that another cluster has come to use since the planner was told of those."""
    wiped = [step.target.uid for step in case.plan.detail.steps if wipes_disk(step)]
    shared = wiped and shared_disks.used_elsewhere(case.plan.cluster, wiped)
    return [Reason("disk-shared", SHARED_ELSEWHERE)] if shared else []


def outside_windows(case: Case) -> list[Reason]:
    return _if_any(window_closed(case.plan.cluster)) if case.unattended else []


def window_closed(cluster: Cluster) -> MaybeReason:
    """Return when the cluster's next maintenance window opens, or an empty string if nothing need wait."""
    now = timezone.now()
    opening = windows.next_opening(cluster.policy.maintenance_windows, now)
    if opening is None or opening.start <= now:
        return ""
    return Reason(
        "outside-window", f"The next maintenance window of {cluster} opens at {when(opening.start)}."
    )


def breaker_tripped(case: Case) -> list[Reason]:
    plan, known = case.plan, case.batch.breakers
    key = (plan.cluster_id, plan.rule, plan.traits.passes_breaker, plan.traits.recovers_node)
    if key not in known:
        known[key] = breaker.obstacle(plan)
    return _if_any(known[key])


def over_caps(case: Case) -> list[Reason]:
    plan, batch = case.plan, case.batch
    recovers = plan.traits.recovers_node
    if (key := (plan.identity, recovers)) not in batch.used:
        batch.used[key] = caps.used_beside(plan)
    objects, size = batch.used[key]
    for each in batch.passed:
        if each.identity == plan.identity and (not recovers or each.traits.recovers_node):
            objects, size = objects + each.object_count, size + each.bytes
    return caps.exceeded(plan, objects, size)


def not_confirmed(case: Case) -> list[Reason]:
    return _if_any(confirming.obstacle(case.plan))


def not_confirmed_today(case: Case) -> list[Reason]:
    """Return what a dated plan's finding has to wait for. Any other plan would end stale instead."""
    return _if_any(confirming.remaining(case.plan.finding)) if case.plan.finding else []


def confirmation_broken(case: Case) -> list[Reason]:
    return _if_any(confirming.why_broken(case.plan))


def used_since_proposal(case: Case) -> Iterator[Reason]:
    """Yield that the finding has ended, or that its PVC was used and so is wanted, if idle again now."""
    plan, finding = case.plan, case.plan.finding
    if finding is None or finding.resolved_at:
        text = f"{plan.rule} no longer applies to {plan.ref}: it is in use again, or is gone."
        yield Reason("finding-ended", text)
    elif any(at and at > plan.created_at for at in (finding.reopened_at, finding.last_used_at)):
        yield Reason("finding-ended", f"{plan.ref} has been in use since this plan was proposed.")


def notice_blockers(case: Case) -> list[Reason]:
    return why_notice_holds(case.plan)


def why_notice_holds(plan: Plan) -> list[Reason]:
    """Return why a dated plan cannot start: its notice is undelivered, or people may still object."""
    if plan.undelivered.exists():
        text = (
            "Its notice has not reached every destination yet, and it waits for that. "
            "If a route was removed or given another URL, cancel it and approve it again."
        )
        return [Reason("notice-undelivered", text)]
    if plan.told_at and plan.due_at and plan.approved_at:
        until = plan.told_at + min(TIME_TO_OBJECT, plan.due_at - plan.approved_at)
        if max(timezone.now(), plan.due_at) < until:
            text = (
                f"Its notice arrived at {when(plan.told_at)}, so there is time to object until {when(until)}."
            )
            return [Reason("time-to-object", text)]
    return []


def approver_lapsed(case: Case) -> Iterator[Reason]:
    if case.actor and case.actor.lapsed:
        text = f"It waits for {case.actor} to sign in: the identity provider has not confirmed them lately."
        yield Reason("approver-lapsed", text)


def approver_lost_role(case: Case) -> Iterator[Reason]:
    """Yield why the approval no longer counts: its standing authority or its approver's role has ended."""
    plan, approver = case.plan, case.plan.approved_by
    if plan.standing:
        yield from _if_any(authority.obstacle(plan.standing))
    elif plan.unattended:
        yield Reason("standing-void", "The standing approval under which it was approved has been removed.")
    elif approver and not all(
        access.can(approver, Role.APPROVER, plan.cluster, each) for each in plan.namespaces
    ):
        yield Reason("approver-lost-role", f"{approver} approved it, and has since lost the role to do so.")


def purge_lost_authority(case: Case) -> Iterable[Reason]:
    """Return why a standing purge has ended. It must last until the write, which cannot be undone."""
    return approver_lost_role(case) if case.plan.unattended and case.plan.destroys_data else []


def purge_no_longer_allowed(case: Case) -> list[Reason]:
    return purge_review.obstacles(case.plan)


def expired_while_retaining(case: Case) -> Iterator[Reason]:
    """Yield that the approval has expired, counted from the last Retain, as thousands take a while."""
    plan = case.plan
    lasts = timedelta(seconds=plan.cluster.policy.plan_expiry_seconds)
    ends = [record.finished_at + lasts for record in plan.progress.steps if record.finished_at]
    if max([plan.expires_at, *ends]) <= timezone.now():
        yield Reason("plan-expired", "Its approval has expired, and it had only retained PVs.")
