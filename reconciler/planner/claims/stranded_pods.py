"""Explains pods that stay Pending because their storage is missing, or tied to a dead or cordoned node.

Without these findings, a node failure would look resolved while some replicas still cannot start.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from reconciler.model import kinds
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Attachment, Claim, Volume
from reconciler.planner.claims.local_volumes import SELECTED_NODE_ANNOTATION, Placements, is_pinned
from reconciler.planner.evidence import node_state

CORDON_TAINT = "node.kubernetes.io/unschedulable"


class Cause(NamedTuple):
    clause: str
    # The node at fault, if one is known.
    node: str = ""
    advice: str = (
        "The pod needs storage that a working node can reach. Look at the events of the pod and its PVC."
    )


class Stranding:
    def __init__(self, snapshot: Snapshot, policy: Policy, now: datetime) -> None:
        self._snapshot = snapshot
        self._policy = policy
        self._now = now
        self._placements = Placements(snapshot, policy)

    def cause(self, pod: Pod) -> Cause | None:
        """Return why storage keeps this pod Pending, or None.

        A PVC that is still bound to a lost local PV gives no cause here, because `lost-volume` reports it.
        """
        causes = (Cause(*cause) for name in pod.claim_names for cause in self._causes(pod, name))
        return next(causes, None)

    def attachments(self, claim: Claim) -> list[Attachment]:
        return self._attachments.get(claim.spec.volume_name, [])

    @cached_property
    def _attachments(self) -> dict[str, list[Attachment]]:
        attached = (a for a in self._snapshot.all(Attachment) if a.status.attached)
        return grouped(attached, lambda a: filter(None, [a.spec.source.persistent_volume_name]))

    @cached_property
    def _left_behind(self) -> dict[tuple[str, str], tuple[str, str]]:
        """Return the name and node of each Released PV on an unreachable disk, by its former PVC."""
        found = {}
        for volume in self._snapshot.all(Volume):
            held = volume.spec.claim_ref
            placement = self._placements.of(volume) if volume.status.phase == "Released" else None
            if held and placement and not placement.reachable:
                # A CloneSet's replacement PVC has a new instance id, so match on the name without the id.
                note = volume.retention
                cloned = note is not None and INSTANCE_ID_LABEL in note.claim_metadata.labels
                name = held.name.rpartition("-")[0] + "-" if cloned else held.name
                found[held.namespace, name] = (volume.name, placement.node_name)
        return found

    def _causes(self, pod: Pod, name: str) -> Iterator[tuple[str, str] | Cause]:
        claim = self._snapshot.claims.get((pod.namespace, name))
        overdue = pod.age_seconds(self._now) >= self._policy.stuck_after_seconds
        if claim is None and kinds.CLAIM.key in self._snapshot.coverage.assumed_empty:
            if overdue and pod.controller and pod.controller.kind in ("CloneSet", "StatefulSet"):
                yield f"the file contains no PVC, so it does not show whether {name} is the cause", ""
            return
        if claim is None or claim.status.phase == "Pending":
            left = self._left_behind.get((pod.namespace, name)) or self._left_behind.get(
                (pod.namespace, name.rpartition("-")[0] + "-")
            )
            if left:
                state = "has no PV yet" if claim else "has not been recreated"
                yield f"its PVC {name} {state}, after its PV {left[0]} was lost with {left[1]}", left[1]
        if claim is None:
            owner = pod.controller
            if overdue and owner and owner.kind in ("CloneSet", "StatefulSet"):
                yield f"its PVC {name} does not exist", ""
            return
        chosen = claim.metadata.annotations.get(SELECTED_NODE_ANNOTATION, "")
        if claim.status.phase == "Lost":
            yield (
                f"its PVC {name} has lost its PV {claim.spec.volume_name}",
                chosen if self._is_down(chosen) else "",
            )
        volume = self._snapshot.volume_of(claim)
        if not overdue:
            return
        if volume and not pod.spec.node_name:
            yield from self._pinned(pod, claim, volume)
        if volume and self._placements.of(volume):
            return
        for attachment in self.attachments(claim):
            if self._is_down(node := attachment.spec.node_name):
                yield f"the PV of {name} is still attached to {self._described(node)}", node
        # A bound network disk outlives many nodes, so it means nothing that its first node is gone.
        if (
            not pod.spec.node_name
            and self._is_down(chosen)
            and (not volume or chosen in self._snapshot.nodes)
        ):
            yield (
                f"no node has been found for it and its PVC {name}, made for {self._described(chosen)}",
                chosen,
            )

    def _pinned(self, pod: Pod, claim: Claim, volume: Volume) -> Iterator[Cause]:
        local = self._placements.of(volume)
        placement = local or (self._placements.by_affinity(volume) if is_pinned(volume) else None)
        if placement is None:
            return
        lead = f"the PV of {claim.name} can be used only on"
        ready = [node for node in placement.nodes if node.ready]
        if ready and all(node.spec.unschedulable for node in ready) and not _tolerates_cordon(pod):
            name = ready[0].name
            advice = (
                f"Uncordon {name} with `kubectl uncordon {name}`. If the machine is leaving for good, delete "
                "the Node once it is off."
            )
            yield Cause(f"{lead} {name}, which is cordoned", name, advice)
        # `lost-volume` reports an unreachable local PV once it is old enough. This reports the rest.
        elif not ready and not (local and volume.age_seconds(self._now) >= self._policy.min_age_seconds):
            name = placement.node_name
            advice = (
                "The PV is new, so its node may still be joining the cluster."
                if local
                else "The PV's data may outlive the node. Bring the node back, or move the PV with its "
                "driver's own tools."
            )
            yield Cause(f"{lead} {self._described(name) if name else 'a node that is gone'}", name, advice)

    def _is_down(self, name: str) -> bool:
        node = self._snapshot.nodes.get(name)
        return bool(name) and not (node and node.ready)

    def _described(self, name: str) -> str:
        return f"{name}, which is {node_state(self._snapshot.nodes.get(name))}"


def _tolerates_cordon(pod: Pod) -> bool:
    return any(
        each.effect in ("", "NoSchedule") and (each.key == CORDON_TAINT or not each.key)
        for each in pod.spec.tolerations
    )
