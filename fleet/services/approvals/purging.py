"""Gives a standing purge, and ends it when its protection scope changes.

A standing purge destroys data unattended, so the admin who gives it must type the cluster's name.
"""

import msgspec

from fleet.models import Cluster, Role, StandingPurge, User
from fleet.services.approvals import authority
from fleet.services.core import access
from fleet.services.core.errors import Invalid, Refused
from fleet.services.plans import lifecycle
from reconciler.model import globs
from reconciler.model.policy import Policy, Scope
from reconciler.model.reasons import Reason


def save(actor: User, cluster: Cluster, scope: Scope, confirm: str) -> StandingPurge:
    """Give a standing purge of one of the cluster's scopes. `confirm` must be the cluster's name."""
    access.require(actor, Role.ADMIN, cluster)
    if confirm.strip() != cluster.name:
        text = (
            f"A standing purge destroys data without asking anyone. To confirm, type the name {cluster.name}."
        )
        raise Invalid(Reason("confirmation-needed", text))
    with lifecycle.gate_lock():
        cluster.refresh_from_db()
        if scope not in cluster.policy.protect:
            raise Refused(
                "no-such-scope",
                f"{cluster} has no such protection scope, or the scope has just been changed. Review the "
                "cluster's protection settings, and try again.",
            )
        seconds = cluster.policy.quarantine_in(scope)
        new = StandingPurge(
            cluster=cluster,
            approver=actor,
            saved_scope=msgspec.to_builtins(scope),
            quarantine_seconds=seconds,
        )
        same = [each for each in StandingPurge.objects.filter(cluster=cluster) if each.scope == scope]
        return authority.give(actor, new, same, f"Approved purging {new} after {seconds:,} s in quarantine.")


def end_outdated(actor: User | None, cluster: Cluster, before: Policy) -> None:
    """End each standing purge that would destroy more PVs, or destroy them sooner, under the new policy."""
    policy = cluster.policy
    removed = [scope for scope in before.protect if scope not in policy.protect]
    unexcluded = [each for each in before.excluded_namespaces if each not in policy.excluded_namespaces]
    uncovered = [*unexcluded, *(namespace for scope in removed for namespace in scope.namespaces)]
    for given in StandingPurge.objects.filter(cluster=cluster):
        scope = given.scope
        sooner = policy.quarantine_in(scope) < given.quarantine_seconds
        if scope not in policy.protect or sooner or _may_overlap(scope.namespaces, uncovered):
            authority.end(
                actor, given, f"The standing purge of {given} ended, as what it covers has changed."
            )


def _may_overlap(ours: tuple[str, ...], theirs: list[str]) -> bool:
    """Return whether some namespace could match a glob of each list. If in doubt, return True."""

    def apart(one: str, other: str) -> bool:
        if globs.is_glob(one) and globs.is_glob(other):
            starts = [each.replace("?", "*").partition("*")[0] for each in (one, other)]
            return not (starts[0].startswith(starts[1]) or starts[1].startswith(starts[0]))
        return not (globs.matches(one, [other]) or globs.matches(other, [one]))

    return not all(apart(one, other) for one in ours for other in theirs)
