"""A claim older than `min_age_seconds` that nothing has a use for."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers.garbage import claims_going_with
from reconciler.model import kinds
from reconciler.model.meta import Object
from reconciler.model.phrases import count, listed, titled, when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import DETACHED_ANNOTATION, Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims import marks
from reconciler.planner.claims.disks import shared_disk, snapshots_of
from reconciler.planner.claims.successors import successor_of
from reconciler.planner.claims.use import USER_KINDS, ClaimUse, Hold
from reconciler.planner.claims.wanted import ClaimProtection
from reconciler.planner.effects import deletions, fate_of, removals
from reconciler.planner.evidence import volume_link, workload_links
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits
from reconciler.steps import DeleteClaim, DeletePod, DropVolume

NAME = "orphan-claim"
NO_PODS = "No pod names it, finished or not, and it is no pod's ephemeral volume."
NO_WORKLOADS = (
    "No workload's pod template names it, at any replica count.",
    "It belongs to no ordinal that a StatefulSet wants.",
)
UNPROTECTED = (
    "No keep mark, GitOps tool, Helm release, custom resource that was read, clone or snapshot needs it."
)
NO_PROOF = (
    "delete is not offered: nothing shows that its data is finished with, and some uses cannot be seen. "
    "Quarantine it, and purge it once nobody has missed it."
)
MOST_KINDS_NAMED = 50


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    use = ClaimUse(snapshot)
    protection = ClaimProtection(snapshot, use)
    for claim in snapshot.all(Claim):
        if not claim.deleting and not use.in_use(claim):
            holds, managed = protection.holds(claim), marks.operator_marks(claim)
            # An operator's label only suggests that the PVC is wanted. A successor is evidence against that.
            guessed = holds and all(hold.reason in managed for hold in holds)
            if guessed and (successor := successor_of(snapshot, use, claim, now)):
                yield _superseded(_finding(snapshot, use, claim, []), successor)
            else:
                yield _finding(snapshot, use, claim, holds)


def _superseded(finding: Finding, successor: Workload) -> Finding:
    evidence = (
        f"{titled(successor)} seems to have taken its place: the same operator made it at "
        f"{when(successor.metadata.creation_timestamp)}, its PVC differs only by a higher number, and all "
        "its pods are Ready. Check that the data was carried over."
    )
    return replace(finding, evidence=(*finding.evidence, evidence), in_person=True)


def _finding(snapshot: Snapshot, use: ClaimUse, claim: Claim, holds: list[Hold]) -> Finding:
    volume, sets, run = snapshot.volume_of(claim), use.sets_of(claim), use.finished_run(claim)
    remedies = _remedies(snapshot, claim, volume)
    withheld = [hold.reason for hold in holds]
    overridable: tuple[Remedy, ...] = ()
    if holds:
        overridable = remedies[:1] if _has_data(claim) and not any(hold.firm for hold in holds) else ()
        remedies = ()
    elif _has_data(claim):
        # Only what the cluster shows to be over may be deleted.
        proven = run or any(_made_by(each, claim) for each in sets)
        withheld = [*([] if proven else [NO_PROOF]), *(shared_disk(snapshot, volume) if volume else [])]
        remedies = remedies[:1] if withheld else remedies
    role = (
        f", a spare of {titled(sets[0])}" if sets else f", left by the finished {titled(run)}" if run else ""
    )
    return Finding(
        rule=NAME,
        object=claim.ref,
        summary=f"{'No pod mounts' if holds else 'Nothing uses'} the "
        f"{format_bytes(claim.size)} PVC {claim.name}{role}.",
        evidence=(
            *_facts(claim, volume),
            *(_ended(snapshot, claim, run) if run else (NO_PODS, *NO_WORKLOADS)),
            *([] if holds or snapshot.gaps([kinds.CUSTOM], claim.namespace) else [UNPROTECTED]),
            *_unseen(snapshot),
        ),
        remedies=remedies,
        withheld=tuple(withheld),
        overridable=overridable,
        # No quarantine brings back the logs of the pods that go first.
        in_person=bool(snapshot.pods_using(claim)),
        impact=Impact(claim.size if _has_data(claim) else 0, claim.spec.storage_class_name or ""),
        chain=(
            Link(claim.ref, f"{claim.status.phase}, but unused", at_fault=True),
            *([volume_link(volume)] if volume else []),
            *workload_links(sets[0] if sets else None),
            *([Link(run.ref, "finished")] if run else []),
        ),
    )


def _made_by(workload: Workload, claim: Claim) -> bool:
    """A name alone shows nothing: `data-db-20240101` may be a copy that someone made."""
    copied = workload.selector.match_labels if workload.selector else {}
    return claim.owned_by(workload.uid) or copied.items() <= claim.metadata.labels.items()


def _ended(snapshot: Snapshot, claim: Claim, run: Object) -> Iterator[str]:
    yield f"Its owner, {titled(run)}, has finished."
    pods = [pod.name for pod in snapshot.pods_using(claim)]
    yield f"Every pod that names it has finished: {listed(pods)}." if pods else NO_PODS


def _unseen(snapshot: Snapshot) -> Iterator[str]:
    if unlisted := snapshot.coverage.unlisted:
        yield (
            f"These kinds could not be looked at, and may name it: {listed(unlisted, MOST_KINDS_NAMED)}. "
            "For a role that may list them, run: fleetkeeper rbac --crds"
        )
    yield from (f"{failure}." for failure in snapshot.coverage.failed[:5])


def _has_data(claim: Claim) -> bool:
    return bool(claim.spec.volume_name) and claim.status.phase != "Lost"


def _facts(claim: Claim, volume: Volume | None) -> Iterator[str]:
    yield f"It was made at {when(claim.metadata.creation_timestamp)}, and is {claim.status.phase}."
    if volume:
        yield f"Its PV {volume.name} ({format_bytes(volume.size)}) has reclaim policy {volume.policy}."
    if former := claim.metadata.annotations.get(DETACHED_ANNOTATION):
        yield f"It was detached from CloneSet {former}, and its pod has gone."


def _remedies(snapshot: Snapshot, claim: Claim, volume: Volume | None) -> tuple[Remedy, ...]:
    """The safest first."""
    remedies = _claim_remedies(snapshot, claim, volume)
    pods = snapshot.pods_using(claim)
    if not pods:
        return remedies
    others = fate_of([each for each in claims_going_with(snapshot, pods) if each.uid != claim.uid])
    also = f" The status and logs of {count(len(pods), 'finished pod')}, which are deleted first.{others}"
    return tuple(replace(remedy, loses=remedy.loses + also) for remedy in remedies)


def _claim_remedies(snapshot: Snapshot, claim: Claim, volume: Volume | None) -> tuple[Remedy, ...]:
    if not _has_data(claim):
        return (Remedy("delete", "Delete the PVC.", "It has no PV, so no data is at stake.", "The PVC."),)
    data = f"{format_bytes(claim.size)} of data"
    quarantine = Remedy(
        "quarantine",
        "Set the PV to Retain, then delete the PVC.",
        keeps=f"The PV and its {data}, in quarantine, from where the PVC can be restored.",
        loses="The PVC, until it is restored.",
    )
    if volume and volume.former_policy == "Retain":
        summary = "Delete the PVC, and leave the PV Released as its own Retain policy asks."
        return quarantine, Remedy("delete", summary, f"The PV and its {data}.", "The PVC, for good.")
    summary = "Delete the PVC, and then the PV and its data."
    loses = f"The PVC and its {data}."
    if copies := snapshots_of(snapshot, claim.ref):
        loses += f" Some storage drivers destroy its snapshots too: {listed(copies)}."
    return quarantine, Remedy("delete", summary, "Nothing.", loses, destroys_data=True)


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    claim = snapshot.claims[request.target.namespace, request.target.name]
    pods = snapshot.pods_using(claim)
    going = claims_going_with(snapshot, pods)
    # A PVC that goes with its pod is no finding by then, so the check before the first pod is the last.
    intent = _plan_claim(snapshot, claim, request, recheck=claim not in going)
    if not pods:
        return intent
    others = [each for each in going if each.uid != claim.uid]
    first = [DeletePod(target=pod.ref, because="finished", recheck=pod is pods[0]) for pod in pods]
    return intent._replace(
        summary=f"{intent.summary} First it deletes {count(len(pods), 'finished pod')}.{fate_of(others)}",
        steps=(*first, *intent.steps),
        effects=(*intent.effects, *removals(snapshot, pods), *deletions(snapshot, others)),
    )


def _plan_claim(snapshot: Snapshot, claim: Claim, request: FixFinding, *, recheck: bool) -> Intent:
    volume = snapshot.volume_of(claim)
    storage = deletions(snapshot, [claim])
    steps = [DeleteClaim(target=claim.ref, volume=volume.ref if volume else None, recheck=recheck)]
    deletes = f"Deletes PVC {claim.namespace}/{claim.name}"
    if volume is None:
        return Intent(f"{deletes}, which has no PV.", steps, storage)
    size = format_bytes(volume.size)
    if request.remedy == "quarantine":
        return Intent(f"{deletes} and keeps its {size} in quarantine.", steps, storage)
    drop = DropVolume(target=volume.ref, claim=claim.ref, former_policy=volume.former_policy)
    if volume.former_policy == "Retain":
        summary, change = f"{deletes} and leaves its {size} PV Released.", Change.VOLUME_UNPROTECTED
    else:
        summary, change = f"{deletes} and destroys its {size} of data.", Change.DATA_DESTROYED
    effects = (Effect(Change.CLAIM_DELETED, claim.ref), Effect(change, volume.ref, volume.size))
    note = "The PV is retained until the PVC has gone and no pod is seen to have started using it."
    return Intent(summary, (*steps, drop), effects, (note,))


RULE = Rule(
    NAME,
    title="Orphan PVC",
    icon="claim",
    category=Category.LEFTOVER,
    reads=(kinds.CLAIM, kinds.VOLUME, *kinds.AUTOSCALERS, kinds.CUSTOM, *USER_KINDS),
    find=find,
    plan=plan,
    needs_confirming=True,
    waits_for_age=True,
    blind_without=USER_KINDS,
    remedies={"quarantine": Traits(may_stand=True, quarantines=True, confined=True)},
    trips_breaker=True,
    finds_unused=True,
)
