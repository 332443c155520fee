"""What beat does for plans. Only beat sends messages, so an approval never waits on the broker."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from fleet.celery import send
from fleet.models import Plan
from fleet.models.plan import PlanQuerySet
from fleet.services.core import health, leases
from fleet.services.plans import lifecycle
from reconciler.planner import catalog

# For each message, so that the plan which it is for has its turn too.
MOST_AHEAD = 8
SAID_TO_QUEUE_AFTER = timedelta(seconds=2)
QUEUED = "No worker is free yet. Urgent plans go first, then those under way, then the rest as approved."


def wake_due() -> None:
    """Send a message for each plan that needs a worker, and again for one whose message was lost."""
    expire_due()
    unsent = leases.unsent(health.drained_to(health.APPLIES))
    queued = Q(state=Plan.State.APPROVED, message="", woken_at__lte=timezone.now() - SAID_TO_QUEUE_AFTER)
    _due().filter(queued).update(message=QUEUED)
    due = _due().filter(unsent)
    for plan_id in due.order_by("approved_at").values_list("pk", flat=True):
        if not leases.wake(due, plan_id, lambda pk: send("apply_plan", pk)):
            return


def ahead_of(plan_id: int) -> Iterator[int]:
    """Yield the plans that a worker takes up before this one.

    A broker keeps its order, so an urgent plan's own message may be far back. Each plan is looked up once the
    one before has had its turn.
    """
    urgent = Q(pk__in=())
    for rule, action in catalog.urgent_actions():
        urgent |= Q(rule=rule, action=action)
    for _ in range(MOST_AHEAD):
        due = _due().order_by("wake_at").values_list("pk", flat=True)
        first = due.filter(urgent).first() or due.filter(state=Plan.State.APPLYING).first()
        if first is None or first == plan_id:
            return
        yield first


def _due() -> PlanQuerySet:
    return Plan.objects.active().filter(leases.unheld(), wake_at__lte=timezone.now())


def expire_due() -> None:
    unstarted = Plan.objects.filter(
        state__in=(Plan.State.PROPOSED, Plan.State.SCHEDULED, Plan.State.APPROVED)
    )
    overdue = unstarted.filter(expires_at__lte=timezone.now())
    for plan_id in overdue.values_list("pk", flat=True)[:100]:
        with lifecycle.gate_lock():
            if overdue.filter(pk=plan_id).exists():
                lifecycle.expire(lifecycle.locked(plan_id))
