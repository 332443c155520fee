"""Standing approvals, with which an admin approves in advance a remedy that loses no data."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from fleet.models import Cluster, Finding, Plan, Role, StandingApproval, User
from fleet.models.scoped import in_namespaces
from fleet.services.approvals import authority
from fleet.services.core import access, names
from fleet.services.core.errors import Invalid, Refused
from fleet.services.plans import lifecycle
from reconciler.planner.catalog import standing_remedies, traits_of

AFTER_STOPPED_PLAN = timedelta(days=1)


def matches(cluster: Cluster, rule: str, namespace: str = "") -> QuerySet[Finding]:
    """Return the open findings that a standing approval of this rule and namespace would act on.

    Each of their plans must still pass the checks in `gate.py`.
    """
    check(rule, namespace)
    offered = rf"(^| ){standing_remedies()[rule]}( |$)"
    findings = Finding.objects.open().filter(cluster=cluster, rule=rule, remedy_names__regex=offered)
    findings = findings.exclude(pk__in=findings.filter(content__in_person=True).values("pk"))
    findings = findings.exclude(uid__in=Plan.objects.on(cluster).scheduled().values("uid"))
    if namespace:
        findings = findings.filter(in_namespaces(namespace))
    if traits_of(rule, standing_remedies()[rule]).quarantines:
        findings = findings.filter(bytes__lte=cluster.policy.max_bytes_per_hour)
    return findings.exclude(pk__in=_declined(cluster, findings)).select_related("cluster").order_by("pk")


def _declined(cluster: Cluster, findings: QuerySet[Finding]) -> list[int]:
    """Return the ids of the findings with a plan that a person declined, or that stopped within a day."""
    stopped = Q(state__in=("failed", "cancelled"), finished_at__gt=timezone.now() - AFTER_STOPPED_PLAN)
    plans = Plan.objects.on(cluster).filter(stopped | Plan.DECLINED)
    return [
        finding.pk
        for finding in findings.filter(uid__in=plans.values("uid"))
        # Stopping the rollout of one revision must not block the next revision, which may be the fix.
        if not (revision := finding.content.get("revision", ""))
        or any(revision in plan.detail.revisions for plan in plans.filter(uid=finding.uid))
    ]


def save(actor: User, cluster: Cluster, rule: str, namespace: str = "") -> StandingApproval:
    access.require(actor, Role.ADMIN, cluster, namespace)
    return _give(actor, actor, cluster, rule, namespace)


def save_from_file(approver: User, cluster: Cluster, rule: str, namespace: str) -> StandingApproval:
    """Give a standing approval in the name of the approver that the fleet's file names.

    If that person is not an admin of the namespace, the approval has no effect, and the next read voids it.
    """
    return _give(None, approver, cluster, rule, namespace)


def _give(
    actor: User | None, approver: User, cluster: Cluster, rule: str, namespace: str
) -> StandingApproval:
    matching = matches(cluster, rule, namespace).count()
    if cluster.uploaded:
        raise Refused("cluster-is-dump", f"{cluster} is an uploaded dump, so nothing can be applied to it.")
    new = StandingApproval(
        cluster=cluster,
        namespace=namespace,
        rule=rule,
        remedy=standing_remedies()[rule],
        approver=approver,
        unsigned=actor is None,
    )
    giver = "Gave" if actor else f"The fleet's file gave, in {approver}'s name,"
    with lifecycle.gate_lock():
        same = StandingApproval.objects.filter(cluster=cluster, namespace=namespace, rule=rule)
        return authority.give(
            actor, new, same, f"{giver} a standing approval of {new}. Findings that match now: {matching}."
        )


def check(rule: str, namespace: str) -> None:
    if rule not in (rules := standing_remedies()):
        raise Invalid(
            "A standing approval can only cover a remedy that loses no data. Choose one of these rules: "
            f"{', '.join(rules)}."
        )
    names.check_namespace_glob(namespace)
