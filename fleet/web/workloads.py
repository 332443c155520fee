"""The workloads of every cluster, and the CloneSets among them in more detail."""

from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from fleet.filters import CloneSetFilter, WorkloadFilter
from fleet.models import CloneSet, Workload
from fleet.services.reports import clone_sets
from fleet.web.common import coverage, exports, listing
from fleet.web.common.request import Request

COLUMNS = exports.object_columns(
    "api_version", "kind", "namespace", "name", "replicas", "ready_replicas", "paused", "held"
)
CLONE_SET_COLUMNS = exports.object_columns(
    *("api_version", "namespace", "name", "replicas", "ready_replicas", "updated_replicas"),
    *("current_revision", "update_revision", "update_strategy", "partition", "max_surge", "max_unavailable"),
    *("paused", "held", "template_names", "reuses_claims", "next_update", "claims_at_risk", "bytes_at_risk"),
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


@require_safe
def list_clone_sets(request: Request) -> HttpResponseBase:
    filterset = CloneSetFilter(
        request.GET, CloneSet.objects.visible_to(request.user).select_related("cluster")
    )
    if request.GET.get("export") == "csv":
        return exports.as_csv("clonesets", filterset, CLONE_SET_COLUMNS)
    context = coverage.list_context(request.user, request.GET.get("cluster", ""))
    page = context["list"] = listing.page_of(request, filterset)
    if page.rows:
        context["at_risk"] = clone_sets.at_risk(filterset.qs)
    return render(request, "workloads/clone_sets.html", context)
