"""Previews a change of replicas for a CloneSet, StatefulSet, Deployment or ReplicaSet."""

from collections import Counter
from datetime import datetime

from reconciler.controllers import deployment, replicaset, statefulset
from reconciler.controllers.cloneset import outlook
from reconciler.controllers.forecast import LEAVING, Forecast
from reconciler.model import kinds
from reconciler.model.phrases import count
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner.plan import Refusal
from reconciler.planner.previews import keep_healthy
from reconciler.planner.previews.claim_fates import claim_fates
from reconciler.planner.previews.notices import notices
from reconciler.planner.previews.shapes import ClaimFate, Outcome, PodFate, Preview
from reconciler.planner.request import Strategy

MOST_REPLICAS = 2**31 - 1
READS = (
    *(kinds.CLAIM, kinds.VOLUME, *kinds.SCALABLE, kinds.REVISION, *kinds.AUTOSCALERS),
    *(kinds.DISRUPTION_BUDGET, kinds.UNAVAILABLE_BUDGET, kinds.POD, kinds.NODE),
)


def can_preview(workload: Workload) -> bool:
    return kinds.kind_of(workload.api_version, workload.kind) in kinds.SCALABLE


def strategies_of(workload: Workload) -> tuple[Strategy, ...]:
    return ("controller", "keep-healthy") if workload.kind == "CloneSet" else ("controller",)


def forecast(
    snapshot: Snapshot,
    workload: Workload,
    replicas: int,
    strategy: Strategy,
    now: datetime,
    *,
    any_time: bool = False,
) -> Forecast:
    """Return what the workload's controller would do to each pod at this replica count.

    With `any_time`, a choice that depends on when the controller acts counts as a tie.
    """
    _check(snapshot, workload, replicas, strategy)
    match workload.kind:
        case "CloneSet":
            choose = keep_healthy.choose if strategy == "keep-healthy" else None
            return outlook.forecast(snapshot, workload, replicas, now, choose=choose)
        case "StatefulSet":
            return statefulset.forecast(snapshot, workload, replicas, now)
        case "Deployment":
            return deployment.forecast(snapshot, workload, replicas, now, any_time=any_time)
    return replicaset.forecast(snapshot, workload, replicas, now, any_time=any_time)


def preview(
    snapshot: Snapshot, workload: Workload, replicas: int, strategy: Strategy, now: datetime
) -> Preview:
    result = forecast(snapshot, workload, replicas, strategy, now)
    members = sorted(result.members, key=lambda member: member.name)
    claims = claim_fates(snapshot, result)
    pods = tuple(
        PodFate(
            *(m.name, m.pod.spec.node_name, m.revision, m.updated, m.health, m.fate, m.reason),
            uncertain=m.uncertain or m.uncertain_later,
        )
        for m in members
    )
    outcome = _outcome(pods, claims, result)
    return Preview(
        workload=workload.ref,
        current_replicas=workload.replicas or 0,
        replicas=replicas,
        strategy=strategy,
        strategies=strategies_of(workload),
        summary=_summary(pods, claims, outcome, bool(result.stall)),
        removed_pods=tuple(pod.name for pod in pods if pod.fate == "removed"),
        held_pods=tuple(pod.name for pod in pods if pod.fate == "held"),
        uncertain_pods=tuple(member.name for member in members if member.uncertain),
        deleted_claims=tuple(claim.name for claim in claims if claim.deleted_by == "scale-down"),
        stalls=bool(result.stall),
        recreated_pods=tuple(pod.name for pod in pods if pod.fate == "recreated"),
        recreated_claims=tuple(claim.name for claim in claims if claim.deleted_by == "rollout"),
        outcome=outcome,
        pods=pods,
        claims=tuple(claims),
        warnings=tuple(notices(snapshot, workload, replicas, result)),
    )


def _check(snapshot: Snapshot, workload: Workload, replicas: int, strategy: Strategy) -> None:
    if not can_preview(workload):
        raise Refusal(
            "unsupported-workload",
            f"A {workload.kind} has no preview. CloneSets, StatefulSets, Deployments and ReplicaSets do.",
        )
    if not 0 <= replicas <= MOST_REPLICAS:
        raise Refusal("invalid-input", f"Replicas must be from 0 to {MOST_REPLICAS:,}.")
    if strategy not in strategies_of(workload):
        raise Refusal(
            "invalid-input",
            f"A {workload.kind} has no strategy {strategy}. Use {' or '.join(strategies_of(workload))}.",
        )
    if workload.deleting:
        raise Refusal(
            "being-deleted", f"{workload.ref} is being deleted, so its controller no longer scales it."
        )
    needed = [kinds.POD, *([kinds.REPLICA_SET] if workload.kind == "Deployment" else [])]
    if gaps := snapshot.gaps(needed, workload.namespace):
        raise Refusal("read-incomplete", *(f"{gap}." for gap in gaps))
    needs_sets = workload.kind == "Deployment" and workload.status.replicas
    if needs_sets and not replicaset.replica_sets_of(snapshot, workload.uid):
        raise Refusal(
            "read-incomplete",
            f"No ReplicaSet of {workload.ref} was read, and its pods are found through those.",
        )


def _outcome(pods: tuple[PodFate, ...], claims: list[ClaimFate], result: Forecast) -> Outcome:
    left = [pod for pod in pods if pod.fate not in LEAVING]
    health = Counter(pod.health for pod in left)
    updated = sum(pod.updated for pod in left)
    return Outcome(
        pods=len(left),
        running=health["running"] + health["starting"],
        unschedulable=health["unschedulable"],
        old_revision=len(left) - updated,
        new_revision=updated,
        partition=result.partition,
        deleted_bytes=sum(claim.bytes for claim in claims if claim.deleted_by != "kept"),
        destroyed_bytes=sum(claim.bytes for claim in claims if claim.data == "destroyed"),
        then_down=_then_down(result),
    )


def _then_down(result: Forecast) -> int:
    """Return how many running pods the rollout will move to a revision on which no pod is ready.

    Unscheduled pods are ignored, since they show nothing about whether their revision works.
    """
    tried = [member for member in result.members if member.updated and member.pod.spec.node_name]
    if not tried or any(member.ready for member in tried):
        return 0
    return sum(member.ready and not member.deferred for member in result.having("recreated", "updated"))


def _mix(pods: list[PodFate]) -> str:
    running = sum(pod.health in ("running", "starting") for pod in pods)
    unschedulable = sum(pod.health == "unschedulable" for pod in pods)
    counts = {
        "running": running,
        "unschedulable": unschedulable,
        "unready": len(pods) - running - unschedulable,
    }
    *first, last = [f"{count:,} {word}" for word, count in counts.items() if count] or ["no"]
    return f"{', '.join(first)} and {last} pods" if first else f"{last} pod{'' if len(pods) == 1 else 's'}"


def _summary(pods: tuple[PodFate, ...], claims: list[ClaimFate], outcome: Outcome, stalls: bool) -> str:
    text = f"Removes {_mix([pod for pod in pods if pod.fate in LEAVING])}"
    if recreated := sum(pod.fate == "recreated" for pod in pods):
        text += f", then recreates {recreated:,} more"
    left = _mix([pod for pod in pods if pod.fate not in LEAVING])
    text += f"; stalls at {outcome.pods:,}, with {left}." if stalls else f"; leaves {left}."
    if outcome.then_down:
        running = outcome.running - outcome.then_down
        text += (
            f" No pod of the new revision is ready, so expect {running:,} running once the rollout continues."
        )
    if deleted := [claim for claim in claims if claim.deleted_by != "kept"]:
        text += f" Deletes {count(len(deleted), 'PVC')} ({format_bytes(outcome.deleted_bytes)})"
        if outcome.destroyed_bytes:
            return f"{text} and destroys {format_bytes(outcome.destroyed_bytes)} of data."
        unknown = any(claim.data == "unknown" for claim in deleted)
        text += ", whose PVs were not read." if unknown else " and destroys no data."
    return text
