"""A Released volume that is not in quarantine. Someone chose to keep it, so it has no remedy."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.phrases import when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import ClaimRef, Volume
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.evidence import volume_link
from reconciler.planner.finding import Finding, Impact
from reconciler.planner.rule import Category, Rule
from reconciler.planner.rules import lost_volume

NAME = "released-volume"


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    placements = Placements(snapshot, policy)
    sees_lost = not snapshot.gaps(lost_volume.RULE.blind_without)
    for volume in snapshot.all(Volume):
        if volume.status.phase != "Released" or volume.quarantined:
            continue
        released = volume.status.last_phase_transition_time
        recent = released is not None and (now - released).total_seconds() < policy.stuck_after_seconds
        # Every volume is Released for a moment on its way to being reclaimed.
        if recent and volume.policy != "Retain":
            continue
        claim = volume.spec.claim_ref or ClaimRef()
        placement = placements.of(volume)
        # `lost-volume` reports it too, with a remedy, and so has its bytes.
        lost = sees_lost and placement is not None and not placement.nodes
        yield Finding(
            rule=NAME,
            object=volume.ref,
            summary=f"Volume {volume.name} has no claim, and still takes up {format_bytes(volume.size)}.",
            evidence=(
                f"It has been Released since {when(released)}.",
                f"Its claim was {claim.namespace}/{claim.name}." if claim.name else "It names no claim.",
                f"Its reclaim policy is {volume.policy}.",
            ),
            withheld=(
                "Its policy keeps the data on purpose. Once its owner agrees, delete the volume and its disk."
                if volume.policy == "Retain"
                else "Its provisioner should have reclaimed it. Look at the volume's events for the cause.",
            ),
            impact=Impact(0 if lost else volume.size, volume.spec.storage_class_name),
            chain=(volume_link(volume, at_fault=True),),
            namespace=claim.namespace,
        )


RULE = Rule(
    NAME,
    title="Released volume",
    icon="volume",
    category=Category.LEFTOVER,
    reads=(kinds.VOLUME,),
    find=find,
    waits_for_age=True,
)
