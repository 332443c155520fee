"""Sets Retain on protected PVs, and keeps each PV's note up to date with its PVC.

The note is an annotation on the PV that records its former reclaim policy and a copy of its PVC. These writes
need no plan (safety rule 4 in docs/architecture.md). They never undo a Retain, and leave another
installation's note alone. If a plan wrote the note, its ID, time and former policy are kept, since that plan
relies on them.
"""

from collections.abc import Callable, Container, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, Self

import msgspec
from msgspec.structs import replace

from reconciler.executor.client import Client, Write
from reconciler.executor.manifests import Manifest, saved_annotations, saved_claim
from reconciler.executor.pacing import NoteWrite, Prepare
from reconciler.executor.reader import Live
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.namespace import Namespace
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import BY_PROTECTION, RETENTION_ANNOTATION, Claim, Retention, Volume
from reconciler.planner.claims.authorship import may_rewrite
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.claims.marks import KEEP_KEYS
from reconciler.planner.claims.protection import protector, retained_needlessly
from reconciler.planner.claims.undoing import operator_undoes_retain

# Kubernetes' limit on the keys and values of one object's annotations together.
_MOST_ANNOTATION_BYTES = 256 * 1024
# Left free for what the binder, a provisioner or a person adds to the PV later.
_SPARE_BYTES = 8 * 1024


class Due(NamedTuple):
    """A PV whose note is missing or out of date."""

    claim: Claim
    volume: Volume
    # Why the PV is protected, as a clause. Empty if the write only brings the note up to date.
    reason: str

    @property
    def exposed(self) -> bool:
        return not self.volume.retained_for(self.claim.uid)


class Binding(NamedTuple):
    """The names of a PVC, and of the PV that it asks for."""

    namespace: str
    claim: str
    volume: str

    @classmethod
    def of(cls, claim: Claim) -> Self:
        return cls(claim.namespace, claim.name, claim.spec.volume_name)

    def __str__(self) -> str:
        return f"PVC {self.namespace}/{self.claim}"


def writes_due(snapshot: Snapshot, policy: Policy) -> Iterator[Due]:
    """Yield the bound PVs that need a write."""
    labels = _namespace_labels(snapshot)
    for volume in snapshot.all(Volume):
        claim = snapshot.claim_of(volume)
        if claim and (due := _due(snapshot, policy, claim, volume, labels.get(claim.namespace))):
            yield due


def read_bound(
    client: Client, bindings: Sequence[Binding]
) -> Iterator[tuple[Binding, Live[Claim], Live[Volume]]]:
    """Read the PVCs and their PVs live, and return those that are bound to each other."""
    # Read the PVs first. If a purge or a restore comes between the two reads, the pinned write then fails.
    volumes = client.all_named([Ref(kinds.VOLUME.name, "", each.volume, "") for each in bindings], Volume)
    claims = client.all_named([Ref(kinds.CLAIM.name, b.namespace, b.claim, "") for b in bindings], Claim)
    return (
        (each, claim, volume)
        for each in dict.fromkeys(bindings)
        if (claim := claims.get((each.namespace, each.claim)))
        and (volume := volumes.get(("", each.volume)))
        and volume.object.bound_to(claim.object.uid)
    )


def renewing(
    snapshot: Snapshot, policy: Policy, in_plans: Callable[[], Container[str]] = set
) -> Prepare[Binding]:
    """Return the function that prepares the note writes for bound PVs, for `write_notes`.

    The PVCs and PVs are read live, and the snapshot supplies only the PVCs' owners and namespaces. `in_plans`
    returns the UIDs that running plans act on. It is called after the live read, so that it includes every
    plan whose writes that read shows.
    """
    labels = _namespace_labels(snapshot)

    def prepare(client: Client, bindings: Sequence[Binding]) -> Iterator[tuple[Binding, NoteWrite]]:
        bound, busy = read_bound(client, bindings), in_plans()
        for binding, claim, live in bound:
            volume, own_labels = live.object, labels.get(binding.namespace)
            due = _due(snapshot, policy, claim.object, volume, own_labels)
            # A running restore relies on the former PVC's note, and writes the new note itself when it ends.
            if due is None or (volume.uid in busy and due.exposed and volume.retention):
                continue
            now = datetime.now(UTC) + client.connection.clock_skew
            note = volume.retention or Retention(1, BY_PROTECTION, now, volume.policy, "", {})
            # A note that is merely brought up to date keeps the name of the installation that wrote it.
            note = replace(note, installation=policy.installation) if due.reason else note
            note = note_for(note, claim.object.uid, claim.manifest, own_labels)
            purpose = f"Noting a change to {binding}"
            if due.exposed and due.reason:
                purpose = f"Retaining the PV of {binding}, as {due.reason}"
            write = Write.patch(live, noting(live, note))
            yield binding, NoteWrite(write, claim.object.ref, purpose, protects=bool(due.reason))

    return prepare


def note_for(
    note: Retention, claim_uid: str, claim: Manifest, namespace_labels: dict[str, str] | None
) -> Retention:
    """Return the note with this PVC saved in it, and the labels of its namespace if those are known."""
    return replace(
        note,
        claim_uid=claim_uid,
        claim=saved_claim(claim),
        namespace_labels=note.namespace_labels if namespace_labels is None else namespace_labels,
        provisional=False,
        # Clear these fields, since they described an earlier PVC's deletion.
        last_state="",
        interest=(),
        omitted=0,
    )


def write_note(client: Client, volume: Live[Volume], note: Retention) -> None:
    client.patch(volume, noting(volume, note))


def noting(volume: Live[Volume], note: Retention) -> Manifest:
    """Return one patch for the note and Retain, so that no PV is ever left with one but not the other."""
    present = volume.object.retention
    note = replace(
        note,
        volume_uid=volume.object.uid,
        copied=present is not None and present.copied,
        policy_from_git=present.policy_from_git if present else git_owns_policy(volume.object),
    )
    annotations = volume.manifest["metadata"].get("annotations", {}) | {RETENTION_ANNOTATION: ""}
    taken = sum(len(f"{key}{value}".encode()) for key, value in annotations.items())
    text = msgspec.json.encode(_fitted(note, _MOST_ANNOTATION_BYTES - _SPARE_BYTES - taken)).decode()
    return {
        "metadata": {"annotations": {RETENTION_ANNOTATION: text}},
        "spec": {"persistentVolumeReclaimPolicy": "Retain"},
    }


def _fitted(note: Retention, room: int) -> Retention:
    """Return the note, shrunk to `room` bytes by dropping the PVC's largest annotations, and then labels.

    A keep mark is never dropped.
    """
    excess = len(msgspec.json.encode(note)) - room
    if excess <= 0:
        return note
    metadata, omitted, last_state = dict(note.claim["metadata"]), note.omitted, note.last_state
    for field in ("annotations", "labels"):
        kept = metadata[field] = dict(metadata.get(field, {}))
        sizes = {key: len(msgspec.json.encode({key: kept[key]})) - 1 for key in kept.keys() - KEEP_KEYS}
        for key in sorted(sizes, key=lambda key: (-sizes[key], key)):
            if excess <= 0:
                break
            del kept[key]
            excess, omitted = excess - sizes[key], omitted + 1
            # Labels decide which scopes cover the PV, so without one the PVC's state counts as unknown.
            last_state = "missed" if field == "labels" else last_state
    return replace(note, claim=note.claim | {"metadata": metadata}, omitted=omitted, last_state=last_state)


def _namespace_labels(snapshot: Snapshot) -> dict[str, dict[str, str]]:
    return {namespace.name: namespace.own_labels for namespace in snapshot.all(Namespace)}


def _due(
    snapshot: Snapshot, policy: Policy, claim: Claim, volume: Volume, labels: dict[str, str] | None
) -> Due | None:
    note = volume.retention
    current = note is not None and _is_current(note, claim)
    if note and current and labels is not None:
        current = labels == (note.namespace_labels or {})
    signed = note is not None and note.volume_uid and note.installation == policy.installation
    if (current and signed) or claim.spec.volume_name != volume.name or not may_rewrite(policy, volume):
        return None
    reason = protector(snapshot, policy, claim, volume)
    # Setting Retain is futile if an operator would undo it at its next sync.
    futile = volume.policy != "Retain" and operator_undoes_retain(snapshot, claim)
    if futile or retained_needlessly(snapshot, policy, claim, volume):
        return None
    behind = note is not None and not current and not policy.excludes(claim.namespace)
    return Due(claim, volume, reason) if reason or behind else None


def _is_current(note: Retention, claim: Claim) -> bool:
    match note.claim:
        case {"spec": {"resources": {"requests": requests}}} if requests == claim.spec.resources.requests:
            saved, live = note.claim_metadata, claim.metadata
            pairs = (saved.labels, live.labels), (saved.annotations, saved_annotations(live.annotations))
            return (
                note.claim_uid == claim.uid
                and all(kept.items() <= whole.items() for kept, whole in pairs)
                and sum(len(whole) - len(kept) for kept, whole in pairs) == note.omitted
            )
    return False
