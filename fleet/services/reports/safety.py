"""Reports how safe the fleet's data is: the protected share, the largest exposures, rescues and losses."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import msgspec
from django.db.models import Count, DateField, Q, QuerySet, Sum
from django.db.models.functions import Cast
from django.utils import timezone

from fleet.models import Cluster, Loss, QuarantinedVolume, Rescue, TrackedVolume, User
from fleet.services.core import repeats
from fleet.services.reports.shares import PARTS, Share
from reconciler.planner.claims.protection import Cover

DAYS = 30


@dataclass(frozen=True)
class Rows:
    """The rows behind a report. The rescues and losses are those of the last 30 days."""

    bound: QuerySet[TrackedVolume]
    quarantined: QuerySet[QuarantinedVolume]
    rescues: QuerySet[Rescue]
    losses: QuerySet[Loss]


class Exposure(msgspec.Struct):
    """The PVs of one namespace that are destroyed if their PVCs are deleted."""

    cluster: str
    namespace: str
    volumes: int = 0
    bytes: int = 0
    # The part of `bytes` that a scope for this namespace would protect.
    protectable_bytes: int = 0


class Flow(msgspec.Struct):
    """The PVs that were rescued, or lost, in the last 30 days."""

    volumes: int = 0
    bytes: int = 0
    # Days with no PVs are left out.
    bytes_by_day: dict[date, int] = {}


class Safety(msgspec.Struct):
    share: Share
    # The largest first.
    exposures: list[Exposure]
    rescued: Flow
    # The part of the rescued data that is in use again.
    restored_bytes: int
    lost: Flow


class ClusterSafety(msgspec.Struct):
    share: Share
    largest: Exposure | None
    rescued_bytes: int
    lost_bytes: int


def first_day() -> date:
    return timezone.now().date() - timedelta(days=DAYS - 1)


def period_start() -> datetime:
    """Return when "the last 30 days" begin. They are whole days in UTC, so that a chart's bars add up."""
    return datetime.combine(first_day(), time.min, UTC)


def rows_for(user: User, narrow: Callable[[Any], Any] = lambda rows: rows, *, of_fleet: bool = True) -> Rows:
    """Return the rows that the user may see, filtered by `narrow`.

    With `of_fleet`, a PV counts once even if its cluster is registered twice, and outdated dumps are left
    out.
    """
    tracked = narrow(TrackedVolume.objects.visible_to(user))
    kept = narrow(QuarantinedVolume.objects.visible_to(user))
    rescues = narrow(Rescue.objects.visible_to(user)).filter(day__gte=first_day())
    losses = narrow(Loss.objects.visible_to(user)).filter(noticed_at__gte=period_start())
    if of_fleet and repeats.may_occur():
        tracked, kept = (repeats.volumes_once(repeats.without_old_dumps(r, user)) for r in (tracked, kept))
        rescues = repeats.once(rescues, "uid", "claim_uid")
    return Rows(
        tracked.filter(cover__gt=""), kept, rescues, repeats.volumes_once(losses) if of_fleet else losses
    )


def of_rows(rows: Rows, clusters: Iterable[Cluster], most_exposures: int) -> Safety:
    # A large fleet has thousands of namespaces. Only the most exposed leave the database.
    exposed = rows.bound.filter(cover__in=PARTS["exposed"])
    places = exposed.values_list("cluster", "namespace").annotate(size=Sum("bytes"))
    largest = Q(pk__in=[])
    for pk, namespace, _ in places.order_by("-size", "cluster", "namespace")[:most_exposures]:
        largest |= Q(cluster=pk, namespace=namespace)
    sizes = rows.bound.aggregate(
        **{part: Sum("bytes", filter=Q(cover__in=covers), default=0) for part, covers in PARTS.items()}
    )
    rescued = list(
        rows.rescues.values_list("day")
        .annotate(Count("pk"), size=Sum("bytes"), back=Sum("bytes", filter=Q(restored=True), default=0))
        .order_by("day")
    )
    lost = rows.losses.values_list(Cast("noticed_at", DateField())).annotate(Count("pk"), Sum("bytes"))
    return Safety(
        share=Share(**{part: int(size) for part, size in sizes.items()}),
        exposures=_exposures(_bound_groups(exposed.filter(largest)), clusters),
        rescued=_flow(row[:3] for row in rescued),
        restored_bytes=sum(int(row[3]) for row in rescued),
        lost=_flow(lost.order_by()),
    )


def by_cluster(rows: Rows, clusters: list[Cluster]) -> dict[int, ClusterSafety]:
    """Return each of these clusters' own figures, by its id."""
    groups = defaultdict[int, list[_Group]](list)
    for group in _bound_groups(rows.bound):
        groups[group[0]].append(group)
    rescued, lost = (
        Counter(dict(each.values_list("cluster").annotate(Sum("bytes")).order_by()))
        for each in (rows.rescues, rows.losses)
    )
    return {
        cluster.pk: ClusterSafety(
            share=Share.of((cover, size) for _, _, cover, _, size in groups[cluster.pk]),
            largest=next(iter(_exposures(groups[cluster.pk], [cluster])), None),
            rescued_bytes=int(rescued[cluster.pk]),
            lost_bytes=int(lost[cluster.pk]),
        )
        for cluster in clusters
    }


# A cluster's id, a namespace and a cover, with the number and the bytes of their PVs.
_Group = tuple[int, str, str, int, int]


def _bound_groups(bound: QuerySet[TrackedVolume]) -> list[_Group]:
    by_place = bound.values_list("cluster", "namespace", "cover")
    return list(by_place.annotate(Count("pk"), Sum("bytes")).order_by())


def _exposures(groups: list[_Group], clusters: Iterable[Cluster]) -> list[Exposure]:
    by_id = {cluster.pk: cluster for cluster in clusters}
    found: dict[tuple[int, str], Exposure] = {}
    for pk, namespace, cover, volumes, size in groups:
        if cover in PARTS["exposed"] and (cluster := by_id.get(pk)):
            exposure = found.setdefault((pk, namespace), Exposure(cluster.name, namespace))
            exposure.volumes += volumes
            exposure.bytes += int(size)
            if cover == Cover.UNPROTECTED and not cluster.uploaded:
                exposure.protectable_bytes += int(size)
    return sorted(found.values(), key=lambda each: (-each.bytes, each.cluster, each.namespace))


def _flow(days: Iterable[tuple[date, int, int]]) -> Flow:
    flow = Flow()
    for day, volumes, size in sorted(days):
        flow.volumes += volumes
        flow.bytes += int(size)
        flow.bytes_by_day[day] = int(size)
    return flow
