"""Plans that pause a CloneSet's updates, unpause them, or let one harmless update through.

When an update recreates a CloneSet's pod, Kruise deletes that pod's PVCs. While the set is paused, each
update waits instead, and is reported by the `rollout-risk` rule. In stored names, this pause is a "hold".
"""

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
from reconciler.planner.claims.marks import marks_against_destroying
from reconciler.planner.effects import (
    deletions,
    destroying,
    local_disk_notes,
    storage_sentence,
)
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.previews.impact import PodImpact, impact_of
from reconciler.planner.remedies.keep_claims import condemned_sentence
from reconciler.planner.remedies.retain_only import leave_to
from reconciler.planner.request import HoldUpdates, LiftHold, Request
from reconciler.planner.requests.scale import workload_for
from reconciler.steps import AwaitUpdate, SetHold


def plan_hold(snapshot: Snapshot, policy: Policy, now: datetime, request: HoldUpdates) -> Intent:
    workload = _clone_set(snapshot, request)
    if workload.paused:
        whose = "Fleetkeeper has already paused" if workload.held else "Someone else has paused"
        raise Refusal("already-paused", f"{whose} {workload.ref}, so no update starts by itself.")
    if workload.update_policy == "OnDelete":
        raise Refusal(
            "nothing-to-do",
            f"{workload.ref} updates only pods that someone deletes, so there is nothing to pause.",
        )
    if rivals := pause_rivals(workload, paused=True):
        return leave_update_to(rivals, snapshot, workload)

    summary = f"Pauses {workload.ref}, so that each update waits and is reported, instead of deleting PVCs."
    hold, changed = _set_hold(workload, held=True), Effect(Change.WORKLOAD_CHANGED, workload.ref)
    notes = [
        "In-place updates wait too, and a pod that is created during the pause may start on the new revision."
    ]
    notes.append(
        "The set's PVs are protected from Fleetkeeper's next read of the cluster: a PV whose PVC is deleted "
        "then goes into quarantine."
    )
    if not workload.reuses_claims:
        notes.append(
            "PVC reuse is off in this CloneSet. No rollout can keep the PVCs until you turn reuse on."
        )
    if tool := tracked_by(workload):
        notes.append(
            f"{tool} applies this set. To make the pause last: {pause_change(workload, paused=True)}"
        )
    paused = forecast_with(snapshot, workload, now, paused=True)
    leaving = paused.having(*LEAVING, "blocked")
    if condemned := [member for member in leaving if is_condemned(workload, member.pod)]:
        notes.append(condemned_sentence(condemned))
    advice = _pause_by_hand(workload)
    if len(leaving) == len(condemned):
        return Intent(summary, [hold], [changed], notes, if_overtaken=advice)

    impact = impact_of(snapshot, paused)
    storage = deletions(snapshot, impact.deleted)
    wait = [] if paused.stall else [impact.wait(workload, workload.replicas or 0)]
    surplus = count(len(leaving) - len(condemned), "surplus pod")
    if paused.stall:
        surplus += " once enough pods are available"
    return Intent(
        f"{summary} A paused set ignores maxSurge, so Kruise removes {surplus}.{storage_sentence(storage)}",
        (hold, *wait),
        (changed, *impact.effects, *storage),
        (*notes, *local_disk_notes(snapshot, policy, storage)),
        impact.unsure_effects,
        if_overtaken=advice,
    )


def _pause_by_hand(workload: Workload) -> str:
    """Return what to do if the rollout moves on before the plan can pause the set, or an empty string.

    Only a set with maxSurge has that risk. For any other, the plan names no pod, and so cannot go stale.
    """
    if not cloneset_limits(workload, workload.replicas or 0).surge:
        return ""
    return (
        "Pausing a set with maxSurge removes its surplus pods, and which pods those are changes as the "
        "rollout goes on. Propose the pause again, or set "
        f"`spec.{'.'.join(pause_path(workload.api_version))}: true` yourself, which retains none of their "
        "PVs. Then choose Keep PVCs on the set's finding."
    )


def plan_lift_hold(snapshot: Snapshot, policy: Policy, now: datetime, request: LiftHold) -> Intent:
    workload = _clone_set(snapshot, request)
    if not workload.held:
        raise Refusal("not-paused", f"Fleetkeeper has not paused {workload.ref}.")
    if rivals := pause_rivals(workload, paused=False):
        return leave_update_to(rivals, snapshot, workload)

    lift, changed = _set_hold(workload, held=False), Effect(Change.WORKLOAD_CHANGED, workload.ref)
    notes = [
        "Once the set is unpaused, an update that recreates pods deletes their PVCs before anyone is asked."
    ]
    pending = pending_update(snapshot, workload, now)
    if pending is None:
        return Intent(f"Unpauses {workload.ref}.", [lift], [changed], notes)
    impact = impact_of(snapshot, pending.unpaused)
    if not pending.claims:
        storage = deletions(snapshot, impact.deleted)
        return Intent(
            f"Unpauses {workload.ref}. The update of {count(pending.due, 'pod')} goes ahead, and "
            "deletes no PVC." + storage_sentence(storage, lead="Apart from the update, this"),
            (lift, _await_in_place(workload, impact, impact.old_pods_left)),
            (changed, *impact.effects, *storage),
            ("If Kruise recreates a pod after all, the set is paused again.", *notes),
            impact.unsure_effects,
        )

    doomed = [*impact.deleted, *impact.claims_of(impact.unsure)]
    if marks := marks_against_destroying(snapshot, doomed):
        raise Refusal(
            "keep-mark",
            *marks,
            "First roll out the update with Keep PVCs, on the set's finding, or remove the mark.",
        )
    drops = destroying(snapshot, doomed)
    storage = deletions(snapshot, impact.deleted, drops)
    if not drops:
        # No PV is destroyed, but the pods still start empty, so the approver must confirm it the same way.
        storage += [Effect(Change.DATA_DESTROYED, claim.ref) for claim in doomed or pending.claims]
        notes.append("No PV is erased, but the pods lose their PVCs and start empty.")
    if impact.unsure:
        notes.append(
            "It is not certain which pods are removed, or when. A PV is destroyed only if its PVC has been "
            "deleted."
        )
    return Intent(
        f"Unpauses {workload.ref}, whose pending update then recreates "
        f"{count(len(pending.recreated), 'pod')} on empty PVCs."
        + storage_sentence(storage, at_most=bool(impact.unsure)),
        (lift, impact.wait(workload, workload.replicas or 0), *drops),
        (changed, *impact.effects, *storage),
        ("To keep the PVCs, first roll out the update with Keep PVCs, on the set's finding.", *notes),
        impact.unsure_effects,
    )


def _await_in_place(workload: Workload, impact: PodImpact, old_pods: int) -> AwaitUpdate:
    staying = (member for member in impact.forecast.having("kept", "updated") if not member.uncertain)
    return AwaitUpdate(
        target=workload.ref,
        revision=workload.status.update_revision,
        old_pods=old_pods,
        kept_claims=tuple(sorted(claim.ref for claim in impact.claims_of(staying))),
    )


def plan_resume(snapshot: Snapshot, pending: PendingUpdate) -> Intent:
    workload = pending.workload
    impact = impact_of(snapshot, pending.unpaused)
    storage = deletions(snapshot, impact.deleted)
    wait = _await_in_place(workload, impact, cloneset_limits(workload, workload.replicas or 0).partition)
    lift, hold = _set_hold(workload, held=False), _set_hold(workload, held=True)
    return Intent(
        f"Unpauses {workload.ref} for the update of {count(pending.due, 'pod')}, then pauses it again."
        + storage_sentence(storage),
        # Kruise finishes the updates that it has begun even while paused, so pause before waiting for Ready.
        (lift, wait, hold, replace(wait, ready=True)),
        (Effect(Change.WORKLOAD_CHANGED, workload.ref), *impact.effects, *storage),
        tuple(pending.reasons),
        impact.unsure_effects,
    )


def leave_update_to(rivals: list[Rival], snapshot: Snapshot, workload: Workload) -> Intent:
    return leave_to(rivals, snapshot, _set_hold(workload, held=False))


def _clone_set(snapshot: Snapshot, request: Request) -> Workload:
    workload = workload_for(snapshot, request.target.uid)
    if workload.kind != "CloneSet":
        raise Refusal(
            "unsupported-workload", f"Only a CloneSet's updates can be paused, and this is a {workload.kind}."
        )
    return workload


def _set_hold(workload: Workload, *, held: bool) -> SetHold:
    return SetHold(target=workload.ref, held=held, revision=workload.status.update_revision)
