"""Describes a PVC that a change or a drain deletes, and what becomes of its data."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.disks import unretainable

# `retained`: the PV's own policy is Retain. `protected`: Fleetkeeper set Retain, so the PV goes into
# quarantine. `none`: the PVC is not bound. `unknown`: the PVC's real PV was not read.
Data = Literal["destroyed", "unknown", "retained", "protected", "none"]


class DeletedClaim(msgspec.Struct, frozen=True):
    # NAMESPACE/NAME
    claim: str
    bytes: int
    storage_class: str
    volume: str
    data: Data
    # False for a PVC that is deleted only if a tie falls the other way, or a stalled controller moves again.
    deleted: bool = True
    uncertain: bool = False

    @property
    def costs_data(self) -> bool:
        return self.data in ("destroyed", "unknown")


def loss_of(
    snapshot: Snapshot, claim: Claim, *, deleted: bool = True, uncertain: bool = False
) -> DeletedClaim:
    return DeletedClaim(
        claim=f"{claim.namespace}/{claim.name}",
        bytes=claim.size,
        storage_class=claim.spec.storage_class_name or "",
        volume=claim.spec.volume_name,
        data=_data(snapshot, claim),
        deleted=deleted,
        uncertain=uncertain,
    )


def _data(snapshot: Snapshot, claim: Claim) -> Data:
    if not claim.spec.volume_name:
        return "none"
    volume = snapshot.volume_of(claim)
    if volume is None:
        return "unknown"
    if volume.policy != "Retain":
        return "destroyed"
    if unretainable(volume):
        return "unknown"
    return "protected" if volume.retention else "retained"


def destroyed_bytes(losses: Iterable[DeletedClaim]) -> int:
    return sum(loss.bytes for loss in losses if loss.deleted and loss.data == "destroyed")
