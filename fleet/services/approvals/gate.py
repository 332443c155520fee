"""The checks at approval that need history or the fleet. They are outside the planner and the digest."""

from django.utils import timezone

from fleet.models import Finding, Plan, Role, User
from fleet.models.mandate import Mandate
from fleet.services import access
from fleet.services.approvals import breaker, caps, confirming, freezing, mandates
from fleet.services.registry import connections
from reconciler.executor.handlers.nodes import lease_is_renewed
from reconciler.planner.plan import Change


def obstacles(actor: User | None, plan: Plan, *, standing: Mandate | None = None) -> list[str]:
    """Every reason why this person's approval would be refused now. It asks the cluster nothing."""
    if plan.state != Plan.State.PROPOSED:
        return [f"Plan {plan.pk} is {plan.state}. Only a proposed plan can be approved, and only once."]
    if plan.expires_at <= timezone.now():
        return [f"Plan {plan.pk} has expired. Propose it again."]
    reasons = [
        _lacks_role(actor, plan),
        mandates.obstacle(standing) if standing else second_person(actor, plan),
        halt(plan),
        quieted(plan.finding),
        breaker.obstacle(plan),
        confirming.obstacle(plan),
        *caps.exceeded(plan),
    ]
    return [reason for reason in reasons if reason]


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
