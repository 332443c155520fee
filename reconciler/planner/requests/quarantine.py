"""Volumes in quarantine, and the two plans that end it: restore and purge."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import msgspec

from reconciler.controllers.ordinals import ordinal_of, wants
from reconciler.model import kinds
from reconciler.model.meta import Ref, plausible
from reconciler.model.phrases import listed, titled
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Retention, Volume
from reconciler.planner.claims import marks
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.request import Purge, Restore
from reconciler.steps import DeleteVolume, DropVolume, RestoreClaim

_LABEL = "[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_CLAIM_NAME = re.compile(rf"{_LABEL}(?:\.{_LABEL})*")


class Quarantined(msgspec.Struct, frozen=True):
    volume: Ref
    bytes: int
    storage_class: str
    claim: Ref
    saved_claim: dict[str, Any]
    former_policy: str
    # The id of the plan that retained it.
    plan: str
    since: datetime
    purge_after: datetime
    # For a node-local volume, the node whose disk it takes up.
    node: str
    node_gone: bool


def quarantined_volumes(snapshot: Snapshot, policy: Policy) -> list[Quarantined]:
    """From the volumes' own annotations alone, so that a lost database loses none of them."""
    placements = Placements(snapshot, policy)
    found = []
    for volume in snapshot.all(Volume):
        note = volume.retention if volume.quarantined else None
        if note is None:
            continue
        placement = placements.of(volume)
        # A volume may have been retained long before it lost its claim.
        since = max(note.retained_at, plausible(volume.status.last_phase_transition_time) or note.retained_at)
        found.append(
            Quarantined(
                volume=volume.ref,
                bytes=volume.size,
                storage_class=volume.spec.storage_class_name,
                claim=note.former_claim,
                saved_claim=note.claim,
                former_policy=note.former_policy,
                plan=note.plan,
                since=since,
                purge_after=since + timedelta(seconds=policy.quarantine_seconds),
                node=placement.node_name if placement else "",
                node_gone=bool(placement and placement.gone and not snapshot.gaps([kinds.NODE])),
            )
        )
    return found


def _in_quarantine(snapshot: Snapshot, target: Ref) -> tuple[Volume, Retention]:
    volume = snapshot.volumes[target.name]
    note = volume.retention
    if note is None or not volume.quarantined:
        raise Refusal(f"Volume {volume.name} is not in quarantine: it is {volume.status.phase}.")
    if volume.deleting:
        raise Refusal(f"Volume {volume.name} is being deleted.")
    return volume, note


def plan_restore(snapshot: Snapshot, policy: Policy, request: Restore) -> Intent:
    volume, note = _in_quarantine(snapshot, request.target)
    former = note.former_claim
    claim = Ref(former.kind, former.namespace, request.claim_name or former.name, "")
    if len(claim.name) > 253 or not _CLAIM_NAME.fullmatch(claim.name):
        raise Refusal("A claim's name is up to 253 lower-case letters, digits, hyphens and dots.")
    use = ClaimUse(snapshot)
    if clashes := list(_name_clashes(snapshot, use, claim)):
        raise Refusal(*clashes, f"Restore it under another name, such as {former.name}-restored.")
    return Intent(
        f"Makes claim {claim.namespace}/{claim.name} on the {format_bytes(volume.size)} volume "
        f"{volume.name}, then gives the volume back its {note.former_policy} policy.",
        (RestoreClaim(target=volume.ref, namespace=claim.namespace, claim_name=claim.name),),
        (Effect(Change.CLAIM_RESTORED, claim), Effect(Change.VOLUME_UNPROTECTED, volume.ref, volume.size)),
        tuple(_after_restore(snapshot, policy, use, volume, claim)),
    )


def _name_clashes(snapshot: Snapshot, use: ClaimUse, claim: Ref) -> Iterator[str]:
    """The name is taken, or a controller would trip over a claim of that name or delete it."""
    if (claim.namespace, claim.name) in snapshot.claims:
        yield f"A claim named {claim.name} exists in {claim.namespace}."
    pods = snapshot.pods_naming(claim.namespace, claim.name)
    for pod in pods:
        if claim.name not in pod.spec.named_claims:
            yield f"Pod {pod.name} needs that name for its ephemeral volume."
    suffix = claim.name.rpartition("-")[2]
    for workload in use.sets_naming(claim.namespace, claim.name):
        if workload.kind == "CloneSet":
            if any(c.owned_by(workload.uid) for c in snapshot.claims_of_instance(claim.namespace, suffix)):
                yield f"{titled(workload)} still uses the id {suffix}, and would fail to make the claim."
        elif pods and workload.deletes_claims_when_scaled and not wants(workload, claim.name):
            yield f"{titled(workload)} is removing pod {pods[0].name}, and would delete the claim with it."


def _after_restore(
    snapshot: Snapshot, policy: Policy, use: ClaimUse, volume: Volume, claim: Ref
) -> Iterator[str]:
    if pods := snapshot.pods_naming(claim.namespace, claim.name):
        yield f"These pods name the claim, and will mount it: {listed(pod.name for pod in pods)}."
    for workload in use.sets_naming(claim.namespace, claim.name):
        if workload.kind == "CloneSet":
            yield f"The claim has no owner, so {titled(workload)} will neither use nor delete it."
        else:
            then = ", and deletes it on scaling down again" if workload.deletes_claims_when_scaled else ""
            yield f"{titled(workload)} mounts it whenever it runs ordinal {ordinal_of(claim.name)}{then}."
    placement = Placements(snapshot, policy).of(volume)
    if placement and not placement.reachable:
        yield f"A pod that mounts it stays Pending until node {placement.node_name} is back."
    yield f"If nothing uses it, it is an orphan again. The annotation {marks.KEEP} protects it."


def plan_purge(snapshot: Snapshot, policy: Policy, request: Purge) -> Intent:
    volume, note = _in_quarantine(snapshot, request.target)
    claim = note.former_claim
    kept = marks.keep_marks(volume) or marks.inherited_keep_marks(volume, note)
    if reasons := [*kept, *_still_wanted(snapshot, volume, claim)]:
        raise Refusal(*reasons)
    size = format_bytes(volume.size)
    subject = f"the {size} volume {volume.name} of the former claim {claim.namespace}/{claim.name}"
    destroyed = Effect(Change.DATA_DESTROYED, volume.ref, volume.size)
    reserved = volume.reserved_for
    notes = (f"An unfinished restore has reserved it for a claim named {reserved}.",) if reserved else ()
    placement = Placements(snapshot, policy).of(volume)
    if placement and placement.gone:
        # No provisioner is left on that node to act on a reclaim policy.
        summary = f"Removes {subject}, whose node is gone."
        removal = DeleteVolume(target=volume.ref, reserved_for=reserved)
        return Intent(summary, (removal,), (destroyed,), notes)
    drop = DropVolume(target=volume.ref, claim=claim, former_policy=note.former_policy, reserved_for=reserved)
    if note.former_policy == "Retain":
        summary = f"Ends the quarantine of {subject}. Its own policy is Retain, so it stays, Released."
        unprotected = Effect(Change.VOLUME_UNPROTECTED, volume.ref, volume.size)
        return Intent(summary, (drop,), (unprotected,), notes)
    summary = f"Destroys {subject}, by giving back its {note.former_policy} policy."
    return Intent(summary, (drop,), (destroyed,), notes)


def _still_wanted(snapshot: Snapshot, volume: Volume, former: Ref) -> Iterator[str]:
    for claim in snapshot.all(Claim):
        if volume.awaited_by(claim):
            yield f"{claim.ref} is waiting to bind to it."
    names = {volume.reserved_for: "the claim that it is reserved for,", former.name: "its former claim"}
    for name, what in names.items():
        pods = snapshot.pods_naming(former.namespace, name)
        if name and pods and (former.namespace, name) not in snapshot.claims:
            yield f"Pod {pods[0].name} names {what} {name}. Restore it, or delete the pod."
