"""Wakes workers for the plans that are due, and expires plans that waited too long.

Celery beat runs this. Only beat sends these broker messages, so an approval never waits for the broker.
"""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, Q
from django.utils import timezone

from fleet.celery import send
from fleet.models import Plan
from fleet.models.plan import PlanQuerySet
from fleet.services.core import health, leases
from fleet.services.loop import batching
from fleet.services.plans import lifecycle
from reconciler.planner import catalog

# The most plans that a worker runs ahead of the one that its message names, so that this one gets its turn
# too.
MOST_AHEAD = 8
# No further batch of a cluster is sent while workers have this many of its plans. A batch keeps a thread for
# seconds, and one must stay free for an urgent plan.
MOST_WITH_WORKERS = 2 * batching.MOST_IN_A_BATCH
SAID_TO_QUEUE_AFTER = timedelta(seconds=2)
QUEUED = (
    "No worker is free yet. Urgent plans run first, then plans that have started, then the rest in order "
    "of approval."
)


def wake_due() -> None:
    """Send a message for each plan that needs a worker, and again for one whose message was lost."""
    expire_due()
    unsent = leases.unsent(health.drained_to(health.APPLIES))
    queued = Q(state=Plan.State.APPROVED, message="", woken_at__lte=timezone.now() - SAID_TO_QUEUE_AFTER)
    _due().filter(queued).update(message=QUEUED)
    due = _due().filter(unsent)
    taken = Plan.objects.active().exclude(leases.unheld() & unsent)
    busy = Counter(dict(taken.order_by().values_list("cluster").annotate(Count("pk"))))
    for cluster_id, (first, *others) in batching.split(due):
        if others and busy[cluster_id] >= MOST_WITH_WORKERS:
            continue
        busy[cluster_id] += 1 + len(others)
        if not leases.wake(due, first, lambda pk: send("apply_plan", pk), others):
            return


def batch_of(plan_id: int) -> list[int]:
    """Return the ids of the plans that a worker runs when it is woken for this one."""
    return batching.led_by(plan_id, _due())


def ahead_of(plan_id: int) -> Iterator[int]:
    """Yield the ids of the plans that a worker should run before this one: urgent plans, then started ones.

    The broker delivers messages in order, so an urgent plan's own message may be far back in the queue. Each
    plan is looked up only after the one before it has had its turn.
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
