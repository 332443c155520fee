"""Safety rule 4, after a PVC has gone: adds its last state, and signs of interest, to its PV's note.

Both are facts that a later read could not recover, and that decide whether the PV may be purged unattended.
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
    # The PVC that the note saved, and that has gone.
    claim: Ref
    # That PVC as its deletion showed it, or else `missed` if the deletion is known to have gone unseen.
    last_state: Claim | None = None
    missed: bool = False
    interest: Sequence[Interest] = ()


def without_claims(snapshot: Snapshot, policy: Policy) -> list[tuple[Volume, Retention]]:
    """Return the PVs whose PVC has gone, and whose notes this installation amends, with those notes."""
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
    """Yield what the notes of the PVs from `without_claims` lack.

    `history` has the deletions of all PVCs of those names, and its gaps, in order. A deletion that is not in
    it was missed. `recorded` has the interest that only the database knows, by the PV's UID.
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
        # Until the history has this PVC's deletion, all that it has came earlier.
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
    """Return what prepares amendments, for `write_notes`. Repeating one changes nothing."""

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
                yield each, NoteWrite(write, claim, f"Noting the last state of, or interest in, {former}")

    return prepare


def _is_open_to_us(policy: Policy, volume: Volume, note: Retention) -> bool:
    """An earlier release's note is left as it is: no amendment could let it be purged unattended."""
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
