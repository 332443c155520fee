"""Says why a finding no longer gives grounds for a plan: it has ended, or a person has hidden it."""

from fleet.models import Cluster, Finding
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from reconciler.model.meta import Ref
from reconciler.model.reasons import MaybeReason, Reason
from reconciler.planner import causes


def why_ended(cluster: Cluster, target: Ref) -> str:
    """Return the cause that the last read shows for the end of a finding."""
    try:
        snapshot = snapshots.load(cluster, target.namespace)
    except Refused:
        snapshot = None
    return causes.finding_ended(snapshot, target)


def why_hidden(finding: Finding | None) -> MaybeReason:
    """Return the refusal for a finding that is dismissed or snoozed, and otherwise an empty string."""
    if finding is None or finding.state not in ("dismissed", "snoozed"):
        return ""
    return Reason(
        "finding-hidden",
        f'The finding on {finding.ref} is {finding.state}: "{finding.quiet_reason}". Reopen it to act on it.',
    )
