"""Keeps track of PVs whose objects were deleted while on Retain, so that their disks still exist.

The Fleetkeeper server stores the last state of such a PV, called its *outline*. A restore plans on a snapshot
with the outlines added, so it treats them like any other PV in quarantine. Its first step recreates the
objects. Every other plan sees the outlines too, so that none wipes a directory that contains their data.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.restoring import RESTORING_ANNOTATION
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import RETENTION_ANNOTATION, ClaimRef, Volume, VolumeStatus

# Longhorn deletes a PV on Retain after it has destroyed the disk, which looks like a person's deletion.
_DELETES_OBJECTS_ITSELF = ("driver.longhorn.io",)


class Saved(NamedTuple):
    """Everything that is needed to recreate a deleted PV."""

    outline: Volume
    # The whole spec, which may hold a password. None if it cannot be decrypted.
    spec: dict[str, Any] | None


class Unlisted(NamedTuple):
    """What the Fleetkeeper server knows about a cluster's disks that no read of the cluster shows."""

    saved: Sequence[Saved] = ()
    # The UIDs of the PVs whose disks also contain another cluster's data.
    shared_elsewhere: frozenset[str] = frozenset()

    @property
    def outlines(self) -> list[Volume]:
        return [each.outline for each in self.saved]

    def added_to(self, snapshot: Snapshot, *, undo_remaking: bool = False) -> Snapshot:
        """Return the snapshot with outlines and shared disks added, to decide if a disk may be wiped."""
        shared = snapshot.with_shared_disks(self.shared_elsewhere)
        return with_outlines(shared, self.outlines, undo_remaking=undo_remaking)


NOTHING_UNLISTED = Unlisted()


def outline_of(last: Volume, now: datetime) -> Volume | None:
    """Return the outline of a deleted PV: its last state, changed to look like a PV in quarantine.

    Return None if its disk may be gone too.
    """
    note = last.retention
    if note is None or not (last.quarantined or last.bound_to(note.claim_uid)):
        return None
    if last.spec.csi and last.spec.csi.driver in _DELETES_OBJECTS_ITSELF:
        return None
    # A PV is often deleted in order to move its disk to another cluster, so it must never go back to Delete.
    note = replace(note, former_policy="Retain", volume_uid=last.uid)
    annotations = last.metadata.annotations | {RETENTION_ANNOTATION: msgspec.json.encode(note).decode()}
    annotations.pop(RESTORING_ANNOTATION, None)
    claim = note.former_claim
    released_at = last.status.last_phase_transition_time if last.status.phase == "Released" else now
    return Volume(
        # Drop the owners. One that is gone would get the recreated PV deleted at once.
        replace(
            last.metadata,
            annotations=annotations,
            deletion_timestamp=None,
            finalizers=(),
            owner_references=(),
        ),
        replace(last.spec, claim_ref=ClaimRef(claim.namespace, claim.name, claim.uid)),
        VolumeStatus("Released", released_at),
        object_deleted=True,
    )


def with_outlines(snapshot: Snapshot, outlines: Iterable[Volume], *, undo_remaking: bool = False) -> Snapshot:
    """Return the snapshot with each outline added, unless a live PV has its name.

    With `undo_remaking`, an outline also replaces the PV that was recreated from it. A restore that has
    already recreated its PVs then gets the same steps when it is planned again.
    """
    added = {
        each.name: each
        for each in outlines
        if (live := snapshot.volumes.get(each.name)) is None or (undo_remaking and live.stands_for(each.ref))
    }
    if not added or snapshot.gaps([kinds.VOLUME]):
        return snapshot
    others = (each for each in snapshot.objects if not (isinstance(each, Volume) and each.name in added))
    wider = Snapshot((*others, *added.values()), snapshot.coverage)
    return wider.with_shared_disks(snapshot.shared_elsewhere)
