"""Plans a scale-down: patch the workload once, then watch what its controller does."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers.cloneset import outlook
from reconciler.controllers.forecast import LEAVING, Forecast
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner.claims.managers import replica_rivals
from reconciler.planner.claims.marks import marks_against_destroying
from reconciler.planner.effects import (
    deletions,
    destroying,
    local_disk_notes,
    storage_sentence,
)
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.previews import scale_down
from reconciler.planner.previews.impact import PodImpact, impact_of, refs
from reconciler.planner.previews.notices import kinds_behind, not_caught_up, notices
from reconciler.planner.remedies.retain_only import leave_to
from reconciler.planner.request import Scale
from reconciler.steps import SetReplicas


def plan_scale(snapshot: Snapshot, policy: Policy, now: datetime, request: Scale) -> Intent:
    workload = workload_for(snapshot, request.target.uid)
    replicas, former = request.replicas, workload.replicas or 0
    chosen = scale_down.forecast(snapshot, workload, replicas, request.strategy, now, any_time=True)
    if replicas > former:
        raise Refusal(
            "invalid-input",
            f"{workload.ref} has {count(former, 'replica')}, and only scale-downs are planned.",
        )
    patch = SetReplicas(
        target=workload.ref, former=former, replicas=replicas, generation=workload.metadata.generation
    )
    if replicas < former and (rivals := replica_rivals(snapshot, workload, replicas)):
        return leave_to(rivals, snapshot, patch)

    names_pods = workload.kind == "CloneSet"
    victims = chosen.having(*LEAVING) if names_pods else []
    result = chosen
    if names_pods and not chosen.stall:
        # Kruise applies a different limit to pods named in podsToDelete than to pods that it chooses, so
        # forecast again with the names that the patch will have.
        result = outlook.forecast(snapshot, workload, replicas, now, named=[m.name for m in victims])
    if result.stall:
        raise Refusal("scale-down-stalls", result.stall, _better_choice(snapshot, workload, request, now))
    if replicas == former and not victims:
        raise Refusal("nothing-to-do", f"{workload.ref} is already set to {count(former, 'replica')}.")

    impact = impact_of(snapshot, result)
    if request.destroy_data and (unsure := impact.claims_of(impact.unsure)):
        raise Refusal(
            "victims-uncertain",
            "It is not certain which of these PVCs are deleted, because their pods rank equally or a "
            f"rollout is waiting: {listed(c.name for c in unsure)}. Only data that the approval names can "
            "be destroyed.",
            "Scale down with quarantine instead, then purge the PVs that are left there.",
        )
    destroyed = impact.deleted_promptly if request.destroy_data else []
    if marks := marks_against_destroying(snapshot, destroyed):
        raise Refusal("keep-mark", *marks, "Scale down with quarantine instead, or remove the mark.")
    drops = destroying(snapshot, destroyed)
    storage = deletions(snapshot, impact.deleted, drops)
    size = f"from {former:,} to" if former > replicas else "the rest of the way to"
    return Intent(
        f"Scales {workload.ref} {size} {replicas:,}{_pods_phrase(result)}."
        + storage_sentence(storage)
        + _further_claims(impact),
        (replace(patch, pods_to_delete=refs(victims)), impact.wait(workload, replicas), *drops),
        (Effect(Change.WORKLOAD_CHANGED, workload.ref), *impact.effects, *storage),
        (
            *_notes(workload, request, impact),
            *(
                notice.text
                for notice in notices(snapshot, workload, replicas, result)
                if notice.topic != "toss-up"
            ),
            *local_disk_notes(snapshot, policy, storage),
        ),
        impact.unsure_effects,
    )


def workload_for(snapshot: Snapshot, uid: str) -> Workload:
    """Return a request's workload. Raise a Refusal if what a forecast needs is unread or out of date."""
    workload = snapshot.workloads.get(uid)
    if workload is None:
        raise Refusal("unsupported-workload", "That is not a workload of this cluster.")
    if gaps := snapshot.gaps(kinds_behind(workload), workload.namespace):
        raise Refusal("read-incomplete", *(f"{gap}." for gap in gaps))
    if workload.deleting:
        raise Refusal("being-deleted", f"{workload.ref} is being deleted.")
    if scale_down.can_preview(workload) and not workload.caught_up:
        raise Refusal(
            "controller-behind", not_caught_up(workload), "Try again once the controller has caught up."
        )
    return workload


def _better_choice(snapshot: Snapshot, workload: Workload, request: Scale, now: datetime) -> str:
    if workload.kind != "CloneSet":
        return "Repair or delete that pod first, or choose a size that the set can reach."
    if request.strategy != "keep-healthy":
        other = scale_down.forecast(snapshot, workload, request.replicas, "keep-healthy", now)
        if not other.stall:
            running = sum(member.ready for member in other.members if member.fate not in LEAVING)
            return (
                f"Use the keep-healthy strategy, which reaches {count(request.replicas, 'replica')} with "
                f"{running:,} running."
            )
    return "Wait for more pods to become available, or raise maxUnavailable."


def _pods_phrase(result: Forecast) -> str:
    leaving, recreated = result.having(*LEAVING), result.having("recreated")
    if not leaving:
        return ""
    running = sum(member.ready for member in leaving)
    phrase = f" and removes {count(len(leaving), 'pod')} ({running:,} running)"
    return f"{phrase}; the rollout then recreates {len(recreated):,} more" if recreated else phrase


def _further_claims(impact: PodImpact) -> str:
    """Return a sentence on the PVCs that the effects leave out, since it is unsure which go, or when."""
    claims = impact.claims_of(m for m in impact.unsure if m.fate in (*LEAVING, "recreated"))
    if not claims:
        return ""
    return (
        f" The controller should also delete {count(len(claims), 'more PVC')}, keeping the PVs. Which PVCs, "
        "or when, depends on a tie between pods or on a waiting rollout."
    )


def _notes(workload: Workload, request: Scale, impact: PodImpact) -> Iterator[str]:
    if workload.kind == "StatefulSet":
        yield "A StatefulSet's pods cannot be named for removal: their ordinals decide."
    elif workload.kind != "CloneSet":
        yield (
            f"A {workload.kind}'s pods cannot be named for removal: its controller chooses them at the time "
            "of the scale-down."
        )
    if impact.unsure:
        names = listed(sorted(member.name for member in impact.unsure))
        yield f"Any of {count(len(impact.unsure), 'pod')} may be removed or stay: {names}."
    if impact.claims_of(impact.unsure):
        yield "The PVs of those pods are set to Retain, and a PV whose PVC is deleted goes into quarantine."
    if request.destroy_data and impact.claims_of(impact.held):
        yield (
            "The PVs of pods that wait on a hook go into quarantine, since the plan does not wait for the "
            "hook."
        )
