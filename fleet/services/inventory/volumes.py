"""Follows each PV from read to read: how it is covered, why its PVC went, and whether it has gone."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

import msgspec
from msgspec.structs import astuple, replace

from fleet.models import Cluster, Finding, SeenVolume
from fleet.services.core import rows
from fleet.services.inventory.owners import Directory
from fleet.services.inventory.plans_work import PlansWork
from reconciler.model import kinds
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import BY_PROTECTION, Claim, Volume
from reconciler.planner.claims.departures import Sighting, Witness
from reconciler.planner.claims.protection import cover_of, is_ephemeral

_decode = msgspec.json.Decoder(Sighting).decode


class Row(msgspec.Struct, frozen=True, gc=False):
    """The columns of a SeenVolume."""

    volume: str
    namespace: str
    claim_name: str
    claim_uid: str
    bytes: int
    storage_class: str
    owner: str
    workload: str
    cause: str = ""
    cover: str = ""
    sighting: str = "{}"

    @property
    def last(self) -> Sighting:
        return _decode(self.sighting)

    def seen(self, sighting: Sighting) -> "Row":
        return replace(self, sighting=msgspec.json.encode(sighting).decode())


@dataclass
class Followed:
    # By UID, the PVs that are there without their PVC, and those that were destroyed outside a plan.
    released: dict[str, Row] = field(default_factory=dict)
    lost: dict[str, Row] = field(default_factory=dict)
    # Findings whose PV is with its provisioner now. Whether they ended well is not known yet.
    undecided: set[int] = field(default_factory=set)


def follow(
    cluster: Cluster, snapshot: Snapshot, owners: Directory, now: datetime, deleted: list[Volume]
) -> Followed:
    """`cluster` and its findings are as they were before this read."""
    table = SeenVolume.objects.filter(cluster=cluster)
    stored = {uid: Row(*columns) for uid, *columns in table.values_list("uid", *Row.__struct_fields__)}
    read = _Read(cluster, snapshot, owners, now)
    if snapshot.gaps([kinds.CLAIM, kinds.VOLUME]):
        return read.outcome(stored, {})
    found = ((rows.uid_of(volume.ref), volume) for volume in snapshot.all(Volume))
    current = {uid: row for uid, volume in found if (row := read.row_of(uid, volume, stored.get(uid)))}
    changed = {uid: astuple(row) for uid, row in current.items() if row != stored.get(uid)}
    rows.upsert_by_uid(SeenVolume, cluster.pk, Row.__struct_fields__, changed)
    gone = {uid: row for uid, row in stored.items() if uid not in current}
    for batch in rows.batches(list(gone)):
        table.filter(uid__in=batch).delete()
    for volume in deleted:
        if row := gone.get(uid := rows.uid_of(volume.ref)):
            gone[uid] = row.seen(row.last.of(volume))
    # A dump may be partial, so it proves no absence.
    return read.outcome(current, {} if cluster.uploaded else gone | read.recycled)


class _Read:
    def __init__(self, cluster: Cluster, snapshot: Snapshot, owners: Directory, now: datetime) -> None:
        self._cluster, self._snapshot, self._owners, self._now = cluster, snapshot, owners, now
        self._policy, self._witness, self._plans = cluster.policy, Witness(snapshot), PlansWork(cluster)
        # By UID, as they were before, the PVs that have been wiped for their next PVC.
        self.recycled: dict[str, Row] = {}

    def row_of(self, uid: str, volume: Volume, old: Row | None) -> Row | None:
        if old and volume.policy == "Recycle" and not volume.bound_to(old.claim_uid):
            # A plan retains first, so after one this is a restore.
            if old.last.policy == "Recycle" and not self._plans.deleter_of(old.claim_uid):
                self.recycled[uid] = old
            old = None
        if claim := self._snapshot.claim_of(volume):
            return self._bound(uid, claim, volume, old)
        if old:
            row = self._going(uid, old)
        elif volume.quarantined and (note := volume.retention):
            row = self._described(volume, note.former_claim.namespace, note.former_claim.name, note.claim_uid)
            # Its own time of quarantine stands, unless protection wrote the note, perhaps long before.
            since = self._now if note.plan == BY_PROTECTION else min(note.retained_at, self._now)
            row = replace(row, cause="Its PVC went before Fleetkeeper had read it.").seen(
                Sighting(released_at=since)
            )
        else:
            return None
        last = row.last
        return replace(row, cover="").seen(
            replace(last.of(volume), released_at=last.released_at or self._now)
        )

    def outcome(self, current: dict[str, Row], gone: dict[str, Row]) -> Followed:
        followed = Followed(released={uid: row for uid, row in current.items() if not row.cover})
        recent = self._now - timedelta(seconds=self._policy.stuck_after_seconds or 60)
        for uid, row in followed.released.items():
            last = row.last
            reclaiming = last.policy != "Retain" and last.released_at and last.released_at > recent
            if reclaiming and last.findings and self._would_be_lost(uid, row):
                followed.undecided.update(last.findings)
        followed.lost = {
            uid: self._going(uid, row) for uid, row in gone.items() if self._would_be_lost(uid, row)
        }
        return followed

    def _would_be_lost(self, uid: str, row: Row) -> bool:
        last = row.last
        counts = last.matters and not self._policy.excludes(row.namespace)
        return counts and not self._plans.destroyed(uid, last.released_at)

    def _bound(self, uid: str, claim: Claim, volume: Volume, old: Row | None) -> Row:
        row = self._described(volume, claim.namespace, claim.name, claim.uid)
        row = replace(row, cover=cover_of(self._snapshot, self._policy, claim, volume))
        if old is None or old.claim_uid != row.claim_uid:
            old = row.seen(Sighting(ephemeral=is_ephemeral(self._snapshot, claim)))
        if not claim.deleting:
            return row.seen(self._witness.sighting(claim, volume, old.last))
        going = self._going(uid, old)
        return replace(row, cause=going.cause).seen(going.last.of(volume))

    def _going(self, uid: str, row: Row) -> Row:
        """The cause is taken at the first read that shows the PVC going. Later ones show less of it."""
        if row.cause or row.last.ephemeral:
            return row
        plan = self._plans.deleter_of(row.claim_uid)
        cause = f"Plan {plan} removed its PVC." if plan else self._witness.cause(row.namespace, row.last)
        about = sorted({*self._findings_about.get(uid, ()), *self._findings_about.get(row.claim_uid, ())})
        return replace(row, cause=rows.text(cause, 2000)).seen(replace(row.last, findings=tuple(about)))

    def _described(self, volume: Volume, namespace: str, claim_name: str, claim_uid: str) -> Row:
        whose = self._owners.of(volume)
        return Row(
            rows.text(volume.name, 253),
            rows.text(namespace, 63),
            rows.text(claim_name, 253),
            rows.text(claim_uid, 64),
            rows.number(volume.size),
            rows.text(volume.spec.storage_class_name, 253),
            whose.owner,
            whose.workload,
        )

    @cached_property
    def _findings_about(self) -> dict[str, list[int]]:
        """By the UID of each object in their chains."""
        index = defaultdict(list)
        unresolved = Finding.objects.unresolved().filter(cluster=self._cluster)
        for pk, uid, chain in unresolved.values_list("pk", "uid", "content__chain"):
            for each in {uid, *(link["object"]["uid"] for link in chain or ())}:
                index[each].append(pk)
        return index
