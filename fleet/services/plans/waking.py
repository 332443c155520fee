"""What beat does for plans. Only beat sends messages, so an approval never waits on the broker."""

from django.utils import timezone

from fleet.celery import send
from fleet.models import Plan
from fleet.services import leases
from fleet.services.operations import health
from fleet.services.plans import lifecycle


def wake_due() -> None:
    """Send a message for each plan that needs a worker, and again for one whose message was lost."""
    expire_due()
    unsent = leases.unsent(health.drained_to(health.APPLIES))
    due = Plan.objects.active().filter(leases.unheld(), unsent, wake_at__lte=timezone.now())
    for plan_id in due.order_by("approved_at").values_list("pk", flat=True):
        if not leases.wake(due, plan_id, lambda pk: send("apply_plan", pk)):
            return


def expire_due() -> None:
    unstarted = Plan.objects.filter(
        state__in=(Plan.State.PROPOSED, Plan.State.SCHEDULED, Plan.State.APPROVED)
    )
    overdue = unstarted.filter(expires_at__lte=timezone.now())
    for plan_id in overdue.values_list("pk", flat=True)[:100]:
        with lifecycle.gate_lock():
            if overdue.filter(pk=plan_id).exists():
                lifecycle.expire(lifecycle.locked(plan_id))
