"""Hourly caps on how many objects and bytes the plans of one cluster may remove."""

from datetime import timedelta

from django.db.models import Q, Sum
from django.utils import timezone
from humanize import naturalsize

from fleet.models import Plan
from reconciler.model.reasons import Reason
from reconciler.planner.catalog import node_recoveries

WINDOW = timedelta(hours=1)
_ANY = Q()


def used(identity: str, among: Q = _ANY) -> tuple[int, int]:
    """Return how many objects and bytes the cluster's plans have counted against the caps.

    A plan counts from its approval until it ends. If it wrote to the cluster, it counts for another hour.
    """
    recent = Q(state__in=Plan.ACTIVE) | Q(wrote=True, finished_at__gt=timezone.now() - WINDOW)
    sums = Plan.objects.filter(recent, among, identity=identity).aggregate(
        objects=Sum("object_count", default=0), size=Sum("bytes", default=0)
    )
    return sums["objects"], sums["size"]


def used_beside(plan: Plan) -> tuple[int, int]:
    """Return the objects and bytes already used of the caps that apply to this plan."""
    # Node recoveries count only other node recoveries, so that a large clean-up cannot keep a dead node's
    # replicas down.
    recoveries = Q(*(Q(rule=rule, action=action) for rule, action in node_recoveries()), _connector=Q.OR)
    return used(plan.identity, recoveries if plan.traits.recovers_node else _ANY)


def exceeded(plan: Plan, objects: int, size: int) -> list[Reason]:
    """Return a reason for each cap that the plan would exceed, on top of these objects and bytes."""
    policy = plan.cluster.policy
    reasons = []
    if plan.object_count and objects + plan.object_count > policy.max_objects_per_hour:
        amounts = (policy.max_objects_per_hour, objects, plan.object_count)
        reasons.append(_reason(plan, "max_objects_per_hour", *(f"{amount:,}" for amount in amounts)))
    if plan.bytes and size + plan.bytes > policy.max_bytes_per_hour:
        sizes = (naturalsize(amount, binary=True) for amount in (policy.max_bytes_per_hour, size, plan.bytes))
        reasons.append(_reason(plan, "max_bytes_per_hour", *sizes))
    return reasons


def _reason(plan: Plan, field: str, cap: str, taken: str, wanted: str) -> Reason:
    unsure = ", counting everything that it might remove" if plan.detail.unsure_effects else ""
    return Reason(
        "cap-exceeded",
        f"This plan would exceed the cap {field} of {plan.cluster}, which is {cap}. Plans have used {taken} "
        f"in the last hour, and this one needs {wanted}{unsure}. Wait, or ask an admin to raise the cap.",
    )
