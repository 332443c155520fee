"""Finds every reason why an application cannot be restored as asked."""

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

# These controllers recreate an evicted pod, and the new pod names the same PVCs.
_REMAKE_PODS = ("StatefulSet", "ReplicaSet", "DaemonSet", "ReplicationController", "CloneSet")


def against_node(placements: Placements, volume: Volume, name: str, *, stops_pods: bool) -> Iterator[Reason]:
    """Yield why no pod could use the PV on its node.

    A node that is only down or cordoned counts only if the restore would stop pods.
    """
    placement = placements.by_affinity(volume) if stops_pods else placements.of(volume)
    if placement is None or not placement.decidable:
        return
    where = f"The earlier PV of {name} is on node {placement.node_name}"
    usable = [node for node in placement.nodes if not node.out_of_service]
    if not placement.nodes:
        yield Reason("node-unusable", f"{where}, which is gone, so no pod could mount the PV.")
    elif not usable:
        yield Reason(
            "node-unusable",
            f"{where}, which is fenced (marked out of service), so no pod could mount the PV. Unfence the "
            "node first.",
        )
    elif stops_pods and not any(node.ready and not node.spec.unschedulable for node in usable):
        yield Reason("node-unusable", f"{where}, which is cordoned or down, so no pod could start on it.")


def against_name(applications: Applications, name: str) -> Iterator[Reason]:
    """Yield why a PVC of this name would conflict with a pod, or be deleted by a controller."""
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
    """Yield why an ownerless PVC of this name would get in the way of a CloneSet."""
    suffix = name.rpartition("-")[2]
    siblings = applications.snapshot.claims_of_instance(applications.namespace, suffix)
    for each in applications.sets(name):
        if each.kind == "CloneSet" and any(c.owned_by(each.uid) and c.name != name for c in siblings):
            yield Reason(
                "name-taken",
                f"{titled(each)} still uses the id {suffix}, and would fail to create its own PVC of that "
                "name.",
            )


def against_size(applications: Applications, name: str, volume: Volume) -> Iterator[Reason]:
    """Yield a reason if the PVC now asks for more storage than its earlier PV has.

    Kubernetes skips a PV that is too small, even a reserved one, and provisions a new one.
    """
    present = applications.claim(name)
    if present is None or volume.bound_to(present.uid):
        return
    asked = [
        template.size
        for workload in applications.use.sets_of(present)
        for template in workload.claim_specs
        if name.startswith(f"{template.name}-{workload.name}-")
    ]
    # The tool that declares the PVC may recreate it, at its present size, before the restore does.
    if present.status.phase != "Bound" or marks.tracking_tools(present) or present.controller:
        asked.append(whole(present.spec.resources.requests.get("storage", 0)))
    if (most := max(asked, default=0)) > volume.size:
        yield Reason(
            "cannot-bind",
            f"{name} now asks for {format_bytes(most)}, and its earlier PV has {format_bytes(volume.size)}.",
        )


def against_mixture(applications: Applications, chosen: dict[str, Earlier]) -> Iterator[Reason]:
    """Yield a reason for each PVC that a pod would mount beside a restored one, with mismatched data."""
    first_of_pod: dict[str, Earlier] = {}
    for name, earlier in chosen.items():
        first = first_of_pod.setdefault(pod, earlier) if (pod := applications.pod_guess(earlier)) else earlier
        if first is not earlier and not applications.belong_together(first, earlier):
            yield Reason(
                "would-mix",
                f"Judging by their names, one pod mounts both {first.name} and {name}, but their PVs are "
                "from different deletions.",
            )
        for other in sorted({each for group in applications.mounted_with(name) for each in group} - {name}):
            if mismatch := _mismatch(applications, earlier, other, chosen.get(other)):
                yield Reason("would-mix", f"A pod mounts {name} together with {other}, {mismatch}.")


def _mismatch(applications: Applications, earlier: Earlier, name: str, chosen: Earlier | None) -> str:
    if chosen:
        return "" if applications.belong_together(earlier, chosen) else "whose PV is from another deletion"
    present = applications.claim(name)
    if present is None:
        # A missing PVC just keeps the pod from starting, unless a set's template creates it, empty.
        return "which would be created empty, as it has no earlier PV" if applications.sets(name) else ""
    time = restored_from(applications.snapshot.volume_of(present))
    if earlier.is_older_than(present) and not (time and abs(time - earlier.since) <= ONE_DELETION):
        return "which was created after the deletion and has no earlier PV from that deletion"
    return ""


def against_swapping(snapshot: Snapshot, policy: Policy, claim: Claim) -> Iterator[Reason]:
    """Yield why this PVC must not be deleted to make room."""
    reasons = [*volume_obstacles(snapshot.volume_of(claim)), *foreign_finalizers(claim)]
    if policy.excludes(claim.namespace):
        reasons.append(
            f"The cluster's policy excludes the namespace {claim.namespace}, so no PVC there is replaced."
        )
    if claim.deleting and not is_barred(claim):
        reasons.append(
            f"{claim.ref} is being deleted, so nothing could keep a pod from starting halfway through the "
            "restore. Restore once that PVC is gone."
        )
    if not claim.deleting:
        reasons += marks.keep_marks(claim)
    reasons += [
        f"{claim.ref} belongs to pod {owner.name}, and a restored PVC would be deleted with that pod."
        for owner in claim.metadata.owner_references
        if owner.kind == "Pod" and not is_barred(claim)
    ]
    yield from (Reason("cannot-swap", text) for text in reasons)


def against_evicting(snapshot: Snapshot, pod: Pod, outgoing: Collection[str]) -> Iterator[Reason]:
    """Yield why the pod would not stop, or not come back. `outgoing` has the swapped-out PVCs' UIDs."""
    owner, workload = pod.controller, snapshot.workload_of(pod)
    node = snapshot.nodes.get(pod.spec.node_name)
    by_operator = owner is not None and kinds.kind_of(owner.api_version, owner.kind) is None
    remade = by_operator or (workload is not None and workload.kind in _REMAKE_PODS and not workload.deleting)
    own = snapshot.claims_of_instance(pod.namespace, instance_of(pod))
    if not (pod.deleting or remade):
        text = (
            f"Pod {pod.name} mounts a PVC that the restore replaces, and nothing would recreate the pod "
            "after an eviction. Delete that pod yourself."
        )
    elif not (node and node.ready):
        text = f"Pod {pod.name} is on a node that is not Ready, so the pod would never release its PVCs."
    elif workload and workload.template.node_name:
        text = (
            f"{titled(workload)} sets nodeName, so its next pod would keep the deleted PVC from being "
            "removed. Scale the workload to zero first."
        )
    elif workload and not workload.reuses_claims and any(claim.uid not in outgoing for claim in own):
        text = (
            f"Pod {pod.name} would have to restart, and {titled(workload)} would then delete that pod's own "
            "PVCs."
        )
    else:
        return
    yield Reason("cannot-swap", text)


def against_budgets(snapshot: Snapshot, pods: Collection[Pod]) -> Iterator[Reason]:
    """Yield a reason for each disruption budget that does not allow all the evictions at once.

    They must be allowed together, because no replica comes back until all have stopped.
    """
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
    """Yield why a deleted PV must not be recreated. Two PVs on one disk would let two pods write to it."""
    if others := snapshot.others_on_disk(outline):
        # The reader may have access to one namespace only, so a PV of another namespace is not named.
        other = others[0]
        name = f"PV {other.name}" if other.claim_namespace == outline.claim_namespace else "A PV elsewhere"
        deleted = (
            " Both PVs were deleted, so first have Fleetkeeper forget one of the two." * other.object_deleted
        )
        yield Reason(
            "disk-shared",
            f"{name} names the disk of the deleted PV {outline.name}, so that PV is not recreated.{deleted}",
        )
