"""Loads and stores what the tracker remembers about each PV."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from fleet.models import Cluster, QuarantinedVolume, TrackedVolume
from fleet.services.core import rows
from fleet.services.inventory import row_cache
from reconciler.model import kinds
from reconciler.model.owners import Ownership
from reconciler.model.policy import Policy
from reconciler.planner.claims.departures import Sighting

_decode = msgspec.json.Decoder(Sighting).decode


class VolumeState(msgspec.Struct, frozen=True):
    """The columns of a `TrackedVolume`, which documents them, as a struct that is cheap to compare."""

    uid: str
    name: str
    bytes: int
    storage_class: str
    id: int | None = None
    namespace: str = ""
    claim_name: str = ""
    claim_uid: str = ""
    cover: str = ""
    sighting: str = "{}"
    cause: str = ""
    departure: str = ""
    going_after: datetime | None = None
    leftover: str = ""
    owner: str = ""
    by_object: str = ""
    by_workload: str = ""
    by_namespace: str = ""
    workload: str = ""
    quarantined_at: datetime | None = None
    saved_claim: dict[str, Any] | None = None
    former_policy: str = ""
    node: str = ""
    node_gone: bool = False
    disk: str = ""
    place: str = ""
    address: str = ""
    location: str = ""
    provisioned: bool = False
    deletion: str = ""
    swapped_out_by: str = ""
    object_deleted_at: datetime | None = None
    left_quarantine_at: datetime | None = None
    gone_at: datetime | None = None

    @property
    def last(self) -> Sighting:
        return _decode(self.sighting)

    @property
    def ownership(self) -> Ownership:
        return Ownership(self.by_object, self.by_workload, self.by_namespace, self.workload)

    @property
    def bound(self) -> bool:
        return bool(self.cover)

    @property
    def released(self) -> bool:
        """Whether the PV has lost a PVC that we know of, from an earlier read or from the PV's note."""
        return not self.cover and self.last.released_at is not None

    def with_sighting(self, sighting: Sighting) -> "VolumeState":
        return replace(self, sighting=msgspec.json.encode(sighting).decode())

    def without_cause(self) -> "VolumeState":
        return replace(self, cause="", departure="", going_after=None)

    def out_of_quarantine(self, now: datetime) -> "VolumeState":
        if self.quarantined_at is None:
            return self
        return replace(self, **_NOT_IN_QUARANTINE, left_quarantine_at=now)

    def would_be_a_loss(self, policy: Policy) -> bool:
        """Return whether data that someone may want is lost if this PV goes outside a plan."""
        last = self.last
        finished_with = self.leftover == TrackedVolume.Leftover.FINISHED and not last.noted
        had_claim = self.bound or self.released
        return had_claim and last.matters and not finished_with and not policy.excludes(self.namespace)


_FIELDS = VolumeState.__struct_fields__
_NOT_IN_QUARANTINE: dict[str, Any] = {
    "quarantined_at": None,
    "saved_claim": None,
    "former_policy": "",
    "node": "",
    "node_gone": False,
    "provisioned": False,
    "deletion": "",
    "swapped_out_by": "",
    "object_deleted_at": None,
}


def load(cluster: Cluster, **only: str) -> dict[str, VolumeState]:
    """Return the stored state of each of the cluster's PVs, by UID."""
    stored = TrackedVolume.objects.filter(cluster=cluster, **only).values_list(*_FIELDS)
    return {columns[0]: VolumeState(*columns) for columns in stored}


def any_in_quarantine(cluster: Cluster) -> bool:
    return QuarantinedVolume.objects.filter(cluster=cluster).exists()


def save(cluster: Cluster, states: Sequence[VolumeState]) -> dict[str, VolumeState]:
    """Store these states and return them by UID, with ids filled in for the new ones.

    The row of a PV that is gone is kept only if the PV was ever in quarantine, since links may lead to it.
    """
    if states:
        row_cache.changed(cluster, TrackedVolume)
    forgotten = {each.id for each in states if each.id and each.gone_at and not each.left_quarantine_at}
    rows.delete(TrackedVolume, list(forgotten))
    fixed = {"cluster_id": cluster.pk, "api_version": "v1", "kind": kinds.VOLUME.name}
    kept = [TrackedVolume(**fixed, **asdict(each)) for each in states if each.id not in forgotten]
    new = [row for row in kept if row.pk is None]
    rows.upsert(TrackedVolume, [row for row in kept if row.pk], ["id"], [f for f in _FIELDS if f != "id"])
    ids = {row.uid: row.pk for row in TrackedVolume.objects.bulk_create(new, rows.BATCH)}
    return {each.uid: replace(each, id=ids.get(each.uid, each.id)) for each in states}
