"""Finds the PVCs that are deleted with a scale-down's pods, and what becomes of their data."""

from msgspec.structs import replace

from reconciler.controllers.forecast import LEAVING, Fate, Forecast, Member
from reconciler.controllers.garbage import doomed_with, other_claims
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.previews.shapes import Cause, ClaimFate, DataFate

_CAUSES: dict[Fate, Cause] = {
    "removed": "scale-down",
    "held": "hook",
    "later": "hook",
    "recreated": "rollout",
}


def claim_fates(snapshot: Snapshot, forecast: Forecast) -> list[ClaimFate]:
    fates: dict[str, ClaimFate] = {}
    for member in forecast.members:
        if cause := _CAUSES.get(member.fate):
            for claim in doomed_with(snapshot, forecast, member):
                fates[claim.metadata.name] = _fate(snapshot, claim, member, cause)
        elif member.uncertain or member.uncertain_later:
            for claim in doomed_with(snapshot, forecast, member):
                fates[claim.metadata.name] = _fate(snapshot, claim, member, "kept")
    for member in forecast.members:
        if member.fate in LEAVING:
            for claim in other_claims(snapshot, member.pod, fates):
                if not claim.deleting:
                    fates[claim.name] = replace(_fate(snapshot, claim, member, "kept"), uncertain=False)
    return [fates[name] for name in sorted(fates)]


def _fate(snapshot: Snapshot, claim: Claim, member: Member, cause: Cause) -> ClaimFate:
    volume = snapshot.volume_of(claim)
    data: DataFate
    if not claim.spec.volume_name:
        data = "none"
    elif cause == "kept":
        data = "retained"
    elif volume is None:
        data = "unknown"
    else:
        data = "retained" if volume.policy == "Retain" else "destroyed"
    return ClaimFate(
        name=claim.metadata.name,
        pod=member.name,
        bytes=claim.size,
        storage_class=claim.spec.storage_class_name or "",
        volume=claim.spec.volume_name,
        reclaim_policy=volume.policy if volume else "",
        data=data,
        deleted_by=cause,
        uncertain=member.uncertain or member.uncertain_later,
    )
