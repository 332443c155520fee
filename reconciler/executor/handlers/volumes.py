"""Handlers for PVs: retain or adopt one, restore its reclaim policy, purge it, or delete its object."""

from datetime import timedelta

import msgspec

from reconciler import steps
from reconciler.executor.client import Client, Write
from reconciler.executor.context import Context
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.manifests import Manifest, fitting_spec, saved_claim
from reconciler.executor.notes import noting, write_note
from reconciler.executor.progress import Memo
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import (
    BY_PROTECTION,
    ORPHAN_FINALIZER,
    RETENTION_ANNOTATION,
    Claim,
    Retention,
    Volume,
    claim_ref_fields,
    retainer_named,
)
from reconciler.model.workload import Workload
from reconciler.planner import purge_decision
from reconciler.planner.claims.authorship import foreign_note
from reconciler.planner.claims.managers import policy_to_return
from reconciler.planner.purge_decision import reasons_against_purge
from reconciler.planner.request import Purge

CATCHING_UP = timedelta(seconds=30)


class _Retained(Memo):
    # The ID of the plan that had already retained the PV when this step came to it.
    earlier_plan: str | None = msgspec.field(default=None, name="retained by")


class _Deleting(Memo):
    orphaned: bool = False


def ending_retention(volume: Volume, policy: str = "", **metadata: object) -> Manifest:
    """Return the patch that removes the PV's note and sets its reclaim policy, by default to the former one.

    It is a single patch, so that no PV is ever left with the note but not Retain, or the reverse.
    """
    return {
        "metadata": {"annotations": {RETENTION_ANNOTATION: None}, **metadata},
        "spec": {"persistentVolumeReclaimPolicy": policy or policy_to_return(volume)},
    }


def end_retention(client: Client, live: Live[Volume], policy: str = "", **metadata: object) -> None:
    client.patch(live, ending_retention(live.object, policy, **metadata))


def point_at(client: Client, live: Live[Volume], claim: Ref) -> None:
    client.patch(live, {"spec": claim_ref_fields(claim)})


def retained_for(volume: Volume, claim: Ref) -> bool:
    return volume.retained_for(claim.uid)


def _reason_to_stay(
    handler: Handler[steps.RetainVolume] | Handler[steps.ReturnPolicy], volume: Volume
) -> str | None:
    """Return why the PV of a PVC that was meant to survive must stay on Retain, or None.

    This is safety rule 8.
    """
    step, context = handler.step, handler.context
    assert volume.retention is not None
    # Another plan may have retained the PV ahead of a change by an HPA or a GitOps tool, and no read shows
    # that such a change is coming.
    retainer = context.retain_record(step.target).recall(_Retained).earlier_plan or volume.retention.plan
    named = step.retained_by if isinstance(step, steps.ReturnPolicy) else ""
    if retainer not in (context.plan_id, named):
        return f"The PV stays retained, as {retainer_named(retainer)} left it."
    reasons = context.reasons_in(step.claim.namespace)
    claim = handler.client.get(step.claim, Claim)
    if claim is None or claim.object.deleting or not volume.bound_to(step.claim.uid):
        return "The PV lost its PVC, and stays in quarantine."
    if any(_has_changed(handler.client, each) for each in reasons.sets_of(claim.object)):
        reasons = context.reasons_in(step.claim.namespace, anew=True)
    if reason := reasons.to_retain(claim.object, volume):
        behind = [each for each in reasons.sets_of(claim.object) if not each.caught_up]
        if behind and isinstance(step, steps.ReturnPolicy) and _has_just_settled(context):
            raise Waiting(f"The controller has not caught up with {behind[0].ref}.")
        return f"The PV stays retained, as {reason}."
    return None


def _has_just_settled(context: Context) -> bool:
    """Return whether a step of this plan has only just finished waiting for its workload to settle.

    Kruise ends a scale-down by pruning podsToDelete, and its status then lags behind for a moment.
    """
    records = zip(context.plan.steps, context.progress.steps, strict=True)
    ends = (record.finished_at for step, record in records if step.settles and record.state == "done")
    return any(end and context.clock() - end < CATCHING_UP for end in ends)


def _has_changed(client: Client, workload: Workload) -> bool:
    live = client.get(workload.ref, Workload)
    return live is None or live.object.metadata.generation != workload.metadata.generation


def _require_purgeable(
    context: Context, volume: Volume, step: steps.DropVolume | steps.DeleteVolume
) -> Snapshot:
    """Raise Blocked unless the PV may still be purged. Return the snapshot on which that was decided.

    The PV was read before that snapshot, and the write is pinned to it. So if its note changes later, the
    write fails.
    """
    request = context.plan.request
    unattended = isinstance(request, Purge) and bool(request.unattended)
    needed = purge_decision.READS if unattended else (kinds.CLAIM, kinds.VOLUME, kinds.POD)
    snapshot = context.unlisted.added_to(context.read(volume.claim_namespace, needed, also=(kinds.NODE,)))
    verdict = reasons_against_purge(snapshot, context.policy, context.cluster_time(), volume, step=step)
    # This warning is about another PVC's data, so it blocks the purge unless the approver was shown it.
    unseen = [
        w for w in verdict.warnings if w.code == "disk-not-understood" and w not in context.plan.warnings
    ]
    if reasons := verdict.against(unattended=unattended) or unseen:
        raise Blocked(" ".join((*reasons, "The PV stays in quarantine.")))
    return snapshot


class RetainVolume(Handler[steps.RetainVolume]):
    memo = Remembers(_Retained)

    def observe(self) -> str | None:
        # The plan's check has just read the PV. That copy may lead to a write, which is pinned to it, but it
        # never counts as proof that the PV is retained.
        checked = self.context.checked_volumes.pop(self.step.target.name, None)
        usable = checked and checked.object.uid == self.step.target.uid and not self.ending(checked.object)
        self._live = checked if checked and usable else self.require(self.step.target, Volume)
        return self.ending(self._live.object)

    def ending(self, volume: Volume) -> str | None:
        """Return how the step ended, if the PV shows its effect."""
        # An earlier plan's note is rewritten, since the PVC may have changed or gained a keep mark.
        note = volume.retention
        if note is None or note.claim_uid != self.step.claim.uid:
            return None
        # A provisional note comes from the admission policy. A server may undo that Retain without a plan, so
        # no plan relies on it.
        if (note.copied or not note.provisional) and (reason := foreign_note(self.context.policy, volume)):
            return f"The PV is on Retain already, as {reason}."
        return "The PV is retained." if note.plan == self.context.plan_id else None

    def act(self) -> None:
        # A Terminating PVC is accepted here: it is all the more reason to retain the PV.
        claim = self.require(self.step.claim, Claim)
        # The write is pinned to the PV that `observe` saw, so a change since then sends the step back there.
        self.client.write_all([self.write_for(claim, self._live)])

    def write_for(self, claim: Live[Claim], live: Live[Volume]) -> Write:
        volume = live.object
        if not volume.bound_to(self.step.claim.uid):
            raise Blocked(f"{self.step.target} is no longer bound to {self.step.claim}.")
        if volume.former_policy != self.step.former_policy:
            raise Blocked(f"The reclaim policy of {self.step.target} has changed to {volume.former_policy}.")
        if volume.retention:
            self.memo.earlier_plan = volume.retention.plan
        earlier = volume.retention
        stays_protected = earlier and earlier.provisional and foreign_note(self.context.policy, volume)
        note = Retention(
            version=1,
            plan=BY_PROTECTION if stays_protected else self.context.plan_id,
            retained_at=self.now,
            former_policy=volume.former_policy,
            claim_uid=self.step.claim.uid,
            claim=saved_claim(claim.manifest),
            namespace_labels=self.context.namespace_labels(self.step.claim.namespace),
            awaits=self.step.awaits or (volume.retention.awaits if volume.retention else None),
            installation=self.context.policy.installation,
        )
        return Write.patch(live, noting(live, note))

    def put_back(self) -> str | None:
        # After any other kind of write, even one whose reply was lost, the PVC may still be deleted.
        if not self.record.wrote or not self.context.only_retained:
            return None
        live = self.client.get(self.step.target, Volume)
        if live is None:
            return None
        # If neither is true, the policy is already restored, as after a lost reply.
        if live.object.retention is not None or live.object.policy != self.step.former_policy:
            if not retained_for(live.object, self.step.claim) or _reason_to_stay(self, live.object):
                return None
            end_retention(self.client, live)
            if policy_to_return(live.object) != live.object.former_policy:
                return f"{self.step.target} stays on Retain, as a GitOps tool now manages its policy."
        return f"{self.step.target} has its {self.step.former_policy} policy back."


class AdoptVolume(Handler[steps.AdoptVolume]):
    def observe(self) -> str | None:
        volume = self.require(self.step.target, Volume).object
        adopted = volume.quarantined and retained_for(volume, self.step.claim)
        return "The PV is in quarantine." if adopted else None

    def act(self) -> None:
        live = self.require(self.step.target, Volume)
        volume, claim = live.object, self.step.claim
        if volume.status.phase != "Released" or not volume.bound_to(claim.uid):
            raise Blocked(f"{self.step.target} is no longer Released by {claim}.")
        if volume.deleting or volume.policy != "Retain":
            raise Blocked(f"{self.step.target} is being deleted, or is no longer on Retain.")
        self.require_unmarked(volume)
        metadata = {"name": claim.name, "namespace": claim.namespace}
        note = Retention(
            version=1,
            plan=self.context.plan_id,
            retained_at=self.now,
            former_policy=volume.former_policy,
            claim_uid=claim.uid,
            claim=saved_claim({"metadata": metadata, "spec": fitting_spec(live.manifest)}),
            installation=self.context.policy.installation,
            last_state="missed",
        )
        write_note(self.client, live, note)


class ReturnPolicy(Handler[steps.ReturnPolicy]):
    def observe(self) -> str | None:
        self._live = self.client.get(self.step.target, Volume)
        if self._live is None:
            return "The PV is gone."
        if self._live.object.retention is None:
            return f"The PV's policy is {self._live.object.policy}."
        return _reason_to_stay(self, self._live.object)

    def act(self) -> None:
        assert self._live is not None
        end_retention(self.client, self._live)


class DropVolume(Handler[steps.DropVolume]):
    def observe(self) -> str | None:
        live = self.client.get(self.step.target, Volume)
        if live is None:
            return "The PV is gone."
        if live.object.retention is None and live.object.policy == self.step.policy:
            return f"The PV is left to the {self.step.policy} policy."
        claim = self.client.get(self.step.claim, Claim)
        if claim is not None and not claim.object.deleting:
            return "Its PVC was not deleted, so the PV stays retained."
        lagging = live.object.status.phase in ("Bound", "Available")
        if claim is not None or (live.object.bound_to(self.step.claim.uid) and lagging):
            raise Waiting(f"{self.step.target} is not Released yet.")
        # The guard's read is slow, so do it here, before the run's last check for a cancel.
        self._guard(live)
        self._live = live
        return None

    def _guard(self, live: Live[Volume]) -> None:
        reserved = live.object.reserved_for
        as_planned = reserved in ("", self.step.reserved_for)
        if not (as_planned and live.object.quarantined and retained_for(live.object, self.step.claim)):
            raise Blocked(f"{self.step.target} is no longer in quarantine for {self.step.claim}.")
        if live.object.former_policy != self.step.former_policy:
            raise Blocked(f"The reclaim policy of {self.step.target} has changed.")
        snapshot = _require_purgeable(self.context, live.object, self.step)
        # A purge comes after a long wait, so a new PVC may rightly have the name. In any other plan the old
        # PVC has only just been deleted, and a new one suggests that the data is wanted.
        if not isinstance(self.context.plan.request, Purge):
            place = self.step.claim.namespace, self.step.claim.name
            if successor := snapshot.claims.get(place):
                raise Blocked(f"{successor.ref} now uses the PVC's name, so the PV stays in quarantine.")

    def act(self) -> None:
        live = self._live
        if live.object.reserved_for:
            # A reclaim policy acts only on a Released PV, so first point the PV back at its deleted PVC.
            point_at(self.client, live, self.step.claim)
        elif self.step.policy == "Delete":
            # The provisioner deletes the PV next. The finalizer orphans whatever the PV owns, which may
            # include a PVC by way of kinds that are not read.
            finalizers = dict.fromkeys((*live.object.metadata.finalizers, ORPHAN_FINALIZER))
            end_retention(self.client, live, "Delete", finalizers=list(finalizers))
        else:
            end_retention(self.client, live, self.step.policy)


class DeleteVolume(Handler[steps.DeleteVolume]):
    """Deletes the PV object and leaves its disk alone.

    A provisioner cannot wipe a disk on a lost node, so its finalizer would block the deletion for ever. The
    handler therefore sets Retain, after which the provisioner removes the finalizer by itself.
    """

    memo = Remembers(_Deleting)

    @property
    def rechecks(self) -> bool:
        return True

    def observe(self) -> str | None:
        live = self.client.get(self.step.target, Volume)
        if live is None:
            return "The PV's object is gone."
        volume = live.object
        if volume.held_by_provisioner:
            if volume.policy == "Retain":
                raise Waiting(
                    f"{self.step.target} is on Retain, but its provisioner keeps its finalizer on it."
                )
        elif volume.deleting:
            raise Waiting(f"The PV waits on finalizers: {', '.join(volume.metadata.finalizers)}.")
        return None

    def act(self) -> None:
        live = self.require(self.step.target, Volume)
        volume, phase = live.object, live.object.status.phase
        ended = volume.spec.claim_ref is None or phase in ("Released", "Failed") or volume.reserved_for
        if phase == "Bound" or not ended or volume.reserved_for != self.step.reserved_for:
            raise Blocked(f"A PVC has taken {self.step.target}.")
        self.require_unmarked(volume)
        if isinstance(self.context.plan.request, Purge):
            _require_purgeable(self.context, volume, self.step)
        # A PV that someone has already deleted disappears as soon as it is on Retain. So first delete it
        # again, with the Orphan policy.
        if volume.held_by_provisioner and (self.memo.orphaned or not volume.deleting):
            self.client.patch(live, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
        else:
            self.client.delete(live, propagationPolicy="Orphan")
            self.memo.orphaned = True
        if volume.held_by_provisioner:
            # The write that cannot be undone is still to come, and gets its own check of the plan.
            self.record.accepted = False

    def left_behind(self) -> str | None:
        """Return a sentence on the PV's state. The step has no rollback.

        Setting a Released PV back to Delete could wipe its disk, which nobody approved.
        """
        return (
            f"{self.step.target} may be on Retain, or deleted. Its disk is intact."
            if self.record.wrote
            else None
        )
