"""Predicts what draining some nodes would do, and what data is lost if the nodes are then removed."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Literal

import msgspec

from reconciler.controllers import eviction
from reconciler.controllers.garbage import claims_going_with
from reconciler.model import kinds
from reconciler.model.budget import DISRUPTION, Budget
from reconciler.model.meta import Ref, Selector
from reconciler.model.node import Node
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Volume
from reconciler.planner.claims.local_volumes import Placements, is_node_local
from reconciler.planner.plan import Refusal
from reconciler.planner.previews.losses import DeletedClaim, destroyed_bytes, loss_of

_BUDGETS = (kinds.DISRUPTION_BUDGET, kinds.UNAVAILABLE_BUDGET)
_NEEDED = (kinds.CLAIM, kinds.VOLUME, kinds.POD, kinds.NODE)
READS = (*_NEEDED, *kinds.WORKLOADS, *_BUDGETS, kinds.NAMESPACE)

# Worst first. A `stranded` pod's replacement cannot be scheduled, and a `gone` pod gets no replacement.
PodFate = Literal["stranded", "gone", "moves", "stays"]
_ORDER: tuple[PodFate, ...] = ("stranded", "gone", "moves", "stays")


class DrainedPod(msgspec.Struct, frozen=True):
    # NAMESPACE/NAME
    pod: str
    node: str
    fate: PodFate
    reason: str


class LocalVolume(msgspec.Struct, frozen=True):
    volume: str
    node: str
    # NAMESPACE/NAME, of the PVC that it has or had.
    claim: str
    bytes: int
    phase: str


class BudgetVerdict(msgspec.Struct, frozen=True):
    budget: Ref
    # Whether the budget blocks the drain. If not, it only slows the drain down.
    blocks: bool
    reason: str


class Drain(msgspec.Struct, frozen=True):
    nodes: tuple[str, ...]
    summary: str
    stranded_pods: tuple[str, ...]
    deleted_claims: tuple[str, ...]
    blocking_budgets: tuple[str, ...]
    # The bytes that the drain destroys, and the bytes that are lost if the nodes are then removed.
    destroyed_bytes: int
    local_bytes: int
    pods: tuple[DrainedPod, ...]
    claims: tuple[DeletedClaim, ...]
    # The PVs whose data survives the drain, but not the removal of the nodes.
    local_volumes: tuple[LocalVolume, ...]
    budgets: tuple[BudgetVerdict, ...]
    warnings: tuple[str, ...]


def matching(snapshot: Snapshot, selector: Selector) -> list[Node]:
    return [node for node in snapshot.all(Node) if selector.matches(node.metadata.labels)]


def preview(snapshot: Snapshot, policy: Policy, nodes: Collection[Node]) -> Drain:
    if gaps := snapshot.gaps(_NEEDED):
        raise Refusal("read-incomplete", *(f"{gap}." for gap in gaps))
    pool = _Pool(snapshot, policy, nodes)
    pods = {pod.uid: pod for name in pool.names for pod in snapshot.pods_on(name)}
    evicted = [pod for pod in pods.values() if not eviction.stays_on_node(pod)]
    going = claims_going_with(snapshot, evicted)
    deleted = {claim.uid for claim in going}
    fates = {
        uid: DrainedPod(f"{pod.namespace}/{pod.name}", pod.spec.node_name, *pool.fate(pod, deleted))
        for uid, pod in pods.items()
    }
    losses = [loss_of(snapshot, claim) for claim in going]
    local = list(pool.local_volumes({loss.volume for loss in losses if loss.data == "destroyed"}))
    budgets = sorted(_budgets(snapshot, evicted, fates), key=lambda each: (not each.blocks, each.budget))
    ordered = sorted(fates.values(), key=lambda each: (_ORDER.index(each.fate), each.pod))
    drain = Drain(
        nodes=tuple(sorted(pool.names)),
        summary="",
        stranded_pods=tuple(each.pod for each in ordered if each.fate == "stranded"),
        deleted_claims=tuple(loss.claim for loss in losses),
        blocking_budgets=tuple(f"{b.budget.namespace}/{b.budget.name}" for b in budgets if b.blocks),
        destroyed_bytes=destroyed_bytes(losses),
        local_bytes=sum(volume.bytes for volume in local),
        pods=tuple(ordered),
        claims=tuple(losses),
        local_volumes=tuple(local),
        budgets=tuple(budgets),
        warnings=tuple(_warnings(snapshot, pool)),
    )
    return msgspec.structs.replace(drain, summary=_summary(drain, len(evicted)))


class _Pool:
    def __init__(self, snapshot: Snapshot, policy: Policy, nodes: Collection[Node]) -> None:
        self._snapshot, self._policy = snapshot, policy
        self._placements = Placements(snapshot, policy)
        self.names = {node.name for node in nodes}
        others = (node for node in snapshot.all(Node) if node.name not in self.names)
        self.left = [node for node in others if node.ready and not node.spec.unschedulable]

    def fate(self, pod: Pod, deleted: set[str]) -> tuple[PodFate, str]:
        if eviction.stays_on_node(pod):
            return "stays", "A drain leaves DaemonSet and static pods."
        if pod.finished:
            return "gone", "The pod has finished."
        if pod.controller is None:
            return "gone", "No controller would replace this pod, so a drain needs --force."
        claims = self._snapshot.claims_of(pod)
        for claim in claims:
            volume = self._snapshot.volume_of(claim)
            if volume and claim.uid not in deleted and not self._reachable_afterwards(volume):
                where = (
                    "local to the node"
                    if is_node_local(volume, self._policy)
                    else "not reachable from any other node"
                )
                return "stranded", f"The replacement pod stays Pending: the PV of {claim.name} is {where}."
        if pod.deleting:
            return "gone", "The pod is already terminating, and a drain waits for it to end."
        if lost := [claim.name for claim in claims if claim.uid in deleted]:
            return "moves", f"The replacement pod starts without the data of {listed(lost)}."
        return "moves", f"{pod.controller.kind} {pod.controller.name} replaces this pod."

    def _reachable_afterwards(self, volume: Volume) -> bool:
        """Return whether a remaining node matches the PV's affinity, which applies whatever the driver."""
        affinity = volume.spec.node_affinity
        if not (affinity and affinity.required):
            return True
        placement = self._placements.of(volume)
        candidates = [n for n in placement.nodes if n.name not in self.names] if placement else self.left
        return any(
            term.match_expressions and all(r.matches(node.metadata.labels) for r in term.match_expressions)
            for node in candidates
            for term in affinity.required.node_selector_terms
        )

    def local_volumes(self, destroyed: set[str]) -> Iterator[LocalVolume]:
        for volume in self._snapshot.all(Volume):
            held = volume.spec.claim_ref
            if held and volume.name not in destroyed and is_node_local(volume, self._policy):
                homes = self._homes(volume)
                if homes and self.names.issuperset(homes):
                    claim = f"{held.namespace}/{held.name}"
                    yield LocalVolume(volume.name, homes[0], claim, volume.size, volume.status.phase)

    def _homes(self, volume: Volume) -> list[str]:
        """Return the nodes with the PV's data. For a hostPath PV with no affinity, use its pods' nodes."""
        if placement := self._placements.of(volume):
            return [node.name for node in placement.nodes]
        claim = self._snapshot.claim_of(volume)
        pods = self._snapshot.pods_using(claim) if claim else []
        return [pod.spec.node_name for pod in pods if pod.spec.node_name]


def _budgets(snapshot: Snapshot, evicted: list[Pod], fates: dict[str, DrainedPod]) -> Iterator[BudgetVerdict]:
    by_namespace = grouped(snapshot.all(Budget), lambda budget: (budget.namespace,))
    covered: dict[Ref, list[Pod]] = defaultdict(list)
    shared: dict[Ref, list[str]] = defaultdict(list)
    for pod in evicted:
        asked = list(eviction.budgets_asked(snapshot, by_namespace.get(pod.namespace, []), pod))
        built_in = [budget for budget in asked if budget.kind == DISRUPTION]
        for budget in asked:
            covered[budget.ref].append(pod)
        for budget in built_in if len(built_in) > 1 else ():
            shared[budget.ref].append(pod.name)
    for budget in snapshot.all(Budget):
        if names := shared.get(budget.ref):
            why = f"Another budget also covers {listed(names)}, and the API server evicts no such pod."
            yield BudgetVerdict(budget.ref, True, why)
        elif verdict := _verdict(budget, covered.get(budget.ref, []), fates):
            yield verdict


def _verdict(budget: Budget, pods: list[Pod], fates: dict[str, DrainedPod]) -> BudgetVerdict | None:
    ready = [pod for pod in pods if pod.ready]
    if len(ready) <= budget.allowed:
        if budget.guards_unready and (unready := [pod.name for pod in pods if not pod.ready]):
            why = (
                "The budget has too few healthy pods, so it refuses to evict even the unready "
                f"{listed(unready)}."
            )
            return BudgetVerdict(budget.ref, True, why)
        return None
    lead = (
        f"The budget covers {count(len(ready), 'ready pod')} here and allows "
        f"{count(budget.allowed, 'disruption')}"
    )
    if not budget.allowed:
        return BudgetVerdict(budget.ref, True, f"{lead}.")
    # A pod that does not come back uses up one allowed disruption for good, and may be evicted first.
    lasting = sum(fates[pod.uid].fate != "moves" for pod in ready)
    if lasting >= budget.allowed:
        return BudgetVerdict(
            budget.ref, True, f"{lead}, but pods that cannot come back would use up that allowance."
        )
    return BudgetVerdict(budget.ref, False, f"{lead}, so the drain waits for replacements.")


def _warnings(snapshot: Snapshot, pool: _Pool) -> Iterator[str]:
    for gap in snapshot.gaps((*kinds.WORKLOADS, *_BUDGETS)):
        yield f"{gap}, so this preview may be incomplete."
    if not pool.left:
        yield "No other node is Ready and schedulable, so no pod comes back until one is added."


def _summary(drain: Drain, evicted: int) -> str:
    text = f"A drain evicts {count(evicted, 'pod')}"
    text += f", of which {len(drain.stranded_pods):,} cannot come back." if drain.stranded_pods else "."
    if drain.claims:
        unread = any(loss.data == "unknown" for loss in drain.claims)
        data = f"{format_bytes(drain.destroyed_bytes)} of data" if drain.destroyed_bytes else "no data"
        ending = ", some of whose PVs were not read" if unread else f" and destroys {data}"
        text += f" The drain deletes {count(len(drain.claims), 'PVC')}{ending}."
    if drain.blocking_budgets:
        text += f" The drain is blocked by {count(len(drain.blocking_budgets), 'disruption budget')}."
    if drain.local_volumes:
        nodes = "the node" if len(drain.nodes) == 1 else "the nodes"
        size, volumes = format_bytes(drain.local_bytes), count(len(drain.local_volumes), "local PV")
        text += f" Removing {nodes} loses {size} on {volumes}."
    return text
