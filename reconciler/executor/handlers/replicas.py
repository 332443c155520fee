"""The handler that deletes a replica's PVCs and pod, when its disks are on a fenced node."""

from reconciler import steps
from reconciler.executor.handler import Handler
from reconciler.executor.handlers.nodes import lease_is_renewed
from reconciler.executor.handlers.volumes import retained_for
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.node import Node
from reconciler.model.phrases import listed
from reconciler.model.pod import Pod
from reconciler.model.storage import Claim, Volume


class ReleaseReplica(Handler[steps.ReleaseReplica]):
    """Deletes the PVCs before the pod, so that the set does not give them to its next pod.

    Pod garbage collection may remove the pod sooner. The set's next pod then waits for a PVC that is gone,
    and is deleted too.
    """

    def observe(self) -> str | None:
        claims = self._claims()
        intact = [live for live in claims if not live.object.deleting]
        # A write took effect although its reply was lost. It has changed the finding, so a recheck would now
        # fail. Mark it as accepted, so that the remaining writes follow.
        self.record.accepted |= self.record.wrote and len(intact) < len(self.step.claims)
        if intact:
            return None
        if pod := self._pod_on_node():
            if pod.object.deleting and pod.object.metadata.finalizers:
                raise Waiting(
                    f"{pod.object.ref} waits on finalizers: {listed(pod.object.metadata.finalizers)}."
                )
            return None
        if claims:
            held = claims[0].object
            raise Waiting(f"{held.ref} waits on finalizers: {listed(held.metadata.finalizers)}.")
        return None if self._stranded() else "Its PVCs are gone, and no pod waits for them."

    def act(self) -> None:
        if intact := [live for live in self._claims() if not live.object.deleting]:
            # Once one PVC is deleted, the rest follow even if the node is back. A replica with only some of
            # its PVCs would start on half of its data.
            if not self.record.accepted:
                self._require_dead()
            for live in intact:
                self._guard(live.object)
            self.client.delete(intact[0], propagationPolicy="Orphan")
        elif pod := self._pod_on_node():
            self._require_dead()
            self.client.delete(pod, gracePeriodSeconds=0)
        elif stranded := self._stranded():
            pod = self.client.get(stranded[0].ref, Pod)
            if pod and not pod.object.spec.node_name:
                self.client.delete(pod)

    def left_behind(self) -> str | None:
        if not self.record.wrote:
            return None
        certainty = "have" if self.record.state == "done" else "may have"
        return (
            f"The PVCs of {self.step.name} {certainty} been deleted: {listed(self.step.claims)}. "
            "Their PVs are retained, and can be restored from quarantine."
        )

    def _claims(self) -> list[Live[Claim]]:
        return [live for ref in self.step.claims if (live := self.client.get(ref, Claim))]

    def _pod_on_node(self) -> Live[Pod] | None:
        live = self.client.get(self.step.pod, Pod) if self.step.pod else None
        return live if live and live.object.spec.node_name == self.step.node.name else None

    def _is_waiting_member(self, pod: Pod) -> bool:
        return pod.owned_by(self.step.target.uid) and not pod.spec.node_name

    def _stranded(self) -> list[Pod]:
        """Return the set's unscheduled pods that wait for one of the deleted PVCs.

        The pods are read before the PVCs, because a set creates a pod's PVCs before the pod.
        """
        namespace = self.step.target.namespace
        waiting = [pod for pod in self.pods_in(namespace) if pod.active and self._is_waiting_member(pod)]
        present = self.client.list(kinds.CLAIM, Claim, namespace) if waiting else []
        missing = {ref.name for ref in self.step.claims} - {claim.name for claim in present}
        return [pod for pod in waiting if not missing.isdisjoint(pod.claim_names)]

    def _require_dead(self) -> None:
        name = self.step.node.name
        live = self.client.named(self.step.node, Node)
        if live and (live.object.ready or not live.object.out_of_service):
            raise Blocked(f"Node {name} is back, or no longer out of service, so the plan stops here.")
        if lease_is_renewed(self.client.connection, name):
            raise Blocked(f"Node {name} is renewing its Lease again, so the plan stops here.")

    def _guard(self, claim: Claim) -> None:
        ref = self.step.volumes[self.step.claims.index(claim.ref)]
        volume = self.require(ref, Volume).object
        self.require_unmarked(claim)
        self.require_unmarked(volume)
        if volume.deleting or not retained_for(volume, claim.ref):
            raise Blocked(f"{ref} is no longer retained, so its PVC is not deleted.")
        for pod in self.pods_naming(claim.ref):
            planned = pod.ref == self.step.pod and pod.spec.node_name == self.step.node.name
            if not (planned or self._is_waiting_member(pod)):
                raise Blocked(f"{pod.ref} now uses {claim.ref}.")
