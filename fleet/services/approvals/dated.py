"""Clean-ups that are approved now and run on a later date.

The PVC's owners are notified, and anyone who can see the plan may object until it runs. On the date, the plan
must pass every check that an immediate approval would.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.utils import timezone

from fleet.models import Cluster, Plan, Role, User
from fleet.services.approvals import decisions, gate
from fleet.services.approvals.gate import Stage
from fleet.services.core import access, audit
from fleet.services.core.errors import Invalid, Refused, ServiceError
from fleet.services.notices import news
from fleet.services.plans import lifecycle
from fleet.services.plans.batch import Outcome, check_size
from reconciler.model.phrases import when

FURTHEST = timedelta(days=90)
# How long after its date a blocked plan keeps waiting. Every maintenance window opens twice in this time.
PATIENCE = timedelta(days=14)
LONGEST_REASON = 1000


def may_be_dated(plan: Plan) -> bool:
    """Return whether the plan can be approved for a later date.

    It must be a finding's remedy, need no typed confirmation, and not be cluster-wide, as a node's plan is. A
    typed confirmation vouches only for that moment. And the teams whose pods a node's plan affects could
    neither see the plan nor object to it.
    """
    return plan.finding_id is not None and not plan.confirmation and not plan.traits.cluster_wide


def schedule(actor: User | None, plan: Plan, digest: str, due_at: datetime) -> Plan:
    """Approve the plan for a later date, notify the people who may object, and return the plan."""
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
        if found := gate.why_not(plan, Stage.DATING, actor):
            raise Refused.of(found.reasons)
        if other := Plan.objects.scheduled().filter(identity=plan.identity, uid=plan.uid).first():
            raise Refused(
                "already-scheduled",
                f"Plan {other.pk} already cleans this up on {when(other.due_at)}. Cancel it first.",
            )
        plan.state = Plan.State.SCHEDULED
        plan.approved_by, plan.approved_at = actor, timezone.now()
        plan.due_at, plan.expires_at = due_at, due_at + PATIENCE
        plan.save()
        destinations = news.lacking_notice([plan])[plan]
        news.cleanup_dated(plan, destinations)
        lifecycle.queue(plan, notify=False)
        told = len(destinations)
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


def object_to(actor: User, plan: Plan, reason: str = "") -> Plan:
    """Stop a scheduled plan because someone objects. Any viewer may do so.

    As after a rejection, standing approvals then leave the plan's object alone.
    """
    access.require(actor, Role.VIEWER, plan.cluster, plan.namespace)
    reason = audit.storable(" ".join(reason.split()))
    if len(reason) > LONGEST_REASON:
        raise Invalid(f"Keep the reason to {LONGEST_REASON:,} characters.")
    message = f"{actor} objected" + (f": {reason.rstrip('.')}." if reason else ".")
    with lifecycle.gate_lock():
        plan = lifecycle.locked(plan.pk)
        if plan.due_at is None:
            raise Refused(
                "plan-not-dated", f"Plan {plan.pk} is not scheduled for a date, so you cannot object to it."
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
    """After a successful read, start the scheduled plans that are due and end those that no longer apply.

    If a notification route was added after a plan's approval, that route is notified first, and the plan
    waits for the delivery.
    """
    scheduled = Plan.objects.scheduled().filter(cluster=cluster)
    plans = scheduled.light().select_related("finding", "cluster", "approved_by").order_by("due_at", "pk")
    for seen, unnotified in news.lacking_notice(plans).items() if plans else ():
        if not (unnotified or seen.is_due or gate.why_not(seen, Stage.SCHEDULED)):
            continue
        with lifecycle.gate_lock():
            if scheduled.filter(pk=seen.pk).exists():
                news.cleanup_dated(seen, unnotified)
                _decide(lifecycle.locked(seen.pk))


def _decide(plan: Plan) -> None:
    """End a locked, scheduled plan, start it, or store why it is still blocked."""
    if found := gate.why_not(plan, Stage.SCHEDULED):
        lifecycle.finish(None, plan, found.ends_as, f"{found.reasons[0]} Nothing was written.")
    elif not plan.is_due:
        return
    elif found := gate.why_not(plan, Stage.DUE):
        if plan.message != (message := " ".join(found.reasons)):
            plan.message = message
            plan.save(update_fields=["message"])
    else:
        decisions.admit(plan, unattended=True)
        lifecycle.record(
            None, plan, "due", "The plan's date has come, nobody objected, and nothing blocks it."
        )
