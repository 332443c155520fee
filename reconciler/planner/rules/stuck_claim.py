"""A deleted claim that pods still hold."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.controllers.garbage import claims_going_with, holders_of
from reconciler.model import kinds
from reconciler.model.phrases import count, listed, when
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner import retention
from reconciler.planner.claims import marks
from reconciler.planner.claims.wanted import volume_obstacles
from reconciler.planner.effects import (
    deletions,
    fate_of,
    removals,
)
from reconciler.planner.evidence import pod_link, storage_links
from reconciler.planner.finding import Finding, Impact, Remedy
from reconciler.planner.plan import Intent
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.steps import DeletePod

NAME = "stuck-claim"
SHOWN_PODS = 10


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    for claim in snapshot.all(Claim):
        deleted = claim.metadata.deletion_timestamp
        if deleted is None or (now - deleted).total_seconds() < policy.stuck_after_seconds:
            continue
        holders = sorted(holders_of(snapshot, claim), key=lambda pod: pod.finished)
        if not holders:
            continue
        shown = holders[:SHOWN_PODS]
        withheld = (*_obstacles(claim, holders), *volume_obstacles(snapshot.volume_of(claim)))
        dead = (pod.spec.node_name for pod in holders if _on_dead_node(snapshot, pod))
        yield Finding(
            rule=NAME,
            object=claim.ref,
            summary=f"The deletion of claim {claim.name} is held up by {count(len(holders), 'pod')}.",
            evidence=(
                f"It was deleted at {when(deleted)}.",
                *(
                    f"Pod {pod.name} on {pod.spec.node_name} names it, and is {pod.status.phase}."
                    for pod in shown
                ),
                "A pod that has a node holds its claims until the pod is deleted, even once it has finished.",
            ),
            remedies=() if withheld else (_remedy(snapshot, holders),),
            withheld=withheld,
            impact=Impact(claim.size, claim.spec.storage_class_name or ""),
            chain=(*(pod_link(pod, at_fault=True) for pod in shown), *storage_links(snapshot, claim)),
            node=next(dead, ""),
        )


def _on_dead_node(snapshot: Snapshot, pod: Pod) -> bool:
    node = snapshot.nodes.get(pod.spec.node_name)
    return not pod.finished and not (node.ready if node else snapshot.gaps([kinds.NODE]))


def _obstacles(claim: Claim, holders: list[Pod]) -> Iterator[str]:
    if unfinished := [pod.name for pod in holders if not pod.finished]:
        yield f"Not every pod that holds it has finished: {listed(unfinished)}."
    if finalized := [pod.name for pod in holders if pod.finished and pod.metadata.finalizers]:
        yield f"Finalizers would keep these pods even if they were deleted: {listed(finalized)}."
    yield from marks.keep_marks(claim)


def _remedy(snapshot: Snapshot, holders: list[Pod]) -> Remedy:
    pods = count(len(holders), "finished pod")
    return Remedy(
        "delete-finished-pods",
        f"Delete {pods}, so that the claim's deletion can end.",
        keeps="The claim's volume and its data, in quarantine.",
        loses=f"The status and logs of {pods}.{fate_of(claims_going_with(snapshot, holders))}",
    )


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    holders = holders_of(snapshot, snapshot.claims[request.target.namespace, request.target.name])
    going = claims_going_with(snapshot, holders)
    return Intent(
        f"Deletes {count(len(holders), 'finished pod')} in {request.target.namespace}.{fate_of(going)}",
        [DeletePod(target=pod.ref, because="finished", recheck=pod is holders[0]) for pod in holders],
        (*removals(snapshot, holders), *deletions(snapshot, going)),
    )


RULE = Rule(
    NAME,
    title="Stuck claim",
    icon="claim",
    category=Category.LEFTOVER,
    reads=retention.READS,
    find=find,
    plan=plan,
)
