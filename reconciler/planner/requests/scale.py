"""The plan of a scale-down: retain what is at risk, make one patch, and watch what the controller does."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.controllers.cloneset import outlook
from reconciler.controllers.forecast import LEAVING, Forecast
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner import returning
from reconciler.planner.claims.managers import replica_rivals
from reconciler.planner.plan import Change, Effect, Plan, Refusal
from reconciler.planner.previews import scale_down
from reconciler.planner.previews.impact import Fallout, fallout_of, refs
from reconciler.planner.previews.notices import kinds_behind, not_caught_up, notices
from reconciler.planner.remedies.volumes import (
    letting_go,
    local_disk_notes,
    marks_against_destroying,
    retain_only,
    storage_sentence,
)
from reconciler.planner.request import Scale
from reconciler.planner.retention import protect
from reconciler.steps import SetReplicas


def plan_scale(snapshot: Snapshot, policy: Policy, now: datetime, request: Scale) -> Plan:
    workload = workload_for(snapshot, request.target.uid)
    replicas, former = request.replicas, workload.replicas or 0
    chosen = scale_down.forecast(snapshot, workload, replicas, request.strategy, now, any_time=True)
    if replicas > former:
        raise Refusal(f"{workload.ref} has {count(former, 'replica')}, and only scale-downs are planned.")
    exposed = returning.claims_exposed(snapshot, workload, replicas)
    if replicas < former and (rivals := replica_rivals(snapshot, workload, replicas)):
        # The other manager names no pods, so the choice will be the controller's, at some later time.
        unnamed = scale_down.forecast(snapshot, workload, replicas, "controller", now, any_time=True)
        at_risk = fallout_of(snapshot, unnamed, by_ranking=workload.kind != "StatefulSet").at_risk
        return retain_only(snapshot, request, rivals, [*at_risk, *exposed])

    names_pods = workload.kind == "CloneSet"
    victims = chosen.having(*LEAVING) if names_pods else []
    result = chosen
    if names_pods and not chosen.stall:
        # Named pods meet a different budget from chosen ones, so this is what the patch itself will do.
        result = outlook.forecast(snapshot, workload, replicas, now, named=[m.name for m in victims])
    if result.stall:
        raise Refusal(result.stall, _better_choice(snapshot, workload, request, now))
    if replicas == former and not victims:
        raise Refusal(f"{workload.ref} is already set to {count(former, 'replica')}.")

    fallout = fallout_of(snapshot, result, by_ranking=workload.kind in ("Deployment", "ReplicaSet"))
    protection = protect(snapshot, deleted=fallout.deleted, at_risk=[*fallout.at_risk, *exposed])
    destroyed = fallout.deleted_promptly if request.destroy_data else []
    if marks := marks_against_destroying(snapshot, destroyed):
        raise Refusal(*marks, "Scale down with quarantine instead, or remove the mark.")
    drops, storage = letting_go(snapshot, protection, destroyed)
    patch = SetReplicas(
        target=workload.ref,
        former=former,
        replicas=replicas,
        generation=workload.metadata.generation,
        pods_to_delete=refs(victims),
    )
    return Plan(
        request,
        f"Scales {workload.ref} from {former:,} to {replicas:,}{_pods_phrase(result)}."
        + storage_sentence(storage)
        + _further_claims(fallout),
        (*protection.before, patch, fallout.wait(workload, replicas), *drops, *protection.after),
        (Effect(Change.WORKLOAD_CHANGED, workload.ref), *fallout.effects, *storage),
        (
            *_notes(workload, request, fallout),
            *(
                notice.text
                for notice in notices(snapshot, workload, replicas, result)
                if notice.topic != "toss-up"
            ),
            *local_disk_notes(snapshot, policy, storage),
        ),
        fallout.unsure_effects,
    )


def workload_for(snapshot: Snapshot, uid: str) -> Workload:
    """The workload of a request, provided that everything a prediction needs is read and current."""
    workload = snapshot.workloads.get(uid)
    if workload is None:
        raise Refusal("That is not a workload of this cluster.")
    if gaps := snapshot.gaps(kinds_behind(workload), workload.namespace):
        raise Refusal(*(f"{gap}." for gap in gaps))
    if workload.deleting:
        raise Refusal(f"{workload.ref} is being deleted.")
    if scale_down.can_preview(workload) and not workload.caught_up:
        raise Refusal(not_caught_up(workload), "Try again once it has.")
    return workload


def _better_choice(snapshot: Snapshot, workload: Workload, request: Scale, now: datetime) -> str:
    if workload.kind != "CloneSet":
        return "Repair or delete that pod first, or choose a size that the set can reach."
    if request.strategy != "keep-healthy":
        other = scale_down.forecast(snapshot, workload, request.replicas, "keep-healthy", now)
        if not other.stall:
            running = sum(member.ready for member in other.members if member.fate not in LEAVING)
            return f"Use keep-healthy, which reaches {request.replicas:,} with {running:,} running."
    return "Wait for more pods to become available, or raise maxUnavailable."


def _pods_phrase(result: Forecast) -> str:
    leaving, recreated = result.having(*LEAVING), result.having("recreated")
    if not leaving:
        return ""
    running = sum(member.ready for member in leaving)
    phrase = f" and removes {count(len(leaving), 'pod')} ({running:,} running)"
    return f"{phrase}; the rollout then recreates {len(recreated):,} more" if recreated else phrase


def _further_claims(fallout: Fallout) -> str:
    """The effects leave these out, as it is not certain which pods they go with, or when."""
    claims = fallout.claims_of(m for m in fallout.unsure if m.fate in (*LEAVING, "recreated"))
    if not claims:
        return ""
    return f" A toss-up or a waiting rollout takes {count(len(claims), 'more claim')}, keeping the volumes."


def _notes(workload: Workload, request: Scale, fallout: Fallout) -> Iterator[str]:
    if workload.kind == "StatefulSet":
        yield "A StatefulSet's pods cannot be named for removal: their ordinals decide."
    elif workload.kind != "CloneSet":
        yield f"A {workload.kind}'s pods cannot be named for removal: its controller chooses when it acts."
    if fallout.unsure:
        names = listed(sorted(member.name for member in fallout.unsure))
        yield f"Any of {count(len(fallout.unsure), 'pod')} may go or stay: {names}."
    if fallout.claims_of(fallout.unsure):
        yield "Their volumes are retained, and one that loses its claim goes into quarantine."
    if request.destroy_data and fallout.claims_of(fallout.held):
        yield "The volumes of pods that a hook holds go into quarantine, since the plan does not wait for it."
