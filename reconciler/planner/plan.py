"""A request turned into ordered steps on exact UIDs, with its effects and a digest."""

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
    """No safe plan exists. It gives every reason, each a sentence with a code."""


class Change(StrEnum):
    POD_REMOVED = "pod-removed"
    POD_REPLACED = "pod-replaced"
    CLAIM_DELETED = "claim-deleted"
    CLAIM_DETACHED = "claim-detached"
    CLAIM_RESTORED = "claim-restored"
    NAMESPACE_MADE = "namespace-made"
    VOLUME_REMADE = "volume-remade"
    VOLUME_QUARANTINED = "volume-quarantined"
    # Retained while the plan runs, or for as long as someone else's change is awaited.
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
    # Set on the effects on volumes only, so that a sum counts each byte once.
    bytes: int = 0


class Intent(NamedTuple):
    """What a builder means to do. It retains nothing: `retention.retaining` makes the plan of it."""

    summary: str
    steps: Sequence[Step]
    effects: Sequence[Effect] = ()
    notes: Sequence[str] = ()
    unsure_effects: Sequence[Effect] = ()
    if_overtaken: str = ""
    # A change that someone else is to make, or has made.
    expects: Disturbance = Disturbance()
    warnings: Sequence[str] = ()


class Plan(msgspec.Struct, frozen=True):
    request: Request
    # Says what happens and to what, in one sentence.
    summary: str
    steps: tuple[Step, ...]
    effects: tuple[Effect, ...]
    # Outside the digest: what follows, what is uncertain, the change to make in Git.
    notes: tuple[str, ...] = ()
    # Outside it too: the costliest way that a toss-up or a waiting rollout may go. The caps count these.
    unsure_effects: tuple[Effect, ...] = ()
    # What to do if the cluster overtakes it before it has done more than retain volumes.
    if_overtaken: str = ""
    # Outside the digest: what may not come back, though the plan itself destroys no data.
    warnings: tuple[str, ...] = ()
    # Outside it too. By UID, the PVs that it retains only for what it may let go on, with that as a clause.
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
        """UIDs of the claims whose volumes it retains."""
        return {step.claim.uid for step in self.steps if isinstance(step, RetainVolume)}

    @property
    def destroys_data(self) -> bool:
        return bool(self.objects(Change.DATA_DESTROYED))

    @property
    def confirmation(self) -> str:
        """The name that the approver must type, if the plan fences a node or destroys data."""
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
        """Those that it rolls a workload out to."""
        return {step.revision for step in self.steps if isinstance(step, ReplacePods | SetHold)}

    @property
    def touched(self) -> set[Ref]:
        """The objects that no other plan may act on while this one runs."""
        return {
            self.request.target,
            *(step.target for step in self.steps),
            *(effect.object for effect in self.effects),
        }
