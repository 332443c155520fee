"""The list of clusters, a cluster's page, and the page that says whether a PVC is in use."""

from django import forms
from django.contrib import messages
from django.db.models import Count, Sum
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from fleet.filters import ClusterFilter
from fleet.models import Breaker, Cluster, Finding, Role
from fleet.services.approvals import breaker
from fleet.services.core import access, repeats
from fleet.services.core.errors import Invalid, Refused
from fleet.services.inventory import watches
from fleet.services.loop import reconcile
from fleet.services.reports import finding_totals, previews, safety, trends
from fleet.web.common import charts, coverage, exports, listing
from fleet.web.common.forms import shown_at
from fleet.web.common.request import Request
from fleet.web.parts import covers, glance, story

COLUMNS = {name: name for name in ("name", "health", "last_read_at", "error", "allow_writes", "labels")}


class ClaimForm(forms.Form):
    namespace = forms.CharField(max_length=63)
    claim = forms.CharField(max_length=253, label="PVC name")


@require_safe
def list_clusters(request: Request) -> HttpResponseBase:
    clusters = Cluster.objects.visible_to(request.user).select_related("breaker")
    filterset = ClusterFilter(request.GET, clusters, request=request)
    if request.GET.get("export") == "csv":
        return exports.as_csv("clusters", filterset, COLUMNS)
    page = listing.page_of(request, filterset)
    findings = Finding.objects.visible_to(request.user).open().filter(cluster__in=page.rows)
    sums = findings.values("cluster_id").annotate(count=Count("*"), blocked=Sum("blocked_replicas"))
    by_cluster = {group["cluster_id"]: group for group in sums}
    data = glance.of_clusters(request.user, page.rows)
    context = {
        "list": page,
        "rows": [(cluster, by_cluster.get(cluster.pk), data[cluster.pk]) for cluster in page.rows],
        "can_add": access.can(request.user, Role.ADMIN),
    }
    return render(request, "clusters/list.html", context)


@require_safe
def show_cluster(request: Request, name: str) -> HttpResponse:
    cluster = _cluster(request, name)
    findings = Finding.objects.visible_to(request.user).open().filter(cluster=cluster)
    context = {
        "cluster": cluster,
        "breaker": Breaker.objects.filter(cluster=cluster, tripped_at__isnull=False).first(),
        "totals": finding_totals.add_up(findings, [cluster]),
        "protection": covers.summary(request.user, cluster),
        "watch": watches.standing(cluster),
        "charts": charts.trend_charts(
            trends.daily(request.user, safety.DAYS, cluster), read_in_full=not coverage.unread([cluster])
        ),
        "same_as": repeats.others(cluster).filter(pk__in=Cluster.objects.visible_to(request.user)),
        "form": ClaimForm(),
        "sees_all": access.can(request.user, Role.VIEWER, cluster),
        "can_operate": access.can_in_part(request.user, Role.OPERATOR, cluster),
        "can_manage": access.can(request.user, Role.ADMIN, cluster),
    }
    return render(request, "clusters/cluster.html", context)


@require_safe
def look_up_claim(request: Request, name: str) -> HttpResponse:
    cluster = _cluster(request, name)
    form = ClaimForm(request.GET or None)
    context: dict[str, object] = {"cluster": cluster, "form": form, "unread": coverage.unread([cluster])}
    if form.is_valid():
        namespace, claim = form.cleaned_data["namespace"], form.cleaned_data["claim"]
        access.require(request.user, Role.VIEWER, cluster, namespace)
        try:
            verdict = previews.explain_claim(cluster, namespace, claim)
            context |= {"verdict": verdict, "chain": story.chain(verdict.chain)}
        except (Invalid, Refused) as error:
            context["reasons"] = error.reasons
        context["findings"] = Finding.objects.unresolved().filter(
            cluster=cluster, kind="PersistentVolumeClaim", namespace=namespace, name=claim
        )
    return render(request, "clusters/claim.html", context)


@require_POST
def reconcile_now(request: Request, name: str) -> HttpResponse:
    reconcile.request_reconcile(request.user, _cluster(request, name))
    return redirect("cluster", name)


@require_POST
def reset_breaker(request: Request, name: str) -> HttpResponse:
    breaker.reset(request.user, _cluster(request, name), shown_at(request))
    messages.success(request, "The breaker is reset. Fixes in this cluster can be approved again.")
    return redirect("cluster", name)


def _cluster(request: Request, name: str) -> Cluster:
    return get_object_or_404(Cluster.objects.visible_to(request.user), name=name)
