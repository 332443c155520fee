"""Nodes."""

from reconciler.model.meta import Condition, Object, Ref, Wire

HOSTNAME_LABEL = "kubernetes.io/hostname"
NODE_LEASE_NAMESPACE = "kube-node-lease"
OUT_OF_SERVICE_TAINT = "node.kubernetes.io/out-of-service"
OUT_OF_SERVICE_VALUE = "nodeshutdown"
# The ID of the plan that set the taint. Fleetkeeper offers to remove only taints that it set.
FENCED_ANNOTATION = "fleetkeeper.io/fenced-by"
# That taint's timeAdded, which identifies it. The annotations stay if the taint is removed with kubectl.
FENCED_AT_ANNOTATION = "fleetkeeper.io/fenced-at"


class Taint(Wire, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""
    time_added: str | None = None


class NodeSpec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Wire, frozen=True):
    conditions: tuple[Condition, ...] = ()


class Node(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ref(self) -> Ref:
        return self.ref_as("v1", "Node")

    @property
    def ready_condition(self) -> Condition | None:
        for condition in self.status.conditions:
            if condition.type == "Ready":
                return condition
        return None

    @property
    def ready(self) -> bool:
        condition = self.ready_condition
        return condition is not None and condition.status == "True"

    @property
    def out_of_service(self) -> bool:
        return any(taint.key == OUT_OF_SERVICE_TAINT for taint in self.spec.taints)

    @property
    def fenced_by_fleetkeeper(self) -> bool:
        notes = self.metadata.annotations
        added = {taint.time_added for taint in self.spec.taints if taint.key == OUT_OF_SERVICE_TAINT}
        return FENCED_ANNOTATION in notes and added == {notes.get(FENCED_AT_ANNOTATION)}
