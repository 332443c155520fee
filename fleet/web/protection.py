"""A cluster's Protection page with its scopes, and the fleet's Losses page."""

from typing import Any

import msgspec
from django import forms
from django.contrib import messages
from django.db.models import Count, Max, QuerySet, Sum
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from fleet.filters import LossFilter
from fleet.models import Cluster, Loss, Role, StandingPurge, TrackedVolume
from fleet.services.admin import scopes, spelling
from fleet.services.approvals import authority, purging
from fleet.services.core import access, repeats
from fleet.services.core.errors import Invalid, Refused
from fleet.services.inventory import watches
from fleet.services.reports import owner_totals, protection
from fleet.web.administration.policy_form import WordsField
from fleet.web.administration.settings import administered
from fleet.web.common import coverage, exports, listing
from fleet.web.common.forms import refusals_shown_on, warn
from fleet.web.common.request import Request
from fleet.web.parts import admission, covers
from reconciler.model.policy import Scope
from reconciler.planner.claims.protection import Cover

COLUMNS = {"cluster": "cluster_name"} | {
    name: name
    for name in (
        *("namespace", "claim_name", "volume", "bytes", "storage_class", "owner", "workload", "cause"),
        *("last_seen_at", "noticed_at", "disk"),
    )
}
MOST_GROUPS = 8


class ScopeForm(forms.Form):
    namespaces = WordsField(
        widget=forms.TextInput, help_text="Such as shop, billing-*. Type * for all namespaces."
    )
    storage_classes = WordsField(
        widget=forms.TextInput, required=False, help_text="Leave it empty to match all."
    )
    selector = forms.CharField(
        label="PVC labels", required=False, help_text="A label selector, such as app=db,tier!=cache."
    )
    days = forms.FloatField(
        label="Days in quarantine",
        required=False,
        min_value=0,
        max_value=366,
        help_text="Leave it empty to use the cluster's setting.",
    )

    def scope(self) -> Scope:
        given = dict(self.cleaned_data)
        days = given.pop("days")
        return scopes.checked(given | {"quarantine_seconds": None if days is None else round(days * 86400)})


@require_safe
def show_protection(request: Request, name: str) -> HttpResponse:
    cluster = get_object_or_404(Cluster.objects.visible_to(request.user), name=name)
    sees_all = access.can(request.user, Role.VIEWER, cluster)
    form = ScopeForm(request.GET if sees_all and "namespaces" in request.GET else None)
    exposed = TrackedVolume.objects.visible_to(request.user).filter(cluster=cluster, cover=Cover.UNPROTECTED)
    context: dict[str, Any] = {
        "cluster": cluster,
        "protection": covers.summary(request.user, cluster),
        "nodes": protection.kept_on_nodes(request.user, cluster),
        "exposed": exposed.values("namespace")
        .annotate(volumes=Count("*"), size=Sum("bytes"))
        .order_by("-size")[:10],
        "scopes": _scope_rows(request, cluster) if sees_all else [],
        "admission": admission.summary(request.user, cluster) if sees_all else None,
        "watch": watches.standing(cluster),
        "form": form,
        "sees_all": sees_all,
        "can_manage": access.can(request.user, Role.ADMIN, cluster),
    }
    if form.is_valid():
        with refusals_shown_on(form):
            context |= {"scope": (scope := form.scope()), "encoded": _encoded(scope)}
            context["matches"] = found = protection.matches(cluster, scope)
            warn(request, spelling.doubts(request.user, cluster, scope.namespaces, scope.storage_classes))
            context["left_out"] = covers.rows_of(found.left_out)
    return render(request, "protection/protection.html", context)


@require_POST
def save_scope(request: Request, name: str) -> HttpResponse:
    cluster, scope = administered(request, name), _posted_scope(request)
    scopes.save(request.user, cluster, scope)
    then = "" if cluster.allow_writes else " The scope protects nothing until writes are allowed."
    return _done(request, name, f"Saved the scope {scope}.{then}")


@require_POST
def remove_scope(request: Request, name: str) -> HttpResponse:
    scopes.remove(request.user, administered(request, name), _posted_scope(request))
    return _done(request, name, "Removed the scope. Its PVs stay on Retain, and are reported as findings.")


@require_POST
def save_purge(request: Request, name: str) -> HttpResponse:
    cluster, typed = administered(request, name), request.POST.get("confirm", "")
    scope = _posted_scope(request)
    seconds = str(cluster.policy.quarantine_in(scope))
    if request.POST.get("seconds", seconds) != seconds:
        raise Refused(
            "page-outdated", "The quarantine time has changed since this page showed it. Reload the page."
        )
    standing = purging.save(request.user, cluster, scope, typed)
    then = "" if standing.state == "active" else " Another admin must confirm this first."
    return _done(
        request, name, f"The scope's PVs will be purged automatically after their time in quarantine.{then}"
    )


@require_POST
def confirm_purge(request: Request, pk: int) -> HttpResponse:
    standing = authority.confirm(request.user, _standing(request, pk))
    return _done(request, standing.cluster.name, "Confirmed the standing purge.")


@require_POST
def remove_purge(request: Request, pk: int) -> HttpResponse:
    authority.remove(request.user, standing := _standing(request, pk))
    return _done(request, standing.cluster.name, "Each purge needs its own approval again.")


@require_safe
def list_losses(request: Request) -> HttpResponseBase:
    filterset = LossFilter(request.GET, Loss.objects.visible_to(request.user))
    if request.GET.get("export") == "csv":
        return exports.as_csv("losses", filterset, COLUMNS)
    context = coverage.list_context(request.user, request.GET.get("cluster", ""))
    page = context["list"] = listing.page_of(request, filterset)
    if page.rows and page.page == 1:
        context["groups"] = _by_workload(request, filterset.qs)
        owners = owner_totals.of_losses(filterset.qs)
        context["owners"] = owners if any(each.owner for each in owners) else []
    return render(request, "protection/losses.html", context)


def _by_workload(request: Request, losses: QuerySet[Loss]) -> list[dict[str, Any]]:
    """Return the latest losses by workload, each with the data still unprotected in its namespace."""
    sums = {"volumes": Count("*"), "size": Sum("bytes")}
    grouped = repeats.volumes_once(losses).values("cluster", "cluster_name", "namespace", "workload")
    groups: list[Any] = list(grouped.annotate(**sums, last=Max("noticed_at")).order_by("-last")[:MOST_GROUPS])
    exposed = TrackedVolume.objects.visible_to(request.user).filter(
        cover=Cover.UNPROTECTED,
        cluster__in={each["cluster"] for each in groups},
        namespace__in={each["namespace"] for each in groups},
    )
    rest = {
        (row["cluster"], row["namespace"]): row
        for row in exposed.values("cluster", "namespace").annotate(**sums)
    }
    return [each | {"rest": rest.get((each["cluster"], each["namespace"]))} for each in groups]


def _scope_rows(request: Request, cluster: Cluster) -> list[dict[str, Any]]:
    policy, purges = (
        cluster.policy,
        list(StandingPurge.objects.filter(cluster=cluster).select_related("approver")),
    )
    due = protection.due_by_scope(cluster, timezone.now())
    rows = []
    for scope, volumes in zip(policy.protect, due, strict=True):
        standing = next((each for each in purges if each.scope == scope and not each.voided_at), None)
        rows.append(
            {
                "scope": scope,
                "encoded": _encoded(scope),
                "seconds": policy.quarantine_in(scope),
                "due": volumes,
                "standing": standing,
                "may_confirm": standing and authority.may_confirm(request.user, standing),
            }
        )
    return rows


def _encoded(scope: Scope) -> str:
    """Return a scope as JSON for a hidden field, so that what is saved is exactly what was shown."""
    return msgspec.json.encode(scope).decode()


def _posted_scope(request: Request) -> Scope:
    try:
        return scopes.checked(msgspec.json.decode(request.POST.get("scope", "")))
    except (msgspec.DecodeError, RecursionError):
        raise Invalid("The form did not include a valid scope. Reload the page.") from None


def _standing(request: Request, pk: int) -> StandingPurge:
    return get_object_or_404(StandingPurge.objects.visible_to(request.user), pk=pk)


def _done(request: Request, name: str, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("protection", name)
