"""Chooses the plans that a worker runs as one batch, sharing their reads and transactions.

They are the quarantines of one namespace, which all read the same things. Each stays a plan of its own, with
its own gate, guards, audit entries and end.
"""

from collections.abc import Mapping
from typing import Any

from fleet.models import Plan
from fleet.models.plan import PlanQuerySet
from reconciler.planner.catalog import traits_of

MOST_IN_A_BATCH = 50
# A plan whose turns keep breaking off runs alone, in case it is what breaks them for the others.
ALONE_AFTER_BROKEN_TURNS = 2

_ALIKE = ("cluster_id", "namespace", "rule", "action")


def _may_share(row: Mapping[str, Any]) -> bool:
    sound = row["broken_turns"] < ALONE_AFTER_BROKEN_TURNS
    return sound and bool(row["namespace"]) and traits_of(row["rule"], row["action"]).confined


def split(due: PlanQuerySet) -> list[tuple[int, list[int]]]:
    """Return each batch as its cluster's id and its plans' ids, in order of approval. Most hold one plan."""
    batches: list[tuple[int, list[int]]] = []
    filling: dict[object, list[int]] = {}
    for row in due.order_by("approved_at", "pk").values("pk", "broken_turns", *_ALIKE):
        key = tuple(row[name] for name in _ALIKE) if _may_share(row) else row["pk"]
        if key not in filling or len(filling[key]) == MOST_IN_A_BATCH:
            filling[key] = []
            batches.append((row["cluster_id"], filling[key]))
        filling[key].append(row["pk"])
    return batches


def led_by(plan_id: int, due: PlanQuerySet) -> list[int]:
    """Return this plan's id, and then those of the due plans that were approved after it and can join it."""
    lead = Plan.objects.filter(pk=plan_id).values("approved_at", "broken_turns", *_ALIKE).first()
    if lead is None or not lead["approved_at"] or not _may_share(lead):
        return [plan_id]
    alike = due.filter(**{name: lead[name] for name in _ALIKE}).exclude(pk=plan_id)
    later = alike.filter(approved_at__gte=lead["approved_at"], broken_turns__lt=ALONE_AFTER_BROKEN_TURNS)
    return [plan_id, *later.order_by("approved_at", "pk").values_list("pk", flat=True)[: MOST_IN_A_BATCH - 1]]
