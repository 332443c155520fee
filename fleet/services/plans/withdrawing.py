"""Takes back the plans whose grounds a person has taken away, as long as they have changed nothing."""

from fleet.models import Plan, User
from fleet.models.plan import PlanQuerySet
from fleet.services.plans import lifecycle
from reconciler.executor.context import only_retained


def withdraw(actor: User | None, plans: PlanQuerySet, reason: str) -> None:
    """Stop those of the plans that have done no more than retain PVs.

    Call it under the gate's lock, before anything is audited.
    """
    # All are locked first: a worker takes its plan's row before the audit log.
    for plan in list(map(lifecycle.locked, plans.unfinished().values_list("pk", flat=True))):
        if plan.state != Plan.State.APPLYING or only_retained(plan.detail, plan.progress):
            lifecycle.stop(actor, plan, reason)
