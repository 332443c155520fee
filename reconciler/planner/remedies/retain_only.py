"""Plans for a change that another tool must make: the plan only sets the PVs at risk to Retain.

This is safety rule 11 in docs/architecture.md.
"""

from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims.managers import Rival
from reconciler.planner.plan import Intent
from reconciler.steps import Step


def leave_to(rivals: list[Rival], snapshot: Snapshot, change: Step) -> Intent:
    return Intent(
        f"Leaves {change.target} as it is, and only retains the PVs that the change puts at risk. "
        f"{rivals[0].why}",
        steps=(),
        notes=[str(rival) for rival in rivals],
        expects=change.disturbs(snapshot),
    )
