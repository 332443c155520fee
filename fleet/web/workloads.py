"""The workloads of every cluster. Each one's own page is its scale-down preview."""

from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from fleet.filters import WorkloadFilter
from fleet.models import Workload
from fleet.web.common import coverage, exports, listing
from fleet.web.common.request import Request

COLUMNS = exports.object_columns(
    "api_version", "kind", "namespace", "name", "replicas", "ready_replicas", "paused", "held"
)


@require_safe
def list_workloads(request: Request) -> HttpResponseBase:
    filterset = WorkloadFilter(
        request.GET, Workload.objects.visible_to(request.user).select_related("cluster")
    )
    if request.GET.get("export") == "csv":
        return exports.as_csv("workloads", filterset, COLUMNS)
    context = coverage.list_context(request.user, request.GET.get("cluster", ""))
    context |= {"list": listing.page_of(request, filterset)}
    return render(request, "workloads/list.html", context)
