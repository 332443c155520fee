"""Volumes in quarantine, and the purge that ends it."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

import msgspec

from reconciler.model.discretion import about
from reconciler.model.disks import places_of
from reconciler.model.meta import Ref, plausible
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Retention, Volume
from reconciler.planner.claims import marks
from reconciler.planner.claims.disks import disk_id, is_discovered, is_provisioned
from reconciler.planner.claims.local_volumes import Placements, is_known_local
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.request import Purge
from reconciler.steps import DeleteVolume, DropVolume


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
    disk: str
    provisioned: bool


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


def plan_purge(snapshot: Snapshot, policy: Policy, request: Purge) -> Intent:
    volume, note = in_quarantine(snapshot, request.target)
    claim = note.former_claim
    if note.copied:
        raise Refusal(
            "volume-is-copy", f"PV {volume.name} is a copy. Its disk may be in use in another cluster."
        )
    kept = marks.keep_marks(volume) or marks.inherited_keep_marks(volume, note)
    if reasons := [*kept, *_still_wanted(snapshot, volume, claim)]:
        raise Refusal("volume-wanted", *reasons)
    size = format_bytes(volume.size)
    subject = f"the {size} PV of the former PVC {claim.namespace}/{claim.name}"
    destroyed = Effect(Change.DATA_DESTROYED, volume.ref, volume.size)
    reserved = volume.reserved_for
    notes = [f"An unfinished restore has reserved it for a PVC named {reserved}."] if reserved else []
    if (claim.namespace, claim.name) in snapshot.claims:
        notes.append(f"Another PVC is named {claim.name} now. It keeps its own PV.")
    by_hand = f"delete the disk yourself: {disk_id(volume)}."
    removal = DeleteVolume(target=volume.ref, reserved_for=reserved, claim=claim)
    placement = Placements(snapshot, policy).of(volume)
    if placement and placement.gone and is_known_local(volume, policy):
        # No provisioner is left on that node to act on a reclaim policy.
        summary = f"Removes {subject}, whose node is gone. If the machine still exists, {by_hand}"
        return Intent(summary, (removal,), (destroyed,), notes)
    drop = DropVolume(
        target=volume.ref,
        claim=claim,
        former_policy=note.former_policy,
        reserved_for=reserved,
        overrides_retain=note.former_policy == "Retain" and is_provisioned(volume),
    )
    if drop.policy == "Retain":
        summary = (
            f"Ends the quarantine of {subject}, and frees nothing: no provisioner made it, so it stays, "
            f"Released. Delete the PV, and {by_hand}"
        )
        unprotected = Effect(Change.VOLUME_UNPROTECTED, volume.ref, volume.size)
        return Intent(summary, (drop,), (unprotected,), notes)
    if _gives_way_to_twin(snapshot, volume):
        summary = (
            f"Removes {subject}, and frees nothing: another PV in quarantine names the same disk. "
            "The data stays until that one is purged."
        )
        gone = f"PVC {claim.name} can no longer be restored from it, and it no longer bars the other's purge."
        return Intent(summary, (removal,), (), (gone, *notes))
    if drop.overrides_retain:
        summary = f"Destroys {subject}. Its own policy is Retain, so it is set to Delete to free the disk."
    else:
        summary = f"Destroys {subject}, by giving back its {note.former_policy} policy."
    if drop.policy == "Delete" and not is_provisioned(volume):
        summary += f" No provisioner made it, so if it stays Released or Failed, {by_hand}"
    return Intent(summary, (drop,), (destroyed,), notes)


def _gives_way_to_twin(snapshot: Snapshot, volume: Volume) -> bool:
    """Each would bar the other's purge. The one that is left should be able to free the disk, and take a
    person's word for that if its owner chose Retain."""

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
    kept = (each for each in twins if each.quarantined and not each.deleting)
    return any(each.policy == volume.policy == "Retain" and rank(each) > rank(volume) for each in kept)


def _still_wanted(snapshot: Snapshot, volume: Volume, former: Ref) -> Iterator[str]:
    for claim in snapshot.all(Claim):
        if volume.awaited_by(claim):
            yield about(claim, former.namespace, "{} is waiting to bind to it.")
    names = {volume.reserved_for: "the PVC that it is reserved for,", former.name: "its former PVC"}
    for name, what in names.items():
        pods = snapshot.pods_naming(former.namespace, name)
        if name and pods and (former.namespace, name) not in snapshot.claims:
            yield f"Pod {pods[0].name} names {what} {name}. Restore it, or delete the pod."
