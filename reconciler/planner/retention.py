"""Decides which PVs a plan sets to Retain first, and how long each must stay on Retain.

`retaining` is the only way to turn an Intent into a Plan. It asks each step what it removes, unblocks or
changes, and retains the PV of every PVC that could be deleted as a result. It does not trust the effects that
the plan's builder predicts to be complete.

For example, a plan force-deletes one stuck pod of a CloneSet. That lets a waiting rollout go on, which may
delete the PVCs of the set's other pods. So the PVs of all of them are set to Retain before the pod is
deleted.

These are safety rules 7 and 8 in docs/architecture.md.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cached_property

from reconciler.controllers.ordinals import claims_by_template
from reconciler.controllers.reach import Reach, under_way
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.restoring import RESTORING_ANNOTATION
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import RESTORED_ANNOTATION, Awaited, Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.claims.authorship import foreign_note
from reconciler.planner.claims.chain import Chains
from reconciler.planner.claims.deleters import possible_deleters
from reconciler.planner.claims.disks import sharing, unretainable
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.claims.marks import marks_against_destroying
from reconciler.planner.claims.protection import is_ephemeral, protector, retained_needlessly
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.plan import Change, Effect, Intent, Plan, Refusal
from reconciler.planner.request import Request
from reconciler.steps import BindVolumes, Disturbance, RetainVolume, ReturnPolicy

# The kinds needed to tell what may follow from a change to a pod or workload. An owner of any other kind may
# be unread, and is then assumed to be able to do anything.
READS = (kinds.CLAIM, kinds.VOLUME, *kinds.WORKLOADS, kinds.POD, kinds.NAMESPACE)
# The kinds needed to tell that nothing is about to delete a PVC, so that Retain can be undone.
READS_TO_LIFT = (*READS, kinds.NODE)
# For this long after a PV is created, a needless Retain by the admission policy is undone without a plan.
LIFTED_WITHIN = timedelta(days=1)


def retaining(snapshot: Snapshot, request: Request, intent: Intent) -> Plan:
    """Return the plan for an intent, with steps in front that set every PV at risk to Retain.

    A PV gets its policy back at the end of the plan only if the plan waits for the PV's workload to settle.
    Any other PV stays on Retain until the `retained-volume` rule finds that the risk has passed.
    """
    deleted = {effect.object for effect in intent.effects if effect.change is Change.CLAIM_DELETED}
    disturbances = [Disturbance(removes=sorted(deleted)), intent.expects]
    causes = _at_risk(snapshot, [*disturbances, *(step.disturbs(snapshot) for step in intent.steps)])
    watched = _belonging_to(snapshot, {step.target for step in intent.steps if step.settles})
    awaits = next((Awaited(each.uid, each.metadata.generation) for each in intent.expects.changes), None)
    accounted = {effect.object for effect in intent.effects}
    # PVCs that a restore is about to bind. Their PVs are already on Retain, and the restore looks after them.
    unbound = {each.claim for s in intent.steps if isinstance(s, BindVolumes) for each in s.restorations}

    before, after, effects = [], [], list(intent.effects)
    lasting: dict[Ref, str] = {}
    precautions: dict[str, str] = {}
    for claim in sorted(causes.keys() - unbound):
        volume = _retainable_volume(snapshot, claim, going=claim in deleted)
        # A PV that its owner set to Retain needs our note only if it is likely to end up in quarantine.
        if volume is None or (
            volume.former_policy == "Retain" and not (claim in deleted or claim.uid in watched)
        ):
            continue
        before.append(
            RetainVolume(target=volume.ref, claim=claim, former_policy=volume.former_policy, awaits=awaits)
        )
        if volume.ref not in accounted:
            effects.append(Effect(Change.VOLUME_PROTECTED, volume.ref, volume.size))
        if claim in deleted:
            continue
        # In a plan with no other steps, retaining is the work itself.
        if intent.steps and claim.uid not in watched:
            precautions[volume.ref.uid] = causes[claim]
        if reason := sharing(snapshot, volume) if claim.uid in watched else causes[claim]:
            lasting[volume.ref] = reason
        else:
            after.append(ReturnPolicy(target=volume.ref, claim=claim))
    if not (before or intent.steps):
        raise Refusal(
            "nothing-to-do", *intent.notes, "No PV is at risk, so there is nothing to retain first."
        )
    return Plan(
        request,
        intent.summary + _lasting_sentence(snapshot, lasting),
        (*before, *intent.steps, *after),
        tuple(effects),
        (*intent.notes, *[_LASTING_NOTE] * bool(lasting)),
        tuple(intent.unsure_effects),
        intent.if_overtaken,
        tuple(intent.warnings),
        precautions,
    )


_LASTING_NOTE = (
    "If the PVC of a retained PV is deleted, the PV goes into quarantine. Once the risk has passed, each of "
    "the other PVs gets a Retained PV finding, from which you can restore its reclaim policy."
)


def _lasting_sentence(snapshot: Snapshot, lasting: dict[Ref, str]) -> str:
    if not lasting:
        return ""
    size = format_bytes(sum(snapshot.volumes[ref.name].size for ref in lasting))
    causes = listed(dict.fromkeys(lasting.values()), limit=3)
    return (
        f" The plan sets {count(len(lasting), 'PV')} ({size}) to Retain and does not undo that, as {causes}."
    )


def risk_on_binding(snapshot: Snapshot, namespace: str, waiting: Claim | None) -> str:
    """Return a clause on what may delete a restored PVC once its pods start, or an empty string.

    A PVC that the restore creates has no owner that could delete it. An existing one, `waiting`, may have an
    owner that deletes it once its pod has run.
    """
    if waiting and any(
        owner.kind not in ("CloneSet", "StatefulSet") for owner in waiting.metadata.owner_references
    ):
        causes = _at_risk(snapshot, [Disturbance(unblocks=[pod.ref for pod in snapshot.pods_using(waiting)])])
        if cause := causes.get(waiting.ref) or under_way(snapshot, namespace).causes.get(waiting.uid):
            return cause
    return _unread(snapshot, namespace)


def _unread(snapshot: Snapshot, namespace: str) -> str:
    return next(map(str, snapshot.gaps(READS_TO_LIFT, namespace)), "")


def _at_risk(snapshot: Snapshot, disturbances: Iterable[Disturbance]) -> dict[Ref, str]:
    """Return each PVC that may be deleted as a result of these changes, with a clause on the cause."""
    reaches: dict[str, Reach] = {}

    def reach_in(namespace: str) -> Reach:
        return reaches.get(namespace) or reaches.setdefault(namespace, Reach(snapshot, namespace))

    for each in disturbances:
        for ref in each.removes:
            reach_in(ref.namespace).remove(
                [snapshot.by_uid[ref.uid]], f"{ref.kind} {ref.name} may be deleted"
            )
        for ref in each.unblocks:
            reach_in(ref.namespace).unblock([snapshot.by_uid[ref.uid]])
        for workload in each.changes:
            reach_in(workload.namespace).change(workload)
    causes: dict[Ref, str] = {}
    for namespace, reach in reaches.items():
        reach.follow_all()
        needed = (kind for kind in READS if reach.involves_namespace or kind != kinds.NAMESPACE)
        if reach.involves_controllers and (gaps := snapshot.gaps(needed, namespace)):
            raise Refusal(
                "read-incomplete",
                "Fleetkeeper cannot tell what else this plan would delete.",
                *(f"{gap}." for gap in gaps),
            )
        causes |= {c.ref: reach.causes[c.uid] for c in snapshot.claims_in(namespace) if c.uid in reach.causes}
    return causes


def _belonging_to(snapshot: Snapshot, workloads: set[Ref]) -> set[str]:
    """Return the UIDs of the PVCs that were created by these workloads, or by objects that they own."""
    uids: set[str] = set()
    for ref in workloads:
        workload, reach = snapshot.workloads[ref.uid], Reach(snapshot, ref.namespace, upwards=False)
        reach.remove([workload, *claims_by_template(snapshot, workload)], "")
        reach.follow()
        uids |= reach.causes.keys()
    return uids


def _retainable_volume(snapshot: Snapshot, ref: Ref, *, going: bool) -> Volume | None:
    claim = snapshot.claims[ref.namespace, ref.name]
    volume = snapshot.volume_of(claim)
    if volume is None and claim.spec.volume_name and claim.status.phase != "Lost":
        raise Refusal(
            "cannot-retain", f"The PV of {ref} was not found bound to that PVC, so the PV cannot be retained."
        )
    if reasons := unretainable(volume):
        raise Refusal("cannot-retain", f"This plan could destroy the data of {ref}.", *reasons)
    if volume and volume.deleting and going:
        raise Refusal(
            "being-deleted", f"The PV of {ref} is being deleted, so it cannot be kept in quarantine."
        )
    return volume


class Reasons:
    """Finds why a bound PV that Fleetkeeper set to Retain must stay on Retain."""

    def __init__(self, snapshot: Snapshot, policy: Policy, now: datetime) -> None:
        self._snapshot, self._policy, self._now = snapshot, policy, now
        self._use = ClaimUse(snapshot)
        self._causes: dict[str, tuple[dict[str, str], dict[str, str]]] = {}

    def to_retain(self, claim: Claim, volume: Volume) -> str:
        """Return why the PV must stay on Retain, as a clause, or an empty string."""
        if RESTORING_ANNOTATION in volume.metadata.annotations:
            return "its restore has not finished, and must be run again"
        return self.once_restored(claim, volume)

    def once_restored(self, claim: Claim, volume: Volume) -> str:
        """Return why the PV must stay on Retain after its restore has finished, or an empty string."""
        reason = self._reason_in_snapshot(claim, volume)
        if (
            reason
            or RESTORED_ANNOTATION not in volume.metadata.annotations
            or volume.former_policy == "Retain"
        ):
            return reason
        sets = self._use.sets_naming(claim.namespace, claim.name)
        return next(possible_deleters(claim, sets, self._chains.of(claim)), "")

    @cached_property
    def _chains(self) -> Chains:
        return Chains(self._snapshot)

    def _reason_in_snapshot(self, claim: Claim, volume: Volume) -> str:
        if foreign := foreign_note(self._policy, volume):
            return foreign
        if protection := protector(self._snapshot, self._policy, claim, volume):
            return protection
        if reason := _unread(self._snapshot, claim.namespace) or sharing(self._snapshot, volume):
            return reason
        if claim.namespace not in self._causes:
            known, unknown = (
                under_way(self._snapshot, claim.namespace),
                Reach(self._snapshot, claim.namespace, upwards=False),
            )
            unknown.remove_unknown()
            unknown.follow()
            self._causes[claim.namespace] = known.causes, unknown.causes
        seen, unseen = self._causes[claim.namespace]
        if volume.deleting:
            return f"PV {volume.name} is being deleted"
        if claim.deleting:
            return f"PVC {claim.name} is being deleted"
        # A plan may have triggered an owner that was not read, and so cannot be watched. Give it time.
        note = volume.retention
        recent = (
            note is not None and (self._now - note.retained_at).total_seconds() < self._policy.confirm_seconds
        )
        return seen.get(claim.uid) or (unseen.get(claim.uid, "") if recent else "")

    def to_lift_unasked(self, claim: Claim, volume: Volume) -> str:
        """Return a clause on why the admission policy's Retain may be undone without a plan, or ""."""
        snapshot = self._snapshot
        reason = retained_needlessly(snapshot, self._policy, claim, volume)
        if not reason or claim.deleting or volume.deleting or _unread(snapshot, claim.namespace):
            return ""
        # An ephemeral PVC is meant to be deleted, so an imminent deletion is no reason to keep Retain.
        if is_ephemeral(snapshot, claim):
            return "" if sharing(snapshot, volume) else reason
        # A PV managed in Git only loses the note, which would otherwise offer to replace Git's Retain.
        if git_owns_policy(volume):
            return "" if self.to_retain(claim, volume) else reason
        # After a while, the owner may rely on the Retain, so a person decides, through `retained-volume`.
        note = volume.retention
        settled = note is None or self._now - note.retained_at > LIFTED_WITHIN
        if settled or marks_against_destroying(snapshot, [claim]) or self.to_retain(claim, volume):
            return ""
        return reason

    def sets_of(self, claim: Claim) -> list[Workload]:
        """Return the sets that the PVC belongs to, in the snapshot that these reasons come from."""
        return self._use.sets_of(claim)

    def awaits_change(self, volume: Volume) -> bool:
        """Return whether the PV was retained for a change that another tool has yet to make.

        No read can show whether that change is still coming. So the wait lasts as long as a quarantine, and a
        person may end it sooner.
        """
        note = volume.retention
        if note is None or note.awaits is None:
            return False
        workload = self._snapshot.workloads.get(note.awaits.uid)
        unchanged = workload is not None and workload.metadata.generation == note.awaits.generation
        return unchanged and (self._now - note.retained_at).total_seconds() < self._policy.quarantine_seconds
