"""Handlers that recreate the PVCs and bind them to their earlier PVs."""

from collections.abc import Sequence

from reconciler import steps
from reconciler.executor.client import Write
from reconciler.executor.handler import Handler
from reconciler.executor.handlers.restore.base import AGAIN, InWaves, Leaver, Seat
from reconciler.executor.handlers.restore.clonesets import require_no_strays
from reconciler.executor.manifests import Manifest
from reconciler.executor.notes import note_for, noting
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.namespace import Namespace
from reconciler.model.phrases import count, listed
from reconciler.model.restoring import (
    AWAITS_POD_ANNOTATION,
    MOVED_FROM_ANNOTATION,
    RESTORED_FROM_ANNOTATION,
    RESTORING_ANNOTATION,
    SWAPPED_OUT_ANNOTATION,
    is_barred,
)
from reconciler.model.storage import RESTORED_ANNOTATION, Volume, claim_ref_fields
from reconciler.model.workload import NUDGE_ANNOTATION
from reconciler.planner.requests.restore.earlier import released_at

# The binder (Kubernetes' PV controller) sets this annotation on a PVC just before it sets the phase.
_BOUND = "pv.kubernetes.io/bind-completed"


class MakeNamespace(Handler[steps.MakeNamespace]):
    def observe(self) -> str | None:
        # Fleetkeeper's role may list namespaces, but may not get one.
        selector = f"metadata.name={self.step.target.name}"
        for found in self.client.list(kinds.NAMESPACE, Namespace, "", fieldSelector=selector):
            if found.deleting:
                raise Blocked(f"{self.step.target} is being deleted.")
            return "The namespace exists."
        return None

    def act(self) -> None:
        metadata = {"name": self.step.target.name, "labels": dict(self.step.labels)}
        self.client.create({"apiVersion": "v1", "kind": kinds.NAMESPACE.name, "metadata": metadata})

    def left_behind(self) -> str | None:
        return f"{self.step.target} has been made again." if self.record.accepted else None


class PinClaims(InWaves[steps.PinClaims]):
    """Creates or patches each PVC so that its `volumeName` names its earlier PV.

    It writes to no PV, so each stays in quarantine. A purge of the PV is refused while its PVC waits.
    """

    def due(self) -> Sequence[Write] | str:
        seats, writes = self.look(self.step.restorations)[0], []
        for seat in seats:
            seat.require_retained()
            claim = seat.claim
            if claim is None:
                writes.append(Write.create(seat.manifest(self.context.plan_id)))
            elif claim.object.ref == seat.planned.claim and not (claim.object.spec.volume_name or seat.given):
                seat.require_fit(claim)
                writes.append(Write.patch(claim, {"spec": {"volumeName": seat.planned.volume.name}}))
            elif not seat.given:
                seat.require_fit(seat.require_ours())
        self.has_begun(len(writes) < len(seats))
        return writes or f"{count(len(seats), 'PVC')} can bind to no other PV."

    def left_behind(self) -> str | None:
        records = zip(self.context.plan.steps, self.context.progress.steps, strict=True)
        bound = any(isinstance(step, steps.BindVolumes) and each.state == "done" for step, each in records)
        if bound or not self.record.wrote:
            return None
        return f"The recreated PVCs may still wait for their PVs, and so do their pods. {AGAIN}"


class BindVolumes(InWaves[steps.BindVolumes]):
    """Binds each earlier PV to its PVC.

    By this step, no pod can start on any of the PVC names, and no pod runs on a PVC that is swapped out.
    """

    def due(self) -> Sequence[Write] | str:
        seats, leavers = self.look(self.step.restorations, self.step.outgoing)
        for seat in seats:
            seat.require_retained()
            if seat.is_outgoing:
                seat.require_giving_way()
            elif not (seat.claim is None and seat.reserved):
                seat.require_ours()
        if unreserving := self._unreserving():
            return unreserving
        if giving := [write for seat in seats if (write := self._giving(seat))]:
            if not self.record.accepted:
                require_no_strays(self, self.step.takeovers)
            return giving
        if barred := [each for each in leavers if is_barred(each.claim.object)]:
            return self._unbarring(seats, barred)
        if writes := [write for seat in seats if (write := self._hastening(seat))]:
            return writes
        if leavers:
            claim = leavers[0].claim.object
            left = count(len(leavers), "deleted PVC")
            raise Waiting(f"{left} to go. {claim.name} waits on: {', '.join(claim.metadata.finalizers)}.")
        if unbound := [seat.name for seat in seats if not seat.bound]:
            raise Waiting(f"{count(len(unbound), 'PVC')} not bound yet: {listed(unbound)}.")
        return f"{count(len(seats), 'PVC')} bound."

    def _unreserving(self) -> list[Write]:
        """Return the patches that put the PVs of an abandoned restore back into quarantine."""
        planned = {ref.name: (ref, each.claim) for each in self.step.restorations for ref in each.unreserves}
        # Marked as swapped out, since a person has chosen other PVs in their place.
        marks = {
            RESTORING_ANNOTATION: None,
            RESTORED_ANNOTATION: None,
            SWAPPED_OUT_ANNOTATION: self.context.plan_id,
        }
        writes = []
        for name, live in self.client.each_named((ref for ref, _ in planned.values()), Volume).items():
            volume, (ref, claim) = live.object, planned[name]
            if volume.uid == ref.uid and volume.reserved_for == claim.name and (note := volume.retention):
                changes = {"metadata": {"annotations": marks}, "spec": claim_ref_fields(note.former_claim)}
                writes.append(Write.patch(live, changes))
        return writes

    def _require_no_other_reserved(self, seats: list[Seat]) -> None:
        """Raise if a second PV is reserved for one of the names.

        The binder would take whichever it finds first.
        """
        ours = {seat.name.name: seat.planned.volume.name for seat in seats if seat.reserved}
        for volume in self.client.list(kinds.VOLUME, Volume, "") if ours else ():
            to = volume.spec.claim_ref
            if to and to.namespace == self.step.target.name and ours.get(to.name, volume.name) != volume.name:
                if volume.reserved_for:
                    raise Blocked(f"{volume.ref} is reserved for {to.name} too. {AGAIN}")
                if volume.status.phase == "Available":
                    raise Waiting(f"Kubernetes has not yet noticed that {volume.ref} is no longer reserved.")

    def _giving(self, seat: Seat) -> Write | None:
        """Return the patch that gives the PV to its PVC, or reserves it for the next PVC of the name."""
        note, claim = seat.volume.object.retention, seat.claim
        assert note is not None
        marked = RESTORING_ANNOTATION in seat.volume.object.metadata.annotations
        if claim is None or (seat.reserved and marked):
            return None
        if seat.is_outgoing:
            return self._patch(
                seat, note.claim_uid, seat.manifest(self.context.plan_id), claim_ref_fields(seat.name)
            )
        if marked and seat.given and note.claim_uid == claim.object.uid:
            return None
        # The note is updated too, so that the PV returns to quarantine if something deletes the new PVC.
        return self._patch(seat, claim.object.uid, claim.manifest, claim_ref_fields(claim.object.ref))

    def _patch(self, seat: Seat, claim_uid: str, claim: Manifest, spec: Manifest) -> Write:
        plan_id, note = self.context.plan_id, seat.volume.object.retention
        assert note is not None
        marks = {RESTORED_ANNOTATION: plan_id, RESTORING_ANNOTATION: plan_id, SWAPPED_OUT_ANNOTATION: None}
        volume, former = seat.volume.object, note.former_claim
        if RESTORING_ANNOTATION not in volume.metadata.annotations or volume.status.phase == "Released":
            marks[RESTORED_FROM_ANNOTATION] = released_at(volume, note).isoformat()
            marks[MOVED_FROM_ANNOTATION] = None
        if (former.namespace, former.name) != (seat.name.namespace, seat.name.name):
            marks[MOVED_FROM_ANNOTATION] = f"{former.namespace}/{former.name}"
        marks[AWAITS_POD_ANNOTATION] = "true" if seat.name.name in self.awaiting_pods else None
        labels = self.context.namespace_labels(seat.name.namespace)
        changes = noting(seat.volume, note_for(note, claim_uid, claim, labels))
        changes["metadata"]["annotations"] |= marks
        changes["spec"] |= spec
        return Write.patch(seat.volume, changes)

    def _unbarring(self, seats: list[Seat], barred: list[Leaver]) -> list[Write]:
        # Until the binder has seen the reservation, it would provision a new PV for the next PVC of that
        # name.
        if unseen := [
            s.planned.volume for s in seats if s.reserved and s.volume.object.status.phase != "Available"
        ]:
            raise Waiting(f"{count(len(unseen), 'reserved PV')} not Available yet.")
        self._require_no_other_reserved(seats)
        for each in barred:
            each.require_retained()
        return [each.barring(barred=False) for each in barred]

    def _hastening(self, seat: Seat) -> Write | None:
        """Return the write that creates a missing PVC, or prompts the binder to look at a waiting one."""
        if seat.claim is None:
            return Write.create(seat.manifest(self.context.plan_id))
        claim, plan_id = seat.claim.object, self.context.plan_id
        # A change to the PV alone is followed up only at the binder's next round, every 15 seconds.
        overlooked = seat.given and seat.volume.object.status.phase == "Bound" and not seat.bound
        pinned_first = not seat.planned.replaces and _BOUND not in claim.metadata.annotations
        if overlooked and pinned_first and claim.metadata.annotations.get(NUDGE_ANNOTATION) != plan_id:
            return Write.patch(seat.claim, {"metadata": {"annotations": {NUDGE_ANNOTATION: plan_id}}})
        return None
