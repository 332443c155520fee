"""Explains why no plan can be made for a finding: the finding has ended, or a person has hidden it."""

from fleet.models import Cluster, Finding
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from reconciler.model.meta import Ref
from reconciler.model.reasons import MaybeReason, Reason
from reconciler.planner import causes


def why_ended(cluster: Cluster, target: Ref) -> str:
    """Return a sentence that says why the finding on this object ended, going by the last stored read."""
    try:
        snapshot = snapshots.load(cluster, target.namespace)
    except Refused:
        snapshot = None
    return causes.finding_ended(snapshot, target)


def why_hidden(finding: Finding | None) -> MaybeReason:
    """Return the reason to refuse a plan if its finding is dismissed or snoozed, or else an empty string."""
    if finding is None or finding.state not in ("dismissed", "snoozed"):
        return ""
    return Reason(
        "finding-hidden",
        f'The finding on {finding.ref} is {finding.state}: "{finding.quiet_reason}". Reopen it to act on it.',
    )
