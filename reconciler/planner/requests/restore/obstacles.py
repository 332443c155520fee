"""Every reason why an application cannot be restored as asked."""

from collections.abc import Collection, Iterator

from reconciler.controllers.eviction import budgets_asked
from reconciler.controllers.ordinals import wants
from reconciler.model import kinds
from reconciler.model.budget import Budget
from reconciler.model.phrases import count, listed, titled
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes, whole
from reconciler.model.reasons import Reason
from reconciler.model.restoring import is_barred
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.claims import marks
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.wanted import foreign_finalizers, volume_obstacles
from reconciler.planner.requests.restore.applications import Applications
from reconciler.planner.requests.restore.clonesets import instance_of
from reconciler.planner.requests.restore.earlier import ONE_DELETION, Earlier, restored_from

# Their controllers make an evicted pod again, and it names the same PVCs.
_REMAKE_PODS = ("StatefulSet", "ReplicaSet", "DaemonSet", "ReplicationController", "CloneSet")


def against_node(placements: Placements, volume: Volume, name: str, *, stops_pods: bool) -> Iterator[Reason]:
    """A node that is merely down or cordoned counts only if pods that run would be stopped for it."""
    placement = placements.by_affinity(volume) if stops_pods else placements.of(volume)
    if placement is None or not placement.decidable:
        return
    where = f"The earlier PV of {name} is on node {placement.node_name}"
    usable = [node for node in placement.nodes if not node.out_of_service]
    if not placement.nodes:
        yield Reason("node-unusable", f"{where}, which is gone, so no pod could mount it.")
    elif not usable:
        yield Reason(
            "node-unusable", f"{where}, which is fenced, so no pod could mount it. Unfence it first."
        )
    elif stops_pods and not any(node.ready and not node.spec.unschedulable for node in usable):
        yield Reason("node-unusable", f"{where}, which is cordoned or down, so no pod could start on it.")


def against_name(applications: Applications, name: str) -> Iterator[Reason]:
    """Yield why a controller would trip over a PVC of that name, or delete it."""
    snapshot, namespace = applications.snapshot, applications.namespace
    pods = snapshot.pods_naming(namespace, name)
    for pod in pods:
        if name not in pod.spec.named_claims:
            yield Reason("name-taken", f"Pod {pod.name} needs the name {name} for its ephemeral volume.")
    for each in applications.sets(name):
        if pods and each.deletes_claims_when_scaled and not wants(each, name):
            yield Reason(
                "name-taken",
                f"{titled(each)} is removing pod {pods[0].name}, and would delete the PVC with it.",
            )


def against_parking(applications: Applications, name: str) -> Iterator[Reason]:
    """Yield why a CloneSet cannot have a PVC of that name beside it that is not its own."""
    suffix = name.rpartition("-")[2]
    siblings = applications.snapshot.claims_of_instance(applications.namespace, suffix)
    for each in applications.sets(name):
        if each.kind == "CloneSet" and any(c.owned_by(each.uid) and c.name != name for c in siblings):
            yield Reason(
                "name-taken", f"{titled(each)} still uses the id {suffix}, and would fail to make the PVC."
            )


def against_size(applications: Applications, name: str, volume: Volume) -> Iterator[Reason]:
    """The binder passes over a PV that is too small, even a reserved one, and has a new one made."""
    present = applications.claim(name)
    if present is None or volume.bound_to(present.uid):
        return
    asked = [
        template.size
        for workload in applications.use.sets_of(present)
        for template in workload.claim_specs
        if name.startswith(f"{template.name}-{workload.name}-")
    ]
    # Whoever declares the PVC may make it again before the restore does.
    if present.status.phase != "Bound" or marks.tracking_tools(present) or present.controller:
        asked.append(whole(present.spec.resources.requests.get("storage", 0)))
    if (most := max(asked, default=0)) > volume.size:
        yield Reason(
            "cannot-bind",
            f"{name} now asks for {format_bytes(most)}, and its earlier PV has {format_bytes(volume.size)}.",
        )


def against_mixture(applications: Applications, chosen: dict[str, Earlier]) -> Iterator[Reason]:
    """Yield each PVC that a pod would mount beside a restored one, with data of another time or with none."""
    first_of_pod: dict[str, Earlier] = {}
    for name, earlier in chosen.items():
        first = first_of_pod.setdefault(pod, earlier) if (pod := applications.pod_guess(earlier)) else earlier
        if first is not earlier and not applications.belong_together(first, earlier):
            yield Reason(
                "would-mix",
                f"By their names one pod mounts {first.name} and {name}, whose PV is from another deletion.",
            )
        for other in sorted({each for group in applications.mounted_with(name) for each in group} - {name}):
            if lack := _lack(applications, earlier, other, chosen.get(other)):
                yield Reason("would-mix", f"A pod mounts {name} together with {other}, {lack}.")


def _lack(applications: Applications, earlier: Earlier, name: str, chosen: Earlier | None) -> str:
    if chosen:
        return "" if applications.belong_together(earlier, chosen) else "whose PV is from another deletion"
    present = applications.claim(name)
    if present is None:
        # No pod starts without a PVC that it names, unless a set's template makes that.
        return "which would be made empty, as it has no earlier PV" if applications.sets(name) else ""
    time = restored_from(applications.snapshot.volume_of(present))
    if earlier.is_older_than(present) and not (time and abs(time - earlier.since) <= ONE_DELETION):
        return "which was made after the deletion and has no earlier PV from it"
    return ""


def against_swapping(snapshot: Snapshot, policy: Policy, claim: Claim) -> Iterator[Reason]:
    """Yield why this PVC must not be deleted to make room."""
    reasons = [*volume_obstacles(snapshot.volume_of(claim)), *foreign_finalizers(claim)]
    if policy.excludes(claim.namespace):
        reasons.append(
            f"The cluster's policy leaves out the namespace {claim.namespace}, so nothing is swapped."
        )
    if claim.deleting and not is_barred(claim):
        reasons.append(
            f"{claim.ref} is being deleted, so nothing could keep a pod from starting halfway through the "
            "restore. Restore once it has gone."
        )
    if not claim.deleting:
        reasons += marks.keep_marks(claim)
    reasons += [
        f"{claim.ref} belongs to pod {owner.name}, and a restored PVC would go with that pod."
        for owner in claim.metadata.owner_references
        if owner.kind == "Pod" and not is_barred(claim)
    ]
    yield from (Reason("cannot-swap", text) for text in reasons)


def against_evicting(snapshot: Snapshot, pod: Pod, outgoing: Collection[str]) -> Iterator[Reason]:
    """Yield why this pod would not stop, or not come back. `outgoing` has the UIDs of the PVCs that go."""
    owner, workload = pod.controller, snapshot.workload_of(pod)
    node = snapshot.nodes.get(pod.spec.node_name)
    by_operator = owner is not None and kinds.kind_of(owner.api_version, owner.kind) is None
    remade = by_operator or (workload is not None and workload.kind in _REMAKE_PODS and not workload.deleting)
    own = snapshot.claims_of_instance(pod.namespace, instance_of(pod))
    if not (pod.deleting or remade):
        text = f"Pod {pod.name} mounts a PVC that must go, and would not be made again. Delete that pod."
    elif not (node and node.ready):
        text = f"Pod {pod.name} is on a node that is not Ready, so it would never give up its PVCs."
    elif workload and workload.template.node_name:
        text = (
            f"{titled(workload)} sets nodeName, so its next pod would keep the deleted PVC from going. "
            "Scale it to zero first."
        )
    elif workload and not workload.reuses_claims and any(claim.uid not in outgoing for claim in own):
        text = (
            f"Pod {pod.name} would have to restart, and {titled(workload)} would delete its own PVCs with it."
        )
    else:
        return
    yield Reason("cannot-swap", text)


def against_budgets(snapshot: Snapshot, pods: Collection[Pod]) -> Iterator[Reason]:
    """No replica comes back until all have stopped, so a budget must allow all the evictions at once."""
    budgets = snapshot.all(Budget)
    asked: dict[str, tuple[Budget, list[Pod]]] = {}
    for pod in pods:
        for budget in budgets_asked(snapshot, budgets, pod):
            if pod.ready or budget.guards_unready:
                asked.setdefault(budget.uid, (budget, []))[1].append(pod)
    for budget, covered in asked.values():
        if len(covered) > budget.allowed:
            part = ", or restore one replica's PVCs at a time" if budget.allowed else ""
            names = listed(pod.name for pod in covered)
            yield Reason(
                "disruption-budget",
                f"The restore stops {count(len(covered), 'pod')} together ({names}), "
                f"and the disruption budget {budget.name} allows {budget.allowed:,}. "
                f"Relax that budget, or scale the workload to zero{part}.",
            )


def against_remaking(snapshot: Snapshot, outline: Volume) -> Iterator[Reason]:
    """Yield why a deleted PV must not be made again. Two PVs on one disk would let two pods write to it."""
    if others := snapshot.others_on_disk(outline):
        # Whoever reads this may see only the one namespace.
        other = others[0]
        name = f"PV {other.name}" if other.claim_namespace == outline.claim_namespace else "A PV elsewhere"
        deleted = " That PV was deleted too, so forget one of the two first." * other.object_deleted
        yield Reason(
            "disk-shared",
            f"{name} names the disk of the deleted PV {outline.name}, which is not made again.{deleted}",
        )
