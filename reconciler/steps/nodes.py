"""The steps that fence a node, free a replica from a fenced node, and unfence a node."""

import shlex

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.node import NODE_LEASE_NAMESPACE, OUT_OF_SERVICE_TAINT, OUT_OF_SERVICE_VALUE
from reconciler.model.permission import Permission
from reconciler.model.phrases import listed
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Attachment, Claim
from reconciler.steps import kubectl
from reconciler.steps.base import BaseStep, Disturbance
from reconciler.steps.claims import DeleteClaim
from reconciler.steps.pods import DeletePod

LEASE = kinds.Kind("coordination.k8s.io", "Lease", "leases")
_TAINT = Permission("patch", kinds.NODE, "fence a dead node and lift the fence")
_WATCH = Permission("get", LEASE, "refuse to fence a node that is alive", namespace=NODE_LEASE_NAMESPACE)


class FenceNode(BaseStep, frozen=True, tag="fence-node"):
    """Taint a node out of service, unless it is Ready, is renewing its Lease, or has gained a pod."""

    pods: tuple[Ref, ...]

    needs = (_TAINT, _WATCH)

    def describe(self) -> str:
        return f"Taint {self.target} out of service, unless its kubelet renews the node's Lease."

    def commands(self) -> list[str]:
        taint = f"{OUT_OF_SERVICE_TAINT}={OUT_OF_SERVICE_VALUE}:NoExecute"
        return [shlex.join(["kubectl", "taint", "nodes", self.target.name, taint])]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        # The taint detaches the node's PVs, and pods elsewhere may be waiting for those.
        attached = {
            a.spec.source.persistent_volume_name
            for a in snapshot.all(Attachment)
            if a.spec.node_name == self.target.name
        }
        claims = (claim for claim in snapshot.all(Claim) if claim.spec.volume_name in attached)
        waiting = [pod.ref for claim in claims for pod in snapshot.pods_using(claim) if not pod.ready]
        return Disturbance(removes=self.pods, unblocks=waiting)


class ReleaseReplica(BaseStep, frozen=True, tag="release-replica"):
    """Delete the PVCs that tie one of the target set's replicas to a fenced node, and then its pod."""

    node: Ref
    name: str
    # The replica's pod, on that node or waiting for it. If the set has since created another waiting pod,
    # that one is deleted instead.
    pod: Ref | None
    claims: tuple[Ref, ...]
    # The PV of each PVC, in the same order. All must already be retained.
    volumes: tuple[Ref, ...]

    needs = (*DeleteClaim.needs, *DeletePod.needs, _WATCH)

    def describe(self) -> str:
        return (
            f"Delete the PVC {listed(self.claims)} and then the pod {self.target.namespace}/{self.name}, "
            f"if {self.node.name} is still down."
        )

    def commands(self) -> list[str]:
        pod = Ref("Pod", self.target.namespace, self.name, "")
        return [
            *(kubectl.command("delete", claim, "--wait=false") for claim in self.claims),
            kubectl.command("delete", pod, "--force", "--grace-period=0", "--ignore-not-found"),
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(removes=[*self.claims, *filter(None, [self.pod])], unblocks=[self.target])


class UnfenceNode(BaseStep, frozen=True, tag="unfence-node"):
    """Remove the out-of-service taint from a node that is Ready again."""

    needs = (_TAINT,)

    def describe(self) -> str:
        return f"Remove the out-of-service taint from {self.target}."

    def commands(self) -> list[str]:
        return [shlex.join(["kubectl", "taint", "nodes", self.target.name, f"{OUT_OF_SERVICE_TAINT}-"])]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(unblocks=[pod.ref for pod in snapshot.pods_on("") if pod.active])
