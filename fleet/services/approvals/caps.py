"""How much the plans of one cluster may take away in an hour."""

from collections.abc import Container, Iterable
from datetime import timedelta

from django.db.models import Q, Sum
from django.utils import timezone
from humanize import naturalsize

from fleet.models import Plan
from fleet.services import rows
from reconciler.model.meta import Ref
from reconciler.planner import plan as planner
from reconciler.planner.catalog import node_recoveries
from reconciler.planner.plan import Change, Effect

WINDOW = timedelta(hours=1)
_ANY = Q()
# Putting something back or protecting it counts for nothing, so a full cap never stands in its way.
COUNTED = (
    Change.POD_REMOVED,
    Change.POD_REPLACED,
    Change.CLAIM_DELETED,
    Change.CLAIM_DETACHED,
    Change.DATA_DESTROYED,
    Change.NODE_FENCED,
    Change.PODGROUP_DELETED,
)


def objects_of(detail: planner.Plan) -> int:
    return len({each.object for each in (*detail.effects, *detail.unsure_effects) if each.change in COUNTED})


def bytes_taken_by(detail: planner.Plan) -> int:
    effects = (*detail.effects, *detail.unsure_effects)
    return bytes_of(effects, Change.VOLUME_QUARANTINED, Change.DATA_DESTROYED)


def bytes_of(effects: Iterable[Effect], *changes: Change, but: Container[Ref] = ()) -> int:
    sizes = {effect.object: effect.bytes for effect in effects if effect.change in changes}
    return rows.number(sum(size for ref, size in sizes.items() if ref not in but))


def used(identity: str, among: Q = _ANY) -> tuple[int, int]:
    """Objects and bytes. A plan counts from its approval, and if it wrote, until an hour after its end."""
    recent = Q(state__in=Plan.ACTIVE) | Q(wrote=True, finished_at__gt=timezone.now() - WINDOW)
    sums = Plan.objects.filter(recent, among, identity=identity).aggregate(
        objects=Sum("object_count", default=0), size=Sum("bytes", default=0)
    )
    return sums["objects"], sums["size"]


def used_beside(plan: Plan) -> tuple[int, int]:
    # A clean-up that has filled the caps must not keep a dead node's replicas down.
    recoveries = Q(*(Q(rule=rule, action=action) for rule, action in node_recoveries()), _connector=Q.OR)
    return used(plan.identity, recoveries if plan.traits.recovers_node else _ANY)


def exceeded(plan: Plan, objects: int, size: int) -> list[str]:
    """With that much taken already."""
    policy = plan.cluster.policy
    reasons = []
    if plan.object_count and objects + plan.object_count > policy.max_objects_per_hour:
        amounts = (policy.max_objects_per_hour, objects, plan.object_count)
        reasons.append(_reason(plan, "max_objects_per_hour", *(f"{amount:,}" for amount in amounts)))
    if plan.bytes and size + plan.bytes > policy.max_bytes_per_hour:
        sizes = (naturalsize(amount, binary=True) for amount in (policy.max_bytes_per_hour, size, plan.bytes))
        reasons.append(_reason(plan, "max_bytes_per_hour", *sizes))
    return reasons


def _reason(plan: Plan, field: str, cap: str, taken: str, wanted: str) -> str:
    unsure = ", counting all that it may cost" if plan.detail.unsure_effects else ""
    return (
        f"The cap {field} of {plan.cluster} is {cap}. Plans have taken {taken} in the last hour, and "
        f"this one takes {wanted}{unsure}. Wait, or have an admin raise the cap."
    )
