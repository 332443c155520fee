"""Reports a Released PV that is not in quarantine. In quarantine, it could be restored or purged."""

import json
import shlex
from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.discretion import about
from reconciler.model.meta import Ref
from reconciler.model.phrases import when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, ClaimRef, Volume
from reconciler.planner.claims import marks
from reconciler.planner.claims.disks import disk_id, unretainable
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.evidence import volume_link, volume_titled
from reconciler.planner.finding import Finding, Impact, Remedy
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.rules import lost_volume
from reconciler.steps import AdoptVolume

NAME = "released-volume"
QUARANTINE = Remedy(
    "quarantine",
    "Put the PV in quarantine, where it can be restored to a PVC or purged.",
    keeps="The PV and its data, until a purge is approved.",
    loses="Nothing. The former PVC's labels and annotations are already gone, so a restored PVC has none.",
)


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    placements = Placements(snapshot, policy)
    sees_lost = not snapshot.gaps(lost_volume.RULE.blind_without)
    asking = {claim.spec.volume_name: claim for claim in snapshot.all(Claim) if not claim.deleting}
    for volume in snapshot.all(Volume):
        if volume.status.phase != "Released" or volume.quarantined or volume.deleting:
            continue
        released = volume.status.last_phase_transition_time
        recent = released is not None and (now - released).total_seconds() < policy.stuck_after_seconds
        # Every PV is Released for a moment before it is reclaimed.
        if recent and volume.policy != "Retain":
            continue
        claim = volume.spec.claim_ref or ClaimRef()
        # `lost-volume` also reports a PV whose node is gone, and counts its bytes.
        lost = sees_lost and placements.has_no_node(volume)
        withheld = (*_asked_for(volume, asking.get(volume.name)), *_obstacles(volume, claim))
        yield Finding(
            rule=NAME,
            object=volume.ref,
            summary=f"{volume_titled(volume)} is Released, and still takes up {format_bytes(volume.size)}.",
            evidence=(
                f"The PV has been Released since {when(released)}.",
                f"The PV's reclaim policy is {volume.policy}, and its disk is {disk_id(volume)}.",
            ),
            remedies=() if withheld else (QUARANTINE,),
            withheld=withheld,
            impact=Impact(0 if lost else volume.size, volume.spec.storage_class_name),
            chain=(volume_link(volume, at_fault=True),),
            namespace=claim.namespace,
        )


def _asked_for(volume: Volume, claim: Claim | None) -> Iterator[str]:
    """Yield why the PV must not be quarantined if a PVC asks for it by name, and how to bind the two.

    Such a PV is wanted, as after a restore from a backup, and quarantine would lead to a purge.
    """
    if claim is None:
        return
    yield about(claim, volume.claim_namespace, "{} asks for this PV, which still has its former PVC's UID.")
    if volume.policy == "Retain" and claim.namespace == volume.claim_namespace:
        held = {"name": claim.name, "uid": None, "resourceVersion": None}
        patch = json.dumps({"spec": {"claimRef": held}})
        command = shlex.join(["kubectl", "patch", "pv", volume.name, "--type=merge", "-p", patch])
        yield f"To let PVC {claim.name} bind to this data: `{command}`."


def _obstacles(volume: Volume, claim: ClaimRef) -> Iterator[str]:
    if volume.policy != "Retain":
        # Setting Retain would not stop a provisioner that has already begun to delete the disk.
        yield "The provisioner should have reclaimed this PV. Look at the PV's events for the cause."
    if not (claim.namespace and claim.name and claim.uid):
        yield "The PV's claimRef lacks the namespace, name or UID of its former PVC."
    yield from marks.keep_marks(volume)
    if note := volume.retention:
        yield from marks.inherited_keep_marks(volume, note)
    yield from marks.tracking_marks(volume)
    yield from unretainable(volume)


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    volume = snapshot.volumes[request.target.name]
    held = volume.spec.claim_ref or ClaimRef()
    return Intent(
        f"Puts the {format_bytes(volume.size)} PV of the former PVC {held.namespace}/{held.name} "
        "in quarantine. The only change is an annotation on the PV.",
        [
            AdoptVolume(
                target=volume.ref, claim=Ref("PersistentVolumeClaim", held.namespace, held.name, held.uid)
            )
        ],
        [Effect(Change.VOLUME_QUARANTINED, volume.ref, volume.size)],
    )


RULE = Rule(
    NAME,
    title="Released PV",
    icon="volume",
    category=Category.LEFTOVER,
    reads=(kinds.VOLUME, kinds.CLAIM),
    find=find,
    plan=plan,
    waits_for_age=True,
)
