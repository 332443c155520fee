"""May this PV in quarantine be purged, and by whom? `reasons_against_purge` is the only place that says.

The planner asks when it makes a purge, the server asks before a standing purge approves one, and the executor
asks once more just before the write. With no person looking, a PV goes only on proof: its note is ours, its
PVC's last state was seen, its owner was told, its time is over, and nobody has shown interest in it. That
last proof is missing if the history of PVCs has a gap during the quarantine.

An example, under a standing purge of namespace shop after 7 days. StatefulSet db has PVCs data-db-0 to -2:

| Day | What happens                                | The verdict on the PV of data-db-2               |
|-----|---------------------------------------------|--------------------------------------------------|
| 0   | db is scaled to 2, and data-db-2 is deleted | not_yet: last-state-pending, quarantine-not-over |
| 0   | A read puts its last state in the note      | not_yet: quarantine-not-over                     |
| 7   | Nothing has happened since                  | nothing against it, so it is purged unattended   |

Had db been scaled back to 3 on day 2, and down again on day 3:

| 2   | A new, empty data-db-2 is made              | warnings: name-reused, workload-wants-data       |
| 7   | That PVC has gone, but the note keeps both  | the same warnings, so it waits for a person      |

Had someone marked data-db-2 `fleetkeeper.io/keep` a moment before its deletion, its last state would hold the
mark, and the verdict would be refusals: keep-mark. Then no person may purge the PV either.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, cast

from reconciler.model import kinds
from reconciler.model.discretion import about
from reconciler.model.disks import places_of
from reconciler.model.phrases import when
from reconciler.model.policy import Policy
from reconciler.model.reasons import CODES, Code, Reason
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Interest, Retention, Volume
from reconciler.planner.claims import marks
from reconciler.planner.claims.authorship import may_rewrite
from reconciler.planner.claims.disks import disk_is_understood, is_discovered, is_provisioned, shared_disk
from reconciler.planner.claims.interest import HISTORY_HAS_GAP, Signs, first_of_each, quarantined_since
from reconciler.planner.claims.local_volumes import Placements, is_known_local
from reconciler.planner.claims.use import USER_KINDS
from reconciler.steps import DeleteVolume, DropVolume, Step

# With any of these unread, a sign of interest could be missed.
READS = (kinds.CLAIM, kinds.VOLUME, *USER_KINDS)
# What a notice that arrives late still leaves its readers, unless the whole quarantine is shorter.
TIME_TO_OBJECT = timedelta(days=1)


class Records(NamedTuple):
    """What only the server's database knows of a PV. The executor has none of it, and goes by the note."""

    interest: Sequence[Interest] = ()
    # A later end of its quarantine: another registration's, or one counted from when it was first seen.
    kept_until: datetime | None = None
    # Whether one of its owner's routes still lacks the notice of the purge, and when the last one got it.
    untold: bool = False
    told_at: datetime | None = None
    # No route would hear of this purge.
    unrouted: bool = False
    # Another cluster's PVs have not been read since the quarantine ended, so one may be a copy of this PV.
    copies_unknown: bool = False


NO_RECORDS = Records()


class Verdict(NamedTuple):
    # Nobody may purge it.
    refusals: tuple[Reason, ...] = ()
    # Only a person may, and is shown these first.
    warnings: tuple[Reason, ...] = ()
    # Only a person may, because a proof is missing.
    unproven: tuple[Reason, ...] = ()
    # A person may now, and a standing purge once these have passed.
    not_yet: tuple[Reason, ...] = ()

    @property
    def needs_person(self) -> tuple[Reason, ...]:
        return (*self.refusals, *self.warnings, *self.unproven)

    @property
    def awaits_last_state(self) -> bool:
        return any(reason.code == "last-state-pending" for reason in self.not_yet)

    def against(self, *, unattended: bool) -> tuple[Reason, ...]:
        return (*self.needs_person, *self.not_yet) if unattended else self.refusals


def reasons_against_purge(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    volume: Volume,
    records: Records = NO_RECORDS,
    *,
    step: DropVolume | DeleteVolume | None = None,
    signs: Signs | None = None,
) -> Verdict:
    """Return every reason against purging the PV, grouped by whom it stops.

    `step` is the one that was approved, if there is one. A caller with many PVs passes one `signs` for all.
    """
    note = volume.retention
    if note is None or not volume.quarantined:
        text = f"PV {volume.name} is not in quarantine: it is {volume.status.phase}."
        return Verdict((Reason("not-in-quarantine", text),))
    seen = (signs or Signs(snapshot)).of_interest(volume, note, now)
    noted = [as_reason(each) for each in first_of_each(note.interest, records.interest, seen)]
    interest = [each for each in noted if each.code != HISTORY_HAS_GAP]
    gaps = [each for each in noted if each.code == HISTORY_HAS_GAP]
    step = step or purge_step(snapshot, policy, volume, note)
    return Verdict(
        refusals=tuple(_refusals(snapshot, volume, note, step)),
        warnings=(*_doubts_about_disk(snapshot, policy, volume, note), *interest),
        unproven=(*_missing_proofs(snapshot, policy, volume, note, records), *gaps),
        not_yet=tuple(_waits(policy, now, volume, note, records)),
    )


def purge_step(
    snapshot: Snapshot, policy: Policy, volume: Volume, note: Retention
) -> DropVolume | DeleteVolume:
    """Return how the PV would be purged: by leaving it to a reclaim policy, or by removing its object."""
    claim, reserved = note.former_claim, volume.reserved_for
    drop = DropVolume(
        target=volume.ref,
        claim=claim,
        former_policy=note.former_policy,
        reserved_for=reserved,
        overrides_retain=note.former_policy == "Retain" and is_provisioned(volume),
    )
    if node_is_gone(snapshot, policy, volume) or (drop.policy != "Retain" and _has_twin(snapshot, volume)):
        return DeleteVolume(target=volume.ref, reserved_for=reserved, claim=claim)
    return drop


def wipes_disk(step: Step) -> bool:
    return isinstance(step, DropVolume) and step.policy != "Retain"


def node_is_gone(snapshot: Snapshot, policy: Policy, volume: Volume) -> bool:
    """Return whether no provisioner is left on a local PV's node to act on a reclaim policy."""
    placement = Placements(snapshot, policy).of(volume) if is_known_local(volume, policy) else None
    return placement is not None and placement.gone


def _has_twin(snapshot: Snapshot, volume: Volume) -> bool:
    """Return whether another PV in quarantine has the same disk, and is the one to be purged last.

    Each would bar the other's purge. The one that is left should be able to free the disk, and take a
    person's word for that if its owner chose Retain.
    """

    def rank(each: Volume) -> tuple[bool, bool, bool, datetime, str]:
        assert each.retention is not None
        precious = each.former_policy == "Retain"
        return is_discovered(each), is_provisioned(each), precious, each.retention.retained_at, each.name

    # Its disk would be offered to any PVC, and wiped after that one.
    if is_discovered(volume):
        return False
    # Not every PV that may name its disk is sure to.
    places = set(places_of(volume.spec))
    twins = (each for each in snapshot.others_on_disk(volume) if set(places_of(each.spec)) == places)
    return any(each.quarantined and not each.deleting and rank(each) > rank(volume) for each in twins)


def _refusals(
    snapshot: Snapshot, volume: Volume, note: Retention, step: DropVolume | DeleteVolume
) -> Iterator[Reason]:
    if volume.deleting and isinstance(step, DropVolume):
        yield Reason("being-deleted", f"PV {volume.name} is being deleted.")
    if note.copied:
        yield Reason(
            "volume-is-copy",
            f"PV {volume.name} was copied from another PV, so its disk may be in use in another cluster. "
            "To be rid of it, delete the PV: on Retain, that wipes nothing.",
        )
    for mark in marks.keep_marks(volume) or marks.inherited_keep_marks(volume, note):
        yield Reason("keep-mark", mark)
    for text in _waiting_for(snapshot, volume, note):
        yield Reason("volume-wanted", text)
    if isinstance(step, DropVolume) and (shared := shared_disk(snapshot, volume, step.policy)):
        for text in (*shared, "Keep it in quarantine instead, until no other PV names the disk."):
            yield Reason("disk-shared", text)


def _waiting_for(snapshot: Snapshot, volume: Volume, note: Retention) -> Iterator[str]:
    former = note.former_claim
    for claim in snapshot.claims_asking_for(volume):
        yield about(claim, former.namespace, "{} is waiting to bind to it.")
    names = {volume.reserved_for: "the PVC that it is reserved for,", former.name: "its former PVC"}
    for name, what in names.items():
        pods = snapshot.pods_naming(former.namespace, name)
        if name and pods and (former.namespace, name) not in snapshot.claims:
            yield f"Pod {pods[0].name} names {what} {name}. Restore it, or delete the pod."


def _doubts_about_disk(
    snapshot: Snapshot, policy: Policy, volume: Volume, note: Retention
) -> Iterator[Reason]:
    if not note.copied and not may_rewrite(policy, volume):
        yield Reason(
            "another-installation",
            f"The Fleetkeeper installation {note.installation} put this PV in quarantine, and may keep it "
            "for a reason that this one cannot see.",
        )
    former = note.former_claim
    present: Claim | None = snapshot.claims.get((former.namespace, former.name))
    if present and present.uid != former.uid and not disk_is_understood(volume):
        yield Reason(
            "disk-not-understood",
            f"Fleetkeeper cannot tell which disk this PV's driver would delete. If it names its disks "
            f"after their PVCs, this purge also wipes the data of the present PVC {former.name}.",
        )


def as_reason(interest: Interest) -> Reason:
    # A later release may have written a code that this one lacks.
    return Reason(cast(Code, interest.code) if interest.code in CODES else "volume-wanted", interest.text)


def _missing_proofs(
    snapshot: Snapshot, policy: Policy, volume: Volume, note: Retention, records: Records
) -> Iterator[Reason]:
    former = note.former_claim
    for gap in snapshot.gaps(READS, former.namespace):
        yield Reason("read-incomplete", f"{gap}.")
    if records.unrouted:
        yield Reason(
            "owner-has-no-route",
            "No route hears warnings for the PV's owner, so nobody was told. An admin can add a route.",
        )
    if note.former_policy == "Retain":
        yield Reason("own-policy-retain", "The PV's own reclaim policy is Retain.")
    if may_rewrite(policy, volume) and note.installation != policy.installation:
        yield Reason("another-installation", "An earlier release or the command line wrote the PV's note.")
    if note.last_state not in ("", "seen"):
        yield Reason(
            "last-state-missed",
            f"Fleetkeeper did not see PVC {former.name} as it was deleted, and may have missed a keep mark.",
        )
    if not policy.scopes_of(former.namespace, volume.spec.storage_class_name, note.claim_metadata.labels):
        yield Reason("no-such-scope", f"No protection scope covers PVC {former.name} as it was last seen.")


def _waits(
    policy: Policy, now: datetime, volume: Volume, note: Retention, records: Records
) -> Iterator[Reason]:
    former = note.former_claim
    if not note.last_state:
        yield Reason(
            "last-state-pending", f"The last state of PVC {former.name} is not in the PV's note yet."
        )
    scopes = policy.scopes_of(former.namespace, volume.spec.storage_class_name, note.claim_metadata.labels)
    lasts, since = timedelta(seconds=policy.quarantine_in(*scopes)), quarantined_since(volume, note)
    if now < (end := max(since + lasts, records.kept_until or since)):
        yield Reason("quarantine-not-over", f"The PV's quarantine lasts until {when(end)}.")
    if records.copies_unknown:
        yield Reason(
            "read-incomplete",
            "The PVs of another cluster in the fleet cannot be read, and one of them may use the same disk. "
            "The purge waits until that cluster is read again, or is removed from the fleet.",
        )
    if records.untold:
        yield Reason("notice-undelivered", "The notice of this purge has not reached its owner's routes yet.")
    elif records.told_at and now < (end := records.told_at + min(TIME_TO_OBJECT, lasts)):
        yield Reason("time-to-object", f"The PV's owner was told late, and may object until {when(end)}.")
