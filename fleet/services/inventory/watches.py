"""Stores where each cluster's watch resumes, and reports its health. `loop/watching` runs the watches."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, Departure, Watch
from fleet.services.inventory import departures, snapshots
from reconciler.model import kinds
from reconciler.model.history import Gap, Position

MOST_GAPS = 10


class Standing(NamedTuple):
    # None unless a worker is watching at this moment.
    working_since: datetime | None
    # Why a watch fails, if that is known.
    error: str
    # The latest periods in which changes went unseen, each as its start and its end.
    gaps: list[tuple[datetime, datetime]]


def after_read(cluster: Cluster) -> dict[str, Position]:
    """Return how far each kind has been watched. If the cluster has no watch yet, one begins at this read."""
    watch = Watch.objects.filter(pk=cluster.pk, identity=cluster.identity).first()
    return positions_of(watch or _begin(cluster))


def positions_of(watch: Watch) -> dict[str, Position]:
    return msgspec.convert(watch.positions, dict[str, Position])


def with_gaps(watch: Watch, new: list[tuple[datetime, datetime]]) -> object:
    """Return the watch's `gaps` with these added. Overlapping gaps, such as of PVs and PVCs, are merged."""
    joined: list[tuple[datetime, datetime]] = []
    for start, end in sorted([*_gaps_of(watch), *new]):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return msgspec.to_builtins(joined[-MOST_GAPS:])


def standing(cluster: Cluster) -> Standing | None:
    """Return the health of the cluster's watch, or None for a dump or a cluster that has not been read."""
    watch = Watch.objects.filter(pk=cluster.pk).first()
    if watch is None:
        return None
    if watch.lease_until is None or watch.lease_until < timezone.now():
        return Standing(None, "", _gaps_of(watch))
    return Standing(watch.working_since, watch.error, _gaps_of(watch))


def _gaps_of(watch: Watch) -> list[tuple[datetime, datetime]]:
    return msgspec.convert(watch.gaps, list[tuple[datetime, datetime]])


@transaction.atomic
def _begin(cluster: Cluster) -> Watch:
    """Create the cluster's watch, starting from the stored read.

    Any earlier watch was on a different cluster. Deleting its row takes the lease away from its worker.
    """
    now, versions = timezone.now(), snapshots.versions(cluster)
    Watch.objects.filter(pk=cluster.pk).delete()
    Departure.objects.filter(cluster=cluster).delete()
    departures.store_gap(cluster, Gap(None, now))
    positions = {kind.key: Position(versions.get(kind.key, ""), now) for kind in (kinds.CLAIM, kinds.VOLUME)}
    return Watch.objects.create(
        cluster=cluster, identity=cluster.identity, positions=msgspec.to_builtins(positions)
    )
