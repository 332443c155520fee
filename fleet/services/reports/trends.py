"""Daily totals of open findings, for the charts."""

from datetime import date, datetime, timedelta
from typing import NamedTuple

from django.db.models import Count, Q, Sum
from django.utils import timezone

from fleet.models import Cluster, DailyTotal, Finding, User
from fleet.services.core import repeats, rows
from reconciler.planner.catalog import rules_in
from reconciler.planner.rule import Category

# Findings, the bytes that they leave over, and the replicas that they block.
TOTALS = {
    "count": Count("pk"),
    "leftover": Sum("bytes", filter=Q(rule__in=rules_in(Category.LEFTOVER)), default=0),
    "blocked": Sum("blocked_replicas"),
}
_MEASURES = ("findings", "bytes", "blocked_replicas")


class Day(NamedTuple):
    day: date
    findings: int
    bytes: int
    blocked_replicas: int


def daily(user: User, days: int = 30, cluster: Cluster | None = None) -> list[Day]:
    """Return each day's totals, oldest first. A day with no record is left out, not shown as clean."""
    totals = DailyTotal.objects.visible_to(user).filter(day__gt=timezone.now().date() - timedelta(days=days))
    totals = totals.filter(cluster=cluster) if cluster else repeats.without_old_dumps(totals, user)
    totals = repeats.once(totals, "day", "namespace")
    sums = totals.values_list("day").annotate(*(Sum(name) for name in _MEASURES)).order_by("day")
    return [Day(day, *map(int, amounts)) for day, *amounts in sums]


def record(cluster: Cluster, now: datetime) -> None:
    """Store today's totals of the cluster's open findings, for each namespace in which they changed."""
    today = DailyTotal.objects.filter(cluster=cluster, day=now.date())
    stored = {row[0]: row[1:] for row in today.values_list("namespace", *_MEASURES)}
    # The row of no namespace is always there, to say that the day was recorded.
    current = dict.fromkeys(("", *stored), (0, 0, 0))
    by_namespace = Finding.objects.open().filter(cluster=cluster).values_list("namespace")
    current |= {row[0]: row[1:] for row in by_namespace.annotate(**TOTALS)}
    changed = [
        DailyTotal(
            cluster=cluster, day=now.date(), namespace=namespace, **dict(zip(_MEASURES, amounts, strict=True))
        )
        for namespace, amounts in current.items()
        if stored.get(namespace) != amounts
    ]
    rows.upsert(DailyTotal, changed, ["cluster", "day", "namespace"], _MEASURES)
