"""Lists the PVs in quarantine, and plans the purge of one."""

from datetime import datetime, timedelta
from typing import Any

import msgspec

from reconciler.model.meta import Ref
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Retention, Volume
from reconciler.planner.claims.disks import disk_id, disk_is_understood, is_provisioned
from reconciler.planner.claims.interest import quarantined_since
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.purge_decision import node_is_gone, purge_step, reasons_against_purge
from reconciler.planner.request import Purge
from reconciler.steps import DeleteVolume, DropVolume


class Quarantined(msgspec.Struct, frozen=True):
    volume: Ref
    bytes: int
    storage_class: str
    claim: Ref
    saved_claim: dict[str, Any]
    former_policy: str
    # The id of the plan that set the PV to Retain.
    plan: str
    since: datetime
    purge_after: datetime
    # For a node-local PV, the node whose disk it takes up.
    node: str
    node_gone: bool
    disk: str
    provisioned: bool


def quarantined_volumes(snapshot: Snapshot, policy: Policy) -> list[Quarantined]:
    """Return the PVs in quarantine. Only their annotations are used, so losing the database loses none."""
    placements = Placements(snapshot, policy)
    found = []
    for volume in snapshot.all(Volume):
        note = volume.retention if volume.quarantined else None
        if note is None:
            continue
        placement = placements.of(volume)
        since = quarantined_since(volume, note)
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
                node_gone=placements.went_with_its_node(volume),
                disk=disk_id(volume),
                provisioned=is_provisioned(volume),
            )
        )
    return found


def in_quarantine(snapshot: Snapshot, target: Ref) -> tuple[Volume, Retention]:
    volume = snapshot.volumes[target.name]
    note = volume.retention
    if note is None or not volume.quarantined:
        raise Refusal(
            "not-in-quarantine", f"PV {volume.name} is not in quarantine: it is {volume.status.phase}."
        )
    if volume.deleting:
        raise Refusal("being-deleted", f"PV {volume.name} is being deleted.")
    return volume, note


def plan_purge(snapshot: Snapshot, policy: Policy, now: datetime, request: Purge) -> Intent:
    volume, note = in_quarantine(snapshot, request.target)
    step = purge_step(snapshot, policy, volume, note)
    verdict = reasons_against_purge(snapshot, policy, now, volume, step=step)
    if reasons := verdict.against(unattended=bool(request.unattended)):
        raise Refusal.of(reasons)
    intent, claim = _purge_intent(snapshot, policy, volume, step), note.former_claim
    notes = list(intent.notes)
    if volume.reserved_for:
        notes.append(f"An unfinished restore has reserved this PV for a PVC named {volume.reserved_for}.")
    if (claim.namespace, claim.name) in snapshot.claims and disk_is_understood(volume):
        notes.append(f"Another PVC is named {claim.name} now. That PVC keeps its own PV.")
    return intent._replace(notes=notes, warnings=[str(each) for each in verdict.warnings])


def _purge_intent(
    snapshot: Snapshot, policy: Policy, volume: Volume, step: DropVolume | DeleteVolume
) -> Intent:
    assert step.claim is not None
    subject = f"the {format_bytes(volume.size)} PV of the former PVC {step.claim.namespace}/{step.claim.name}"
    destroyed = Effect(Change.DATA_DESTROYED, volume.ref, volume.size)
    by_hand = f"delete the disk yourself: {disk_id(volume)}."
    if isinstance(step, DeleteVolume):
        if node_is_gone(snapshot, policy, volume):
            summary = f"Removes {subject}, whose node is gone. If the machine still exists, {by_hand}"
            return Intent(summary, (step,), (destroyed,))
        summary = (
            f"Removes {subject}, and frees nothing: another PV in quarantine names the same disk. "
            "The data stays until that other PV is purged."
        )
        gone = (
            f"PVC {step.claim.name} can no longer be restored from the removed PV, and the other PV can "
            "then be purged."
        )
        return Intent(summary, (step,), (), (gone,))
    if step.policy == "Retain":
        summary = (
            f"Ends the quarantine of {subject}, and frees nothing: no provisioner created the PV, so it "
            f"stays Released. Delete the PV, and {by_hand}"
        )
        return Intent(summary, (step,), (Effect(Change.VOLUME_UNPROTECTED, volume.ref, volume.size),))
    if step.overrides_retain:
        summary = (
            f"Destroys {subject}. The PV's original reclaim policy is Retain, so the plan sets Delete to "
            "free the disk."
        )
    else:
        summary = f"Destroys {subject}, by setting its reclaim policy back to {step.former_policy}."
    if step.policy == "Delete" and not is_provisioned(volume):
        summary += f" No provisioner created this PV, so if it stays Released or Failed, {by_hand}"
    return Intent(summary, (step,), (destroyed,))
