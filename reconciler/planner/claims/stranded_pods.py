"""Replacements that a dead node left Pending. Without these its incident would end looking clean."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from reconciler.model import kinds
from reconciler.model.pod import INSTANCE_ID_LABEL, Pod
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot, grouped
from reconciler.model.storage import Attachment, Claim, Volume
from reconciler.planner.claims.local_volumes import SELECTED_NODE_ANNOTATION, Placements
from reconciler.planner.evidence import node_state

# A sentence, and the node that it blames, if one is known.
Cause = tuple[str, str]


class Stranding:
    def __init__(self, snapshot: Snapshot, policy: Policy, now: datetime) -> None:
        self._snapshot = snapshot
        self._policy = policy
        self._now = now
        self._placements = Placements(snapshot, policy)

    def cause(self, pod: Pod) -> Cause | None:
        """For a Pending pod. A claim still bound to a lost local volume is `lost-volume`'s to report."""
        return next((cause for name in pod.claim_names for cause in self._causes(pod, name)), None)

    def attachments(self, claim: Claim) -> list[Attachment]:
        return self._attachments.get(claim.spec.volume_name, [])

    @cached_property
    def _attachments(self) -> dict[str, list[Attachment]]:
        attached = (a for a in self._snapshot.all(Attachment) if a.status.attached)
        return grouped(attached, lambda a: filter(None, [a.spec.source.persistent_volume_name]))

    @cached_property
    def _left_behind(self) -> dict[tuple[str, str], Cause]:
        """Released volumes on unreachable disks, by the name of their former claim."""
        found = {}
        for volume in self._snapshot.all(Volume):
            held = volume.spec.claim_ref
            placement = self._placements.of(volume) if volume.status.phase == "Released" else None
            if held and placement and not placement.reachable:
                # A CloneSet's replacement has a new id, so only the rest of the name tells.
                note = volume.retention
                cloned = note is not None and INSTANCE_ID_LABEL in note.claim_metadata.labels
                name = held.name.rpartition("-")[0] + "-" if cloned else held.name
                found[held.namespace, name] = (volume.name, placement.node_name)
        return found

    def _causes(self, pod: Pod, name: str) -> Iterator[Cause]:
        claim = self._snapshot.claims.get((pod.namespace, name))
        overdue = pod.age_seconds(self._now) >= self._policy.stuck_after_seconds
        if claim is None and kinds.CLAIM.key in self._snapshot.coverage.assumed_empty:
            if overdue and pod.controller and pod.controller.kind in ("CloneSet", "StatefulSet"):
                yield f"the file holds no PVC, so it does not show whether {name} is the cause", ""
            return
        if claim is None or claim.status.phase == "Pending":
            left = self._left_behind.get((pod.namespace, name)) or self._left_behind.get(
                (pod.namespace, name.rpartition("-")[0] + "-")
            )
            if left:
                state = "has no volume yet" if claim else "has not been made again"
                yield f"its claim {name} {state}, after volume {left[0]} was lost with {left[1]}", left[1]
        if claim is None:
            owner = pod.controller
            if overdue and owner and owner.kind in ("CloneSet", "StatefulSet"):
                yield f"its claim {name} does not exist", ""
            return
        chosen = claim.metadata.annotations.get(SELECTED_NODE_ANNOTATION, "")
        if claim.status.phase == "Lost":
            yield (
                f"its claim {name} has lost volume {claim.spec.volume_name}",
                chosen if self._is_down(chosen) else "",
            )
        volume = self._snapshot.volume_of(claim)
        if not overdue or (volume and self._placements.of(volume)):
            return
        for attachment in self.attachments(claim):
            if self._is_down(node := attachment.spec.node_name):
                yield f"the volume of its claim {name} is still attached to {self._described(node)}", node
        # A bound network disk outlives many nodes, so one that is merely gone says nothing.
        if (
            not pod.spec.node_name
            and self._is_down(chosen)
            and (not volume or chosen in self._snapshot.nodes)
        ):
            yield (
                f"no node has been found for it and its claim {name}, made for {self._described(chosen)}",
                chosen,
            )

    def _is_down(self, name: str) -> bool:
        node = self._snapshot.nodes.get(name)
        return bool(name) and not (node and node.ready)

    def _described(self, name: str) -> str:
        return f"{name}, which is {node_state(self._snapshot.nodes.get(name))}"
