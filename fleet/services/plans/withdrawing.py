"""Cancels plans whose basis a person has removed, for example by dismissing their finding."""

from fleet.models import Plan, User
from fleet.models.plan import PlanQuerySet
from fleet.services.plans import lifecycle
from reconciler.executor.context import only_retained


def withdraw(actor: User | None, plans: PlanQuerySet, reason: str) -> None:
    """Cancel those of the plans that have not started, or have done no more than set PVs to Retain.

    Call this inside `gate_lock`, before writing any audit entry.
    """
    # Lock every plan before auditing any. A worker locks its plan and then the audit log, and the opposite
    # order could deadlock.
    for plan in list(map(lifecycle.locked, plans.unfinished().values_list("pk", flat=True))):
        if plan.state != Plan.State.APPLYING or only_retained(plan.detail, plan.progress):
            lifecycle.stop(actor, plan, reason)
