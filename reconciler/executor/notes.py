"""Safety rule 4: the one write that needs no plan. It sets Retain, and keeps a PV's note true to its PVC.

It never lifts a Retain. It keeps a plan's id, time and former policy, on which that plan relies.
"""

from collections.abc import Container, Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec

from reconciler.executor.client import Client, Live
from reconciler.executor.manifests import saved_annotations, saved_claim
from reconciler.executor.signals import Changed
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import BY_PROTECTION, RETENTION_ANNOTATION, Claim, Retention, Volume
from reconciler.planner.claims.protection import is_noted, protector

_MOST_TRIES = 3


class Due(NamedTuple):
    claim: Claim
    volume: Volume
    # Why it is protected, as a clause. Nothing where only the note is behind.
    reason: str

    @property
    def exposed(self) -> bool:
        return not is_noted(self.claim, self.volume)


def writes_due(snapshot: Snapshot, policy: Policy, in_plans: Container[str] = ()) -> Iterator[Due]:
    """`in_plans` are the UIDs that running plans act on."""
    for volume in snapshot.all(Volume):
        claim = snapshot.claim_of(volume)
        due = _due(snapshot, policy, claim, volume) if claim else None
        # A restore goes by the note of the former PVC until it ends, and then writes the new one itself.
        if due and not (volume.uid in in_plans and due.exposed and _own_note(volume)):
            yield due


def keep_note(client: Client, snapshot: Snapshot, policy: Policy, due: Due, now: datetime) -> Due | None:
    """What it wrote for, by a live read. The snapshot speaks only for the PVC's owners."""
    for _ in range(_MOST_TRIES):
        # The PV first: if a purge or a restore comes between the two reads, the pin fails.
        volume = client.get(due.volume.ref, Volume)
        claim = client.get(due.claim.ref, Claim)
        if volume is None or claim is None or not volume.object.bound_to(claim.object.uid):
            return None
        if (still := _due(snapshot, policy, claim.object, volume.object)) is None:
            return None
        try:
            renew_note(client, volume, claim, now)
        except Changed:
            continue
        return still
    return None


def renew_note(client: Client, volume: Live[Volume], claim: Live[Claim], now: datetime) -> None:
    current = {"claim_uid": claim.object.uid, "claim": saved_claim(claim.manifest)}
    first = Retention(1, BY_PROTECTION, now, volume.object.policy, "", {})
    write_note(client, volume, msgspec.structs.replace(_own_note(volume.object) or first, **current))


def write_note(client: Client, volume: Live[Volume], note: Retention) -> None:
    """One patch, so that no PV is ever left with the note but not Retain, or the reverse."""
    client.patch(
        volume,
        {
            "metadata": {"annotations": {RETENTION_ANNOTATION: msgspec.json.encode(note).decode()}},
            "spec": {"persistentVolumeReclaimPolicy": "Retain"},
        },
    )


def _due(snapshot: Snapshot, policy: Policy, claim: Claim, volume: Volume) -> Due | None:
    note = _own_note(volume)
    if (note and _is_current(note, claim)) or claim.spec.volume_name != volume.name:
        return None
    reason = protector(snapshot, policy, claim, volume)
    return Due(claim, volume, reason) if reason or (note and not policy.excludes(claim.namespace)) else None


def _own_note(volume: Volume) -> Retention | None:
    """Once someone has set another policy, the note that they left behind counts for nothing."""
    return volume.retention if volume.policy == "Retain" else None


def _is_current(note: Retention, claim: Claim) -> bool:
    saved = note.claim_metadata
    match note.claim:
        case {"spec": {"resources": {"requests": requests}}} if requests == claim.spec.resources.requests:
            return (note.claim_uid, saved.labels, saved.annotations) == (
                claim.uid,
                claim.metadata.labels,
                saved_annotations(claim.metadata.annotations),
            )
    return False
