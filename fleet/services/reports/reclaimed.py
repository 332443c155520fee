"""Totals what successful plans have freed, and what is in quarantine now."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, Sum

from fleet.models import Cluster, Plan, QuarantinedVolume, Saving, User
from fleet.services.core import repeats
from fleet.services.reports.amounts import Amount, total

_SUMMED = ("unblocked_replicas", "cpu_millis", "memory_bytes", "gpus")


@dataclass
class Reclaimed:
    freed: Amount
    # This is not a saving yet: a PV in quarantine is paid for until it is purged.
    in_quarantine: Amount
    plans: int
    unblocked_replicas: int
    cpu_millis: int
    memory_bytes: int
    gpus: int


def totals(user: User, clusters: list[Cluster], since: datetime, owner: str = "") -> Reclaimed:
    """Return what this user may see of the plans that succeeded since then, and of today's quarantine."""
    whose = {"owner": owner} if owner else {}
    done = Plan.objects.visible_to(user).filter(state=Plan.State.SUCCEEDED, finished_at__gte=since, **whose)
    sums = done.aggregate(Count("pk"), **{f"total_{field}": Sum(field, default=0) for field in _SUMMED})
    freed = Saving.objects.visible_to(user).filter(how=Saving.How.FREED, noticed_at__gte=since, **whose)
    quarantined = repeats.without_old_dumps(QuarantinedVolume.objects.visible_to(user).filter(**whose), user)
    return Reclaimed(
        freed=total(repeats.volumes_once(freed), clusters),
        in_quarantine=total(repeats.volumes_once(quarantined), clusters),
        plans=sums["pk__count"],
        **{field: int(sums[f"total_{field}"]) for field in _SUMMED},
    )
