"""The `retain-volumes` remedy, which keeps the data of a deletion that has begun and cannot be undone."""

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
    """Return the PVCs whose data would be destroyed with them, because their PVs are not on Retain."""
    return [claim for claim in claims if (volume := snapshot.volume_of(claim)) and volume.policy != "Retain"]


def offer(
    snapshot: Snapshot, claims: Iterable[Claim], *, keeps: str, loses: str
) -> tuple[tuple[Remedy, ...], tuple[str, ...]]:
    """Return the remedy if any of the PVCs needs it, or else the reason why Retain would not help."""
    at_risk = exposed(snapshot, claims)
    reasons = [reason for claim in at_risk for reason in unretainable(snapshot.volume_of(claim))]
    if reasons or not at_risk:
        return (), tuple(reasons[:1])
    summary = f"Set {count(len(at_risk), 'PV')} to Retain now. No pod is touched."
    return (Remedy(NAME, summary, keeps, loses),), ()


def plan(snapshot: Snapshot, claims: Iterable[Claim]) -> Intent:
    at_risk = exposed(snapshot, claims)
    return Intent(
        f"Keeps the data of {listed(claim.name for claim in at_risk)} in {at_risk[0].namespace}.",
        steps=(),
        notes=["Kubernetes cannot undo a deletion, so the deletion itself continues."],
        expects=Disturbance(removes=[claim.ref for claim in at_risk]),
    )
