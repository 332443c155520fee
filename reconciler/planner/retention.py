"""Safety rule 7, retain first: the steps and effects that keep a plan from destroying a volume."""

from collections.abc import Iterable
from dataclasses import dataclass

from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.plan import Change, Effect, Refusal
from reconciler.steps import RetainVolume, ReturnPolicy, Step


@dataclass(frozen=True)
class Protection:
    before: tuple[Step, ...]
    after: tuple[Step, ...]
    effects: tuple[Effect, ...]


def protect(
    snapshot: Snapshot, *, deleted: Iterable[Claim] = (), at_risk: Iterable[Claim] = ()
) -> Protection:
    """Retain the volumes of claims that will be deleted, and of those that only might be.

    `before` goes ahead of every other step. `after` goes last, and returns the policy of the claims at
    risk that came through.
    """
    doomed = {claim.ref: claim for claim in deleted}
    before: list[Step] = []
    after: list[Step] = []
    effects = [Effect(Change.CLAIM_DELETED, ref) for ref in sorted(doomed)]
    for ref, claim in sorted(({claim.ref: claim for claim in at_risk} | doomed).items()):
        volume = snapshot.volume_of(claim)
        if volume is None:
            if claim.spec.volume_name and claim.status.phase != "Lost":
                raise Refusal(f"The volume of {ref} was not found bound to it, so it cannot be retained.")
            continue
        before.append(RetainVolume(target=volume.ref, claim=ref, former_policy=volume.former_policy))
        if ref in doomed:
            effects.append(Effect(Change.VOLUME_QUARANTINED, volume.ref, volume.size))
        else:
            after.append(ReturnPolicy(target=volume.ref, claim=ref))
            effects.append(Effect(Change.VOLUME_PROTECTED, volume.ref, volume.size))
    return Protection(tuple(before), tuple(after), tuple(effects))


def shared_disk(snapshot: Snapshot, volume: Volume) -> list[str]:
    """Why it must not be let go. A provisioner deletes a disk by its handle, whatever else names it."""
    others = snapshot.others_on_disk(volume) if volume.former_policy != "Retain" else []
    # Whoever reads this may see only the one namespace.
    names = (
        f"Volume {other.name}" if other.claim_namespace == volume.claim_namespace else "A volume elsewhere"
        for other in others
    )
    return [
        f"{name} names the same disk as {volume.name}, and would lose its data too."
        for name in dict.fromkeys(names)
    ]
