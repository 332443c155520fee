"""Builds a plan's predicted effects, and sentences about them for the approver.

No PV's survival depends on these predictions: `retention.py` works out by itself what is at risk.
"""

from collections.abc import Collection, Iterable, Iterator

from reconciler.controllers.garbage import dependents_of
from reconciler.model.phrases import count, listed
from reconciler.model.pod import Pod
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.plan import Change, Effect
from reconciler.steps import DropVolume


def removals(snapshot: Snapshot, pods: Collection[Pod]) -> list[Effect]:
    return [*(Effect(Change.POD_REMOVED, pod.ref) for pod in pods), *removals_after(snapshot, pods)]


def removals_after(snapshot: Snapshot, pods: Collection[Pod]) -> list[Effect]:
    following = (each for each in dependents_of(snapshot, pods) if isinstance(each, Pod))
    return [Effect(Change.POD_REMOVED, pod.ref) for pod in following]


def deletions(snapshot: Snapshot, claims: Iterable[Claim], drops: Iterable[DropVolume] = ()) -> list[Effect]:
    """Return the effects of deleting these PVCs. Their PVs go into quarantine, unless `drops` has them."""
    going = {claim.ref: claim for claim in claims}
    volumes = filter(None, map(snapshot.volume_of, going.values()))
    fates = {volume.ref: Change.VOLUME_QUARANTINED for volume in volumes}
    fates |= {step.target: Change.DATA_DESTROYED for step in drops}
    return [
        *(Effect(Change.CLAIM_DELETED, ref) for ref in sorted(going)),
        *(Effect(fates[ref], ref, snapshot.volumes[ref.name].size) for ref in sorted(fates)),
    ]


def destroying(snapshot: Snapshot, claims: Iterable[Claim]) -> list[DropVolume]:
    """Return the steps that destroy these PVCs' PVs.

    A PV whose owner chose Retain is not Fleetkeeper's to destroy, so it gets no step and stays in quarantine.
    """
    drops = {
        DropVolume(target=volume.ref, claim=claim.ref, former_policy=volume.former_policy)
        for claim in claims
        if (volume := snapshot.volume_of(claim)) and volume.former_policy != "Retain"
    }
    return sorted(drops, key=lambda step: step.target)


def fate_of(claims: list[Claim]) -> str:
    """Return a sentence, with a leading space, on deleting these PVCs. Return "" if there are none."""
    if not claims:
        return ""
    names = listed(claim.name for claim in claims)
    size = format_bytes(sum(claim.size for claim in claims))
    return f" That deletes {count(len(claims), 'PVC')} ({names}), whose {size} is kept in quarantine."


def storage_sentence(effects: Iterable[Effect], *, at_most: bool = False, lead: str = "That") -> str:
    """Return a sentence, with a leading space, on the PVCs and data in the effects, or "" if none."""
    every = list(effects)
    claims = sum(effect.change == Change.CLAIM_DELETED for effect in every)
    fates = {
        Change.DATA_DESTROYED: "destroys up to {} of data" if at_most else "destroys {} of data",
        Change.VOLUME_QUARANTINED: "keeps {} in quarantine",
    }
    parts = [f"deletes {count(claims, 'PVC')}"] if claims else []
    for change, phrase in fates.items():
        if size := sum(effect.bytes for effect in every if effect.change == change):
            parts.append(phrase.format(format_bytes(size)))
    return f" {lead} {' and '.join(parts)}." if parts else ""


def local_disk_notes(snapshot: Snapshot, policy: Policy, effects: Iterable[Effect]) -> Iterator[str]:
    placements = Placements(snapshot, policy)
    volumes = (snapshot.volumes[e.object.name] for e in effects if e.change == Change.VOLUME_QUARANTINED)
    local = [(volume, place) for volume in volumes if (place := placements.of(volume))]
    if local:
        yield (
            f"Quarantine takes up {format_bytes(sum(volume.size for volume, _ in local))} of local disk on "
            f"{listed(sorted({place.node_name for _, place in local}))}, which no new pod can use until "
            "the PVs are purged."
        )
