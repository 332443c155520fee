"""Hands the deletions that a watch saw to the next read, which accounts for each PV exactly once.

A read may notice that a PV has gone before or after the watch stores its deletion. Either way one row is
left for the PV, marked as accounted for, and the watch never overwrites a row.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import msgspec
from django.db.models import F, QuerySet
from django.utils import timezone

from fleet.models import Cluster, Departure
from fleet.services.core import rows
from reconciler.model import kinds, packing
from reconciler.model.storage import Claim, Volume

# Counted back from the cluster's last read, so that nothing is dropped while the cluster cannot be read.
KEPT_FOR = timedelta(hours=1)


def store(cluster: Cluster, deleted: Iterable[Claim | Volume]) -> None:
    now = timezone.now()
    new = [
        Departure(
            cluster=cluster,
            kind=(kinds.CLAIM if isinstance(each, Claim) else kinds.VOLUME).key,
            uid=rows.uid_of(each.ref),
            data=packing.pack(msgspec.json.encode(each)),
            seen_at=now,
        )
        for each in deleted
    ]
    Departure.objects.bulk_create(new, rows.BATCH, ignore_conflicts=True)


def volumes(cluster: Cluster) -> list[Volume]:
    """Return the deleted PVs that no read has accounted for."""
    return _unpacked(Departure.objects.filter(cluster=cluster, kind=kinds.VOLUME.key), Volume)


def claims(cluster: Cluster, uids: Iterable[str]) -> dict[str, Claim]:
    """Return, by UID, those of these PVCs whose deletion was seen."""
    stored = Departure.objects.filter(cluster=cluster, kind=kinds.CLAIM.key)
    batches = rows.batches([rows.text(uid, 64) for uid in uids])
    return {each.uid: each for batch in batches for each in _unpacked(stored.filter(uid__in=batch), Claim)}


def claims_from(cluster: Cluster, uids: Iterable[str]) -> list[Claim]:
    """Return those of these PVCs whose deletion was seen, and the later ones of their names, in order."""
    wanted = claims(cluster, uids)
    stored = Departure.objects.filter(cluster=cluster, kind=kinds.CLAIM.key)
    found, begun = [], set()
    for claim in _unpacked(stored, Claim) if wanted else ():
        place = claim.namespace, claim.name
        if place in begun or claim.uid in wanted:
            begun.add(place)
            found.append(claim)
    return found


def accounted_for(cluster: Cluster, volume_uids: Iterable[str]) -> None:
    now = timezone.now()
    marks = [Departure(cluster=cluster, kind=kinds.VOLUME.key, uid=uid, seen_at=now) for uid in volume_uids]
    rows.upsert(Departure, marks, ["cluster", "uid"], ["data", "seen_at"])


def outdated() -> QuerySet[Departure]:
    return Departure.objects.filter(seen_at__lt=F("cluster__last_read_at") - KEPT_FOR)


def _unpacked(stored: QuerySet[Departure], model: type) -> list[Any]:
    blobs = stored.exclude(data=None).order_by("pk").values_list("data", flat=True)
    return [packing.unpack(bytes(blob), model) for blob in blobs if blob]
