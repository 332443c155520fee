"""Audits and announces what a change of policy means for protection. Every such change passes here."""

import re
from collections.abc import Sequence

from fleet.models import Cluster, User
from fleet.services.approvals import purging
from fleet.services.core import audit
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from fleet.services.notices import news
from fleet.services.reports import protection
from reconciler.model import globs
from reconciler.model.phrases import count, listed, when
from reconciler.model.policy import Policy, Scope
from reconciler.model.quantity import format_bytes


def policy_changed(actor: User | None, cluster: Cluster, before: Policy) -> None:
    """Handle a change from the policy `before` to the cluster's, in the transaction that saves it."""
    now = cluster.policy.protect
    purging.end_outdated(actor, cluster, before)
    for scope in before.protect:
        if scope not in now:
            _record(actor, cluster, "removed", f"Removed the scope {scope}. Its PVs stay on Retain.", scope)
            if not _is_covered(scope, now):
                news.protection_ended(cluster, f"{actor or 'Someone'} removed the scope {scope}.")
    protected = [glob for scope in now for glob in scope.namespaces]
    if left_out := [
        glob
        for glob in cluster.policy.excluded_namespaces
        if glob not in before.excluded_namespaces and any(_overlap(glob, each) for each in protected)
    ]:
        news.protection_ended(
            cluster, f"{actor or 'Someone'} excluded {listed(left_out)} from the cluster's scopes."
        )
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
            said += f" It matches {count(found.volumes, 'PV')} ({format_bytes(found.bytes)}),"
            said += f" as of the read at {when(cluster.last_read_at)}."
        _record(actor, cluster, "approved", said, scope)


def _is_covered(scope: Scope, others: Sequence[Scope]) -> bool:
    """Return whether the other scopes certainly protect all that this one did, as when it was widened."""
    wider = [
        glob
        for other in others
        if other.selector in ("", scope.selector)
        if not other.storage_classes or set(scope.storage_classes or [""]) <= set(other.storage_classes)
        for glob in other.namespaces
    ]
    # Expand each `*` to a run that is longer than any name, which only a `*` in the wider glob can match.
    return all(globs.matches(glob.replace("*", "*" * 64), wider) for glob in scope.namespaces)


def _overlap(one: str, other: str) -> bool:
    """Return whether a namespace may match both globs."""
    if not (globs.is_glob(one) and globs.is_glob(other)):
        return globs.matches(one, [other]) or globs.matches(other, [one])
    first, second = re.split(r"[*?]", one), re.split(r"[*?]", other)
    starts_agree = first[0].startswith(second[0]) or second[0].startswith(first[0])
    return starts_agree and (first[-1].endswith(second[-1]) or second[-1].endswith(first[-1]))


def _record(actor: User | None, cluster: Cluster, event: str, summary: str, scope: Scope) -> None:
    target = f"Cluster/{cluster}"
    audit.record(actor, f"protection.{event}", summary, cluster=cluster, target=target, data={"scope": scope})
