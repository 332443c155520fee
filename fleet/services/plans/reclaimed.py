"""What the plans that succeeded have given back."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, QuerySet, Sum

from fleet.models import Cluster, Plan

_SUMMED = ("freed_bytes", "quarantined_bytes", "unblocked_replicas", "cpu_millis", "memory_bytes", "gpus")


@dataclass
class Reclaimed:
    plans: int = 0
    freed_bytes: int = 0
    # Not yet saved: a volume in quarantine is paid for until it is purged.
    quarantined_bytes: int = 0
    unblocked_replicas: int = 0
    cpu_millis: int = 0
    memory_bytes: int = 0
    gpus: int = 0
    # Of the freed bytes, at each cluster's prices.
    monthly_cost: float = 0.0


def totals(plans: QuerySet[Plan], since: datetime) -> Reclaimed:
    done = plans.filter(state=Plan.State.SUCCEEDED, finished_at__gte=since).order_by()
    sums = {f"total_{field}": Sum(field) for field in _SUMMED}
    groups: list[Any] = list(done.values("cluster_id", "storage_class").annotate(count=Count("pk"), **sums))
    involved = Cluster.objects.filter(pk__in=done.values("cluster_id")).only("policy_overrides")
    prices = {cluster.pk: cluster.policy.storage_prices for cluster in involved}
    return Reclaimed(
        plans=sum(group["count"] for group in groups),
        monthly_cost=sum(
            group["total_freed_bytes"] / 1024**3 * prices[group["cluster_id"]].get(group["storage_class"], 0)
            for group in groups
        ),
        **{field: sum(group[f"total_{field}"] for group in groups) for field in _SUMMED},
    )
