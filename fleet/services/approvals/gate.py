"""The checks at approval that need history or the fleet. They are outside the planner and the digest."""

from django.utils import timezone

from fleet.models import Cluster, Finding, Plan, Role, SeenVolume, User
from fleet.models.mandate import Mandate
from fleet.services import access, rows
from fleet.services.approvals import breaker, caps, confirming, freezing, mandates
from fleet.services.registry import connections, repeats
from reconciler.executor.handlers.nodes import lease_is_renewed
from reconciler.model import globs, windows
from reconciler.model.phrases import when
from reconciler.planner.claims.protection import Cover
from reconciler.planner.plan import Change


def obstacles(actor: User | None, plan: Plan, *, standing: Mandate | None = None) -> list[str]:
    """Every reason why this person's approval would be refused now. It asks the cluster nothing."""
    if reason := _not_proposed(plan):
        return [reason]
    return _given(*_of_any_time(actor, plan, standing), *_of_the_moment(plan, unattended=bool(standing)))


def obstacles_to_a_date(actor: User | None, plan: Plan) -> list[str]:
    """Caps, waits and the breaker will have moved on by then."""
    return _given(reason) if (reason := _not_proposed(plan)) else _given(*_of_any_time(actor, plan, None))


def obstacles_on_the_day(plan: Plan) -> list[str]:
    """For a scheduled plan. It waits out a read that could not confirm its finding."""
    unconfirmed = confirming.remaining(plan.finding) if plan.finding else ""
    return _given(
        *_of_any_time(plan.approved_by, plan, None),
        *_of_the_moment(plan, unattended=True),
        unconfirmed,
        _lapsed(plan.approved_by),
    )


def outside_windows(cluster: Cluster) -> str:
    now = timezone.now()
    opening = windows.next_opening(cluster.policy.maintenance_windows, now)
    if opening is None or opening.start <= now:
        return ""
    return f"The next maintenance window of {cluster} opens at {when(opening.start)}."


def disowned(plan: Plan) -> str:
    if mandate := plan.standing or plan.standing_purge:
        return mandates.obstacle(mandate)
    if plan.approved_by is None or access.can(plan.approved_by, Role.APPROVER, plan.cluster, plan.namespace):
        return ""
    return f"{plan.approved_by} approved it, and has since lost the role to do so."


def halt(plan: Plan) -> str:
    """What refuses an approval and also stops a plan that is under way."""
    cluster = plan.cluster
    if frozen := freezing.current_freeze():
        return str(frozen)
    if not cluster.allow_writes:
        return f"{cluster} is read-only. An admin can allow writes in its settings."
    if cluster.identity != plan.identity:
        return f"{cluster} is no longer the cluster that this plan was made for."
    return ""


def quieted(finding: Finding | None) -> str:
    if finding is None or finding.state not in ("dismissed", "snoozed"):
        return ""
    return (
        f'The finding on {finding.ref} is {finding.state}: "{finding.quiet_reason}". Reopen it to act on it.'
    )


def living_nodes(plan: Plan) -> list[str]:
    """The one check that asks the cluster: a fence on a running machine gives a volume two writers."""
    nodes = plan.detail.objects(Change.NODE_FENCED)
    if not nodes:
        return []
    with connections.reaching(plan.cluster) as connection:
        return [
            f"{node} is still renewing its Lease, so the machine is running. Power it off before fencing it."
            for node in nodes
            if lease_is_renewed(connection, node.name)
        ]


def second_person(actor: User | None, plan: Plan) -> str:
    """Fleetkeeper does not count as one of the two."""
    if actor is None or not plan.cluster.policy.second_person:
        return ""
    if plan.requested_by_id is None:
        return (
            f"{plan.cluster} requires a second person, and Fleetkeeper proposed this plan by itself. "
            "One person must propose it as their own, and another approve it."
        )
    if plan.requested_by_id == actor.pk:
        return f"{plan.cluster} requires a second person: you proposed this plan, so another must approve it."
    return ""


def _lacks_role(actor: User | None, plan: Plan) -> str:
    if actor is None or access.can(actor, Role.APPROVER, plan.cluster, plan.namespace):
        return ""
    scope = f"{plan.cluster}/{plan.namespace}" if plan.namespace else f"all of {plan.cluster}"
    return f"Approving this plan takes an approver of {scope}."


def _lapsed(approver: User | None) -> str:
    if approver is None or not approver.lapsed:
        return ""
    return f"It waits for {approver} to sign in: the identity provider has not confirmed them lately."


def _protected_elsewhere(plan: Plan) -> str:
    """The planner knows only the scopes of the registration that it plans for."""
    for other in repeats.others(plan.cluster).filter(allow_writes=True):
        lifted = [ref.uid for ref in plan.detail.objects(Change.VOLUME_UNPROTECTED)]
        scoped = [namespace for scope in other.policy.protect for namespace in scope.namespaces]
        protected = SeenVolume.objects.filter(cluster=other, cover=Cover.PROTECTED)
        for seen in (each for batch in rows.batches(lifted) for each in protected.filter(uid__in=batch)):
            if globs.matches(seen.namespace, scoped):
                return f"{plan.cluster} is also registered as {other}, where a scope protects PVC {seen}."
    return ""


def _not_proposed(plan: Plan) -> str:
    if plan.state != Plan.State.PROPOSED:
        return f"Plan {plan.pk} is {plan.state}. Only a proposed plan can be approved, and only once."
    return f"Plan {plan.pk} has expired. Propose it again." if plan.expires_at <= timezone.now() else ""


def _of_any_time(actor: User | None, plan: Plan, standing: Mandate | None) -> list[str]:
    return [
        _lacks_role(actor, plan),
        mandates.obstacle(standing) if standing else second_person(actor, plan),
        "A standing approval never covers an override." if standing and plan.override else "",
        halt(plan),
        quieted(plan.finding),
        _protected_elsewhere(plan),
    ]


def _of_the_moment(plan: Plan, *, unattended: bool) -> list[str]:
    return [
        outside_windows(plan.cluster) if unattended else "",
        breaker.obstacle(plan),
        confirming.obstacle(plan),
        *caps.exceeded(plan),
    ]


def _given(*reasons: str) -> list[str]:
    return list(dict.fromkeys(filter(None, reasons)))
