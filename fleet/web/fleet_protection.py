"""How safe the data of the whole fleet is, and where to protect more of it."""

from typing import Any
from urllib.parse import urlencode

from django.db.models import Count, Max, Q, Sum
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from fleet.filters import ProtectionFilter
from fleet.models import Cluster, TrackedVolume
from fleet.services.reports import safety
from fleet.web.common import coverage
from fleet.web.common.request import Request
from fleet.web.parts import glance

MOST_EXPOSURES = 10
MOST_CLUSTERS = 20
MOST_RESCUES = 10


@require_safe
def show_fleet_protection(request: Request) -> HttpResponse:
    user, filterset = request.user, ProtectionFilter(request.GET, TrackedVolume.objects.none())
    context = coverage.list_context(user, request.GET.get("cluster", ""))
    # The filter bar and its errors take the form from a list.
    context["list"] = filterset
    if filterset.is_valid():
        clusters = filterset.clusters(context["clusters"])
        rows = filterset.rows_for(user)
        days = filterset.days_for(user)
        query = urlencode({name: request.GET[name] for name in filterset.filters if request.GET.get(name)})
        context |= glance.of_fleet(user, rows, clusters, days, MOST_EXPOSURES, query)
        context |= _worst_clusters(request, filterset, clusters) | {"rescues": _latest_rescues(rows)}
    return render(request, "protection/fleet.html", context)


def _worst_clusters(request: Request, filterset: ProtectionFilter, clusters: list[Cluster]) -> dict[str, Any]:
    each = safety.by_cluster(
        safety.rows_for(request.user, filterset.filter_queryset, of_fleet=False), clusters
    )
    worst = sorted(clusters, key=lambda cluster: (-each[cluster.pk].share.exposed, cluster.name))
    return {
        "by_cluster": [(cluster, each[cluster.pk]) for cluster in worst[:MOST_CLUSTERS]],
        "more_clusters": max(len(worst) - MOST_CLUSTERS, 0),
    }


def _latest_rescues(rows: safety.Rows) -> list[Any]:
    groups = rows.rescues.values("day", "cluster__name", "namespace", "workload").annotate(
        volumes=Count("pk"), size=Sum("bytes"), back=Count("pk", filter=Q(restored=True)), last=Max("pk")
    )
    return list(groups.order_by("-last")[:MOST_RESCUES])
