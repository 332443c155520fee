"""Handlers that remove the PVCs which now have the names to be restored, and evict those PVCs' pods."""

from collections.abc import Iterable, Sequence

from reconciler import steps
from reconciler.executor.client import Write
from reconciler.executor.handlers.pods import minding_budgets
from reconciler.executor.handlers.restore.base import AGAIN, InWaves, Leaver
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.restoring import (
    GIVES_WAY_ANNOTATION,
    RESTORE_FINALIZER,
    RESTORING_ANNOTATION,
    SWAPPED_OUT_ANNOTATION,
    is_barred,
)
from reconciler.model.storage import Volume


def _deleting(leaver: Leaver) -> Write:
    # Objects that the PVC owns are not part of the plan, and must not be deleted with it.
    return Write.delete(leaver.claim, propagationPolicy="Orphan")


def _is_barred_for(leaver: Leaver, volume_name: str | None) -> bool:
    claim = leaver.claim.object
    return is_barred(claim) and claim.metadata.annotations.get(GIVES_WAY_ANNOTATION) == volume_name


class BarClaims(InWaves[steps.BarClaims]):
    def due(self) -> Sequence[Write] | str:
        seats, leavers = self.look(self.step.restorations, self.step.outgoing)
        if len(leavers) < len(self.step.outgoing):
            raise Blocked("A PVC that was to be swapped out is gone, or has been made again.")
        meant = {each.replaces: each.volume.name for each in self.step.restorations}
        unbarred = [each for each in leavers if not _is_barred_for(each, meant.get(each.planned.claim.uid))]
        if not unbarred:
            return f"{count(len(leavers), 'PVC')} cannot go until the restore allows it."
        for seat in seats:
            seat.require_retained()
            assert seat.claim is not None
            seat.require_fit(seat.claim)
        for each in unbarred:
            if each.claim.object.deleting and not is_barred(each.claim.object):
                raise Blocked(f"{each.planned.claim} is being deleted.")
        # Deleting the first PVC cannot be undone, so find out now whether any later write would be refused.
        pods = self.client.each_named(self.step.pods, Pod).values()
        with minding_budgets():
            self.client.try_all([*map(_deleting, unbarred), *(Write.evict(pod) for pod in pods)])
        return [
            each.barring(
                barred=True,
                gives_way_to=meant.get(each.planned.claim.uid),
                awaits_pod=each.planned.claim.name in self.awaiting_pods,
            )
            for each in unbarred
        ]

    def put_back(self) -> str | None:
        if not self.record.wrote:
            return None
        leavers = self.look(outgoing=self.step.outgoing)[1]
        # Once a PVC is deleted, only the finalizers keep a pod from starting on a mix of old and new PVs.
        if len(leavers) < len(self.step.outgoing) or any(each.claim.object.deleting for each in leavers):
            return None
        self.client.write_all(
            [each.barring(barred=False) for each in leavers if is_barred(each.claim.object)]
        )
        return "The present PVCs stay as they were."


class SwapOutClaims(InWaves[steps.SwapOutClaims]):
    # A database may take its time to shut down.
    deadline_seconds = 1800

    def act(self) -> None:
        with minding_budgets():
            super().act()

    def due(self) -> Sequence[Write] | str:
        leavers = self.look(outgoing=self.step.outgoing)[1]
        alive = [each for each in leavers if not each.claim.object.deleting]
        self.has_begun(len(alive) < len(self.step.outgoing))
        if len(leavers) < len(self.step.outgoing) or not all(is_barred(e.claim.object) for e in leavers):
            raise Blocked(f"Something has taken the finalizer {RESTORE_FINALIZER} off a PVC. {AGAIN}")
        for each in leavers:
            each.require_retained()
        # Read the pods after the PVCs. A pod that is scheduled later cannot start, as its PVCs are
        # Terminating by then.
        holders = self._holders()
        strangers = [pod.object for pod in holders if not self._may_evict(pod.object)]
        evictions = [Write.evict(p) for p in holders if self._may_evict(p.object) and not p.object.deleting]
        if alive:
            self._guard_deletion(alive, strangers, evictions)
            return list(map(_deleting, alive))
        # If an unfinished restore bound one of these PVs, it can no longer be continued, so its mark is
        # removed.
        marks = {SWAPPED_OUT_ANNOTATION: self.context.plan_id, RESTORING_ANNOTATION: None}
        volumes = (each.volume for each in leavers if each.volume)
        if unmarked := [v for v in volumes if SWAPPED_OUT_ANNOTATION not in v.object.metadata.annotations]:
            return [Write.patch(volume, {"metadata": {"annotations": marks}}) for volume in unmarked]
        if evictions:
            self._require_others_retained()
            return evictions
        if strangers:
            raise Waiting(f"{strangers[0].ref} mounts a deleted PVC, and is not part of the plan. Delete it.")
        if holders:
            raise Waiting(f"Still terminating: {listed(pod.object.name for pod in holders)}.")
        return f"{count(len(leavers), 'PVC')} deleted, and no pod mounts one."

    def left_behind(self) -> str | None:
        if not self.record.wrote:
            return None
        bind = next(
            i for i, step in enumerate(self.context.plan.steps) if isinstance(step, steps.BindVolumes)
        )
        if self.context.progress.steps[bind].state == "done":
            return None
        return (
            f"The PVCs that were to be swapped out may be deleted, with their PVs retained. The finalizer "
            f"{RESTORE_FINALIZER} keeps their pods from starting on a mixture of PVs. {AGAIN}"
        )

    def _guard_deletion(self, alive: Iterable[Leaver], strangers: list[Pod], evictions: list[Write]) -> None:
        # The last moment to stop with nothing deleted. After it, stopping would only keep the pods down.
        if self.record.accepted:
            return
        for each in alive:
            self.require_unmarked(each.claim.object)
        if strangers:
            raise Blocked(f"{strangers[0].ref} now mounts a PVC that was to be swapped out.")
        self._require_others_retained()
        with minding_budgets():
            self.client.try_all(evictions)

    def _holders(self) -> list[Live[Pod]]:
        names = {each.claim.name for each in self.step.outgoing}
        pods = self.client.every(kinds.POD, Pod, self.step.target.name)
        return [pod for pod in pods if _is_in_the_way(pod.object, names)]

    def _may_evict(self, pod: Pod) -> bool:
        return (pod.controller is not None and pod.controller.uid in self.step.controllers) or (
            pod.ref in self.step.pods
        )

    def _require_others_retained(self) -> None:
        """Check the PVs of the PVCs that go with the pods, or that their controllers may delete."""
        own = {each.volume for each in self.step.outgoing}
        retains = [
            s for s in self.context.plan.steps if isinstance(s, steps.RetainVolume) and s.target not in own
        ]
        volumes = self.client.each_named([step.target for step in retains], Volume)
        for step in retains:
            if (live := volumes.get(step.target.name)) and live.object.retention is None:
                raise Blocked(f"{step.target} is no longer retained, so the swap goes no further.")


def _is_in_the_way(pod: Pod, outgoing: set[str]) -> bool:
    """Return whether the pod must be removed for the swap: it uses an outgoing PVC and has a node.

    A pod with no node can stay, and will start on the restored PVCs of the same names. The exception is a
    CloneSet's pod whose PVCs are named after it.
    """
    names = outgoing.intersection(pod.claim_names)
    of_clone_set = pod.controller is not None and pod.controller.kind == kinds.CLONE_SET.name
    return any(pod.spec.node_name or (of_clone_set and name.endswith(f"-{pod.name}")) for name in names)
