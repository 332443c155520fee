"""Finds the PVs that a restore can give back, and groups them by the deletion that released them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec

from reconciler.model.meta import Meta, Object, Timestamp, plausible
from reconciler.model.namespace import Namespace
from reconciler.model.pod import INSTANCE_ID_LABEL
from reconciler.model.restoring import RESTORED_FROM_ANNOTATION, RESTORING_ANNOTATION, SWAPPED_OUT_ANNOTATION
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import BY_PROTECTION, RESTORED_ANNOTATION, Claim, Retention, Volume

# The PVs of one deletion are released as their pods end, which may take minutes.
ONE_DELETION = timedelta(minutes=5)
# A PV is made a moment after its PVC, and times are in whole seconds.
_MADE_TOGETHER = timedelta(seconds=2)
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, eq=False)
class Earlier:
    """A PV with an application's earlier data.

    It is `unfinished` if a restore has given it to a name and has not ended. It is `parked` if it was
    restored for a CloneSet that could not take it then, and its PVC has no owner and no pod.
    """

    volume: Volume
    # The metadata of the PV's former PVC.
    saved: Meta
    # When the PV lost that PVC.
    since: datetime
    stage: Literal["quarantined", "unfinished", "parked"] = "quarantined"

    @property
    def name(self) -> str:
        return self.saved.name

    @property
    def instance_id(self) -> str:
        """Return the instance id of the CloneSet pod that used this PV, or an empty string."""
        found = self.saved.labels.get(INSTANCE_ID_LABEL, "")
        return found if self.name.endswith(f"-{found}") else ""

    @property
    def swapped_out_by(self) -> str:
        """Return the id of the restore that deleted this PV's PVC, or an empty string."""
        return self.volume.metadata.annotations.get(SWAPPED_OUT_ANNOTATION, "")

    def is_older_than(self, claim: Claim) -> bool:
        """Return whether the PVC was created after this PV's deletion, and so lacks the data of that time.

        A controller creates a replacement while the old pod is still terminating, before the old PV is
        released. So a PVC from shortly before the release counts too.
        """
        made, own = created(claim), created(self.volume)
        meanwhile = made > own + _MADE_TOGETHER and made >= self.since - ONE_DELETION
        return meanwhile or (made > own and made >= self.since)


@dataclass
class Deletion:
    """The PVs of one namespace that one event released. No two of them had the same PVC name."""

    namespace: str
    volumes: dict[str, Earlier] = field(default_factory=dict)

    @property
    def first(self) -> Earlier:
        return next(iter(self.volumes.values()))

    @property
    def id(self) -> str:
        """Return the name of the first PV. The name of any of its PVs identifies a deletion."""
        return self.first.volume.name

    @property
    def at(self) -> datetime:
        return self.first.since

    @property
    def swapped_out_by(self) -> str:
        return self.first.swapped_out_by

    def is_replaced_by(self, earlier: Earlier) -> bool:
        """Return whether the PV replaced one of this deletion's, and so was released by a later event."""
        if earlier.name in self.volumes:
            return True
        # A CloneSet gives each new PVC another name.
        template = earlier.name.rpartition("-")[0]
        made_since = earlier.instance_id and created(earlier.volume) > self.at
        return bool(made_since) and any(name.rpartition("-")[0] == template for name in self.volumes)

    def give_up_newer(self) -> dict[str, Earlier]:
        """Remove and return the PVs that were made after the first of these was released."""
        newer = [
            name for name, each in self.volumes.items() if created(each.volume) > max(self.at, self.made)
        ]
        return {name: self.volumes.pop(name) for name in newer}

    @property
    def made(self) -> datetime:
        return created(self.first.volume)

    @property
    def ended(self) -> datetime:
        return next(reversed(self.volumes.values())).since


def created(item: Object) -> datetime:
    if isinstance(item, Volume) and (origin := item.origin):
        return origin.created_at
    return plausible(item.metadata.creation_timestamp) or _LONG_AGO


def was_restored(volume: Volume | None) -> bool:
    """Return whether a restore gave this PV to its PVC, which means that a person chose it."""
    return volume is not None and RESTORED_ANNOTATION in volume.metadata.annotations


def restored_from(volume: Volume | None) -> datetime | None:
    """Return when a restored PV had lost its PVC, or None if no restore has noted that."""
    text = volume.metadata.annotations.get(RESTORED_FROM_ANNOTATION) if volume else None
    try:
        return plausible(msgspec.convert(text, Timestamp)) if text else None
    except msgspec.ValidationError:
        return None


def released_at(volume: Volume, note: Retention) -> datetime:
    """Return when a PV in quarantine lost its PVC. It may have been retained long before that."""
    if (origin := volume.origin) and origin.claim_uid == note.claim_uid:
        return origin.released_at
    since = max(note.retained_at, plausible(volume.status.last_phase_transition_time) or note.retained_at)
    return since.replace(microsecond=0)


def earlier_of(snapshot: Snapshot, volume: Volume) -> Earlier | None:
    """Return the PV as an `Earlier`, or None if a restore cannot give it back."""
    annotations, since = volume.metadata.annotations, restored_from(volume) or created(volume)
    if claim := snapshot.claim_of(volume):
        if claim.deleting:
            return None
        if RESTORING_ANNOTATION in annotations and volume.retention:
            return Earlier(volume, claim.metadata, since, "unfinished")
        unused = not (claim.metadata.owner_references or snapshot.pods_using(claim))
        parked = Earlier(volume, claim.metadata, since, "parked")
        return parked if was_restored(volume) and unused and parked.instance_id else None
    note = volume.retention if volume.quarantined else None
    if note is None:
        return None
    saved = _saved_in(snapshot, note)
    if volume.reserved_for and RESTORING_ANNOTATION in annotations:
        return Earlier(volume, saved, since, "unfinished")
    return Earlier(volume, saved, released_at(volume, note))


def _saved_in(snapshot: Snapshot, note: Retention) -> Meta:
    """Return the former PVC's metadata from the PV's note.

    A note that only the admission policy wrote has no labels. A CloneSet takes back no PVC without its
    labels, so those are worked out from the set's selector and the PVC's name.
    """
    saved = note.claim_metadata
    if note.provisional and note.last_state != "seen":
        match snapshot.sets_by_prefix(saved.namespace, saved.name):
            case [maker] if maker.kind == "CloneSet" and maker.selector:
                labels = maker.selector.match_labels | {INSTANCE_ID_LABEL: saved.name.rpartition("-")[2]}
                return msgspec.structs.replace(saved, labels=labels)
    return saved


def earlier_by_namespace(snapshot: Snapshot) -> dict[str, list[Earlier]]:
    found: dict[str, list[Earlier]] = {}
    for volume in snapshot.all(Volume):
        # Skip ordinary bound PVs early, because decoding a note is slow.
        bound = volume.status.phase == "Bound" and not was_restored(volume)
        if not bound and (earlier := earlier_of(snapshot, volume)):
            found.setdefault(earlier.saved.namespace, []).append(earlier)
    return found


def deletions_of(volumes: Iterable[Earlier]) -> list[Deletion]:
    """Group the quarantined PVs of one namespace by the event that released them, the latest first.

    No object records that event. PVs belong together if each was released within five minutes of the one
    before, until one comes that had taken another's place. So an application that is deleted, comes back
    empty and is deleted again a minute later gives two deletions.
    """
    quarantined = (each for each in volumes if each.stage == "quarantined")
    deletions: list[Deletion] = []
    # The deletion that can still take more PVs: one for each restore that swapped PVs out, and one for the
    # rest.
    open_ones: dict[str, Deletion] = {}
    for each in sorted(quarantined, key=lambda each: (each.since, created(each.volume), each.volume.name)):
        current = open_ones.get(each.swapped_out_by)
        long_after = current and not each.swapped_out_by and each.since - current.ended > ONE_DELETION
        if current is None or long_after or current.is_replaced_by(each):
            newer = current.give_up_newer() if current and not long_after else {}
            if each.name in newer:
                deletions.append(Deletion(each.saved.namespace, newer))
                newer = {}
            current = open_ones[each.swapped_out_by] = Deletion(each.saved.namespace, newer)
            deletions.append(current)
        current.volumes[each.name] = each
    return deletions[::-1]


def deletions_by_volume(snapshot: Snapshot) -> dict[str, Deletion]:
    """Return the deletion of each PV in quarantine, by the PV's name."""
    found = (each for volumes in earlier_by_namespace(snapshot).values() for each in deletions_of(volumes))
    return {each.volume.name: deletion for deletion in found for each in deletion.volumes.values()}


def cause_of(snapshot: Snapshot, deletion: Deletion) -> str:
    """Return what the cluster still shows of why these PVs lost their PVCs, as a sentence."""
    if deletion.swapped_out_by:
        return f"Restore {deletion.swapped_out_by} swapped these PVs out."
    made = created(deletion.first.volume)
    namespace = next((each for each in snapshot.all(Namespace) if each.name == deletion.namespace), None)
    if snapshot.all(Namespace) and (namespace is None or namespace.deleting or created(namespace) > made):
        return f"Namespace {deletion.namespace} was deleted."
    for workload in snapshot.sets_by_prefix(deletion.namespace, deletion.first.name):
        if created(workload) > made:
            return f"{workload.kind} {workload.name} was deleted, and has been recreated."
    note = deletion.first.volume.retention
    if note and note.plan != BY_PROTECTION:
        return f"The PVCs were deleted after plan {note.plan} had set the PVs to Retain."
    return "The PVCs were deleted outside Fleetkeeper."
