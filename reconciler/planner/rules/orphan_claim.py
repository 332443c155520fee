"""A claim older than `min_age_seconds` that nothing has a use for."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.phrases import listed, titled, when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import DETACHED_ANNOTATION, Claim, Volume
from reconciler.planner.claims.disks import shared_disk, snapshots_of
from reconciler.planner.claims.use import USER_KINDS, ClaimUse
from reconciler.planner.claims.wanted import ClaimProtection
from reconciler.planner.effects import (
    deletions,
)
from reconciler.planner.evidence import volume_link, workload_links
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits
from reconciler.steps import DeleteClaim, DropVolume

NAME = "orphan-claim"
CHECKED = (
    "No pod names it, finished or not, and it is no pod's ephemeral volume.",
    "No workload's pod template names it, at any replica count.",
    "It belongs to no ordinal that a StatefulSet wants.",
)
UNPROTECTED = (
    "No keep mark, GitOps tool, operator, custom resource that was read, clone or snapshot holds it."
)


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    use = ClaimUse(snapshot)
    protection = ClaimProtection(snapshot, use)
    complete = not snapshot.gaps([kinds.CUSTOM])
    for claim in snapshot.all(Claim):
        if use.in_use(claim) or claim.deleting or claim.age_seconds(now) < policy.min_age_seconds:
            continue
        withheld = protection.reasons(claim)
        volume = snapshot.volume_of(claim)
        shared = shared_disk(snapshot, volume) if volume else []
        remedies = tuple(r for r in _remedies(snapshot, claim, volume) if not (shared and r.destroys_data))
        sets = use.sets_of(claim)
        spare = f", a spare of {titled(sets[0])}" if sets else ""
        yield Finding(
            rule=NAME,
            object=claim.ref,
            summary=f"{'No pod mounts' if withheld else 'Nothing uses'} the "
            f"{format_bytes(claim.size)} claim {claim.name}{spare}.",
            evidence=(
                *_facts(claim, volume),
                *CHECKED,
                *([UNPROTECTED] if complete and not withheld else []),
            ),
            remedies=() if withheld else remedies,
            withheld=(*withheld, *shared),
            impact=Impact(claim.size if _has_data(claim) else 0, claim.spec.storage_class_name or ""),
            chain=(
                Link(claim.ref, f"{claim.status.phase}, but unused", at_fault=True),
                *([volume_link(volume)] if volume else []),
                *workload_links(sets[0] if sets else None),
            ),
        )


def _has_data(claim: Claim) -> bool:
    return bool(claim.spec.volume_name) and claim.status.phase != "Lost"


def _facts(claim: Claim, volume: Volume | None) -> Iterator[str]:
    yield f"It was made at {when(claim.metadata.creation_timestamp)}, and is {claim.status.phase}."
    if volume:
        yield f"Its volume {volume.name} ({format_bytes(volume.size)}) has reclaim policy {volume.policy}."
    if former := claim.metadata.annotations.get(DETACHED_ANNOTATION):
        yield f"It was detached from CloneSet {former}, and its pod has gone."


def _remedies(snapshot: Snapshot, claim: Claim, volume: Volume | None) -> tuple[Remedy, ...]:
    if not _has_data(claim):
        return (
            Remedy("delete", "Delete the claim.", "It has no volume, so no data is at stake.", "The claim."),
        )
    data = f"{format_bytes(claim.size)} of data"
    quarantine = Remedy(
        "quarantine",
        "Set the volume to Retain, then delete the claim.",
        keeps=f"The volume and its {data}, in quarantine, from where the claim can be restored.",
        loses="The claim, until it is restored.",
    )
    if volume and volume.former_policy == "Retain":
        summary = "Delete the claim, and leave the volume Released as its own Retain policy asks."
        return quarantine, Remedy("delete", summary, f"The volume and its {data}.", "The claim, for good.")
    summary = "Delete the claim, then let its volume be reclaimed."
    loses = f"The claim and its {data}."
    if copies := snapshots_of(snapshot, claim.ref):
        loses += f" Some storage drivers destroy its snapshots too: {listed(copies)}."
    return quarantine, Remedy("delete", summary, "Nothing.", loses, destroys_data=True)


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    claim = snapshot.claims[request.target.namespace, request.target.name]
    volume = snapshot.volume_of(claim)
    storage = deletions(snapshot, [claim])
    steps = [DeleteClaim(target=claim.ref, volume=volume.ref if volume else None, recheck=True)]
    deletes = f"Deletes claim {claim.namespace}/{claim.name}"
    if volume is None:
        return Intent(f"{deletes}, which has no volume.", steps, storage)
    size = format_bytes(volume.size)
    if request.remedy == "quarantine":
        return Intent(f"{deletes} and keeps its {size} in quarantine.", steps, storage)
    drop = DropVolume(target=volume.ref, claim=claim.ref, former_policy=volume.former_policy)
    if volume.former_policy == "Retain":
        summary, change = f"{deletes} and leaves its {size} volume Released.", Change.VOLUME_UNPROTECTED
    else:
        summary, change = f"{deletes} and destroys its {size} of data.", Change.DATA_DESTROYED
    effects = (Effect(Change.CLAIM_DELETED, claim.ref), Effect(change, volume.ref, volume.size))
    note = "The volume is retained until the claim has gone and no pod is seen to have taken it up."
    return Intent(summary, (*steps, drop), effects, (note,))


RULE = Rule(
    NAME,
    title="Orphan claim",
    icon="claim",
    category=Category.LEFTOVER,
    reads=(kinds.CLAIM, kinds.VOLUME, kinds.AUTOSCALER, kinds.CUSTOM, *USER_KINDS),
    find=find,
    plan=plan,
    needs_confirming=True,
    blind_without=USER_KINDS,
    remedies={"quarantine": Traits(may_stand=True, quarantines=True)},
    trips_breaker=True,
    finds_unused=True,
)
