"""Totals findings, losses and quarantined PVs for each owner, the largest first."""

from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet, Sum

from fleet.models import Finding, Loss, QuarantinedVolume
from fleet.services.core import repeats
from reconciler.planner.catalog import rules_in
from reconciler.planner.rule import Category


class OwnerTotal(NamedTuple):
    owner: str
    count: int  # type: ignore[assignment]
    bytes: int
    blocked_replicas: int = 0


def of_findings(findings: QuerySet[Finding]) -> list[OwnerTotal]:
    """Return each owner's total of findings. Only leftover bytes count, not those in use or at risk."""
    leftover = Sum("bytes", filter=Q(rule__in=rules_in(Category.LEFTOVER)), default=0)
    return _by_owner(repeats.once(findings, "rule", "uid"), size=leftover, blocked=Sum("blocked_replicas"))


def of_quarantine(volumes: QuerySet[QuarantinedVolume]) -> list[OwnerTotal]:
    return _by_owner(repeats.volumes_once(volumes), size=Sum("bytes"))


def of_losses(losses: QuerySet[Loss]) -> list[OwnerTotal]:
    return _by_owner(repeats.volumes_once(losses), size=Sum("bytes"))


def in_quarantine(volumes: QuerySet[QuarantinedVolume]) -> dict[str, int]:
    totals = repeats.volumes_once(volumes).aggregate(
        count=Count("*"), size=Sum("bytes", default=0), stranded=Count("pk", filter=Q(node_gone=True))
    )
    return {name: int(amount) for name, amount in totals.items()}


def _by_owner(rows: QuerySet[Any], **sums: Sum) -> list[OwnerTotal]:
    groups = rows.values_list("owner").annotate(rows=Count("*"), **sums).order_by("-size", "-rows", "owner")
    return [OwnerTotal(owner, *map(int, amounts)) for owner, *amounts in groups]
