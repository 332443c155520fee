"""Holding a CloneSet's updates ahead of time, lifting that hold, and letting one harmless update through."""

from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers.cloneset.pending import PendingUpdate, forecast_with, pending_update
from reconciler.controllers.forecast import LEAVING, is_condemned
from reconciler.controllers.limits import cloneset_limits
from reconciler.model.phrases import count
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.wire.cloneset import pause_path
from reconciler.model.workload import Workload
from reconciler.planner.claims.managers import Rival, pause_change, pause_rivals, tracked_by
from reconciler.planner.plan import Change, Effect, Plan, Refusal
from reconciler.planner.previews.impact import Fallout, fallout_of
from reconciler.planner.remedies.keep_claims import condemned_sentence
from reconciler.planner.remedies.volumes import (
    letting_go,
    local_disk_notes,
    marks_against_destroying,
    retain_only,
    storage_sentence,
)
from reconciler.planner.request import HoldUpdates, LiftHold, Request
from reconciler.planner.requests.scale import workload_for
from reconciler.planner.retention import protect
from reconciler.steps import AwaitUpdate, SetHold


def plan_hold(snapshot: Snapshot, policy: Policy, now: datetime, request: HoldUpdates) -> Plan:
    workload = _clone_set(snapshot, request)
    if workload.paused:
        whose = "Fleetkeeper already holds its updates" if workload.held else "Someone else has paused it"
        raise Refusal(f"{whose}, so no update of {workload.ref} starts by itself.")
    if workload.update_policy == "OnDelete":
        raise Refusal(f"{workload.ref} updates only pods that someone deletes, so there is nothing to hold.")
    if rivals := pause_rivals(workload, paused=True):
        return leave_to(rivals, snapshot, request, pending_update(snapshot, workload, now))

    summary = f"Pauses {workload.ref}, so that each update waits as a finding instead of deleting claims."
    hold, changed = _set_hold(workload, held=True), Effect(Change.WORKLOAD_CHANGED, workload.ref)
    notes = ["In-place updates wait too, and a pod that is made meanwhile may start on the new revision."]
    if not workload.reuses_claims:
        notes.append("Claim reuse is off: turn it on, or no rollout can keep the claims.")
    if tool := tracked_by(workload):
        notes.append(f"{tool} applies this set. To make the hold last: {pause_change(workload, paused=True)}")
    paused = forecast_with(snapshot, workload, now, paused=True)
    leaving = paused.having(*LEAVING, "blocked")
    if condemned := [member for member in leaving if is_condemned(workload, member.pod)]:
        notes.append(condemned_sentence(condemned))
    advice = _pause_by_hand(workload)
    if len(leaving) == len(condemned):
        return Plan(request, summary, (hold,), (changed,), tuple(notes), if_overtaken=advice)

    fallout = fallout_of(snapshot, paused, by_ranking=True)
    protection = protect(snapshot, deleted=fallout.deleted, at_risk=fallout.at_risk)
    wait = [] if paused.stall else [fallout.wait(workload, workload.replicas or 0)]
    surplus = count(len(leaving) - len(condemned), "surplus pod")
    if paused.stall:
        surplus += " once enough pods are available"
    return Plan(
        request,
        f"{summary} A paused set has no surge, so it loses {surplus}.{storage_sentence(protection.effects)}",
        (*protection.before, hold, *wait, *protection.after),
        (changed, *fallout.effects, *protection.effects),
        (*notes, *local_disk_notes(snapshot, policy, protection.effects)),
        fallout.unsure_effects,
        if_overtaken=advice,
    )


def _pause_by_hand(workload: Workload) -> str:
    """Without a surge, a hold names no pod, so no rollout overtakes it."""
    if not cloneset_limits(workload, workload.replicas or 0).surge:
        return ""
    return (
        "A pause costs a surging set its surplus pods, which change as it rolls. Propose the hold again, or "
        f"set `spec.{'.'.join(pause_path(workload.ref))}: true` yourself, which retains none of their "
        "volumes. Then propose keep-claims."
    )


def plan_lift_hold(snapshot: Snapshot, policy: Policy, now: datetime, request: LiftHold) -> Plan:
    workload = _clone_set(snapshot, request)
    if not workload.held:
        raise Refusal(f"Fleetkeeper does not hold the updates of {workload.ref}.")
    pending = pending_update(snapshot, workload, now)
    if rivals := pause_rivals(workload, paused=False):
        return leave_to(rivals, snapshot, request, pending)

    lift, changed = _set_hold(workload, held=False), Effect(Change.WORKLOAD_CHANGED, workload.ref)
    notes = ["From then on, an update that recreates pods deletes their claims before anyone is asked."]
    if pending is None or not pending.claims:
        update = (
            f" The update of {count(pending.due, 'pod')} goes ahead, and deletes no claim." if pending else ""
        )
        bare = Plan(request, f"Lifts the hold on {workload.ref}.{update}", (lift,), (changed,), tuple(notes))
        return _watched(snapshot, bare, pending) if pending else bare

    fallout = fallout_of(snapshot, pending.unpaused)
    protection = protect(snapshot, deleted=fallout.deleted, at_risk=fallout.at_risk)
    doomed = [*fallout.deleted, *fallout.claims_of(fallout.unsure)]
    if marks := marks_against_destroying(snapshot, doomed):
        raise Refusal(*marks, "Roll the update out with keep-claims first, or remove the mark.")
    drops, storage = letting_go(snapshot, protection, doomed)
    if not drops:
        # The pods start empty all the same, so it takes the same confirmation.
        storage += [Effect(Change.DATA_DESTROYED, claim.ref) for claim in doomed or pending.claims]
        notes.append("No volume is erased, but the pods lose their claims and start empty.")
    if fallout.unsure:
        notes.append(
            "Which pods go, or when, is not certain. A volume is destroyed only if its claim has gone."
        )
    return Plan(
        request,
        f"Lifts the hold on {workload.ref}, whose pending update then recreates "
        f"{count(len(pending.recreated), 'pod')} on empty claims."
        + storage_sentence(storage, at_most=bool(fallout.unsure)),
        (*protection.before, lift, fallout.wait(workload, workload.replicas or 0), *drops, *protection.after),
        (changed, *fallout.effects, *storage),
        ("To keep the claims, roll the update out with keep-claims first.", *notes),
        fallout.unsure_effects,
    )


def _watched(snapshot: Snapshot, lift: Plan, pending: PendingUpdate) -> Plan:
    """That an update goes in place is only a prediction, so no volume's life may hang on it."""
    fallout = fallout_of(snapshot, pending.unpaused, by_ranking=True)
    if pending.workload.update_policy == "InPlaceOnly" or not (at_risk := fallout.at_risk):
        return lift
    protection = protect(snapshot, deleted=fallout.deleted, at_risk=at_risk)
    wait = _await_in_place(pending.workload, fallout, fallout.old_pods_left)
    return replace(
        lift,
        summary=lift.summary + storage_sentence(protection.effects, lead="Besides, it"),
        steps=(*protection.before, *lift.steps, wait, *protection.after),
        effects=(*lift.effects, *fallout.effects, *protection.effects),
        notes=("If Kruise recreates a pod after all, the set is held again.", *lift.notes),
        unsure_effects=fallout.unsure_effects,
    )


def _await_in_place(workload: Workload, fallout: Fallout, old_pods: int) -> AwaitUpdate:
    staying = (member for member in fallout.forecast.having("kept", "updated") if not member.uncertain)
    return AwaitUpdate(
        target=workload.ref,
        revision=workload.status.update_revision,
        old_pods=old_pods,
        kept_claims=tuple(sorted(claim.ref for claim in fallout.claims_of(staying))),
    )


def plan_resume(snapshot: Snapshot, request: Request, pending: PendingUpdate) -> Plan:
    """The pause is off for a while, and a new template then would delete claims: all are retained."""
    workload = pending.workload
    fallout = fallout_of(snapshot, pending.unpaused, by_ranking=True)
    protection = protect(snapshot, deleted=fallout.deleted, at_risk=fallout.at_risk)
    wait = _await_in_place(workload, fallout, cloneset_limits(workload, workload.replicas or 0).partition)
    lift, hold = _set_hold(workload, held=False), _set_hold(workload, held=True)
    return Plan(
        request,
        f"Lets the update of {count(pending.due, 'pod')} of {workload.ref} through, then holds the set again."
        + storage_sentence(protection.effects),
        # Kruise finishes the updates that it has begun under a pause too, so that wait is spent held.
        (*protection.before, lift, wait, hold, replace(wait, ready=True), *protection.after),
        (Effect(Change.WORKLOAD_CHANGED, workload.ref), *fallout.effects, *protection.effects),
        tuple(pending.reasons),
        fallout.unsure_effects,
    )


def leave_to(
    rivals: list[Rival], snapshot: Snapshot, request: Request, pending: PendingUpdate | None
) -> Plan:
    at_risk = fallout_of(snapshot, pending.unpaused).at_risk if pending else []
    return retain_only(snapshot, request, rivals, at_risk)


def _clone_set(snapshot: Snapshot, request: Request) -> Workload:
    workload = workload_for(snapshot, request.target.uid)
    if workload.kind != "CloneSet":
        raise Refusal(f"Only a CloneSet's updates can be held, and this is a {workload.kind}.")
    return workload


def _set_hold(workload: Workload, *, held: bool) -> SetHold:
    return SetHold(target=workload.ref, held=held, revision=workload.status.update_revision)
