"""Reports a PVC that is older than `min_age_seconds` and that no pod or workload uses."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers.garbage import claims_going_with
from reconciler.model import kinds
from reconciler.model.memo import recall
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
from reconciler.planner.claims.use import USER_KINDS, ClaimUse, KeepReason
from reconciler.planner.claims.wanted import KeepReasons
from reconciler.planner.effects import deletions, fate_of, removals
from reconciler.planner.evidence import volume_link, workload_links
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits
from reconciler.steps import DeleteClaim, DeletePod, DropVolume

NAME = "orphan-claim"
NO_PODS = "No pod, finished or not, names this PVC or has it as an ephemeral volume."
NO_WORKLOADS = (
    "No workload's pod template names this PVC, at any replica count.",
    "No StatefulSet needs this PVC at its current replica count.",
)
UNPROTECTED = (
    "The PVC is not marked to be kept, and no GitOps tool, Helm release, clone, snapshot or custom resource "
    "that was read needs it."
)
NO_PROOF = (
    "Deleting the data is not offered: nothing shows that the data is no longer needed, and some uses of a "
    "PVC cannot be seen. Quarantine the PVC, and purge its PV later if nobody has missed the data."
)
MOST_KINDS_NAMED = 50


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> list[Finding]:
    use = ClaimUse(snapshot)
    unused = [claim for claim in snapshot.all(Claim) if not claim.deleting and not use.in_use(claim)]
    # Pods change far more often than the set of unused PVCs does, and explaining those is most of the work.
    return recall(snapshot, _explain, unused, now)


def _explain(snapshot: Snapshot, unused: list[Claim], now: datetime) -> list[Finding]:
    use, found = ClaimUse(snapshot), []
    protection = KeepReasons(snapshot, use)
    for claim in unused:
        reasons, managed = protection.keep_reasons(claim), marks.operator_marks(claim)
        # An operator's label only suggests that the PVC is wanted. A successor is evidence against that.
        guessed = reasons and all(each.reason in managed for each in reasons)
        if guessed and (successor := successor_of(snapshot, use, claim, now)):
            found.append(_superseded(_finding(snapshot, use, claim, []), successor))
        else:
            found.append(_finding(snapshot, use, claim, reasons))
    return found


def _superseded(finding: Finding, successor: Workload) -> Finding:
    evidence = (
        f"{titled(successor)} seems to have replaced this PVC's workload: the same operator created it at "
        f"{when(successor.metadata.creation_timestamp)}, its PVC differs only by a higher number, and all "
        "its pods are Ready. Check that the data was carried over."
    )
    return replace(finding, evidence=(*finding.evidence, evidence), in_person=True)


def _finding(snapshot: Snapshot, use: ClaimUse, claim: Claim, reasons: list[KeepReason]) -> Finding:
    volume, sets, run = snapshot.volume_of(claim), use.sets_of(claim), use.finished_run(claim)
    remedies = _remedies(snapshot, claim, volume)
    withheld = [each.reason for each in reasons]
    overridable: tuple[Remedy, ...] = ()
    if reasons:
        overridable = remedies[:1] if _has_data(claim) and not any(each.firm for each in reasons) else ()
        remedies = ()
    elif _has_data(claim):
        # Destroying data is offered only if the cluster shows why the PVC is left over: its run has finished,
        # or its set no longer needs it.
        proven = run or any(_made_by(each, claim) for each in sets)
        withheld = [*([] if proven else [NO_PROOF]), *(shared_disk(snapshot, volume) if volume else [])]
        remedies = remedies[:1] if withheld else remedies
    left_by = f", left by the finished {titled(run)}" if run else ""
    role = f", which belongs to {titled(sets[0])}" if sets else left_by
    return Finding(
        rule=NAME,
        object=claim.ref,
        summary=f"{'No pod mounts' if reasons else 'Nothing uses'} the "
        f"{format_bytes(claim.size)} PVC {claim.name}{role}.",
        evidence=(
            *_facts(claim, volume),
            *(_finished_run_evidence(snapshot, claim, run) if run else (NO_PODS, *NO_WORKLOADS)),
            *([] if reasons or snapshot.gaps([kinds.CUSTOM], claim.namespace) else [UNPROTECTED]),
            *_unlisted_kinds_evidence(snapshot),
        ),
        remedies=remedies,
        withheld=tuple(withheld),
        overridable=overridable,
        # The finished pods are deleted first, and quarantine cannot bring back their logs.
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
    """Return whether the workload owns the PVC, or the PVC has the labels of the workload's selector.

    The name alone proves nothing: `data-db-20240101` may be a copy that someone made.
    """
    copied = workload.selector.match_labels if workload.selector else {}
    return claim.owned_by(workload.uid) or copied.items() <= claim.metadata.labels.items()


def _finished_run_evidence(snapshot: Snapshot, claim: Claim, run: Object) -> Iterator[str]:
    yield f"The PVC's owner, {titled(run)}, has finished."
    pods = [pod.name for pod in snapshot.pods_using(claim)]
    yield f"Every pod that names this PVC has finished: {listed(pods)}." if pods else NO_PODS


def _unlisted_kinds_evidence(snapshot: Snapshot) -> Iterator[str]:
    if unlisted := snapshot.coverage.unlisted:
        yield (
            "These kinds could not be listed, and may refer to this PVC: "
            f"{listed(unlisted, MOST_KINDS_NAMED)}. For a role that may list them, run: fleetkeeper rbac "
            "--crds"
        )
    yield from (f"{failure}." for failure in snapshot.coverage.failed[:5])


def _has_data(claim: Claim) -> bool:
    return bool(claim.spec.volume_name) and claim.status.phase != "Lost"


def _facts(claim: Claim, volume: Volume | None) -> Iterator[str]:
    yield f"The PVC was created at {when(claim.metadata.creation_timestamp)}, and is {claim.status.phase}."
    if volume:
        yield f"The PV {volume.name} ({format_bytes(volume.size)}) has reclaim policy {volume.policy}."
    if former := claim.metadata.annotations.get(DETACHED_ANNOTATION):
        yield f"The PVC was detached from CloneSet {former}, and its pod is gone."


def _remedies(snapshot: Snapshot, claim: Claim, volume: Volume | None) -> tuple[Remedy, ...]:
    """Return the remedies for the PVC, the safest first."""
    remedies = _claim_remedies(snapshot, claim, volume)
    pods = snapshot.pods_using(claim)
    if not pods:
        return remedies
    others = fate_of([each for each in claims_going_with(snapshot, pods) if each.uid != claim.uid])
    also = f" The status and logs of {count(len(pods), 'finished pod')}, which are deleted first.{others}"
    return tuple(replace(remedy, loses=remedy.loses + also) for remedy in remedies)


def _claim_remedies(snapshot: Snapshot, claim: Claim, volume: Volume | None) -> tuple[Remedy, ...]:
    if not _has_data(claim):
        return (
            Remedy("delete", "Delete the PVC.", "The PVC has no PV, so no data is at stake.", "The PVC."),
        )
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
    # A PVC that is deleted together with its pod is no longer a finding when its own step comes. The finding
    # is then checked for the last time before the first pod is deleted.
    intent = _plan_claim(snapshot, claim, request, recheck=claim not in going)
    if not pods:
        return intent
    others = [each for each in going if each.uid != claim.uid]
    first = [DeletePod(target=pod.ref, because="finished", recheck=pod is pods[0]) for pod in pods]
    return intent._replace(
        summary=f"{intent.summary} First, the plan deletes "
        f"{count(len(pods), 'finished pod')}.{fate_of(others)}",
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
    note = (
        "The PV stays on Retain until the PVC is gone and Fleetkeeper has checked that no pod started using "
        "the PVC."
    )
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
