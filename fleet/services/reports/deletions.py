"""The deletions among some PVs in quarantine: the PVs that one event released, taken together."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Max, Min, QuerySet, Sum

from fleet.models import QuarantinedVolume


class Deletion(NamedTuple):
    # Of one of its PVs.
    volume_id: int
    name: str
    cluster: str
    namespace: str
    at: datetime
    cause: str
    swapped_out_by: str
    volumes: int
    bytes: int


def latest(volumes: QuerySet[QuarantinedVolume], most: int) -> list[Deletion]:
    groups = volumes.exclude(deletion="").order_by().values("cluster__name", "namespace", "deletion")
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


def with_the_rest(volumes: QuerySet[QuarantinedVolume], one: QuarantinedVolume) -> list[QuarantinedVolume]:
    """Return those of the PVs that are of the same deletion as this one."""
    same = volumes.filter(cluster=one.cluster, namespace=one.namespace, deletion=one.deletion)
    return list(same.order_by("pk")) if one.deletion else [one]
