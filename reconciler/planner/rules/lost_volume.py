"""Reports a node-local PV that no node matches, or whose nodes are all down while a pod waits for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from reconciler.controllers.garbage import holders_of, waiting_for
from reconciler.model import kinds
from reconciler.model.discretion import about
from reconciler.model.phrases import count, listed, titled, when
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner import evidence, retention
from reconciler.planner.claims import marks
from reconciler.planner.claims.local_volumes import Placement, Placements, is_known_local
from reconciler.planner.claims.use import ClaimUse
from reconciler.planner.effects import (
    fate_of,
)
from reconciler.planner.finding import Finding, Impact, Link, Remedy
from reconciler.planner.plan import Change, Effect, Intent
from reconciler.planner.remedies.release import any_release_of, claims_deleted_by, obstacles, plan_release
from reconciler.planner.request import FixFinding
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits
from reconciler.steps import DeleteVolume

NAME = "lost-volume"


@dataclass(frozen=True)
class _Read:
    snapshot: Snapshot
    policy: Policy
    now: datetime
    placements: Placements
    use: ClaimUse
    # Each PVC, bound or not, by the name of the PV in its spec.
    named_by: dict[str, Claim]


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    named_by = {claim.spec.volume_name: claim for claim in snapshot.all(Claim)}
    read = _Read(snapshot, policy, now, Placements(snapshot, policy), ClaimUse(snapshot), named_by)
    for volume in snapshot.all(Volume):
        placement = read.placements.of(volume)
        if placement is None or placement.reachable:
            continue
        if volume.quarantined:
            continue
        claim = snapshot.claim_of(volume)
        if not placement.nodes or (claim and waiting_for(snapshot, claim)):
            yield _finding(read, volume, claim, placement)


def _finding(read: _Read, volume: Volume, claim: Claim | None, placement: Placement) -> Finding:
    waiting = waiting_for(read.snapshot, claim) if claim else []
    sets = read.use.sets_of(claim) if claim else []
    # A pod that waits for several PVs is counted once, in the finding of the first.
    blocked = sum(_first_unreachable(read, pod) is volume for pod in waiting)
    name = placement.node_name
    node = placement.nodes[0] if placement.nodes else None
    remedy, withheld = _remedy(read, volume, claim, placement)
    size = 0 if claim and _counted_with_claim(read, claim) else volume.size
    where = f"is on {name}, which is {evidence.node_state(node)}" if name else "matches no node"
    subject = evidence.volume_titled(volume, "local PV")
    pods = f" {count(len(waiting), 'pod')} cannot start without this PV." if waiting else ""
    return Finding(
        rule=NAME,
        object=volume.ref,
        summary=f"{subject} ({format_bytes(volume.size)}) {where}.{pods}",
        evidence=(
            f"The PV is {volume.status.phase}, with reclaim policy {volume.policy}, and was created at "
            f"{when(volume.metadata.creation_timestamp)}.",
            f"The PV needs a node with {_affinity(placement)}.",
            *(f"Node {each.name} is {evidence.node_state(each)}." for each in placement.nodes[:5]),
            *([] if placement.nodes else ["No node matches that by label or by name."]),
            *(f"Pod {pod.name} is unscheduled, and waits for this PV." for pod in waiting[:5]),
        ),
        remedies=(remedy,) if remedy and not withheld else (),
        withheld=tuple(dict.fromkeys(withheld)),
        impact=Impact(size, volume.spec.storage_class_name, blocked_replicas=blocked),
        chain=(
            *([evidence.node_link(name, node)] if name else []),
            *map(evidence.pod_link, waiting[:5]),
            *([evidence.claim_link(claim)] if claim else []),
            Link(volume.ref, f"{volume.status.phase}, but out of reach", at_fault=True),
            *evidence.workload_links(sets[0] if sets else None),
        ),
        node=name,
        namespace=volume.claim_namespace,
    )


def _counted_with_claim(read: _Read, claim: Claim) -> bool:
    """Return whether a `stuck-claim` or `orphan-claim` finding already counts this PVC's bytes."""
    return bool(holders_of(read.snapshot, claim)) if claim.deleting else not read.use.in_use(claim)


def _first_unreachable(read: _Read, pod: Pod) -> Volume | None:
    for volume in filter(None, map(read.snapshot.volume_of, read.snapshot.claims_of(pod))):
        placement = read.placements.of(volume)
        if placement and not placement.reachable:
            return volume
    return None


def _affinity(placement: Placement) -> str:
    return ", or with ".join(
        " and ".join(
            f"{each.key} {each.operator} {listed(each.values)}".rstrip()
            for each in (*term.match_expressions, *term.match_fields)
        )
        for term in placement.terms
    )


def _remedy(
    read: _Read, volume: Volume, claim: Claim | None, placement: Placement
) -> tuple[Remedy | None, list[str]]:
    if not placement.decidable:
        return None, [
            "The PV's node affinity uses matchFields or an unknown form, so Fleetkeeper cannot tell which "
            "nodes match."
        ]
    if not placement.lost:
        return None, [
            "The PV's node is down but still exists, and may come back. If the machine is off, fence the "
            "node (mark it out of service) from its page. That also replaces the replicas on the node."
        ]
    if claim is None:
        return _delete(volume), list(_reasons_to_stay(read, volume))
    if claim.spec.volume_name != volume.name:
        return None, [f"The PV is reserved for PVC {claim.name}, which is not bound to it."]
    release = any_release_of(read.snapshot, read.placements, read.use, claim)
    if release is None:
        return None, [f"No StatefulSet, CloneSet or known operator would recreate PVC {claim.name}."]
    maker = titled(release.operator or release.workload)
    remedy = Remedy(
        "release",
        f"Delete the PVC and its waiting pod, so that {maker} recreates both.",
        keeps="The PV, in quarantine, in case the machine comes back.",
        loses=f"The replica starts with empty storage.{fate_of(claims_deleted_by(read.snapshot, release))}",
    )
    return remedy, list(obstacles(read.snapshot, read.policy, read.now, read.placements, read.use, release))


def _delete(volume: Volume) -> Remedy:
    return Remedy(
        "delete",
        "Remove the PV's object from the cluster.",
        keeps="The disk itself is not wiped.",
        loses=f"The cluster's only record of the {format_bytes(volume.size)} PV and what is on it.",
        destroys_data=True,
    )


def _reasons_to_stay(read: _Read, volume: Volume) -> Iterator[str]:
    if claim := read.named_by.get(volume.name):
        yield about(claim, volume.claim_namespace, "{} names this PV.")
    elif volume.status.phase == "Bound":
        yield "The PV is Bound, but Fleetkeeper did not find its PVC."
    elif volume.reserved_for:
        yield f"The PV is reserved for the PVC {volume.claim_namespace}/{volume.reserved_for}."
    if volume.spec.csi and not is_known_local(volume, read.policy):
        yield (
            f"The driver {volume.spec.csi.driver} may store the data off the node, and removing the PV "
            "would then leave the disk behind. If this driver's disks are on the node, add the driver to "
            "the policy's local_drivers."
        )
    # A deleted PV that its provisioner's finalizer blocks may still be freed by setting Retain.
    if volume.deleting and (volume.policy == "Retain" or not volume.held_by_provisioner):
        yield f"The PV is already being deleted, and waits on {listed(volume.metadata.finalizers)}."
    yield from marks.keep_marks(volume) + marks.tracking_marks(volume)


def plan(snapshot: Snapshot, policy: Policy, now: datetime, request: FixFinding) -> Intent:
    volume = snapshot.volumes[request.target.name]
    claim = snapshot.claim_of(volume)
    release = claim and any_release_of(snapshot, Placements(snapshot, policy), ClaimUse(snapshot), claim)
    if release:
        return plan_release(snapshot, release)
    subject = evidence.volume_named(volume, f"{format_bytes(volume.size)} PV")
    return Intent(
        f"Removes {subject}, whose node is gone.",
        (DeleteVolume(target=volume.ref, recheck=True),),
        (Effect(Change.DATA_DESTROYED, volume.ref, volume.size),),
    )


RULE = Rule(
    NAME,
    title="Lost PV",
    icon="volume",
    category=Category.LEFTOVER,
    reads=(*retention.READS, kinds.NODE),
    find=find,
    waits_for_age=True,
    plan=plan,
    needs_confirming=True,
    # While a cluster adds nodes, a PV can exist before its node has registered.
    least_seconds=60,
    least_reads=2,
    # A PVC or a running pod can show that a relabelled node still has the disk.
    blind_without=(kinds.CLAIM, kinds.POD, kinds.NODE),
    trips_breaker=True,
    remedies={"release": Traits(recovers_node=True, urgent=True)},
)
