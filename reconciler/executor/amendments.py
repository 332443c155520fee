"""Updates a PV's note after its PVC is deleted, with the PVC's last state and with signs of interest.

A sign of interest suggests that someone still wants the data, such as a new PVC with the old name. A later
read could recover neither fact, and both decide whether the PV may be purged without a person. These writes
need no plan (safety rule 4 in docs/architecture.md).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from reconciler.executor.client import Client, Write
from reconciler.executor.manifests import saved_annotations
from reconciler.executor.notes import noting
from reconciler.executor.pacing import NoteWrite, Prepare
from reconciler.model import kinds
from reconciler.model.history import Gap
from reconciler.model.meta import Ref
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Claim, Interest, Retention, Volume
from reconciler.planner.claims.authorship import may_rewrite
from reconciler.planner.claims.interest import Signs, first_of_each, name_reused, unseen_during


class Amendment(NamedTuple):
    volume: Ref
    # The deleted PVC that the note describes.
    claim: Ref
    # That PVC as its deletion event showed it. If the event is known to have been missed, `missed` is set.
    last_state: Claim | None = None
    missed: bool = False
    interest: Sequence[Interest] = ()


def without_claims(snapshot: Snapshot, policy: Policy) -> list[tuple[Volume, Retention]]:
    """Return each PV, with its note, whose PVC is gone and whose note this installation may amend."""
    if snapshot.gaps([kinds.CLAIM]):
        return []
    return [
        (volume, note)
        for volume in snapshot.all(Volume)
        if snapshot.claim_of(volume) is None
        and (note := volume.retention)
        and _is_open_to_us(policy, volume, note)
        and not policy.excludes(volume.claim_namespace)
    ]


def amendments_due(
    snapshot: Snapshot,
    volumes: Iterable[tuple[Volume, Retention]],
    history: Sequence[Claim | Gap],
    recorded: Mapping[str, Sequence[Interest]],
    now: datetime,
) -> Iterator[Amendment]:
    """Yield an amendment for each PV from `without_claims` whose note is incomplete.

    `history` lists, in order, the deletions of all PVCs with those names, and the gaps in the watch. A
    deletion that is not in it was missed. `recorded` gives, by PV UID, the signs of interest that so far only
    the database has.
    """
    place = {each.uid: index for index, each in enumerate(history) if isinstance(each, Claim)}
    gaps = [(index, each) for index, each in enumerate(history) if isinstance(each, Gap)]
    deleted = (each for each in history if isinstance(each, Claim))
    by_name, signs = grouped(deleted, lambda claim: [(claim.namespace, claim.name)]), Signs(snapshot)
    for volume, note in volumes:
        former = note.former_claim
        namesakes = by_name.get((former.namespace, former.name), [])
        last = next((claim for claim in namesakes if claim.uid == former.uid), None)
        went = place[last.uid] if last else -1
        interest = []
        # If this PVC's deletion has not been seen yet, everything in the history happened before it.
        if last or note.last_state:
            interest += [name_reused(former.name, now) for each in namesakes if place[each.uid] > went]
        if last or note.last_state == "seen":
            interest += [unseen_during(gap, former.name, now) for index, gap in gaps if index > went]
        # A PV that is still Bound may have a PVC that was made after the PVCs were read.
        if volume.quarantined:
            interest += [*recorded.get(volume.uid, ()), *signs.of_interest(volume, note, now)]
        amendment = Amendment(volume.ref, former, last, last is None and volume.quarantined, interest)
        if _amended(note, amendment) != note:
            yield amendment


def amending(policy: Policy) -> Prepare[Amendment]:
    """Return the function that turns amendments into writes, for `write_notes`. Repeating one is harmless."""

    def prepare(client: Client, amendments: Sequence[Amendment]) -> Iterator[tuple[Amendment, NoteWrite]]:
        volumes = client.all_named([each.volume for each in amendments], Volume)
        for each in amendments:
            live, claim = volumes.get(("", each.volume.name)), each.claim
            note = live.object.retention if live and live.object.uid == each.volume.uid else None
            if not (live and note and note.claim_uid == claim.uid):
                continue
            if _is_open_to_us(policy, live.object, note) and (new := _amended(note, each)) != note:
                former = f"the former PVC {claim.namespace}/{claim.name}"
                write = Write.patch(live, noting(live, new))
                yield each, NoteWrite(write, claim, f"Updating the PV's annotation about {former}")

    return prepare


def _is_open_to_us(policy: Policy, volume: Volume, note: Retention) -> bool:
    """Return whether this installation may amend the note.

    A note from an earlier release is left alone, since no amendment could qualify its PV for an automatic
    purge.
    """
    unbound = volume.quarantined or volume.bound_to(note.claim_uid)
    return unbound and bool(note.installation or note.provisional) and may_rewrite(policy, volume)


def _amended(note: Retention, amendment: Amendment) -> Retention:
    note = replace(note, interest=first_of_each(note.interest, amendment.interest))
    if note.last_state:
        return note
    if (last := amendment.last_state) is None:
        return replace(note, last_state="missed") if amendment.missed else note
    marks = {"labels": last.metadata.labels, "annotations": saved_annotations(last.metadata.annotations)}
    claim = note.claim | {"metadata": note.claim["metadata"] | marks}
    return replace(note, claim=claim, last_state="seen", omitted=0)
