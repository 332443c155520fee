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
from fleet.services.reports.amounts import Amount, by_owner, priced_groups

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


class Breakdown(NamedTuple):
    total: Amounts
    # For each field of `Group`, its values with their amounts, the largest first.
    shares: dict[str, list[tuple[str, Amounts]]]


@dataclass
class Report:
    """The rows behind a report. Nothing is read from the database until they are added up."""

    since: date
    until: date
    clusters: list[Cluster]
    # For each of the MEASURES, the rows that count towards it.
    rows: dict[str, QuerySet[Any]] = field(default_factory=dict)

    def groups(self) -> tuple[Amounts, list[tuple[Group, Amounts]]]:
        """Return the total, and the amounts of each owner, cluster and storage class together, by name."""
        total, groups = Amounts(), defaultdict[tuple[str, ...], Amounts](Amounts)
        for measure, rows in self.rows.items():
            sums = priced_groups(rows, self.clusters, "owner", "cluster_name", "storage_class")
            for names, size, price, volumes in sums:
                if size:
                    for amounts in (total, groups[tuple(names)]):
                        getattr(amounts, measure).add(size, price, volumes)
        return total, [(Group(*names), groups[names]) for names in sorted(groups)]

    def breakdown(self) -> Breakdown:
        """Return the total, and the amounts by owner alone, by cluster alone and by storage class alone."""
        total, shares = Amounts(), {by: defaultdict[str, Amounts](Amounts) for by in Group._fields}
        for measure, rows in self.rows.items():
            sums = priced_groups(rows, self.clusters, "cluster_name", "storage_class")
            for (cluster, storage_class), size, price, volumes in sums:
                if size:
                    for amounts in (
                        total,
                        shares["cluster"][cluster],
                        shares["storage_class"][storage_class],
                    ):
                        getattr(amounts, measure).add(size, price, volumes)
            for owner, amount in by_owner(rows, self.clusters).items():
                if amount.bytes:
                    setattr(shares["owner"][owner], measure, amount)
        return Breakdown(total, {by: sorted(each.items(), key=_largest_first) for by, each in shares.items()})


def _largest_first(share: tuple[str, Amounts]) -> tuple[list[int], str]:
    name, amounts = share
    return [-amount.bytes for amount in amounts.each], name


def make(user: User, filterset: SavingsFilter) -> Report:
    """Return the report that a valid, bound `filterset` asks for."""
    chosen = filterset.form.cleaned_data
    until = chosen["until"] or timezone.now().date()
    since = chosen["since"] or max(until, date.min + DEFAULT_PERIOD) - DEFAULT_PERIOD + timedelta(days=1)
    if since > until:
        raise Invalid("The end of the period is before its start. Choose an earlier start or a later end.")
    clusters = Cluster.objects.visible_to(user).only("name", "policy_overrides", "installation")
    report = Report(since, until, list(clusters))
    of_fleet = not (chosen["cluster"] or chosen["label"])
    for measure, rows in _sources(user, report):
        rows = filterset.filter_queryset(repeats.without_old_dumps(rows, user) if of_fleet else rows)
        report.rows[measure] = repeats.volumes_once(rows)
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
    yield "to_reclaim", Finding.objects.visible_to(user).open().leftovers()
    yield "in_quarantine", QuarantinedVolume.objects.visible_to(user)
