"""Stores the deletions of PVs and PVCs that a watch saw, in order, for later reads to use.

The tracker must handle each deleted PV exactly once, but a read may notice that the PV has gone either before
or after the watch stores the deletion. Either way one row remains, marked as accounted for by having no data,
and the watch never overwrites it.

The rows of PVCs form a history, which tells a standing purge whether a PVC's name was used again. One extra
row marks the latest gap in that history: a period in which deletions may have been missed.
"""

from collections.abc import Collection, Iterable
from datetime import timedelta
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils import timezone

from fleet.models import Cluster, Departure, QuarantinedVolume
from fleet.services.core import rows
from reconciler.model import kinds, packing
from reconciler.model.history import Gap
from reconciler.model.storage import Claim, Volume

# Counted back from the cluster's last read, so that no row is dropped while the cluster cannot be read.
KEPT_FOR = timedelta(hours=1)
# The kind and the UID of the gap's row.
_GAP = "gap"


def store(cluster: Cluster, deleted: Iterable[Claim | Volume]) -> None:
    now = timezone.now()
    new = [
        Departure(
            cluster=cluster,
            kind=(kinds.CLAIM if isinstance(each, Claim) else kinds.VOLUME).key,
            uid=rows.uid_of(each.ref),
            name=rows.text(each.name, 253),
            data=_packed(each),
            seen_at=now,
        )
        for each in deleted
    ]
    Departure.objects.bulk_create(new, rows.BATCH, ignore_conflicts=True)


@transaction.atomic
def store_gap(cluster: Cluster, gap: Gap) -> None:
    """Record that deletions of PVCs may have been missed after all those that are stored."""
    Departure.objects.filter(cluster=cluster, uid=_GAP).delete()
    Departure.objects.create(cluster=cluster, kind=_GAP, uid=_GAP, data=_packed(gap), seen_at=timezone.now())


def volumes(cluster: Cluster) -> list[Volume]:
    """Return the deleted PVs that no read has accounted for."""
    return _unpacked(Departure.objects.filter(cluster=cluster, kind=kinds.VOLUME.key), Volume)


def claims(cluster: Cluster, uids: Iterable[str]) -> dict[str, Claim]:
    """Return, by UID, those of these PVCs whose deletion was seen."""
    stored = Departure.objects.filter(cluster=cluster, kind=kinds.CLAIM.key)
    batches = rows.batches([rows.text(uid, 64) for uid in uids])
    return {each.uid: each for batch in batches for each in _unpacked(stored.filter(uid__in=batch), Claim)}


def history(cluster: Cluster, names: Collection[str]) -> list[Claim | Gap]:
    """Return the deleted PVCs that had these names, in any namespace, and the latest gap, in order."""
    stored = Departure.objects.filter(cluster=cluster, kind__in=(kinds.CLAIM.key, _GAP))
    # The empty name selects the gap's row.
    batches = rows.batches(["", *{rows.text(name, 253) for name in names}]) if names else ()
    found = (
        row for each in batches for row in stored.filter(name__in=each).values_list("pk", "kind", "data")
    )
    return [
        packing.unpack(bytes(data), Gap if kind == _GAP else Claim)
        for _, kind, data in sorted(found, key=lambda row: row[0])
        if data
    ]


def accounted_for(cluster: Cluster, volume_uids: Iterable[str]) -> None:
    """Mark the deletions of these PVs as handled, so that no later read handles them again."""
    now = timezone.now()
    marks = [Departure(cluster=cluster, kind=kinds.VOLUME.key, uid=uid, seen_at=now) for uid in volume_uids]
    rows.upsert(Departure, marks, ["cluster", "uid"], ["data", "seen_at"])


def outdated() -> QuerySet[Departure]:
    """Return the rows that no read needs any more. Those with the name of a quarantined PV's PVC are kept."""
    needed = QuarantinedVolume.objects.filter(cluster=OuterRef("cluster"), claim_name=OuterRef("name"))
    old = Departure.objects.filter(seen_at__lt=F("cluster__last_read_at") - KEPT_FOR)
    return old.exclude(kind=_GAP).exclude(Exists(needed))


def _packed(item: Claim | Volume | Gap) -> bytes:
    return packing.pack(msgspec.json.encode(item))


def _unpacked(stored: QuerySet[Departure], model: type) -> list[Any]:
    blobs = stored.filter(data__isnull=False).order_by("pk").values_list("data", flat=True)
    return [packing.unpack(bytes(blob), model) for blob in blobs if blob]
