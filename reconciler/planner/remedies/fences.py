"""Declaring a node out of service, and lifting that when the node returns."""

from reconciler.controllers.garbage import claims_going_with
from reconciler.model.node import OUT_OF_SERVICE_TAINT, OUT_OF_SERVICE_VALUE, Node
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.planner.effects import deletions, fate_of, removals
from reconciler.planner.evidence import node_state
from reconciler.planner.finding import Remedy
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.request import Unfence
from reconciler.steps import FenceNode, UnfenceNode


def evicted_by_fence(snapshot: Snapshot, node: Node) -> list[Pod]:
    """The taint evicts what does not tolerate it for good, and pod GC removes whatever is terminating."""
    return [pod for pod in snapshot.pods_on(node.name) if pod.deleting or not _tolerates_fence(pod)]


def _tolerates_fence(pod: Pod) -> bool:
    # The taint manager goes by the first toleration that matches.
    for toleration in pod.spec.tolerations:
        if (
            toleration.effect in ("", "NoExecute")
            and toleration.key in ("", OUT_OF_SERVICE_TAINT)
            and (toleration.operator == "Exists" or toleration.value == OUT_OF_SERVICE_VALUE)
        ):
            return toleration.toleration_seconds is None
    return False


def fence_remedy(node: Node) -> Remedy:
    """It names no other pod or claim: whoever sees the finding may see only its namespace."""
    return Remedy(
        "fence",
        f"Attest that the machine {node.name} is off, and taint it out of service.",
        keeps="Every volume. Those whose claims go with their pods are put in quarantine first.",
        loses="Its pods, in every namespace. If the machine still runs, a volume may get two writers.",
    )


def plan_fence(snapshot: Snapshot, node: Node) -> Intent:
    evicted = evicted_by_fence(snapshot, node)
    going = claims_going_with(snapshot, evicted)
    removed = removals(snapshot, evicted)
    present = tuple(pod.ref for pod in snapshot.pods_on(node.name))
    notes = [
        f"Node {node.name} is {node_state(node)}. Approve only if you know that the machine is off: "
        "its volumes are detached at once.",
        "When the node is Ready again, a plan to lift the taint is proposed.",
    ]
    if bare := [f"{pod.namespace}/{pod.name}" for pod in evicted if pod.active and not pod.controller]:
        notes.append(f"No controller will make these pods again: {listed(bare)}.")
    return Intent(
        f"Taints {node.name} out of service, which removes {count(len(removed), 'pod')}.{fate_of(going)}",
        [FenceNode(target=node.ref, pods=present, recheck=True)],
        (Effect(Change.NODE_FENCED, node.ref), *removed, *deletions(snapshot, going)),
        notes,
    )


def returned_nodes(snapshot: Snapshot) -> list[Node]:
    """The nodes that Fleetkeeper fenced and that are Ready again."""
    return [node for node in snapshot.all(Node) if not _reasons_to_stay_fenced(node)]


def _reasons_to_stay_fenced(node: Node) -> list[str]:
    if not node.out_of_service:
        return [f"Node {node.name} is not fenced."]
    if not node.fenced_by_fleetkeeper:
        return [f"Someone else tainted node {node.name} out of service, so it is theirs to lift."]
    return [] if node.ready else [f"Node {node.name} is not Ready yet."]


def plan_unfence(snapshot: Snapshot, request: Unfence) -> Intent:
    node = snapshot.nodes[request.target.name]
    if reasons := _reasons_to_stay_fenced(node):
        raise Refusal(*reasons)
    return Intent(
        f"Lifts the out-of-service taint from node {node.name}, so that it takes pods again.",
        (UnfenceNode(target=node.ref),),
        (Effect(Change.NODE_UNFENCED, node.ref),),
    )
