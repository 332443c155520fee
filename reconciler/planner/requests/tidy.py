"""Plans giving bound PVs their original reclaim policy back, after Fleetkeeper set them to Retain.

A stopped plan leaves Retain in place (safety rule 8 in docs/architecture.md). This undoes it, where safe.
"""

from collections.abc import Iterable
from datetime import datetime

from reconciler.model.meta import Ref
from reconciler.model.phrases import count
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.plan import Change, Effect, Intent, Refusal
from reconciler.planner.retention import Reasons
from reconciler.steps import ReturnPolicy


def plan_tidy(snapshot: Snapshot, policy: Policy, now: datetime, volumes: Iterable[Ref]) -> Intent:
    reasons = Reasons(snapshot, policy, now)
    steps, effects, notes = [], [], []
    for ref in sorted(set(volumes)):
        volume = snapshot.by_uid.get(ref.uid)
        if not (
            isinstance(volume, Volume) and (note := volume.retention) and (claim := snapshot.claim_of(volume))
        ):
            continue
        if reason := reasons.to_retain(claim, volume):
            notes.append(f"The PV of {claim.name} stays on Retain: {reason}.")
        else:
            steps.append(ReturnPolicy(target=ref, claim=claim.ref, retained_by=note.plan))
            effects.append(Effect(Change.VOLUME_UNPROTECTED, ref, volume.size))
    if not steps:
        raise Refusal(
            "nothing-to-do",
            *notes
            or ["None of these PVs is still bound to a PVC with the Retain policy that Fleetkeeper set."],
        )
    summary = (
        f"Restores the original reclaim policy of {count(len(steps), 'PV')} that Fleetkeeper had set to "
        "Retain."
    )
    return Intent(summary, steps, effects, notes)
