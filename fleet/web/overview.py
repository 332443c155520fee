"""The first page, which answers "what needs me?"."""

from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from fleet.models import Breaker, Cluster, Finding, Loss, Plan, QuarantinedVolume, Role
from fleet.models.finding import URGENCY
from fleet.services.core import access, repeats
from fleet.services.core.audit import storable
from fleet.services.reports import deletions, finding_totals, owner_totals, reclaimed, safety, trends
from fleet.web.common import charts, coverage
from fleet.web.common.request import Request
from fleet.web.parts import glance
from reconciler.planner.catalog import rules_in
from reconciler.planner.rule import Category

SHOWN = 5
# As many as the template shows.
OWNERS_SHOWN = 10
MOST_URGENT = 200


@require_safe
def show_overview(request: Request) -> HttpResponse:
    user = request.user
    clusters = coverage.visible_clusters(user)
    if not clusters:
        context = {"can_add": access.can(user, Role.ADMIN)}
        return render(request, "overview/welcome.html", context)

    now = timezone.now()
    findings = repeats.without_old_dumps(Finding.objects.visible_to(user), user)
    plans = Plan.objects.visible_to(user)
    since = safety.period_start()
    losses = Loss.objects.visible_to(user).filter(noticed_at__gte=since)
    if owner := storable(request.GET.get("owner", "").strip()):
        findings, plans, losses = (
            findings.filter(owner=owner),
            plans.filter(owner=owner),
            losses.filter(owner=owner),
        )
    hidden = {"snoozed": findings.snoozed(), "dismissed": findings.dismissed()}
    findings = repeats.once(findings.open(), "rule", "uid")
    rows = findings.select_related("cluster").defer("content")
    plan_rows = plans.light().select_related("cluster", "requested_by").order_by("-pk")
    quarantined = owner_totals.of_quarantine(
        repeats.without_old_dumps(QuarantinedVolume.objects.visible_to(user), user)
    )
    summed, lost = finding_totals.add_up(findings, clusters), owner_totals.of_losses(losses)
    queues = finding_totals.queues(findings, clusters)
    incidents = _incidents(rows)
    pressing = [rule for rule, _ in summed.rules if rule in rules_in(Category.PRESSING)]
    # With `doomed_bytes=0`, SQLite would take the index by urgency and sort all rows, not the one by size.
    largest = rows.leftovers().filter(fixable=True, node_gone=False).exclude(doomed_bytes__gt=0)
    whose = {"owner": owner} if owner else {}
    days = [] if owner else trends.daily(user, safety.DAYS)
    safety_rows = safety.rows_for(user, lambda rows: rows.filter(**whose))
    return render(
        request,
        "overview/page.html",
        {
            "clusters": clusters,
            "unread": coverage.unread(clusters),
            "breakers": Breaker.objects.filter(
                cluster__in=Cluster.objects.visible_to(user), tripped_at__isnull=False
            ).select_related("cluster")[:SHOWN],
            "owner": owner,
            # Ready for one more parameter.
            "mine": f"?{urlencode({'owner': owner})}&" if owner else "?",
            "totals": summed,
            "lost_bytes": sum(each.bytes for each in lost),
            "owners": []
            if owner
            else finding_totals.owners(findings, clusters, quarantined, lost, OWNERS_SHOWN),
            "hidden": finding_totals.hidden(hidden),
            "doomed": rows.filter(doomed_bytes__gt=0).order_by(*URGENCY)[:SHOWN],
            "deletions": deletions.needing_attention(user, owner, SHOWN),
            "incidents": incidents,
            "blocked_elsewhere": summed.blocked_replicas - sum(each["blocked"] for each in incidents),
            "pressing": rows.filter(rule__in=pressing, blocked_replicas=0, doomed_bytes=0).order_by(
                "-bytes", "-pk"
            )[:3],
            "waiting_count": plans.waiting().count(),
            "waiting": plan_rows.waiting()[:SHOWN],
            "scheduled": plan_rows.scheduled().order_by("due_at")[:SHOWN],
            "running": plan_rows.active()[:SHOWN],
            "failed": plan_rows.filter(state=Plan.State.FAILED, finished_at__gte=now - timedelta(days=1))[:3],
            "largest": largest.order_by("-bytes", "-pk")[:3],
            "queues": queues,
            "quota": {
                name: sum(queue[name] for queue in queues) for name in ("count", "cpu", "memory", "gpu")
            },
            "charts": charts.trend_charts(days, read_in_full=not coverage.unread(clusters)),
            **glance.of_fleet(user, safety_rows, clusters, days, SHOWN, urlencode(whose)),
            "reclaimed": reclaimed.totals(user, clusters, since, owner),
        },
    )


def _incidents(rows: QuerySet[Finding]) -> list[dict[str, Any]]:
    """Return the findings that block the most replicas, grouped by node."""
    urgent = rows.filter(blocked_replicas__gt=0).order_by("-blocked_replicas", "-bytes", "-pk")
    groups: dict[tuple[int, str | int], dict[int, int]] = {}
    for pk, cluster, node, blocked in urgent.values_list("pk", "cluster", "node", "blocked_replicas")[
        :MOST_URGENT
    ]:
        groups.setdefault((cluster, node or pk), {})[pk] = blocked
    worst = sorted(groups.values(), key=lambda group: sum(group.values()), reverse=True)[:SHOWN]
    # Whole rows are loaded only for the incidents that are shown.
    found = (
        Finding.objects.select_related("cluster")
        .defer("content")
        .in_bulk([pk for group in worst for pk in group])
    )
    return [
        {"findings": [found[pk] for pk in group if pk in found], "blocked": sum(group.values())}
        for group in worst
        if found.keys() & group
    ]
