"""Clean-ups approved for a date. Until then anyone may object, and on the day the whole gate is passed."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from fleet.models import Cluster, Plan, Role, User
from fleet.services.approvals import decisions, gate
from fleet.services.core import access, audit
from fleet.services.core.errors import Invalid, Refused, ServiceError
from fleet.services.notices import news, outbox
from fleet.services.notices.audience import Audience
from fleet.services.plans import lifecycle
from fleet.services.plans.batch import Outcome, check_size
from reconciler.model.phrases import when

FURTHEST = timedelta(days=90)
# How long after its date it waits for the gate. Every maintenance window opens twice in this time.
PATIENCE = timedelta(days=14)
# What a late notice still leaves, unless the approval itself left less.
TIME_TO_OBJECT = timedelta(days=1)
LONGEST_REASON = 1000


def may_be_dated(plan: Plan) -> bool:
    """A typed name vouches for how things stand at that moment, so it cannot be given ahead of time. And the
    teams whose pods a node's plan reaches could neither see it nor object."""
    return plan.finding_id is not None and not plan.confirmation and not plan.traits.cluster_wide


def schedule(actor: User | None, plan: Plan, digest: str, due_at: datetime) -> Plan:
    decisions.check_approver(actor, plan, digest)
    if not timezone.now() < due_at <= timezone.now() + FURTHEST:
        raise Invalid(f"Choose a time within the next {FURTHEST.days} days.")
    if not may_be_dated(plan):
        raise Refused(
            "cannot-be-dated",
            "Only a finding's remedy that destroys no data, and is not for a node, can be given a date.",
        )
    with lifecycle.gate_lock():
        plan = lifecycle.locked(plan.pk)
        if reasons := gate.obstacles_to_a_date(actor, plan):
            raise Refused.of(reasons)
        if other := Plan.objects.scheduled().filter(identity=plan.identity, uid=plan.uid).first():
            raise Refused(
                "already-scheduled",
                f"Plan {other.pk} already cleans this up on {when(other.due_at)}. Cancel it first.",
            )
        plan.state = Plan.State.SCHEDULED
        plan.approved_by, plan.approved_at = actor, timezone.now()
        plan.due_at, plan.expires_at = due_at, due_at + PATIENCE
        if reason := _lost_grounds(plan):
            raise Refused("finding-ended", reason)
        plan.save()
        notice = news.cleanup_dated(plan)
        outbox.send(notice)
        lifecycle.queue(plan, notify=False)
        told = len(Audience().of(notice))
        summary = f"Approved for {when(due_at)}: {plan.summary}"
        lifecycle.record(actor, plan, "scheduled", summary, digest=digest, due_at=due_at, destinations=told)
    return plan


def schedule_many(actor: User | None, plans: Sequence[tuple[Plan, str]], due_at: datetime) -> list[Outcome]:
    check_size(plans)
    outcomes = []
    for plan, digest in plans:
        try:
            outcomes.append(Outcome(plan, schedule(actor, plan, digest, due_at)))
        except ServiceError as error:
            outcomes.append(Outcome(plan, refusal=error))
    return outcomes


def untold(plan: Plan) -> list[str]:
    """Why it must wait although nobody has objected."""
    if plan.undelivered.exists():
        return [
            "Its notice has not reached every destination yet, and it waits for that. "
            "If a route was removed or given another URL, cancel it and approve it again."
        ]
    if plan.told_at and plan.due_at and plan.approved_at:
        until = plan.told_at + min(TIME_TO_OBJECT, plan.due_at - plan.approved_at)
        if max(timezone.now(), plan.due_at) < until:
            return [
                f"Its notice arrived at {when(plan.told_at)}, so there is time to object until {when(until)}."
            ]
    return []


def object_to(actor: User, plan: Plan, reason: str = "") -> Plan:
    """It counts as a rejection, which also keeps standing approvals off the object."""
    access.require(actor, Role.VIEWER, plan.cluster, plan.namespace)
    reason = audit.storable(" ".join(reason.split()))
    if len(reason) > LONGEST_REASON:
        raise Invalid(f"Keep the reason to {LONGEST_REASON:,} characters.")
    message = f"{actor} objected" + (f": {reason.rstrip('.')}." if reason else ".")
    with lifecycle.gate_lock():
        plan = lifecycle.locked(plan.pk)
        if plan.due_at is None:
            raise Refused(
                "plan-not-dated", f"Plan {plan.pk} is not approved for a date, so it takes no objection."
            )
        if plan.finished:
            advice = (
                " Its PV can be restored from quarantine." if plan.wrote and plan.quarantined_bytes else ""
            )
            raise Refused("plan-ended", f"Plan {plan.pk} has already ended: it is {plan.state}.{advice}")
        if plan.state == Plan.State.APPLYING:
            lifecycle.stop(actor, plan, message)
        else:
            lifecycle.finish(actor, plan, Plan.State.REJECTED, f"{message} Nothing was written.")
    return plan


def review(cluster: Cluster) -> None:
    """After a good read: ends those that have lost their grounds, and puts those due to the gate."""
    scheduled = Plan.objects.scheduled().filter(cluster=cluster)
    for seen in (
        scheduled.light().select_related("finding", "cluster", "approved_by").order_by("due_at", "pk")
    ):
        if not (seen.is_due or _lost_grounds(seen) or gate.disowned(seen)):
            continue
        with lifecycle.gate_lock():
            if scheduled.filter(pk=seen.pk).exists():
                _decide(lifecycle.locked(seen.pk))


def _decide(plan: Plan) -> None:
    if reason := _lost_grounds(plan):
        lifecycle.finish(None, plan, Plan.State.STALE, f"{reason} Nothing was written.")
    elif reason := gate.disowned(plan):
        lifecycle.finish(None, plan, Plan.State.CANCELLED, f"{reason} Nothing was written.")
    elif not plan.is_due:
        return
    elif reasons := [*untold(plan), *gate.obstacles_on_the_day(plan)]:
        if plan.message != (message := " ".join(reasons)):
            plan.message = message
            plan.save(update_fields=["message"])
    else:
        decisions.admit(plan, unattended=True)
        lifecycle.record(None, plan, "due", "Its date has come, nobody objected, and it passed the gate.")


def _lost_grounds(plan: Plan) -> str:
    """A PVC that was used since the proposal is wanted by someone, even if it is idle again by now."""
    finding = plan.finding
    if finding is None or finding.resolved_at:
        return f"{plan.rule} no longer applies to {plan.ref}: it is in use again, or is gone."
    if any(at and at > plan.created_at for at in (finding.reopened_at, finding.last_used_at)):
        return f"{plan.ref} has been in use since this plan was proposed."
    return ""
