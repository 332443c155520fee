"""Standing purges: an admin's typed approval to destroy what a scope has kept for its quarantine time."""

from datetime import datetime, timedelta
from functools import cached_property

import msgspec
from django.utils import timezone

from fleet.models import Cluster, Finding, Plan, QuarantinedVolume, Role, StandingPurge, TrackedVolume, User
from fleet.services.approvals import mandates
from fleet.services.core import access, repeats
from fleet.services.core.errors import Invalid, Refused
from fleet.services.plans import lifecycle
from reconciler.model import globs, kinds
from reconciler.model.policy import Policy, Scope
from reconciler.model.reasons import Reason
from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims.departures import Sighting
from reconciler.planner.claims.use import USER_KINDS, ClaimUse


def save(actor: User, cluster: Cluster, scope: Scope, confirm: str) -> StandingPurge:
    access.require(actor, Role.ADMIN, cluster)
    if confirm.strip() != cluster.name:
        raise Invalid(
            Reason(
                "confirmation-needed",
                f"This destroys data with nobody looking. To confirm, type the name {cluster.name}.",
            )
        )
    with lifecycle.gate_lock():
        cluster.refresh_from_db()
        if scope not in cluster.policy.protect:
            raise Refused(
                "no-such-scope",
                f"{cluster} has no such scope, or it has just been changed. Look at it again.",
            )
        for other in cluster.standing_purges.all():
            if other.scope == scope:
                if not other.voided_at:
                    raise Refused("already-given", f"{other.approver} has already approved purging {other}.")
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


def lapse(plan: Plan) -> str:
    """Why the standing purge that approved this plan would not approve it now."""
    if plan.standing_purge_id is None:
        return ""
    cluster = plan.cluster
    volume = QuarantinedVolume.objects.filter(cluster=cluster, uid=plan.uid).first()
    if volume and volume.uid in _spared(cluster):
        return f"A finding is about {plan.ref} now, or a purge of it was stopped, so a person must decide."
    terms = [_Terms(each) for each in (cluster, *repeats.others(cluster))]
    if volume is None or _allowing(terms, volume, _first_seen(cluster, uid=plan.uid)):
        return ""
    return (
        f"The quarantine of {plan.ref} has been made longer, or a scope now keeps it for a person to purge."
    )


class Approvals:
    """Which standing purge, if any, may approve each purge that is due after one read."""

    def __init__(self, cluster: Cluster, snapshot: Snapshot) -> None:
        self._cluster, self._snapshot = cluster, snapshot
        self._own, self._use = _Terms(cluster), ClaimUse(snapshot)
        # What was not read may be waiting.
        self._blind = bool(snapshot.gaps((*USER_KINDS, kinds.CLAIM, kinds.VOLUME)))

    def of(self, volume: QuarantinedVolume) -> StandingPurge | None:
        """The plan itself heeds a pod or a PVC that waits."""
        # Its owner chose Retain, and only a person may override that.
        if volume.former_policy == "Retain" or self._blind or not self._own.active:
            return None
        given = _allowing([self._own, *self._others], volume, self._first_seen)
        return given if given and volume.uid not in self._spared and not self._awaited(volume) else None

    def _awaited(self, row: QuarantinedVolume) -> bool:
        """By an unfinished restore, or by a workload that would mount a PVC of that name."""
        volume = self._snapshot.volumes.get(row.name)
        if volume is None or volume.reserved_for:
            return True
        absent = (row.namespace, row.claim_name) not in self._snapshot.claims
        return absent and self._use.awaits(row.namespace, row.claim_name)

    @cached_property
    def _others(self) -> list["_Terms"]:
        return [_Terms(each) for each in repeats.others(self._cluster)]

    @cached_property
    def _first_seen(self) -> dict[str, datetime | None]:
        return _first_seen(self._cluster)

    @cached_property
    def _spared(self) -> set[str]:
        return _spared(self._cluster)


class _Terms:
    """What one registration of the cluster keeps, and lets go unasked."""

    def __init__(self, cluster: Cluster) -> None:
        self._policy = cluster.policy
        self.active = [(each.scope, each) for each in cluster.standing_purges.all() if each.state == "active"]

    def given(self, volume: QuarantinedVolume, kept: timedelta) -> list[StandingPurge | None]:
        """For each scope that covers the PV, the standing purge that allows it by now."""
        return [
            next((each for own, each in self.active if own == scope), None)
            if kept.total_seconds() >= self._policy.quarantine_in(scope)
            else None
            for scope in volume.scopes(self._policy)
        ]


def _allowing(
    registrations: list[_Terms], volume: QuarantinedVolume, first_seen: dict[str, datetime | None]
) -> StandingPurge | None:
    """That of the first registration. Where scopes overlap, each must allow it."""
    now = timezone.now()
    # Its PVC may have gone while Fleetkeeper was down, when nobody could see it here or restore it.
    kept = now - max(volume.quarantined_at, first_seen.get(volume.uid) or now)
    given = [terms.given(volume, kept) for terms in registrations]
    return given[0][0] if given[0] and all(map(all, given)) else None


def _first_seen(cluster: Cluster, **only: str) -> dict[str, datetime | None]:
    released = TrackedVolume.objects.filter(cluster=cluster, cover="", **only).values_list("uid", "sighting")
    return {uid: msgspec.json.decode(text, type=Sighting).released_at for uid, text in released}


def _spared(cluster: Cluster) -> set[str]:
    """PVs that a finding is about, or whose purge a person has stopped."""
    spared = set(Plan.objects.on(cluster).filter(Plan.SPARING).values_list("uid", flat=True))
    unresolved = Finding.objects.unresolved().filter(cluster=cluster)
    for uid, chain in unresolved.values_list("uid", "content__chain"):
        spared |= {uid, *(link["object"]["uid"] for link in chain or ())}
    return spared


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
