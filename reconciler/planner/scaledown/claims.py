"""The claims that go with a pod, and what becomes of their data."""

from collections.abc import Container, Iterator

from msgspec.structs import replace

from reconciler.model.pod import Pod
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.pod_removal import claims_going_with, holders_of
from reconciler.planner.scaledown.member import LEAVING, Forecast, Member
from reconciler.planner.scaledown.preview import Cause, ClaimFate, DataFate, Fate

_CAUSES: dict[Fate, Cause] = {
    "removed": "scale-down",
    "held": "hook",
    "later": "hook",
    "recreated": "rollout",
}


def doomed_with(snapshot: Snapshot, forecast: Forecast, member: Member) -> list[Claim]:
    """Those that the controller deletes, that only the pod owns, whose deletion only the pod holds up, or
    that go with what it owns."""
    pod = member.pod
    doomed = {claim.metadata.name: claim for claim in forecast.deletes_with(pod)}
    for claim in snapshot.claims_owned_by(pod.metadata.uid):
        if len(claim.metadata.owner_references) == 1:
            doomed[claim.metadata.name] = claim
    for claim in _other_claims(snapshot, pod, doomed):
        if claim.deleting and holders_of(snapshot, claim) == [pod]:
            doomed[claim.metadata.name] = claim
    if snapshot.dependents(pod.metadata.uid):
        doomed |= {claim.name: claim for claim in claims_going_with(snapshot, [pod])}
    return list(doomed.values())


def _other_claims(snapshot: Snapshot, pod: Pod, known: Container[str]) -> Iterator[Claim]:
    for volume in pod.spec.volumes or ():
        source = volume.persistent_volume_claim
        if source and source.claim_name not in known:
            claim = snapshot.claims.get((pod.namespace, source.claim_name))
            if claim:
                yield claim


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
            for claim in _other_claims(snapshot, member.pod, fates):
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
