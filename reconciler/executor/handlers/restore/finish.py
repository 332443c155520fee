"""Handlers that wait for pods to run on the restored PVCs, and that finish the restore."""

from collections.abc import Sequence

from msgspec.structs import replace

from reconciler import steps
from reconciler.executor.client import Write
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.handlers.restore.base import AGAIN, InWaves, Seat
from reconciler.executor.handlers.volumes import ending_retention
from reconciler.executor.manifests import fitting_spec
from reconciler.executor.notes import note_for, noting
from reconciler.executor.progress import Memo
from reconciler.executor.signals import Blocked, Changed, Waiting
from reconciler.model import kinds
from reconciler.model.phrases import count, listed
from reconciler.model.restoring import AWAITS_POD_ANNOTATION, RESTORING_ANNOTATION
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Retention
from reconciler.model.workload import NUDGE_ANNOTATION, Workload
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.pods import lacks_ready_pod

MOST_LIFTED_ON_ONE_READ = 200


class AwaitPods(InWaves[steps.AwaitPods]):
    # A database may replay its log for a long time.
    deadline_seconds = 1800
    interruptible = True

    def due(self) -> Sequence[Write] | str:
        namespace = self.step.target.name
        snapshot = self.context.read(namespace, (kinds.CLAIM, kinds.POD), also=kinds.WORKLOADS)
        if gaps := snapshot.coverage.passing:
            raise Waiting(f"{gaps[0]}.")
        for name in self.step.claims:
            if (claim := snapshot.claims.get((namespace, name))) is None or claim.deleting:
                raise Blocked(f"Something has deleted PVC {name} again, so its PV stays retained.")
        applications, before = Applications(snapshot, namespace, ()), set(self.step.mounted_before)
        waiting = [n for n in self.step.claims if lacks_ready_pod(applications, n, expected=n in before)]
        if not waiting:
            mounts = (snapshot.pods_naming(namespace, name) for name in self.step.claims)
            idle = sum(not any(pod.active and pod.ready for pod in pods) for pods in mounts)
            rest = f" No pod is meant to mount the other {idle:,} now." if idle else ""
            return f"Ready pods mount {count(len(self.step.claims) - idle, 'restored PVC')}.{rest}"
        if nudges := self._nudges(snapshot, waiting):
            return nudges
        pods = [pod for name in waiting for pod in snapshot.pods_naming(namespace, name) if pod.active]
        states = listed(dict.fromkeys(f"{pod.name} ({pod.status.phase})" for pod in pods))
        lack = f"Not Ready: {states}." if pods else f"No pod mounts {listed(waiting)}."
        raise Waiting(f"{count(len(waiting), 'restored PVC')} without a Ready pod. {lack}")

    def left_behind(self) -> str | None:
        if self.record.state in ("pending", "done"):
            return None
        left = f"The PVCs are bound to their earlier PVs, but not every pod was seen Ready on them. {AGAIN}"
        if self.step.mounted_before:
            left += (
                f" If the operator is to make no pod for {listed(self.step.mounted_before)}, first run "
                f"`kubectl annotate pv NAME {AWAITS_POD_ANNOTATION}-` on each one's PV."
            )
        return left

    def _nudges(self, snapshot: Snapshot, waiting: list[str]) -> list[Write]:
        """Return patches that wake the StatefulSets which have not yet created their pods.

        A StatefulSet backs off while a pod's PVC is Terminating, and no change to a PVC wakes it.
        """
        namespace, plan_id, use = self.step.target.name, self.context.plan_id, ClaimUse(snapshot)
        if not any(isinstance(step, steps.SwapOutClaims) for step in self.context.plan.steps):
            return []
        podless = (name for name in waiting if not snapshot.pods_naming(namespace, name))
        sets = {each.uid: each for name in podless if (each := use.wanting(namespace, name))}
        due = (
            each.ref for each in sets.values() if each.metadata.annotations.get(NUDGE_ANNOTATION) != plan_id
        )
        nudge = {"metadata": {"annotations": {NUDGE_ANNOTATION: plan_id}}}
        return [Write.patch(live, nudge) for ref in due if (live := self.client.get(ref, Workload))]


class _Finishing(Memo):
    # Why some PVs stay on Retain although the plan expected to restore their reclaim policy, as clauses.
    reasons: list[str] = []
    # The PVs whose PVCs were deleted when their reclaim policy had already been restored.
    exposed: list[str] = []


class FinishRestore(InWaves[steps.FinishRestore]):
    memo = Remembers(_Finishing)

    def due(self) -> Sequence[Write] | str:
        seats, retained = self.look(self.step.restorations)[0], set(self.step.retained)
        if exposed := [write for seat in seats if (write := self._retaining_again(seat))]:
            self._claims = {}
            return exposed
        if self.memo.exposed:
            raise Blocked(
                f"Something deleted the PVC of {listed(self.memo.exposed)} just as the reclaim policy was "
                "given back. Retain is set again, but the provisioner may have begun to delete the data."
            )
        self._claims = {seat.volume.object.ref: seat.require_ours().object.ref for seat in seats}
        unfinished = [s for s in seats if RESTORING_ANNOTATION in s.volume.object.metadata.annotations]
        if unfinished:
            return [self._finishing(seat, stays=seat.planned.volume.name in retained) for seat in unfinished]
        staying = sum(seat.volume.object.retention is not None for seat in seats)
        because = f", as {listed(self.memo.reasons)}" if self.memo.reasons else ""
        return f"{count(len(seats), 'PV')} restored, of which {staying:,} on Fleetkeeper's Retain{because}."

    def act(self) -> None:
        """Send the due writes in waves, checking before each wave that its PVCs still exist.

        Pinning the writes is not enough, because deleting a PVC changes nothing on its PV.
        """
        writes = [] if isinstance(self._due, str) else self._due
        for start in range(0, len(writes), MOST_LIFTED_ON_ONE_READ):
            wave = writes[start : start + MOST_LIFTED_ON_ONE_READ]
            refs = [self._claims[each.target] for each in wave if each.target in self._claims]
            claims = self.client.each_named(refs, Claim)
            for ref in refs:
                if (
                    (live := claims.get(ref.name)) is None
                    or live.object.deleting
                    or live.object.uid != ref.uid
                ):
                    raise Changed(f"{ref} has been deleted.")
            self.client.write_all(wave)

    def _retaining_again(self, seat: Seat) -> Write | None:
        """Return a write that retains the PV again if its PVC was deleted just as its policy was restored."""
        volume, held = seat.volume.object, seat.volume.object.spec.claim_ref
        claim = seat.claim if seat.given else None
        if (
            not (self.record.wrote and held)
            or volume.policy == "Retain"
            or (claim and not claim.object.deleting)
        ):
            return None
        if claim is None and volume.name not in self.memo.exposed:
            self.memo.exposed.append(volume.name)
        names = {"name": held.name, "namespace": held.namespace}
        manifest = (
            claim.manifest if claim else {"metadata": names, "spec": fitting_spec(seat.volume.manifest)}
        )
        blank = Retention(1, self.context.plan_id, self.now, volume.policy, "", {})
        blank = replace(blank, installation=self.context.policy.installation)
        note = note_for(blank, held.uid, manifest, self.context.namespace_labels(seat.name.namespace))
        return Write.patch(seat.volume, noting(seat.volume, note))

    def _finishing(self, seat: Seat, *, stays: bool) -> Write:
        claim, volume = seat.require_ours().object, seat.volume.object
        if not stays and (reason := self.context.reasons_in(claim.namespace).once_restored(claim, volume)):
            stays = True
            if reason not in self.memo.reasons:
                self.memo.reasons.append(reason)
        changes = {"metadata": {"annotations": {}}} if stays else ending_retention(volume)
        changes["metadata"]["annotations"] |= {RESTORING_ANNOTATION: None, AWAITS_POD_ANNOTATION: None}
        return Write.patch(seat.volume, changes)


class Retired(Handler[steps.VacateClaim | steps.RestoreClaim]):
    """Stops a restore that an earlier release left half done. A new restore takes over the PV it reserved."""

    def observe(self) -> str | None:
        raise Blocked(f"An earlier release made this plan, which restores one PVC at a time. {AGAIN}")
