"""Builds and sends the notifications about findings, plans and breakers."""

from collections.abc import Iterable
from dataclasses import replace

from django.db.models import Q
from django.urls import reverse

from fleet.models import Cluster, DatedNotice, Finding, Plan, Urgency
from fleet.services.core import rows
from fleet.services.notices import outbox
from fleet.services.notices.audience import Audience
from fleet.services.notices.notice import Notice, Topic
from reconciler.model.phrases import when
from reconciler.planner import catalog
from reconciler.planner.rule import Category


def findings_read(cluster: Cluster, new: Iterable[Finding]) -> None:
    """Announce new findings, and open or close an incident for each urgent finding, however old it is."""
    if not Audience():
        return
    pressing = (
        Q(blocked_replicas__gt=0) | Q(doomed_bytes__gt=0) | Q(rule__in=catalog.rules_in(Category.PRESSING))
    )
    unresolved = Finding.objects.unresolved().filter(cluster=cluster)
    urgent = {str(row.pk): row for row in unresolved.open().filter(pressing).defer("content").order_by("pk")}
    outbox.send(
        *(_about_finding(cluster, row, urgent=True) for row in urgent.values()),
        *(_about_finding(cluster, row, urgent=False) for row in new if str(row.pk) not in urgent),
    )
    if over := outbox.open_keys(cluster, Topic.FINDING) - urgent.keys():
        still_found = over & set(map(str, unresolved.values_list("pk", flat=True)))
        lost = Finding.objects.resolved().filter(loss__cluster=cluster).values_list("pk", flat=True)
        destroyed = over & set(map(str, lost))
        outbox.end(cluster, Topic.FINDING, destroyed, "Data destroyed")
        outbox.end(cluster, Topic.FINDING, over - still_found - destroyed, "Resolved")
        outbox.end(cluster, Topic.FINDING, still_found, "Snoozed, dismissed or no longer urgent")


def breaker_tripped(cluster: Cluster, reason: str) -> None:
    text = f"The breaker tripped, and blocks this cluster's clean-ups until an admin resets it. {reason}"
    path = reverse("cluster", args=[cluster.name])
    outbox.send(Notice(Topic.BREAKER, cluster, text, path, urgency=Urgency.WARNING, key="breaker"))


def breaker_reset(cluster: Cluster) -> None:
    outbox.end(cluster, Topic.BREAKER, ["breaker"], "Reset")


def plan_waiting(plan: Plan) -> None:
    outbox.send(_about_plan(Topic.PLAN_WAITING, plan, plan.summary, Urgency.INFO))


def plan_failed(plan: Plan) -> None:
    text = f'"{plan.traits.title}" failed for {plan.ref}: {plan.message}'
    outbox.send(_about_plan(Topic.PLAN_FAILED, plan, text, Urgency.URGENT))


def standing_plan_ended(plan: Plan) -> None:
    """Announce the end of a plan that ran under a standing authority, without a person seeing it first."""
    authority = "standing purge" if plan.action == "purge" else "standing approval"
    done = plan.state == Plan.State.SUCCEEDED
    text = f"Under a {authority}{'' if done else f', and {plan.state} partway'}: {plan.summary}"
    took_data = plan.destroys_data or plan.quarantined_bytes
    outbox.send(_about_plan(Topic.STANDING, plan, text, Urgency.WARNING if took_data else Urgency.INFO))


def protection_ended(cluster: Cluster, cause: str) -> None:
    text = f"{cause} New PVs there will be destroyed with their PVCs, unless something else protects them."
    outbox.send(Notice(Topic.PROTECTION, cluster, text, reverse("cluster-list"), urgency=Urgency.WARNING))


def cleanup_dated(plan: Plan, destinations: Iterable[str]) -> None:
    """Announce a scheduled plan to those of these destinations that have not been sent its notice."""
    for destination in destinations:
        if DatedNotice.objects.get_or_create(plan=plan, destination=destination)[1]:
            outbox.send_to(destination, _dated(plan))


def lacking_notice(plans: Iterable[Plan]) -> dict[Plan, set[str]]:
    """Return, for each dated plan, the destinations that now cover it and were never sent its notice."""
    audience = Audience()
    wanted = {plan: audience.of(_dated(plan)) for plan in plans}
    by_id = {plan.pk: destinations for plan, destinations in wanted.items() if destinations}
    for batch in rows.batches(list(by_id)):
        for pk, destination in DatedNotice.objects.filter(plan__in=batch).values_list("plan", "destination"):
            by_id[pk].discard(destination)
    return wanted


def _dated(plan: Plan) -> Notice:
    text = f"Scheduled for {when(plan.due_at)}, unless someone objects on the plan's page: {plan.summary}"
    return replace(_about_plan(Topic.CLEANUP_DATED, plan, text, Urgency.WARNING), announces=plan.pk)


def cleanup_ended(plan: Plan) -> None:
    subject = f'"{plan.traits.title}" for {plan.name}, scheduled for {when(plan.due_at)}'
    text = f"{subject}: {plan.state}. {plan.message}"
    outbox.send(_about_plan(Topic.CLEANUP_ENDED, plan, text, Urgency.WARNING))


def _about_finding(cluster: Cluster, row: Finding, *, urgent: bool) -> Notice:
    # One dead node is one incident, and so are the pods of one workload.
    subject = f"{row.namespace}, {row.workload or f'{row.kind} {row.name}'}: {row.traits.title}"
    return Notice(
        Topic.FINDING,
        cluster,
        row.summary,
        reverse("finding", args=[row.pk]),
        namespace=row.namespace,
        owner=row.owner,
        workload=row.workload,
        urgency=Urgency.URGENT if urgent else Urgency.INFO,
        sort="" if urgent else row.rule,
        key=str(row.pk) if urgent else "",
        incident=f"{cluster}, node {row.node}" if row.node else f"{cluster}/{subject}",
    )


def _about_plan(topic: Topic, plan: Plan, text: str, urgency: Urgency) -> Notice:
    path = reverse("plan", args=[plan.pk])
    # A cluster-wide plan may be proposed from one team's pod, but it names every team's pods, so it goes to
    # no one owner.
    owner = "" if plan.traits.cluster_wide else plan.owner
    return Notice(topic, plan.cluster, text, path, plan.namespace, owner, plan.workload, urgency)
