"""The checks that a plan must pass to be approved and to run.

Each check gives its reasons against the plan, or none if the plan passes. `gate.py` lists which checks are
made at which stage.
"""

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
    """Caches the query results that many plans share, so that checking a batch makes each query once."""

    halts: dict[int, MaybeReason] = field(default_factory=dict)
    breakers: dict[tuple[int, str, bool, bool], MaybeReason] = field(default_factory=dict)
    used: dict[tuple[str, bool], tuple[int, int]] = field(default_factory=dict)
    passed: list[Plan] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    """What a check is given: the plan, and who or what is approving it."""

    plan: Plan
    actor: User | None
    standing: StandingAuthority | None
    # True if no person is present: a standing authority approves the plan, or its scheduled date has come.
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
            yield Reason("denied", f"To approve this plan, you need the approver role for {scope}.")


def lacks_authority(case: Case) -> Iterator[Reason]:
    """Yield why the standing authority cannot approve the plan, or why the two-person rule is not met."""
    plan = case.plan
    if case.standing:
        yield from _if_any(authority.obstacle(case.standing))
        if plan.override:
            yield Reason("override-needs-person", "A standing approval never covers an override.")
    elif case.actor and plan.cluster.policy.second_person and (lack := _second_person(case.actor, plan)):
        yield Reason("second-person", f"{plan.cluster} requires a second person{lack}")


def _second_person(actor: User, plan: Plan) -> str:
    """Return the end of a sentence that says why the two-person rule is not met, or an empty string."""
    if plan.requested_by_id is None:
        return (
            ", and Fleetkeeper proposed this plan by itself. "
            "One person must propose it as their own, and another approve it."
        )
    if plan.requested_by_id == actor.pk:
        return ": you proposed this plan, so another must approve it."
    return (
        "" if plan.queued else ", and the first has only previewed this plan and not yet asked for approval."
    )


def halted(case: Case) -> Iterator[Reason]:
    """Yield why no write is allowed: a freeze, a read-only cluster, or credentials for another cluster."""
    plan, halts = case.plan, case.batch.halts
    if plan.cluster_id not in halts:
        halts[plan.cluster_id] = freezing.why_no_writes(plan.cluster)
    if reason := halts[plan.cluster_id]:
        yield reason
    elif plan.cluster.identity != plan.identity:
        text = f"{plan.cluster} is no longer the cluster that this plan was made for."
        yield Reason("different-cluster", text)


def stopped(case: Case) -> Iterator[Reason]:
    """Yield the plan's stop reason, if it has one. A stop stands even if its cause has since been undone."""
    if case.plan.stop_reason:
        yield Reason("plan-stopped", case.plan.stop_reason)


def outdated(case: Case) -> Iterator[Reason]:
    """Yield why a read marked the plan as outdated. People were told so, so the plan must never run."""
    if case.plan.outdated:
        yield Reason("plan-outdated", case.plan.outdated)


def finding_is_hidden(case: Case) -> list[Reason]:
    return _if_any(grounds.why_hidden(case.plan.finding))


def protected_elsewhere(case: Case) -> Iterator[Reason]:
    """Yield a refusal if the plan takes Retain off a PV that another registration of the cluster protects."""
    cluster = case.plan.cluster
    if not (lifted := [ref.uid for ref in case.plan.detail.objects(Change.VOLUME_UNPROTECTED)]):
        return
    for other in repeats.others(cluster).filter(allow_writes=True):
        scoped = [namespace for scope in other.policy.protect for namespace in scope.namespaces]
        protected = TrackedVolume.objects.filter(cluster=other, cover=Cover.PROTECTED)
        for seen in (each for batch in rows.batches(lifted) for each in protected.filter(uid__in=batch)):
            if globs.matches(seen.namespace, scoped):
                claim = f"{seen.namespace}/{seen.claim_name}"
                text = f"{cluster} is also registered as {other}, where PVC {claim} is protected."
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
    """Return when the next maintenance window opens, or an empty string if one is open or none is set."""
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
    """Return what a scheduled plan's finding must still wait for, even if the finding has changed.

    `not_confirmed` lets a plan with a changed finding pass, and that plan then ends as stale.
    """
    return _if_any(confirming.remaining(case.plan.finding)) if case.plan.finding else []


def confirmation_broken(case: Case) -> list[Reason]:
    return _if_any(confirming.why_broken(case.plan))


def used_since_proposal(case: Case) -> Iterator[Reason]:
    """Yield a refusal if the finding has ended, or its object has been used since the plan was proposed.

    A PVC that was used in the meantime is evidently wanted, even if it is idle again now.
    """
    plan, finding = case.plan, case.plan.finding
    if finding is None or finding.resolved_at:
        text = f"The finding on {plan.ref} has ended: the object is in use again, or is gone."
        yield Reason("finding-ended", text)
    elif any(at and at > plan.created_at for at in (finding.reopened_at, finding.last_used_at)):
        yield Reason("finding-ended", f"{plan.ref} has been in use since this plan was proposed.")


def notice_blockers(case: Case) -> list[Reason]:
    return why_notice_holds(case.plan)


def why_notice_holds(plan: Plan) -> list[Reason]:
    """Return why a dated plan cannot start: its notice is undelivered, or people may still object."""
    if plan.undelivered.exists():
        text = (
            "This plan is waiting, because its notification has not reached every destination yet. "
            "If a route was removed or given another URL, cancel the plan and approve it again."
        )
        return [Reason("notice-undelivered", text)]
    if plan.told_at and plan.due_at and plan.approved_at:
        until = plan.told_at + min(TIME_TO_OBJECT, plan.due_at - plan.approved_at)
        if max(timezone.now(), plan.due_at) < until:
            text = (
                f"This plan's notification arrived at {when(plan.told_at)}, so there is time to object "
                f"until {when(until)}."
            )
            return [Reason("time-to-object", text)]
    return []


def approver_lapsed(case: Case) -> Iterator[Reason]:
    if case.actor and case.actor.lapsed:
        text = (
            f"This plan is waiting for its approver, {case.actor}, to sign in: the identity provider has "
            "not recently confirmed their account."
        )
        yield Reason("approver-lapsed", text)


def approver_lost_role(case: Case) -> Iterator[Reason]:
    """Yield why the approval no longer counts: its standing authority or its approver's role has ended."""
    plan, approver = case.plan, case.plan.approved_by
    if plan.standing:
        yield from _if_any(authority.obstacle(plan.standing))
    elif plan.unattended:
        yield Reason("standing-void", "The standing approval that approved this plan has been removed.")
    elif approver and not all(
        access.can(approver, Role.APPROVER, plan.cluster, each) for each in plan.namespaces
    ):
        yield Reason(
            "approver-lost-role", f"{approver} approved this plan, and has since lost the role to do so."
        )


def purge_lost_authority(case: Case) -> Iterable[Reason]:
    """Return why the standing purge that approved this plan no longer counts.

    A purge cannot be undone, so its authority is checked right up to the write.
    """
    return approver_lost_role(case) if case.plan.unattended and case.plan.destroys_data else []


def purge_no_longer_allowed(case: Case) -> list[Reason]:
    return purge_review.obstacles(case.plan)


def copies_unknown(case: Case) -> list[Reason]:
    return purge_review.unknown_copies(case.plan)


def expired_while_retaining(case: Case) -> Iterator[Reason]:
    """Yield a refusal if the approval expired while the plan was still setting PVs to Retain.

    The time is counted from the last finished step, because retaining thousands of PVs takes a while.
    """
    plan = case.plan
    lasts = timedelta(seconds=plan.cluster.policy.plan_expiry_seconds)
    ends = [record.finished_at + lasts for record in plan.progress.steps if record.finished_at]
    if max([plan.expires_at, *ends]) <= timezone.now():
        yield Reason(
            "plan-expired",
            "The plan's approval has expired. The plan had done no more than set PVs to Retain.",
        )
