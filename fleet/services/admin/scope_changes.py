"""What a change of the policy means for protection. Every change passes here, however it was made."""

from msgspec.structs import replace

from fleet.models import Cluster, User
from fleet.services.approvals import purging
from fleet.services.core import audit
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from fleet.services.notices import news
from fleet.services.reports import protection
from reconciler.model.phrases import count
from reconciler.model.policy import Policy, Scope
from reconciler.model.quantity import format_bytes


def policy_changed(actor: User | None, cluster: Cluster, before: Policy) -> None:
    """In the transaction that saves it. `cluster` has the new policy."""
    now = cluster.policy.protect
    purging.end_outdated(actor, cluster, before)
    for scope in before.protect:
        if scope not in now:
            _record(actor, cluster, "removed", f"Removed the scope {scope}. Its PVs stay on Retain.", scope)
            # A scope that only got another quarantine time still protects the same PVs.
            if all(replace(each, quarantine_seconds=scope.quarantine_seconds) != scope for each in now):
                news.protection_ended(cluster, f"{actor or 'Someone'} removed the scope {scope}.")
    if not (added := [scope for scope in now if scope not in before.protect]):
        return
    try:
        snapshot = snapshots.load(cluster)
    except Refused:
        snapshot = None
    for scope in added:
        said = f"Approved setting Retain on every PV of {scope}, now and later."
        if snapshot:
            found = protection.matches(cluster, scope, snapshot).protected
            said += f" It matches {count(found.volumes, 'PV')} ({format_bytes(found.bytes)}) now."
        _record(actor, cluster, "approved", said, scope)


def _record(actor: User | None, cluster: Cluster, event: str, summary: str, scope: Scope) -> None:
    target = f"Cluster/{cluster}"
    audit.record(actor, f"protection.{event}", summary, cluster=cluster, target=target, data={"scope": scope})
