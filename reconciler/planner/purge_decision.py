"""Decides whether a PV in quarantine may be purged, and by whom. Only `reasons_against_purge` decides that.

It is asked three times: by the planner when it plans a purge, by the server before a standing purge approves
one, and by the executor just before the write. A standing purge is an approval given ahead of time, so no
person looks at the PV. It therefore needs proof of all of these:

- This installation wrote the PV's note (the annotation with the copy of its PVC).
- Fleetkeeper saw the PVC's last state as it was deleted, so no late keep mark was missed.
- The PV's owner was notified, and the quarantine period is over.
- Nobody has shown interest in the data. A gap in the history of PVCs means that this is not known.

An example, under a standing purge of namespace shop after 7 days. StatefulSet db has PVCs data-db-0 to -2:

| Day | What happens                                | The verdict on the PV of data-db-2               |
|-----|---------------------------------------------|--------------------------------------------------|
| 0   | db is scaled to 2, and data-db-2 is deleted | not_yet: last-state-pending, quarantine-not-over |
| 0   | A read puts its last state in the note      | not_yet: quarantine-not-over                     |
| 7   | Nothing has happened since                  | nothing against it, so it is purged unattended   |

Had db been scaled back to 3 on day 2, and down again on day 3:

| 2   | A new, empty data-db-2 is made              | warnings: name-reused, workload-wants-data       |
| 7   | That PVC has gone, but the note keeps both  | the same warnings, so it waits for a person      |

Had someone marked data-db-2 `fleetkeeper.io/keep` a moment before its deletion, its last state would have the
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
from reconciler.planner.claims.managers import policy_to_return
from reconciler.planner.claims.use import USER_KINDS
from reconciler.steps import DeleteVolume, DropVolume, Step

# If any of these kinds was not read, a sign that someone wants the data could be missed.
READS = (kinds.CLAIM, kinds.VOLUME, *USER_KINDS)
# The least time to object after a late notice, unless the whole quarantine is shorter.
TIME_TO_OBJECT = timedelta(days=1)


class Records(NamedTuple):
    """What only the server's database knows about a PV. The executor relies on the PV's note instead."""

    interest: Sequence[Interest] = ()
    # A later end of the quarantine, if any: one from another registration of the same cluster, or one counted
    # from when Fleetkeeper first saw the PV in quarantine.
    kept_until: datetime | None = None
    # Whether the purge's notice has yet to reach one of the owner's routes, and when the last one got it.
    notice_undelivered: bool = False
    told_at: datetime | None = None
    # No notification route would be told of this purge.
    unrouted: bool = False
    # Another cluster's PVs have not been read lately, so one may be a copy of this PV.
    copies_unknown: bool = False


NO_RECORDS = Records()
COPIES_UNKNOWN = Reason(
    "read-incomplete",
    "The PVs of another cluster in the fleet cannot be read, and one of them may use the same disk. "
    "The purge waits until that cluster is read again, or is removed from the fleet.",
)


class Verdict(NamedTuple):
    # Reasons why nobody may purge the PV.
    refusals: tuple[Reason, ...] = ()
    # Reasons why only a person may purge the PV. That person is shown them first.
    warnings: tuple[Reason, ...] = ()
    # Missing proofs. A person may purge the PV without them, and a standing purge may not.
    unproven: tuple[Reason, ...] = ()
    # Waits that will pass. A person may purge the PV now, and a standing purge afterwards.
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

    `step` is the approved purge step, if there is one. To judge many PVs, pass the same `signs` for all.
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
    """Return the step that purges the PV: it either sets a reclaim policy, or removes the PV object."""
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
    """Return whether another PV in quarantine has the same disk, and should be purged after this one.

    Two PVs on one disk would each block the other's purge, so one is removed without touching the disk. The
    PV that is left should be one that can free the disk. Among those, one whose owner chose Retain is
    preferred, because only a person can purge it.
    """

    def rank(each: Volume) -> tuple[bool, bool, bool, datetime, str]:
        assert each.retention is not None
        precious = each.former_policy == "Retain"
        return is_discovered(each), is_provisioned(each), precious, each.retention.retained_at, each.name

    # If this PV were removed, the static provisioner would offer its disk to any PVC, and wipe it later.
    if is_discovered(volume):
        return False
    # `others_on_disk` includes PVs that only might share the disk, so require exactly the same places.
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
            "To remove the copy, delete the PV object. While the PV is on Retain, that wipes no data.",
        )
    for mark in marks.keep_marks(volume) or marks.inherited_keep_marks(volume, note):
        yield Reason("keep-mark", mark)
    for text in _waiting_for(snapshot, volume, note):
        yield Reason("volume-wanted", text)
    if isinstance(step, DropVolume) and (shared := shared_disk(snapshot, volume, step.policy)):
        for text in (*shared, "Keep the PV in quarantine instead, until no other PV names the disk."):
            yield Reason("disk-shared", text)


def _waiting_for(snapshot: Snapshot, volume: Volume, note: Retention) -> Iterator[str]:
    former = note.former_claim
    for claim in snapshot.claims_asking_for(volume):
        yield about(claim, former.namespace, "{} is waiting to bind to this PV.")
    names = {
        volume.reserved_for: "the PVC that this PV is reserved for,",
        former.name: "this PV's former PVC",
    }
    for name, what in names.items():
        pods = snapshot.pods_naming(former.namespace, name)
        if name and pods and (former.namespace, name) not in snapshot.claims:
            yield f"Pod {pods[0].name} names {what} {name}. Restore the PVC, or delete the pod."


def _doubts_about_disk(
    snapshot: Snapshot, policy: Policy, volume: Volume, note: Retention
) -> Iterator[Reason]:
    if not note.copied and not may_rewrite(policy, volume):
        yield Reason(
            "another-installation",
            f"The Fleetkeeper installation {note.installation} put this PV in quarantine, and may keep it "
            "for a reason that this installation cannot see.",
        )
    if policy_to_return(volume) != note.former_policy:
        yield Reason(
            "own-policy-retain",
            "A GitOps tool has applied this PV since Fleetkeeper retained it, so its owner may have chosen "
            "Retain. Check the PV's manifest in Git.",
        )
    former = note.former_claim
    present: Claim | None = snapshot.claims.get((former.namespace, former.name))
    if present and present.uid != former.uid and not disk_is_understood(volume):
        yield Reason(
            "disk-not-understood",
            "Fleetkeeper cannot tell which disk this PV's driver would delete. If the driver names its "
            f"disks after their PVCs, this purge also wipes the data of the present PVC {former.name}.",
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
            "No notification route receives warnings for the PV's owner, so nobody was told. An admin can "
            "add a route.",
        )
    if note.former_policy == "Retain":
        yield Reason("own-policy-retain", "The PV's original reclaim policy is Retain.")
    if may_rewrite(policy, volume) and note.installation != policy.installation:
        yield Reason(
            "another-installation",
            "The PV was set to Retain by an earlier release or the command line, and not by this "
            "installation.",
        )
    if note.last_state not in ("", "seen"):
        yield Reason(
            "last-state-missed",
            f"Fleetkeeper did not see PVC {former.name} as it was deleted, and may have missed a label or "
            "annotation that marks it to be kept.",
        )
    if not policy.scopes_of(former.namespace, volume.spec.storage_class_name, note.claim_metadata.labels):
        yield Reason("no-such-scope", f"No protection scope covers PVC {former.name} as it was last seen.")


def _waits(
    policy: Policy, now: datetime, volume: Volume, note: Retention, records: Records
) -> Iterator[Reason]:
    former = note.former_claim
    if not note.last_state:
        yield Reason(
            "last-state-pending",
            f"Fleetkeeper has not yet recorded how PVC {former.name} looked when it was deleted.",
        )
    scopes = policy.scopes_of(former.namespace, volume.spec.storage_class_name, note.claim_metadata.labels)
    lasts, since = timedelta(seconds=policy.quarantine_in(*scopes)), quarantined_since(volume, note)
    if now < (end := max(since + lasts, records.kept_until or since)):
        yield Reason("quarantine-not-over", f"The PV's quarantine lasts until {when(end)}.")
    if records.copies_unknown:
        yield COPIES_UNKNOWN
    if records.notice_undelivered:
        yield Reason(
            "notice-undelivered", "The notice of this purge has not been delivered to the PV's owner yet."
        )
    elif records.told_at and now < (end := records.told_at + min(TIME_TO_OBJECT, lasts)):
        yield Reason("time-to-object", f"The PV's owner was told late, and may object until {when(end)}.")
