"""Plans fencing a dead node and replacing its local replicas, and unfencing the node when it returns.

To fence a node is to give it Kubernetes' out-of-service taint. Kubernetes then removes the node's pods and
detaches its PVs without waiting for the kubelet, which is safe only if the machine really is off.
"""

from reconciler.controllers.garbage import claims_going_with
from reconciler.model.node import OUT_OF_SERVICE_TAINT, OUT_OF_SERVICE_VALUE, Node
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.effects import deletions, fate_of, removals, removals_after
from reconciler.planner.evidence import node_state
from reconciler.planner.finding import Remedy
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.remedies.release import without_peers
from reconciler.planner.remedies.replicas import LocalReplicas, notes_on, replacing
from reconciler.planner.request import Unfence
from reconciler.planner.traits import Traits
from reconciler.steps import FenceNode, Step, UnfenceNode

FENCE_TRAITS = Traits(cluster_wide=True, attestation="the machine is off", recovers_node=True, urgent=True)
FENCE_LOSES = (
    "The node's pods, in every namespace. If the machine is still running, two pods may write to the same PV."
)


def evicted_by_fence(snapshot: Snapshot, node: Node) -> list[Pod]:
    """Return the pods that the out-of-service taint would remove from the node.

    Those are the pods that do not tolerate the taint for ever, and the pods that are already Terminating.
    """
    return [pod for pod in snapshot.pods_on(node.name) if pod.deleting or not _tolerates_fence(pod)]


def _tolerates_fence(pod: Pod) -> bool:
    # Kubernetes uses the first toleration that matches.
    for toleration in pod.spec.tolerations:
        if (
            toleration.effect in ("", "NoExecute")
            and toleration.key in ("", OUT_OF_SERVICE_TAINT)
            and (toleration.operator == "Exists" or toleration.value == OUT_OF_SERVICE_VALUE)
        ):
            return toleration.toleration_seconds is None
    return False


def claims_going_with_fence(snapshot: Snapshot, node: Node) -> list[Claim]:
    return claims_going_with(snapshot, evicted_by_fence(snapshot, node))


def fence_remedy(node: Node) -> Remedy:
    """Return the remedy that fences the node.

    Its text names no pod or PVC, because the reader of the finding may have access to one namespace only.
    """
    return Remedy(
        "fence",
        f"Confirm that the machine {node.name} is off, taint the node out of service, and replace any "
        "replicas whose PVs are on its disks.",
        keeps="Every PV. A PV whose PVC is deleted goes into quarantine.",
        loses=f"{FENCE_LOSES} A replica with a local PV starts with empty storage.",
    )


def plan_fence(snapshot: Snapshot, policy: Policy, node: Node, *, replace: bool = True) -> Intent:
    """Plan the fence and, with `replace`, the replacement of replicas that have local PVs on the node.

    If the node is already out of service, only the replicas are replaced.
    """
    evicted = evicted_by_fence(snapshot, node)
    replicas = LocalReplicas(snapshot, policy).on(node, evicted) if replace else []
    free = [replica for replica in replicas if not replica.obstacles]
    own = [replica.pod for replica in free if replica.pod]
    waiting = [pod for pod in own if not pod.spec.node_name]
    leaving = [pod for pod in own if pod.spec.node_name] if node.out_of_service else evicted
    lost = [claim for replica in free for claim in replica.claims]
    going = list({c.uid: c for c in (*lost, *claims_going_with(snapshot, [*leaving, *waiting]))}.values())
    removed = removals(snapshot, leaving)

    steps: list[Step] = replacing(snapshot, node, replicas, recheck=node.out_of_service)
    effects = [
        *removed,
        *(Effect(Change.POD_REPLACED, pod.ref) for pod in waiting),
        *removals_after(snapshot, waiting),
        *deletions(snapshot, going),
    ]
    notes = list(notes_on(replicas))
    warnings = list(without_peers(snapshot, (replica.workload for replica in free)))
    names = [str(replica) for replica in free if not replica.spare]
    summary = f"Replaces {count(len(names), 'replica')} ({listed(names)}) with empty storage."
    if node.out_of_service:
        return Intent(f"{summary}{fate_of(going)}", steps, effects, notes, warnings=warnings)

    if bare := [f"{pod.namespace}/{pod.name}" for pod in evicted if pod.active and not pod.controller]:
        warnings.append(f"No controller will recreate these pods: {listed(bare)}.")
    present = tuple(pod.ref for pod in snapshot.pods_on(node.name))
    return Intent(
        f"Taints {node.name} out of service, which removes {count(len(removed), 'pod')}."
        f"{f' {summary}' if names else ''}{fate_of(going)}",
        [FenceNode(target=node.ref, pods=present, recheck=True), *steps],
        (Effect(Change.NODE_FENCED, node.ref), *effects),
        (
            f"Node {node.name} is {node_state(node)}. Approve only if you know that the machine is off, "
            "because the node's PVs are detached at once.",
            "When the node is Ready again, Fleetkeeper proposes a plan to remove the taint.",
            *notes,
        ),
        warnings=warnings,
    )


def returned_nodes(snapshot: Snapshot) -> list[Node]:
    """Return the nodes that Fleetkeeper fenced and that are Ready again."""
    return [node for node in snapshot.all(Node) if not _reasons_to_stay_fenced(node)]


def _reasons_to_stay_fenced(node: Node) -> list[str]:
    if not node.out_of_service:
        return [f"Node {node.name} is not fenced."]
    if not node.fenced_by_fleetkeeper:
        return [
            f"Someone else tainted node {node.name} out of service, so Fleetkeeper leaves the taint for "
            "them to remove."
        ]
    return [] if node.ready else [f"Node {node.name} is not Ready yet."]


def plan_unfence(snapshot: Snapshot, request: Unfence) -> Intent:
    node = snapshot.nodes[request.target.name]
    if reasons := _reasons_to_stay_fenced(node):
        raise Refusal("node-must-stay-fenced", *reasons)
    return Intent(
        f"Removes the out-of-service taint from node {node.name}, so that pods can run there again.",
        (UnfenceNode(target=node.ref),),
        (Effect(Change.NODE_UNFENCED, node.ref),),
    )
