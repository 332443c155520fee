"""Groups quarantined PVs by deletion: the single event, such as a deleted StatefulSet, that released them."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Max, Min, QuerySet, Sum

from fleet.models import DeletionReport, QuarantinedVolume, Role, User
from fleet.services.core import access


class Deletion(NamedTuple):
    # The id of any one of the deletion's PVs.
    volume_id: int
    name: str
    cluster: str
    namespace: str
    at: datetime
    cause: str
    swapped_out_by: str
    volumes: int
    bytes: int


class Group(NamedTuple):
    # None for PVs that are in no deletion.
    deletion: Deletion | None
    volumes: list[QuarantinedVolume]


class Reported(NamedTuple):
    """A deletion that nobody has dealt with yet, and how much of its data is in quarantine now."""

    report: DeletionReport
    volumes: int
    bytes: int
    can_acknowledge: bool


def needing_attention(user: User, owner: str, most: int) -> list[Reported]:
    """Return the latest deletions for the first page: all that the user may see, or only one owner's."""
    reports = DeletionReport.objects.visible_to(user).filter(routine=False, ended_at=None)
    kept = QuarantinedVolume.objects.filter(report__in=reports)
    groups = (kept.filter(owner=owner) if owner else kept).values("report")
    totals = groups.annotate(count=Count("pk"), size=Sum("bytes")).order_by("-report")
    shown = list(totals.values_list("report", "count", "size")[:most])
    found = reports.select_related("cluster").in_bulk([pk for pk, _, _ in shown])
    return [
        Reported(report, count, size, access.can(user, Role.OPERATOR, report.cluster, report.namespace))
        for pk, count, size in shown
        if (report := found.get(pk))
    ]


def latest(volumes: QuerySet[QuarantinedVolume], most: int | None) -> list[Deletion]:
    """Return the deletions that released these PVs, the newest first. `most` limits their number."""
    volumes = volumes.filter(deletion__gt="").order_by()
    if most:
        # An index finds the newest, so that the wide rows are read only for those.
        found = volumes.values("deletion", "cluster", "namespace").annotate(
            at=Min("quarantined_at"), one=Min("pk")
        )
        volumes = volumes.filter(
            deletion__in=[each["deletion"] for each in found.order_by("-at", "-one")[:most]]
        )
    groups = volumes.values("cluster__name", "namespace", "deletion")
    totals = groups.annotate(
        one=Min("pk"),
        at=Min("quarantined_at"),
        why=Max("cause"),
        swapped=Max("swapped_out_by"),
        count=Count("pk"),
        size=Sum("bytes"),
    )
    columns = ("one", "deletion", "cluster__name", "namespace", "at", "why", "swapped", "count", "size")
    return [Deletion(*row) for row in totals.order_by("-at", "-one").values_list(*columns)[:most]]


def grouped(volumes: QuerySet[QuarantinedVolume], shown: list[QuarantinedVolume]) -> list[Group]:
    """Group the PVs in `shown` by deletion, keeping their order.

    Each deletion's totals are over all of `volumes`, because restoring the deletion restores all of those.
    """
    near = volumes.filter(deletion__in={each.deletion for each in shown})
    whole = {(each.cluster, each.namespace, each.name): each for each in latest(near, None)}
    groups = defaultdict(list)
    for volume in shown:
        groups[whole.get((volume.cluster.name, volume.namespace, volume.deletion))].append(volume)
    return [Group(*group) for group in groups.items()]


def with_the_rest(volumes: QuerySet[QuarantinedVolume], one: QuarantinedVolume) -> list[QuarantinedVolume]:
    """Return the PVs among `volumes` that were released by the same deletion as `one`."""
    same = volumes.filter(cluster=one.cluster, namespace=one.namespace, deletion=one.deletion)
    return list(same.order_by("pk")) if one.deletion else [one]
