"""The phrases and chain links that the rules share. They give times and not ages, so their text is stable."""

from reconciler.model.meta import Ref
from reconciler.model.node import Node
from reconciler.model.phrases import when
from reconciler.model.pod import Pod
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.model.workload import Workload
from reconciler.planner.finding import Link


def node_state(node: Node | None) -> str:
    if node is None:
        return "gone"
    if node.ready:
        return "Ready"
    condition = node.ready_condition
    since = f" since {when(condition.last_transition_time)}" if condition else ""
    word = "unreachable" if condition and condition.status == "Unknown" else "not Ready"
    return f"{word}{since}, out of service" if node.out_of_service else f"{word}{since}"


def node_link(name: str, node: Node | None) -> Link:
    ref = node.ref if node else Ref("Node", "", name, "")
    return Link(ref, node_state(node), at_fault=node is None or not node.ready)


def pod_link(pod: Pod, *, at_fault: bool = False) -> Link:
    state = "Terminating" if pod.deleting else "PreparingDelete" if pod.preparing_delete else pod.status.phase
    return Link(pod.ref, state, at_fault)


def claim_link(claim: Claim, *, at_fault: bool = False) -> Link:
    return Link(claim.ref, "Terminating" if claim.deleting else claim.status.phase, at_fault)


def volume_named(volume: Volume, noun: str = "PV") -> str:
    """Return a phrase that names the PV by its PVC, since a PV's own name is usually a UUID."""
    claim = volume.spec.claim_ref
    if claim is None or not claim.name or volume.reserved_for:
        return f"the {noun} {volume.name}"
    former = "" if volume.status.phase == "Bound" else "former "
    return f"the {noun} of the {former}PVC {claim.namespace}/{claim.name}"


def volume_titled(volume: Volume, noun: str = "PV") -> str:
    """Return `volume_named` with a capital letter, to begin a sentence."""
    return f"The{volume_named(volume, noun).removeprefix('the')}"


def volume_link(volume: Volume, *, at_fault: bool = False) -> Link:
    state = "Terminating" if volume.deleting else volume.status.phase
    return Link(volume.ref, f"{state}, {format_bytes(volume.size)}, {volume.policy}", at_fault)


def workload_links(workload: Workload | None) -> list[Link]:
    if workload is None:
        return []
    if workload.replicas is None:
        return [Link(workload.ref, "finished" if workload.finished else "active")]
    return [Link(workload.ref, f"{workload.status.ready_replicas} of {workload.replicas} ready")]


def storage_links(snapshot: Snapshot, claim: Claim) -> list[Link]:
    volume = snapshot.volume_of(claim)
    return [claim_link(claim), *([volume_link(volume)] if volume else [])]
