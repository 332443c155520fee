"""Handlers that give a CloneSet its earlier PVCs back, and wait for it to create pods on them."""

from collections.abc import Iterable, Sequence
from typing import Any

from reconciler import steps
from reconciler.executor.client import Write
from reconciler.executor.handler import Handler
from reconciler.executor.handlers.restore.base import AGAIN, InWaves
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.restoring import REUSE_ANNOTATION
from reconciler.model.storage import Claim
from reconciler.model.wire.cloneset import reuse_fields
from reconciler.model.workload import NUDGE_ANNOTATION, Workload
from reconciler.planner.requests.restore.clonesets import instance_of


def _setting_reuse(clone_set: Live[Workload], plan_id: str | None) -> Write:
    """Return the patch that turns PVC reuse on for this plan, or off again if `plan_id` is None.

    The patch creates no new revision.
    """
    spec = reuse_fields(clone_set.object.ref, reuse=plan_id is not None)
    return Write.patch(clone_set, {"metadata": {"annotations": {REUSE_ANNOTATION: plan_id}}, "spec": spec})


def _absent_ids(takeover: steps.Takeover, clone_set: Workload, pods: Iterable[Pod]) -> list[str]:
    """Return the earlier instance IDs that still have no pod.

    Raise Blocked if the set will never use them.
    """
    active = {instance_of(pod): pod for pod in pods if pod.active and pod.owned_by(clone_set.uid)}
    absent = [each for each in takeover.earlier_ids if each not in active]
    if not absent or len(active) < (clone_set.replicas or 0):
        return absent
    if strays := active.keys() - {*takeover.earlier_ids, *takeover.staying_ids}:
        names = listed(sorted(active[each].name for each in strays))
        raise Blocked(f"{clone_set.ref} has made {names} on new PVCs in place of an earlier pod. {AGAIN}")
    # The set has been scaled down meanwhile, so it needs no more pods.
    return []


def require_no_strays(handler: Handler[Any], takeovers: Sequence[steps.Takeover]) -> None:
    pods = handler.pods_in(takeovers[0].clone_set.namespace) if takeovers else []
    for takeover in takeovers:
        _absent_ids(takeover, handler.require(takeover.clone_set, Workload).object, pods)


class AttachClaims(InWaves[steps.AttachClaims]):
    """Makes the CloneSet the owner of its earlier PVCs.

    All of them exist by this step. That matters, since a set that owns only some of a pod's PVCs cannot
    create that pod.
    """

    def due(self) -> Sequence[Write] | str:
        live = self.require(self.step.target, Workload)
        clone_set = live.object
        turned_on = REUSE_ANNOTATION in clone_set.metadata.annotations
        if clone_set.deleting:
            raise Blocked(f"{self.step.target} is being deleted.")
        if not clone_set.reuses_claims:
            if not self.step.turns_reuse_on or (turned_on and self.record.accepted):
                raise Blocked(f"Something has turned PVC reuse off in {self.step.target}.")
            return [_setting_reuse(live, self.context.plan_id)]
        # Until the controller has seen that reuse is on, it deletes each of its PVCs that has no pod.
        if turned_on and not clone_set.caught_up:
            raise Waiting(f"The controller has not caught up with {self.step.target}.")
        claims = self.client.each_named(self.step.claims, Claim)
        writes = []
        for ref in self.step.claims:
            claim = claims.get(ref.name)
            if claim is None or claim.object.deleting:
                raise Blocked(f"Something has deleted {ref} again, so its PV stays retained.")
            if not claim.object.owned_by(clone_set.uid):
                owners = [*claim.manifest["metadata"].get("ownerReferences", []), self.step.owner_reference]
                writes.append(Write.patch(claim, {"metadata": {"ownerReferences": owners}}))
        return writes or f"The set owns {count(len(claims), 'earlier PVC')}."

    def left_behind(self) -> str | None:
        records = zip(self.context.plan.steps, self.context.progress.steps, strict=True)
        undone = any(
            isinstance(step, steps.AwaitInstances)
            and step.target == self.step.target
            and each.state == "done"
            for step, each in records
        )
        if undone or not (self.step.turns_reuse_on and self.record.wrote):
            return None
        return f"PVC reuse may still be on in {self.step.target}, so that it keeps the earlier PVCs. {AGAIN}"


class AwaitInstances(InWaves[steps.AwaitInstances]):
    # With `scaleStrategy.maxUnavailable`, the set makes a pod only once those before it are available.
    deadline_seconds = 1800

    def due(self) -> Sequence[Write] | str:
        live = self.require(self.step.target, Workload)
        clone_set, plan_id = live.object, self.context.plan_id
        if absent := _absent_ids(self.step.takeover, clone_set, self.pods_in(clone_set.namespace)):
            if clone_set.metadata.annotations.get(NUDGE_ANNOTATION) != plan_id:
                return [Write.patch(live, {"metadata": {"annotations": {NUDGE_ANNOTATION: plan_id}}})]
            names = listed(f"{clone_set.name}-{each}" for each in absent)
            raise Waiting(f"{self.step.target} has yet to make {names}.")
        if self.step.turns_reuse_off and REUSE_ANNOTATION in clone_set.metadata.annotations:
            return [_setting_reuse(live, None)]
        return "The CloneSet has recreated the pods of the restored PVCs."
