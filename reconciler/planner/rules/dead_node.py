"""Reports a node that is down and blocks replicas or storage. Findings that it causes are grouped under it.

To fence a node is to give it Kubernetes' out-of-service taint, so that its pods and disks are released.
"""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.node import Node
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.planner import retention
from reconciler.planner.claims.disks import unretainable
from reconciler.planner.evidence import node_link, node_state
from reconciler.planner.finding import Finding, Impact, Remedy
from reconciler.planner.plan import Intent
from reconciler.planner.remedies import fences
from reconciler.planner.remedies.replicas import LocalReplicas, Replica
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.rules.stuck_pod import is_overdue
from reconciler.planner.traits import Traits

NAME = "dead-node"
FENCE_ONLY = Remedy(
    "fence-only",
    "Fence the node (mark it out of service), and let replicas with local PVs wait for the machine.",
    keeps="The PVCs and data of those replicas. Their pods stay Pending until the node is back.",
    loses=fences.FENCE_LOSES,
)
REPLACE = Remedy(
    "replace-replicas",
    "Move the replicas that have PVs on this node's disks to other nodes.",
    keeps="The replicas' PVs, in quarantine, in case the machine comes back.",
    loses="Those replicas start with empty storage.",
)


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    down = [node for node in snapshot.all(Node) if not node.ready]
    if not down:
        return
    local = LocalReplicas(snapshot, policy)
    for node in down:
        evicted = fences.evicted_by_fence(snapshot, node)
        replicas = local.on(node, evicted)
        # Once the node is out of service, Kubernetes removes these pods by itself.
        pinned = [p for p in evicted if _needs_a_fence(p) and not policy.excludes(p.namespace)]
        if replicas or (pinned and not node.out_of_service):
            yield _finding(snapshot, policy, now, node, pinned, replicas)


def _needs_a_fence(pod: Pod) -> bool:
    """Return whether the pod is unfinished and has a PVC or a StatefulSet's fixed name.

    Kubernetes replaces any other pod by itself, once the pod's toleration of the dead node has run out.
    """
    return not pod.finished and (_has_fixed_name(pod) or bool(pod.claim_names))


def _has_fixed_name(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind == "StatefulSet"


def _finding(
    snapshot: Snapshot, policy: Policy, now: datetime, node: Node, pinned: list[Pod], replicas: list[Replica]
) -> Finding:
    free = [replica for replica in replicas if not replica.obstacles]
    if node.out_of_service:
        remedies = [REPLACE] if free else []
    else:
        remedies = [fences.fence_remedy(node), *([FENCE_ONLY] if free else [])]
    withheld = [f"{each} is not replaced. {' '.join(each.obstacles)}" for each in replicas if each.obstacles]
    going = fences.claims_going_with_fence(snapshot, node)
    if placeholders := [reason for claim in going for reason in unretainable(snapshot.volume_of(claim))]:
        remedies, withheld = [], [*withheld, *placeholders]
    local = {replica.pod.uid for replica in replicas if replica.pod}
    others = [f"{pod.namespace}/{pod.name}" for pod in pinned if pod.uid not in local]
    # Each blocked replica is counted once: `stuck-pod` counts a pod that is overdue to terminate, and
    # `lost-volume` counts one that is Pending.
    irreplaceable = (pod for pod in pinned if pod.uid in local or _has_fixed_name(pod))
    blocked = sum(not is_overdue(pod, policy, now) for pod in irreplaceable)
    running = sum(not replica.spare for replica in replicas)
    held = [
        *([f"{count(running, 'replica')} with local PVs"] if running else []),
        *([f"{count(len(others), 'pod')} with a PVC or in a StatefulSet"] if others else []),
    ]
    return Finding(
        rule=NAME,
        object=node.ref,
        summary=f"Node {node.name} is {node_state(node)}, which blocks {' and '.join(held)}.",
        evidence=(
            *(
                f"{each} has {format_bytes(sum(claim.size for claim in each.claims))} on this node's disks: "
                f"{listed(claim.name for claim in each.claims)}."
                for each in replicas
            ),
            *(
                [
                    "These pods may be unable to start elsewhere until the node is fenced: "
                    f"{listed(others, 20)}."
                ]
                if others
                else []
            ),
        ),
        remedies=tuple(remedies),
        withheld=tuple(withheld),
        impact=Impact(blocked_replicas=blocked),
        chain=(node_link(node.name, node),),
        node=node.name,
    )


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    node = snapshot.nodes[request.target.name]
    return fences.plan_fence(snapshot, policy, node, replace=request.remedy != FENCE_ONLY.name)


RULE = Rule(
    NAME,
    title="Dead node",
    icon="node",
    category=Category.PRESSING,
    reads=(*retention.READS, kinds.NODE),
    find=find,
    plan=plan,
    blind_without=(kinds.POD,),
    remedies={
        "fence": fences.FENCE_TRAITS,
        FENCE_ONLY.name: fences.FENCE_TRAITS,
        REPLACE.name: Traits(cluster_wide=True, recovers_node=True, urgent=True),
    },
)
