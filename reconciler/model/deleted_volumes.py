"""PVs whose objects were deleted while on Retain, and whose disks are therefore still there.

A server keeps the last state of such a PV, its *outline*. A restore plans on a snapshot with the outlines
added, so it chooses and groups them as it does any PV in quarantine. Its first step makes the objects again.
Every other plan is shown the outlines too, so that none wipes a directory that holds one's data.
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
    """All that it takes to make a deleted PV again."""

    outline: Volume
    # The whole spec, which may hold a password. None if it cannot be decrypted.
    spec: dict[str, Any] | None


class Unlisted(NamedTuple):
    """What a server knows of a cluster's disks that no read of that cluster shows."""

    saved: Sequence[Saved] = ()
    # As `Snapshot.shared_elsewhere`.
    shared_elsewhere: frozenset[str] = frozenset()

    @property
    def outlines(self) -> list[Volume]:
        return [each.outline for each in self.saved]

    def added_to(self, snapshot: Snapshot, *, undo_remaking: bool = False) -> Snapshot:
        """Return the snapshot on which to decide whether a disk may be wiped, or left to be."""
        shared = snapshot.with_shared_disks(self.shared_elsewhere)
        return with_outlines(shared, self.outlines, undo_remaking=undo_remaking)


NOTHING_UNLISTED = Unlisted()


def outline_of(last: Volume, now: datetime) -> Volume | None:
    """Return the PV as one in quarantine, given its state at its deletion. None if its disk may have gone."""
    note = last.retention
    if note is None or not (last.quarantined or last.bound_to(note.claim_uid)):
        return None
    if last.spec.csi and last.spec.csi.driver in _DELETES_OBJECTS_ITSELF:
        return None
    # A PV is often deleted to move its disk to another cluster, so it never gets a Delete policy back.
    note = replace(note, former_policy="Retain", volume_uid=last.uid)
    annotations = last.metadata.annotations | {RETENTION_ANNOTATION: msgspec.json.encode(note).decode()}
    annotations.pop(RESTORING_ANNOTATION, None)
    claim = note.former_claim
    released_at = last.status.last_phase_transition_time if last.status.phase == "Released" else now
    return Volume(
        # An owner that has gone would have the new object deleted at once.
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
    """Return the snapshot with those of the outlines whose names are free.

    With `undo_remaking`, an outline also takes the place of the PV that was made from it. A restore that has
    made its PVs then plans the same steps again.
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
