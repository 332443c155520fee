"""What beat does for plans. Only beat sends messages, so an approval never waits on the broker."""

from django.db.models import Q
from django.utils import timezone

from fleet.celery import send
from fleet.models import Plan
from fleet.services.operations import health
from fleet.services.plans import lifecycle
from fleet.services.plans.journal import unleased


def wake_due() -> None:
    """Send a message for each plan that needs a worker, and again for one whose message was lost."""
    expire_due()
    due = unleased().filter(wake_at__lte=timezone.now())
    unsent = Q(woken_at=None)
    if drained := health.drained_to(health.APPLIES):
        unsent |= Q(woken_at__lt=drained)
    for plan_id in due.filter(unsent).order_by("approved_at").values_list("pk", flat=True):
        # Marked first, so that of two beats only one sends.
        if due.filter(unsent, pk=plan_id).update(woken_at=timezone.now()) and not send("apply_plan", plan_id):
            Plan.objects.filter(pk=plan_id).update(woken_at=None)
            return


def expire_due() -> None:
    unstarted = Plan.objects.filter(state__in=(Plan.State.PROPOSED, Plan.State.APPROVED))
    overdue = unstarted.filter(expires_at__lte=timezone.now())
    for plan_id in overdue.values_list("pk", flat=True)[:100]:
        with lifecycle.gate_lock():
            if overdue.filter(pk=plan_id).exists():
                lifecycle.expire(lifecycle.locked(plan_id))
