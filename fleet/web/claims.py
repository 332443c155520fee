"""Every PVC in the fleet, to find one by name or to list those that are not protected."""

from collections.abc import Sequence

from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from fleet.filters import ClaimFilter, UnboundClaimFilter
from fleet.models import Loss, TrackedVolume, UnboundClaim, Workload
from fleet.web.common import coverage, exports, listing
from fleet.web.common.request import Request

COLUMNS = exports.object_columns(
    *("namespace", "claim_name", "bytes", "storage_class", "cover", "workload", "owner", "quarantined_at"),
    volume="name",
)
MOST_UNBOUND = 10


@require_safe
def list_claims(request: Request) -> HttpResponseBase:
    user, query = request.user, request.GET
    tracked = TrackedVolume.objects.visible_to(user).exclude(claim_name="").select_related("cluster")
    filterset = ClaimFilter(query, tracked.defer("saved_claim", "sighting"))
    if query.get("export") == "csv":
        return exports.as_csv("pvcs", filterset, COLUMNS)
    context = coverage.list_context(user, query.get("cluster", ""))
    page = context["list"] = listing.page_of(request, filterset)
    context["rows"] = list(zip(page.rows, _workload_pages(page.rows), strict=True))
    # A PVC with no PV has no owner or protection to filter by.
    used = {name for name in filterset.filters if query.get(name)}
    if page.page == 1 and filterset.is_valid() and used <= {*UnboundClaimFilter.base_filters, "sort"}:
        unbound = UnboundClaimFilter(query, UnboundClaim.objects.visible_to(user)).qs
        context["unbound"] = unbound.select_related("cluster").order_by("name", "pk")[:MOST_UNBOUND]
        context["unbound_count"] = unbound.count()
    if filterset.is_valid() and (name := filterset.form.cleaned_data["q"]):
        context["lost"] = Loss.objects.visible_to(user).filter(claim_name=name).exists()
    return render(request, "workloads/claims.html", context)


def _workload_pages(volumes: Sequence[TrackedVolume]) -> list[int | None]:
    """Return the id of each PV's workload, where that still exists. It is in the PVC's own namespace."""
    found = Workload.objects.filter(name__in={each.workload.partition(" ")[2] for each in volumes} | {""})
    columns = found.values_list("pk", "cluster", "namespace", "kind", "name")
    ids = {(cluster, namespace, f"{kind} {name}"): pk for pk, cluster, namespace, kind, name in columns}
    return [ids.get((each.cluster_id, each.namespace, each.workload)) for each in volumes]
