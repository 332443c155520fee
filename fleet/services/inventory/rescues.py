"""Records each PV that quarantine saved from being destroyed, and whether it was then restored."""

from collections.abc import Iterable
from datetime import datetime

from django.db.models import Exists, OuterRef

from fleet.models import Cluster, QuarantinedVolume, Rescue, TrackedVolume
from fleet.services.core import rows
from fleet.services.inventory import row_cache, volume_state
from fleet.services.inventory.tracker import Event, Kind
from reconciler.model.snapshot import Snapshot

_COPIED = ("uid", "namespace", "claim_name", "claim_uid", "bytes", "storage_class", "owner", "workload")


def record(cluster: Cluster, snapshot: Snapshot, events: Iterable[Event], now: datetime) -> None:
    """Bring the cluster's rescues up to date, after the tracker has stored a read's PVs."""
    if cluster.uploaded:
        return
    if row_cache.load(cluster, snapshot, TrackedVolume, volume_state.any_in_quarantine):
        _add_new(cluster, now)
    back = {(e.volume.uid, e.before.claim_uid) for e in events if e.kind is Kind.RESTORED and e.before}
    for batch in rows.batches([uid for uid, _ in back]):
        found = Rescue.objects.filter(cluster=cluster, uid__in=batch).values_list("pk", "uid", "claim_uid")
        rows.update(Rescue, [pk for pk, uid, claim in found if (uid, claim) in back], restored=True)


def _add_new(cluster: Cluster, now: datetime) -> None:
    known = Rescue.objects.filter(cluster=cluster)
    # Go by the rows and not the events, because a PV may become Released one read after its PVC has gone.
    new = (
        QuarantinedVolume.objects.filter(cluster=cluster, swapped_out_by="", object_deleted_at=None)
        # An empty `departure` means that no read saw the PVC go, so a plan may have deleted it.
        .exclude(departure__in=["", TrackedVolume.Departure.PLAN])
        .exclude(former_policy="Retain")
        .exclude(Exists(known.filter(uid=OuterRef("uid"), claim_uid=OuterRef("claim_uid"))))
    )
    made = [Rescue(cluster=cluster, day=now.date(), **columns) for columns in new.values(*_COPIED)]
    Rescue.objects.bulk_create(made, rows.BATCH)
