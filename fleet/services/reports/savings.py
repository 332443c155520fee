"""Storage freed in a period, beside what is left to free now."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet, Sum, Value
from django.utils import timezone

from fleet.filters import SavingsFilter
from fleet.models import Cluster, Finding, QuarantinedVolume, Saving, User
from fleet.services.core import repeats
from fleet.services.core.errors import Invalid
from reconciler.planner.catalog import rules_in
from reconciler.planner.rule import Category

GIB = 1024**3
DEFAULT_PERIOD = timedelta(days=30)
MEASURES = ("freed", "by_hand", "to_reclaim", "in_quarantine")


def price_of(prices: Mapping[str, float], storage_class: str, node_gone: bool) -> float | None:
    """Of a GiB for a month, if it is known. Nobody pays for a disk that left with its node."""
    return 0.0 if node_gone else prices.get(storage_class)


def savings_seen_by(user: User) -> QuerySet[Saving]:
    """With the column that prices go by. The removal of a PV whose node is gone is never a saving."""
    savings: QuerySet[Saving] = Saving.objects.visible_to(user).annotate(node_gone=Value(False))
    return savings


@dataclass
class Amount:
    bytes: int = 0
    # At the clusters' present prices. It leaves out the bytes that have none.
    monthly_cost: float = 0.0
    unpriced_bytes: int = 0

    @property
    def priced(self) -> bool:
        return self.unpriced_bytes < self.bytes

    def add(self, size: int, price: float | None) -> None:
        self.bytes += size
        self.monthly_cost += size / GIB * (price or 0)
        self.unpriced_bytes += size if price is None else 0


@dataclass
class Amounts:
    # In the period: by plans, and outside them.
    freed: Amount = field(default_factory=Amount)
    by_hand: Amount = field(default_factory=Amount)
    # Now.
    to_reclaim: Amount = field(default_factory=Amount)
    in_quarantine: Amount = field(default_factory=Amount)

    @property
    def each(self) -> list[Amount]:
        return [getattr(self, name) for name in MEASURES]


class Group(NamedTuple):
    owner: str
    cluster: str
    storage_class: str


@dataclass
class Report:
    since: date
    until: date
    total: Amounts = field(default_factory=Amounts)
    groups: dict[Group, Amounts] = field(default_factory=lambda: defaultdict(Amounts))
    # By each of Group's fields.
    shares: dict[str, dict[str, Amounts]] = field(
        default_factory=lambda: {name: defaultdict(Amounts) for name in Group._fields}
    )

    def largest_first(self, by: str) -> list[tuple[str, Amounts]]:
        return sorted(
            self.shares[by].items(), key=lambda share: ([-a.bytes for a in share[1].each], share[0])
        )


def make(user: User, filterset: SavingsFilter) -> Report:
    """`filterset` is bound to the query, and valid."""
    chosen = filterset.form.cleaned_data
    until = chosen["until"] or timezone.now().date()
    since = chosen["since"] or max(until, date.min + DEFAULT_PERIOD) - DEFAULT_PERIOD + timedelta(days=1)
    if since > until:
        raise Invalid("The period ends before it begins.")
    report = Report(since, until)
    clusters = Cluster.objects.visible_to(user).only("name", "policy_overrides")
    known = {cluster.pk: (cluster.name, cluster.policy.storage_prices) for cluster in clusters}
    for measure, rows in _sources(user, report):
        counted = repeats.once(filterset.filter_queryset(rows), "uid")
        sums = counted.values_list("owner", "cluster_id", "storage_class", "node_gone")
        for owner, cluster_id, storage_class, node_gone, size in sums.annotate(Sum("bytes")).order_by():
            if size and cluster_id in known:
                name, prices = known[cluster_id]
                group = Group(owner, name, storage_class)
                shares = (report.shares[by][value] for by, value in group._asdict().items())
                for amounts in (report.total, report.groups[group], *shares):
                    getattr(amounts, measure).add(int(size), price_of(prices, storage_class, node_gone))
    return report


def in_period(user: User, report: Report) -> QuerySet[Saving]:
    period = datetime.combine(report.since, time.min, UTC), datetime.combine(report.until, time.max, UTC)
    return savings_seen_by(user).filter(freed_at__range=period)


def _sources(user: User, report: Report) -> Iterator[tuple[str, QuerySet[Any]]]:
    yield "freed", in_period(user, report).exclude(plan_number=None)
    yield "by_hand", in_period(user, report).filter(plan_number=None)
    yield "to_reclaim", Finding.objects.visible_to(user).open().filter(rule__in=rules_in(Category.LEFTOVER))
    yield "in_quarantine", QuarantinedVolume.objects.visible_to(user)
