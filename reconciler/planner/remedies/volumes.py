"""What a plan does with the volumes of the claims that it costs, and how it says so."""

from collections.abc import Iterable, Iterator

from reconciler.model.phrases import count, listed
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.claims.managers import Rival
from reconciler.planner.claims.marks import keep_marks
from reconciler.planner.plan import Change, Effect, Plan, Refusal
from reconciler.planner.request import Request
from reconciler.planner.retention import Protection, protect
from reconciler.steps import DropVolume


def marks_against_destroying(snapshot: Snapshot, claims: Iterable[Claim]) -> list[str]:
    objects = (each for claim in claims for each in (claim, snapshot.volume_of(claim)) if each)
    return [mark for each in objects for mark in keep_marks(each)]


def letting_go(
    snapshot: Snapshot, protection: Protection, claims: Iterable[Claim]
) -> tuple[list[DropVolume], list[Effect]]:
    """The steps that destroy these claims' retained volumes, and the protection's effects with them.

    A volume whose own policy is Retain is not Fleetkeeper's to destroy, so it stays in quarantine.
    """
    doomed = {
        volume.ref: (volume, claim)
        for claim in claims
        if (volume := snapshot.volume_of(claim)) and volume.former_policy != "Retain"
    }
    steps = [
        DropVolume(target=ref, claim=doomed[ref][1].ref, former_policy=doomed[ref][0].former_policy)
        for ref in sorted(doomed)
    ]
    effects = [
        Effect(Change.DATA_DESTROYED, effect.object, effect.bytes) if effect.object in doomed else effect
        for effect in protection.effects
    ]
    return steps, effects


def storage_sentence(effects: Iterable[Effect], *, at_most: bool = False, lead: str = "That") -> str:
    """To follow another sentence, or nothing."""
    every = list(effects)
    claims = sum(effect.change == Change.CLAIM_DELETED for effect in every)
    fates = {
        Change.DATA_DESTROYED: "destroys up to {} of data" if at_most else "destroys {} of data",
        Change.VOLUME_QUARANTINED: "keeps {} in quarantine",
    }
    parts = [f"deletes {count(claims, 'claim')}"] if claims else []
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
            f"Quarantine holds {format_bytes(sum(volume.size for volume, _ in local))} of local disk on "
            f"{listed(sorted({place.node_name for _, place in local}))}, which no new pod can use until "
            "the volumes are purged."
        )


def unretained(snapshot: Snapshot, claims: Iterable[Claim]) -> list[Claim]:
    return [claim for claim in claims if (volume := snapshot.volume_of(claim)) and volume.policy != "Retain"]


def retain_only(snapshot: Snapshot, request: Request, rivals: list[Rival], claims: Iterable[Claim]) -> Plan:
    """Safety rule 11: the change is someone else's to make, so only the volumes at risk are retained."""
    # Also those that another plan has retained, since it or its Tidy may give their policy back.
    exposed = (c for c in claims if (volume := snapshot.volume_of(c)) and volume.former_policy != "Retain")
    protection = protect(snapshot, at_risk=exposed)
    if not protection.before:
        raise Refusal(*map(str, rivals), "No volume is at risk, so there is nothing to retain first.")
    size = format_bytes(sum(effect.bytes for effect in protection.effects))
    return Plan(
        request,
        f"Leaves {request.target} as it is, and only retains the {count(len(protection.before), 'volume')} "
        f"({size}) that the change puts at risk. {rivals[0].why}",
        protection.before,
        protection.effects,
        (
            *map(str, rivals),
            "A volume that then loses its claim goes into quarantine; the rest stay retained.",
        ),
    )
