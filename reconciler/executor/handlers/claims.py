"""Handlers that delete a PVC, or detach a pod's PVCs from their CloneSet."""

import time

from reconciler import steps
from reconciler.executor.client import with_owners
from reconciler.executor.handler import Handler, Remembers
from reconciler.executor.handlers.volumes import retained_for
from reconciler.executor.manifests import Manifest
from reconciler.executor.progress import Memo
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.pod import Pod
from reconciler.model.storage import DETACHED_ANNOTATION, Claim, Volume
from reconciler.model.workload import NUDGE_ANNOTATION, Workload

# A PVC's deletion cannot be pinned to the state of its PV. So if checking the pods took longer than this, as
# it may in a batch, the PV is read again.
PV_READ_SERVES_SECONDS = 0.5


class DeleteClaim(Handler[steps.DeleteClaim]):
    def observe(self) -> str | None:
        live = self.client.get(self.step.target, Claim)
        if live is not None and not live.object.deleting:
            return None
        if live is not None:
            # A pod may have mounted the PVC between the guard and the delete. No precondition prevents that.
            pods = self.context.fetch(self.context.lists.current, kinds.POD, Pod, live.object.namespace)
            if users := self._users_among(pods):
                raise Blocked(
                    f"{users[0].ref} started to use the PVC just as it was deleted. The pod keeps its data; "
                    "when it ends the PVC goes, and its PV stays in quarantine."
                )
            raise Waiting(f"The PVC waits on finalizers: {', '.join(live.object.metadata.finalizers)}.")
        if self.step.volume is None:
            return "The PVC is gone."
        volume = self.require(self.step.volume, Volume).object
        if volume.bound_to(self.step.target.uid) and volume.status.phase == "Bound":
            raise Waiting("The PVC is gone, and its PV is not Released yet.")
        if volume.quarantined and volume.retention and self.step is self.context.plan.steps[-1]:
            self.context.seen_in_quarantine.add(self.step.volume)
        return f"The PVC is gone, and its PV is {volume.status.phase}."

    def act(self) -> None:
        finish_recheck, self.context.finish_recheck = self.context.finish_recheck, None
        live = self.require(self.step.target, Claim)
        self.require_unmarked(live.object)
        self._require_data_kept(live.object)
        kept_at = time.monotonic()
        pods = self.pods_in(self.step.target.namespace)
        if users := self._users_among(pods):
            raise Blocked(f"{users[0].ref} now uses {self.step.target}.")
        if finish_recheck:
            finish_recheck(pods)
        if time.monotonic() - kept_at > PV_READ_SERVES_SECONDS:
            self._require_data_kept(live.object)
        # Objects that the PVC owns are not part of the plan, and must not be deleted with it.
        self.client.delete(live, propagationPolicy="Orphan")

    def left_behind(self) -> str | None:
        if not self.record.wrote:
            return None
        text = f"{self.step.target} {'has' if self.record.accepted else 'may have'} been deleted."
        waiting = self.step.waiting_pods
        return f"{text} If {waiting[0]} still waits for it, delete that pod." if waiting else text

    def _require_data_kept(self, claim: Claim) -> None:
        if self.step.volume is None:
            if claim.spec.volume_name and claim.status.phase != "Lost":
                raise Blocked(f"{self.step.target} has been bound to a PV that is not retained.")
            return
        volume = self.require(self.step.volume, Volume).object
        if volume.deleting or not retained_for(volume, self.step.target):
            raise Blocked(f"{self.step.volume} is no longer retained, so {self.step.target} is not deleted.")

    def _users_among(self, pods: list[Pod]) -> list[Pod]:
        expected = {pod.uid for pod in self.step.waiting_pods}
        naming = (pod for pod in pods if self.step.target.name in pod.claim_names)
        return [pod for pod in naming if pod.uid not in expected or pod.spec.node_name]


class _Detaching(Memo):
    # The CloneSet's owner reference, saved for a rollback.
    owner: Manifest = {}
    nudged: bool = False


class DetachClaims(Handler[steps.DetachClaims]):
    """Removes the CloneSet's owner reference from all of a pod's PVCs.

    It must be all or none. A set that still owns some of them reuses the pod's instance ID and gets stuck.
    """

    memo = Remembers(_Detaching)

    def observe(self) -> str | None:
        if owned := self._owned():
            # A write took effect although its reply was lost. It has changed the finding, so a recheck would
            # now fail. Mark it as accepted, so that the remaining writes follow.
            self.record.accepted |= self.record.wrote and len(owned) < len(self.step.claims)
            return None
        self.record.accepted |= self.record.wrote
        workload = self.require(self.step.workload, Workload).object
        nudged = workload.metadata.annotations.get(NUDGE_ANNOTATION) == self.context.plan_id
        return "The set no longer owns the PVCs." if nudged or self.memo.nudged else None

    def act(self) -> None:
        workload = self.require(self.step.workload, Workload)
        owned = self._owned()
        if not owned:
            self.client.patch(
                workload, {"metadata": {"annotations": {NUDGE_ANNOTATION: self.context.plan_id}}}
            )
            self.memo.nudged = True
            return
        pod = self.require(self.step.target, Pod).object
        if pod.active or not workload.object.reuses_claims:
            raise Blocked(f"{self.step.target} no longer blocks its replacement.")
        claim = owned[0]
        if claim.object.deleting:
            raise Blocked(f"{claim.object.ref} is being deleted.")
        owners = claim.manifest["metadata"]["ownerReferences"]
        self.memo.owner = next(owner for owner in owners if owner["uid"] == self.step.workload.uid)
        others = [owner for owner in owners if owner["uid"] != self.step.workload.uid]
        self._set_owners(claim, others, self.step.workload.name)

    def put_back(self) -> str | None:
        if not self.record.wrote or self.record.state == "done":
            return None
        claims = [live for ref in self.step.claims if (live := self.client.get(ref, Claim))]
        detached = [live for live in claims if not live.object.owned_by(self.step.workload.uid)]
        if not detached or len(detached) == len(claims):
            return None
        workload = self.client.get(self.step.workload, Workload)
        # A set that is being deleted, or no longer reuses PVCs, would delete a PVC that it got back.
        if workload is None or workload.object.deleting or not workload.object.reuses_claims:
            return None
        for live in detached:
            self._reattach(live)
        return f"{self.step.workload} owns all of the pod's PVCs again."

    def left_behind(self) -> str | None:
        if self.record.wrote and self.record.state != "put-back":
            return f"The PVCs of {self.step.target} may be detached from their set. Their data is intact."
        return None

    def _owned(self) -> list[Live[Claim]]:
        claims = (self.require(ref, Claim) for ref in self.step.claims)
        return [live for live in claims if live.object.owned_by(self.step.workload.uid)]

    def _reattach(self, claim: Live[Claim]) -> None:
        others = claim.manifest["metadata"].get("ownerReferences", [])
        with_owners([self.memo.owner], lambda ours: self._set_owners(claim, [*others, *ours], None))

    def _set_owners(self, claim: Live[Claim], owners: list[Manifest], detached_from: str | None) -> None:
        marks = {DETACHED_ANNOTATION: detached_from}
        self.client.patch(claim, {"metadata": {"ownerReferences": owners or None, "annotations": marks}})
