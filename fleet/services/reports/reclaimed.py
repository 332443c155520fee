"""What the plans that succeeded have given back, and what is in quarantine now."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, QuerySet, Sum

from fleet.models import Cluster, Plan, QuarantinedVolume, User
from fleet.services.core import repeats
from fleet.services.reports.savings import Amount, price_of, savings_seen_by

_SUMMED = ("unblocked_replicas", "cpu_millis", "memory_bytes", "gpus")


@dataclass
class Reclaimed:
    freed: Amount
    # Not yet saved: a PV in quarantine is paid for until it is purged.
    in_quarantine: Amount
    plans: int
    unblocked_replicas: int
    cpu_millis: int
    memory_bytes: int
    gpus: int


def totals(user: User, clusters: list[Cluster], since: datetime, owner: str = "") -> Reclaimed:
    whose = {"owner": owner} if owner else {}
    done = Plan.objects.visible_to(user).filter(state=Plan.State.SUCCEEDED, finished_at__gte=since, **whose)
    sums = done.aggregate(Count("pk"), **{f"total_{field}": Sum(field, default=0) for field in _SUMMED})
    freed = savings_seen_by(user).filter(freed_at__gte=since, **whose).exclude(plan_number=None)
    return Reclaimed(
        freed=_amount(freed, clusters),
        in_quarantine=_amount(QuarantinedVolume.objects.visible_to(user).filter(**whose), clusters),
        plans=sums["pk__count"],
        **{field: int(sums[f"total_{field}"]) for field in _SUMMED},
    )


def _amount(volumes: QuerySet[Any], clusters: list[Cluster]) -> Amount:
    amount, prices = Amount(), {cluster.pk: cluster.policy.storage_prices for cluster in clusters}
    groups = repeats.once(volumes, "uid").values_list("cluster_id", "storage_class", "node_gone")
    for cluster_id, storage_class, node_gone, size in groups.annotate(Sum("bytes")).order_by():
        amount.add(int(size), price_of(prices.get(cluster_id, {}), storage_class, node_gone))
    return amount
