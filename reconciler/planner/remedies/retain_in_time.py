"""`retain-volumes` after a deletion that has begun and cannot be taken back: the data can still be kept."""

from collections.abc import Iterable

from reconciler.model.phrases import count, listed
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.claims.disks import unretainable
from reconciler.planner.finding import Remedy
from reconciler.planner.plan import Intent
from reconciler.planner.traits import Traits
from reconciler.steps import Disturbance

NAME = "retain-volumes"
TRAITS = {NAME: Traits("Retain PVs", urgent=True, passes_breaker=True)}


def exposed(snapshot: Snapshot, claims: Iterable[Claim]) -> list[Claim]:
    """Those whose data goes when they do."""
    return [claim for claim in claims if (volume := snapshot.volume_of(claim)) and volume.policy != "Retain"]


def offer(
    snapshot: Snapshot, claims: Iterable[Claim], *, keeps: str, loses: str
) -> tuple[tuple[Remedy, ...], tuple[str, ...]]:
    """The remedy, if any of them needs it, or else why it would not help."""
    needy = exposed(snapshot, claims)
    reasons = [reason for claim in needy for reason in unretainable(snapshot.volume_of(claim))]
    if reasons or not needy:
        return (), tuple(reasons[:1])
    summary = f"Set {count(len(needy), 'PV')} to Retain now. No pod is touched."
    return (Remedy(NAME, summary, keeps, loses),), ()


def plan(snapshot: Snapshot, claims: Iterable[Claim]) -> Intent:
    needy = exposed(snapshot, claims)
    return Intent(
        f"Keeps the data of {listed(claim.name for claim in needy)} in {needy[0].namespace}.",
        steps=(),
        notes=["Kubernetes cannot take a deletion back, so it goes on."],
        expects=Disturbance(removes=[claim.ref for claim in needy]),
    )
