"""Defines a plan: ordered steps on objects named by UID, their predicted effects, and a digest of both.

An approval is for one digest. Before the first write, the executor plans again from a live read, and stops if
the digest differs. The digest covers the request, the steps and the effects, and no summary or note.
"""

import hashlib
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import msgspec

from reconciler.model.meta import Ref
from reconciler.model.reasons import CodedRefusal
from reconciler.planner.request import Purge, Request
from reconciler.steps import DeleteVolume, Disturbance, DropVolume, ReplacePods, RetainVolume, SetHold, Step


class Refusal(CodedRefusal):
    """Raised when no safe plan exists. It carries every reason, each as a sentence with a code."""


class Change(StrEnum):
    POD_REMOVED = "pod-removed"
    POD_REPLACED = "pod-replaced"
    CLAIM_DELETED = "claim-deleted"
    CLAIM_DETACHED = "claim-detached"
    CLAIM_RESTORED = "claim-restored"
    NAMESPACE_MADE = "namespace-made"
    VOLUME_REMADE = "volume-remade"
    VOLUME_QUARANTINED = "volume-quarantined"
    # The PV is on Retain while the plan runs, or while another tool's change is awaited.
    VOLUME_PROTECTED = "volume-protected"
    VOLUME_UNPROTECTED = "volume-unprotected"
    DATA_DESTROYED = "data-destroyed"
    # A VolumeSnapshot of a PV that is destroyed. Some drivers destroy it too.
    SNAPSHOT_AT_RISK = "snapshot-at-risk"
    NODE_FENCED = "node-fenced"
    NODE_UNFENCED = "node-unfenced"
    PODGROUP_DELETED = "podgroup-deleted"
    WORKLOAD_CHANGED = "workload-changed"


class Effect(msgspec.Struct, frozen=True, order=True):
    change: Change
    object: Ref
    # Set only on effects on PVs, so that a sum counts each byte once.
    bytes: int = 0


class Intent(NamedTuple):
    """A plan before any PV is retained. `retention.retaining` adds those steps, and returns the Plan."""

    summary: str
    steps: Sequence[Step]
    effects: Sequence[Effect] = ()
    notes: Sequence[str] = ()
    unsure_effects: Sequence[Effect] = ()
    if_overtaken: str = ""
    # A change that someone else will make, or has made, and whose PVs the plan must retain.
    expects: Disturbance = Disturbance()
    warnings: Sequence[str] = ()


class Plan(msgspec.Struct, frozen=True):
    request: Request
    # Says what happens and to what, in one sentence.
    summary: str
    steps: tuple[Step, ...]
    effects: tuple[Effect, ...]
    # Not in the digest: what follows from the plan, what is uncertain, and any change to make in Git.
    notes: tuple[str, ...] = ()
    # Not in the digest: the worst further effects that a tie between pods or a waiting rollout may have. They
    # count against the cluster's hourly caps.
    unsure_effects: tuple[Effect, ...] = ()
    # Advice to show if the plan goes stale before it has done more than retain PVs.
    if_overtaken: str = ""
    # Not in the digest: what may be lost, although the plan itself destroys no data.
    warnings: tuple[str, ...] = ()
    # Not in the digest: the PVs that are retained only because the plan may unblock other work. Each PV's UID
    # maps to a clause that names that work.
    precautions: dict[str, str] = {}

    @property
    def digest(self) -> str:
        content = msgspec.json.encode((self.request, self.steps, sorted(self.effects)))
        return hashlib.sha256(content).hexdigest()

    def objects(self, *changes: Change) -> list[Ref]:
        return [effect.object for effect in self.effects if effect.change in changes]

    def is_precaution(self, step: Step) -> bool:
        return isinstance(step, RetainVolume) and step.target.uid in self.precautions

    @property
    def retained_claims(self) -> set[str]:
        """Return the UIDs of the PVCs whose PVs the plan sets to Retain."""
        return {step.claim.uid for step in self.steps if isinstance(step, RetainVolume)}

    @property
    def destroys_data(self) -> bool:
        return bool(self.objects(Change.DATA_DESTROYED))

    @property
    def confirmation(self) -> str:
        """Return the name that the approver must type if the plan fences a node or destroys data, or ""."""
        if fenced := self.objects(Change.NODE_FENCED):
            return fenced[0].name
        if not self.destroys_data:
            return ""
        # People know a PV in quarantine by its former PVC. Its own name is mostly a UUID.
        claims = [step.claim for step in self.steps if isinstance(step, DropVolume | DeleteVolume)]
        former = claims[0] if isinstance(self.request, Purge) else None
        return (former or self.request.target).name

    @property
    def revisions(self) -> set[str]:
        """Return the revisions that the plan rolls a workload out to."""
        return {step.revision for step in self.steps if isinstance(step, ReplacePods | SetHold)}

    @property
    def touched(self) -> set[Ref]:
        """Return the objects that no other plan may act on while this one runs."""
        return {
            self.request.target,
            *(step.target for step in self.steps),
            *(effect.object for effect in self.effects),
        }
