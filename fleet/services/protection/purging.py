"""Standing purges: an admin's typed approval to destroy what a scope has kept for its quarantine time."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from django.db.models import Q

from fleet.models import Cluster, Finding, Plan, QuarantinedVolume, Role, StandingPurge, User
from fleet.services import access
from fleet.services.approvals import mandates
from fleet.services.errors import Invalid, Refused
from fleet.services.plans import lifecycle
from fleet.services.protection.totals import Amount
from reconciler.controllers.ordinals import wants
from reconciler.model import globs
from reconciler.model.policy import Policy, Scope
from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims.use import ClaimUse


def save(actor: User, cluster: Cluster, scope: Scope, confirm: str) -> StandingPurge:
    access.require(actor, Role.ADMIN, cluster)
    if confirm.strip() != cluster.name:
        raise Invalid(f"This destroys data with nobody looking. To confirm, type the name {cluster.name}.")
    with lifecycle.gate_lock():
        cluster.refresh_from_db()
        if scope not in cluster.policy.protect:
            raise Refused(f"{cluster} has no such scope, or it has just been changed. Look at it again.")
        for other in cluster.standing_purges.all():
            if other.scope == scope:
                if not other.voided_at:
                    raise Refused(f"{other.approver} has already approved purging {other}.")
                other.delete()
        seconds = cluster.policy.quarantine_in(scope)
        standing = StandingPurge.objects.create(
            cluster=cluster,
            approver=actor,
            saved_scope=msgspec.to_builtins(scope),
            quarantine_seconds=seconds,
        )
        mandates.record(
            actor, standing, "saved", f"Approved purging {standing} after {seconds:,} s in quarantine."
        )
    return standing


def remove(actor: User | None, standing: StandingPurge) -> None:
    access.require(actor, Role.ADMIN, standing.cluster)
    with lifecycle.gate_lock():
        _end(actor, standing, f"Removed the standing purge of {standing}.")


def end_outdated(actor: User | None, cluster: Cluster, before: Policy) -> None:
    """No change of the policy may let one destroy more, or sooner, than when it was typed."""
    policy = cluster.policy
    removed = [scope for scope in before.protect if scope not in policy.protect]
    unexcluded = [each for each in before.excluded_namespaces if each not in policy.excluded_namespaces]
    uncovered = [*unexcluded, *(namespace for scope in removed for namespace in scope.namespaces)]
    for standing in cluster.standing_purges.all():
        scope = standing.scope
        sooner = policy.quarantine_in(scope) < standing.quarantine_seconds
        if scope not in policy.protect or sooner or _may_overlap(scope.namespaces, uncovered):
            _end(actor, standing, f"The standing purge of {standing} ended, as what it covers has changed.")


def due_by_scope(cluster: Cluster, now: datetime) -> list[Amount]:
    """For each of the policy's scopes, the most that a standing purge of it would destroy at once."""
    policy = cluster.policy
    due = [Amount() for _ in policy.protect]
    for volume in (
        QuarantinedVolume.objects.filter(cluster=cluster).exclude(former_policy="Retain") if due else ()
    ):
        scopes = volume.scopes(policy) if volume.due_under(policy) <= now else []
        for scope, amount in zip(policy.protect, due, strict=True):
            if scope in scopes:
                amount.add(policy, volume.storage_class, volume.bytes)
    return due


class Approvals:
    """Which standing purge, if any, may approve each purge that is due after one read."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot) -> None:
        self._cluster, self._policy, self._snapshot = cluster, cluster.policy, snapshot
        self._active = [
            (each.scope, each) for each in cluster.standing_purges.all() if each.state == "active"
        ]
        self._spared = set(self._in_doubt()) if self._active else set()
        self._use = ClaimUse(snapshot) if self._active else None

    def of(self, volume: QuarantinedVolume) -> StandingPurge | None:
        """Where scopes overlap, each must allow it. The plan itself heeds a pod or a PVC that waits."""
        # Its owner chose Retain, and only a person may override that.
        if volume.former_policy == "Retain":
            return None
        scopes = volume.scopes(self._policy) if self._active else []
        given = [next((each for own, each in self._active if own == scope), None) for scope in scopes]
        if not given or None in given or volume.uid in self._spared or self._awaited(volume):
            return None
        return given[0]

    def _awaited(self, row: QuarantinedVolume) -> bool:
        """By an unfinished restore, or by a set that would mount a PVC of that name."""
        volume = self._snapshot.volumes.get(row.name)
        if self._use is None or volume is None or volume.reserved_for:
            return True
        sets = (
            each for each in self._use.sets_naming(row.namespace, row.claim_name) if each.kind != "CloneSet"
        )
        absent = (row.namespace, row.claim_name) not in self._snapshot.claims
        return absent and any(wants(each, row.claim_name) for each in sets)

    def _in_doubt(self) -> Iterator[str]:
        """PVs that a finding is about, or whose purge a person has stopped."""
        unresolved = Finding.objects.unresolved().filter(cluster=self._cluster)
        for uid, chain in unresolved.values_list("uid", "content__chain"):
            yield from (uid, *(link["object"]["uid"] for link in chain or ()))
        stopped = Q(state__in=(Plan.State.REJECTED, Plan.State.CANCELLED, Plan.State.FAILED))
        plans = Plan.objects.filter(stopped, cluster=self._cluster, kind="PersistentVolume")
        yield from plans.values_list("uid", flat=True)


def _may_overlap(ours: tuple[str, ...], theirs: list[str]) -> bool:
    def apart(one: str, other: str) -> bool:
        if globs.is_glob(one) and globs.is_glob(other):
            starts = [each.replace("?", "*").partition("*")[0] for each in (one, other)]
            return not (starts[0].startswith(starts[1]) or starts[1].startswith(starts[0]))
        return not (globs.matches(one, [other]) or globs.matches(other, [one]))

    return not all(apart(one, other) for one in ours for other in theirs)


def _end(actor: User | None, standing: StandingPurge, summary: str) -> None:
    Plan.objects.filter(standing_purge=standing).active().update(stop_reason="Its standing purge has ended.")
    if StandingPurge.objects.filter(pk=standing.pk).delete()[0]:
        mandates.record(actor, standing, "removed", summary)
