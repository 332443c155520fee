"""Daily totals of open findings and of protected data, for the charts."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Q, QuerySet, Sum
from django.utils import timezone

from fleet.models import Cluster, DailyTotal, Finding, TrackedVolume, User
from fleet.services.core import repeats, rows
from fleet.services.inventory import row_cache
from fleet.services.reports import shares
from reconciler.model.snapshot import Snapshot
from reconciler.planner.catalog import rules_in
from reconciler.planner.rule import Category

# The number of findings, their leftover bytes, and the replicas that they block.
TOTALS = {
    "count": Count("pk"),
    "leftover": Sum("bytes", filter=Q(rule__in=rules_in(Category.LEFTOVER)), default=0),
    "blocked": Sum("blocked_replicas"),
}
_MEASURES = ("findings", "bytes", "blocked_replicas", "bound_bytes", "protected_bytes")
# Every read runs these two, and building them takes longer than running them. Use only filtered copies.
_FINDINGS_BY_NAMESPACE: Any = Finding.objects.values_list("namespace").annotate(**TOTALS)
_SIZES_BY_NAMESPACE = (
    TrackedVolume.objects.filter(cover__in=[cover for covers in shares.PARTS.values() for cover in covers])
    .values_list("namespace")
    .annotate(
        size=Sum("bytes"), protected=Sum("bytes", filter=Q(cover__in=shares.PARTS["protected"]), default=0)
    )
)


class Day(NamedTuple):
    day: date
    findings: int
    bytes: int
    blocked_replicas: int
    bound_bytes: int = 0
    protected_bytes: int = 0


def daily(
    user: User,
    days: int = 30,
    cluster: Cluster | None = None,
    narrow: Callable[[Any], Any] = lambda rows: rows,
) -> list[Day]:
    """Return each day's totals, oldest first. A day with no record is left out, not shown as clean."""
    totals = narrow(_recent(user, days))
    totals = totals.filter(cluster=cluster) if cluster else repeats.without_old_dumps(totals, user)
    days_recorded = _by_day(totals)
    if not repeats.may_occur():
        return days_recorded
    # If a cluster is registered twice, one registration may have a namespace's PVs while the other has its
    # findings. So take the findings only from rows that have some.
    reported = {each.day: each for each in _by_day(totals.filter(findings__gt=0))}
    return [
        reported.get(each.day, each)._replace(
            bound_bytes=each.bound_bytes, protected_bytes=each.protected_bytes
        )
        for each in days_recorded
    ]


def _by_day(totals: QuerySet[DailyTotal]) -> list[Day]:
    totals = repeats.once(totals, "day", "namespace")
    sums = totals.values_list("day").annotate(*(Sum(name) for name in _MEASURES)).order_by("day")
    return [Day(day, *map(int, amounts)) for day, *amounts in sums]


def earliest_shares(user: User, clusters: list[Cluster], days: int) -> dict[int, tuple[date, int]]:
    """Return, by cluster id, the period's first past day with bound PVs, and its percentage protected."""
    past = _recent(user, days).filter(cluster__in=clusters, day__lt=timezone.now().date(), bound_bytes__gt=0)
    sums = past.values_list("cluster", "day").annotate(Sum("protected_bytes"), Sum("bound_bytes"))
    return {
        pk: (day, shares.percent_of(int(kept), int(size))) for pk, day, kept, size in sums.order_by("-day")
    }


def _recent(user: User, days: int) -> QuerySet[DailyTotal]:
    return DailyTotal.objects.visible_to(user).filter(day__gt=timezone.now().date() - timedelta(days=days))


def record(cluster: Cluster, now: datetime, snapshot: Snapshot | None = None) -> None:
    """Store today's totals of the cluster, for each namespace in which they changed."""
    today = DailyTotal.objects.filter(cluster=cluster, day=now.date())
    stored = {row[0]: row[1:] for row in today.values_list("namespace", *_MEASURES)}
    findings = {row[0]: row[1:] for row in _FINDINGS_BY_NAMESPACE.open().filter(cluster=cluster)}
    sizes = row_cache.load(cluster, snapshot, TrackedVolume, _sizes) if snapshot else _sizes(cluster)
    # Always write the row with an empty namespace, to show that the day was recorded.
    current = {
        namespace: (*findings.get(namespace, (0, 0, 0)), *sizes.get(namespace, (0, 0)))
        for namespace in ("", *stored, *findings, *sizes)
    }
    changed = [
        DailyTotal(
            cluster=cluster, day=now.date(), namespace=namespace, **dict(zip(_MEASURES, amounts, strict=True))
        )
        for namespace, amounts in current.items()
        if stored.get(namespace) != amounts
    ]
    rows.upsert(DailyTotal, changed, ["cluster", "day", "namespace"], _MEASURES)


def _sizes(cluster: Cluster) -> dict[str, tuple[int, ...]]:
    """Return, by namespace, the bytes of the bound PVs and of those that are protected."""
    return {row[0]: row[1:] for row in _SIZES_BY_NAMESPACE.filter(cluster=cluster)}
