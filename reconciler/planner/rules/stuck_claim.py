"""Reports a deleted PVC that stays Terminating because pods still use it.

If one of those pods is running, its next restart lets the deletion finish, which may destroy the data.
"""

from collections.abc import Iterator
from datetime import datetime

from reconciler.controllers.garbage import claims_going_with, holders_of
from reconciler.model import kinds
from reconciler.model.phrases import count, listed, when
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.restoring import is_barred
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner import retention
from reconciler.planner.claims import marks
from reconciler.planner.claims.protection import is_ephemeral
from reconciler.planner.claims.wanted import PROTECTION_FINALIZER, volume_obstacles
from reconciler.planner.effects import (
    deletions,
    fate_of,
    removals,
)
from reconciler.planner.evidence import claim_link, pod_link, storage_links, volume_link
from reconciler.planner.finding import Finding, Impact, Remedy
from reconciler.planner.holders import finalizer_holder
from reconciler.planner.plan import Intent
from reconciler.planner.remedies import retain_in_time
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.steps import DeletePod

NAME = "stuck-claim"
SHOWN_PODS = 10


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    for claim in snapshot.all(Claim):
        deleted = claim.metadata.deletion_timestamp
        # A PVC with the restore's finalizer was deleted by a restore, which retained its PV first. If that
        # restore stalls, `data-in-quarantine` reports it.
        if deleted is None or is_barred(claim):
            continue
        holders = sorted(holders_of(snapshot, claim), key=lambda pod: (pod.finished, pod.deleting))
        if holders and holders[0].active and not is_ephemeral(snapshot, claim):
            yield _in_use(snapshot, claim, holders)
        elif holders and (now - deleted).total_seconds() >= policy.stuck_after_seconds:
            yield _held_up(snapshot, claim, holders)


def _in_use(snapshot: Snapshot, claim: Claim, holders: list[Pod]) -> Finding:
    volume, size = snapshot.volume_of(claim), format_bytes(claim.size)
    remedies, withheld = _retain(snapshot, claim)
    if volume is None:
        fate = "removes the PVC"
    elif volume.policy != "Retain":
        fate = f"destroys its {size} of data"
    else:
        fate = f"removes the PVC. The {size} PV is on Retain, and keeps the data"
        then = "restore the PV from quarantine" if volume.retention else "quarantine the PV and restore it"
        withheld = (f"Nothing more can be done until the PVC is gone. Then {then}.",)
    users = listed(pod.name for pod in holders if pod.active)
    return Finding(
        rule=NAME,
        object=claim.ref,
        summary=f"PVC {claim.name} was deleted while in use. The next restart of {users} {fate}.",
        evidence=(
            *_evidence(claim, holders),
            "Only these pods keep the PVC from being removed. Do not restart them before its PV is on Retain."
            if remedies
            else "Only these pods keep the PVC from being removed.",
        ),
        remedies=remedies,
        withheld=withheld if volume else ("No PV is bound to the PVC, so there is none to retain.",),
        impact=Impact(storage_class=claim.spec.storage_class_name or "", doomed_bytes=claim.size),
        chain=(
            *map(pod_link, holders[:SHOWN_PODS]),
            claim_link(claim, at_fault=True),
            *([volume_link(volume)] if volume else []),
        ),
        node=_dead_node(snapshot, holders),
    )


def _held_up(snapshot: Snapshot, claim: Claim, holders: list[Pod]) -> Finding:
    withheld = (*_obstacles(claim, holders), *volume_obstacles(snapshot.volume_of(claim)))
    return Finding(
        rule=NAME,
        object=claim.ref,
        summary=f"The deletion of PVC {claim.name} waits on {count(len(holders), 'pod')}.",
        evidence=(
            *_evidence(claim, holders),
            "Kubernetes removes a PVC only after every scheduled pod that uses it is deleted, even a "
            "finished pod.",
        ),
        remedies=_retain(snapshot, claim)[0] if withheld else (_remedy(snapshot, holders),),
        withheld=withheld,
        impact=Impact(claim.size, claim.spec.storage_class_name or ""),
        chain=(
            *(pod_link(pod, at_fault=True) for pod in holders[:SHOWN_PODS]),
            *storage_links(snapshot, claim),
        ),
        node=_dead_node(snapshot, holders),
    )


def _evidence(claim: Claim, holders: list[Pod]) -> Iterator[str]:
    yield f"The PVC was deleted at {when(claim.metadata.deletion_timestamp)}."
    for pod in holders[:SHOWN_PODS]:
        yield f"Pod {pod.name} on {pod.spec.node_name} names this PVC, and is {pod.status.phase}."
    for name in claim.metadata.finalizers:
        if name != PROTECTION_FINALIZER:
            yield finalizer_holder(name).evidence


def _retain(snapshot: Snapshot, claim: Claim) -> tuple[tuple[Remedy, ...], tuple[str, ...]]:
    return retain_in_time.offer(
        snapshot,
        [claim],
        keeps="The data. Once the PVC is gone, its PV is in quarantine, and can be restored.",
        loses="The PVC is still removed with its last pod. A StatefulSet's new pod runs on an empty PVC "
        "until you restore the data.",
    )


def _dead_node(snapshot: Snapshot, holders: list[Pod]) -> str:
    return next((pod.spec.node_name for pod in holders if _on_dead_node(snapshot, pod)), "")


def _on_dead_node(snapshot: Snapshot, pod: Pod) -> bool:
    node = snapshot.nodes.get(pod.spec.node_name)
    return not pod.finished and not (node.ready if node else snapshot.gaps([kinds.NODE]))


def _obstacles(claim: Claim, holders: list[Pod]) -> Iterator[str]:
    if unfinished := [pod.name for pod in holders if not pod.finished]:
        yield f"These pods use the PVC and have not finished: {listed(unfinished)}."
    if finalized := [pod.name for pod in holders if pod.finished and pod.metadata.finalizers]:
        yield f"Finalizers would keep these pods even if they were deleted: {listed(finalized)}."
    yield from marks.keep_marks(claim)


def _remedy(snapshot: Snapshot, holders: list[Pod]) -> Remedy:
    pods = count(len(holders), "finished pod")
    return Remedy(
        "delete-finished-pods",
        f"Delete {pods}, so that the PVC's deletion can finish.",
        keeps="The PV and its data, in quarantine.",
        loses=f"The status and logs of {pods}.{fate_of(claims_going_with(snapshot, holders))}",
    )


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    claim = snapshot.claims[request.target.namespace, request.target.name]
    if request.remedy == retain_in_time.NAME:
        return retain_in_time.plan(snapshot, [claim])
    holders = holders_of(snapshot, claim)
    going = claims_going_with(snapshot, holders)
    return Intent(
        f"Deletes {count(len(holders), 'finished pod')} in {request.target.namespace}.{fate_of(going)}",
        [DeletePod(target=pod.ref, because="finished", recheck=pod is holders[0]) for pod in holders],
        (*removals(snapshot, holders), *deletions(snapshot, going)),
    )


RULE = Rule(
    NAME,
    title="Stuck PVC",
    icon="claim",
    category=Category.LEFTOVER,
    reads=retention.READS,
    find=find,
    plan=plan,
    remedies=retain_in_time.TRAITS,
)
