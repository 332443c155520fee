"""Reports the storage that was freed in a period, and what is still left to free."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from fleet.filters import SavingsFilter
from fleet.models import Cluster, Finding, QuarantinedVolume, Saving, User
from fleet.services.core import repeats
from fleet.services.core.errors import Invalid
from fleet.services.reports.amounts import Amount, priced_groups
from reconciler.planner.catalog import rules_in
from reconciler.planner.rule import Category

DEFAULT_PERIOD = timedelta(days=30)
MEASURES = ("freed", "by_hand", "to_reclaim", "in_quarantine")


@dataclass
class Amounts:
    # Freed during the period, by plans and by hand.
    freed: Amount = field(default_factory=Amount)
    by_hand: Amount = field(default_factory=Amount)
    # As of now, whatever the period.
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
    # The same sums by owner alone, by cluster alone and by storage class alone.
    shares: dict[str, dict[str, Amounts]] = field(
        default_factory=lambda: {name: defaultdict(Amounts) for name in Group._fields}
    )

    def largest_first(self, by: str) -> list[tuple[str, Amounts]]:
        return sorted(
            self.shares[by].items(), key=lambda share: ([-a.bytes for a in share[1].each], share[0])
        )


def make(user: User, filterset: SavingsFilter) -> Report:
    """Return the report that a valid, bound `filterset` asks for."""
    chosen = filterset.form.cleaned_data
    until = chosen["until"] or timezone.now().date()
    since = chosen["since"] or max(until, date.min + DEFAULT_PERIOD) - DEFAULT_PERIOD + timedelta(days=1)
    if since > until:
        raise Invalid("The end of the period is before its start. Choose an earlier start or a later end.")
    report = Report(since, until)
    clusters = list(Cluster.objects.visible_to(user).only("policy_overrides"))
    for measure, rows in _sources(user, report):
        of_fleet = not (chosen["cluster"] or chosen["label"])
        narrowed = filterset.filter_queryset(repeats.without_old_dumps(rows, user) if of_fleet else rows)
        counted = repeats.volumes_once(narrowed)
        sums = priced_groups(counted, clusters, "owner", "cluster_name", "storage_class")
        for names, size, price, volumes in sums:
            if size:
                group = Group(*names)
                shares = (report.shares[by][value] for by, value in group._asdict().items())
                for amounts in (report.total, report.groups[group], *shares):
                    getattr(amounts, measure).add(size, price, volumes)
    return report


def in_period(user: User, report: Report) -> QuerySet[Saving]:
    period = datetime.combine(report.since, time.min, UTC), datetime.combine(report.until, time.max, UTC)
    return Saving.objects.visible_to(user).filter(noticed_at__range=period)


def of_any_period(user: User) -> list[QuerySet[Any]]:
    """Return the rows whose owners, clusters and storage classes a report can be filtered by."""
    return [each.objects.visible_to(user) for each in (Saving, Finding, QuarantinedVolume)]


def _sources(user: User, report: Report) -> Iterator[tuple[str, QuerySet[Any]]]:
    yield "freed", in_period(user, report).filter(how=Saving.How.FREED)
    yield "by_hand", in_period(user, report).filter(how=Saving.How.CLEANED_UP)
    yield "to_reclaim", Finding.objects.visible_to(user).open().filter(rule__in=rules_in(Category.LEFTOVER))
    yield "in_quarantine", QuarantinedVolume.objects.visible_to(user)
