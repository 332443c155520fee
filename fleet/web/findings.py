"""The findings, one finding, and what a person can do with them."""

from datetime import UTC, datetime, time, timedelta

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from fleet.filters import FindingFilter
from fleet.models import Finding, Plan, Role
from fleet.models.finding import FindingQuerySet
from fleet.services.approvals import confirming, snoozes
from fleet.services.core import access
from fleet.services.plans import proposals
from fleet.services.reports import finding_totals, owner_totals
from fleet.services.reports.amounts import monthly_cost, price_of
from fleet.web.common import coverage, exports, listing
from fleet.web.common.forms import checked
from fleet.web.common.request import Request
from fleet.web.parts import story
from reconciler.model.quantity import format_bytes
from reconciler.planner.catalog import traits_of
from reconciler.planner.rule import Category

SNOOZE = timedelta(days=7)
COLUMNS = exports.object_columns(
    *("rule", "state", "kind", "namespace", "name", "summary", "fixable", "node", "blocked_replicas"),
    *("bytes", "storage_class", "queue", "cpu_millis", "memory_bytes", "gpus"),
    *("first_seen", "last_seen", "last_used_by", "quiet_reason", "owner", "workload"),
    *("title", "claim_name", "doomed_bytes", "outcome", "resolved_at"),
)


class DismissForm(forms.Form):
    reason = forms.CharField(max_length=1000)


class SnoozeForm(DismissForm):
    until = forms.DateField(label="Snooze until", widget=forms.DateInput({"type": "date"}))


class RemedyForm(forms.Form):
    remedy = forms.CharField(max_length=40)
    override = forms.CharField(max_length=1000, required=False)


class OverrideForm(forms.Form):
    override = forms.CharField(
        max_length=1000, label="Why it is safe", help_text="This goes into the audit log."
    )


def visible(request: Request) -> FindingQuerySet:
    return Finding.objects.visible_to(request.user).select_related("cluster")


def _columns(request: Request) -> exports.Columns:
    cost = exports.monthly_costs(request.user)
    return {
        **COLUMNS,
        "size": lambda row: format_bytes(size) if (size := row.doomed_bytes or row.bytes) else "",
        "monthly_cost": lambda row: (
            cost(row) if row.bytes and row.traits.category is Category.LEFTOVER else ""
        ),
    }


@require_safe
def list_findings(request: Request) -> HttpResponseBase:
    filterset = FindingFilter(request.GET, visible(request).defer("content"))
    if request.GET.get("export") == "csv":
        return exports.as_csv("findings", filterset, _columns(request))
    page = listing.page_of(request, filterset)
    context = coverage.list_context(request.user, request.GET.get("cluster", ""))
    if page.rows and page.page == 1 and not request.GET.get("node") and not request.GET.get("q"):
        context["incidents"] = finding_totals.incidents(
            filterset.qs.unresolved(), context["clusters"], most=6
        )
    if page.rows and page.page == 1 and not request.GET.get("q"):
        owners = owner_totals.of_findings(filterset.qs.unresolved())
        context["owners"] = owners if any(each.owner for each in owners) else []
    endings = story.endings(page.rows, Plan.objects.visible_to(request.user))
    context["rows"] = [(finding, endings.get(finding.pk)) for finding in page.rows]
    context |= {"list": page, "can_pick": access.can_anywhere(request.user, Role.OPERATOR)}
    return render(request, "findings/list.html", context)


@require_safe
def show_finding(request: Request, pk: int) -> HttpResponse:
    finding = get_object_or_404(visible(request), pk=pk)
    related = Plan.objects.visible_to(request.user).filter(finding=finding).light()
    recent = list(related.select_related("requested_by", "approved_by").order_by("-pk")[:10])
    same_node = visible(request).open().filter(cluster=finding.cluster, node=finding.node).exclude(pk=pk)
    price = price_of(finding.cluster.policy.storage_prices, finding.storage_class, finding.node_gone)
    leftover = finding.traits.category is Category.LEFTOVER
    context = {
        "finding": finding,
        "unread": coverage.unread([finding.cluster]),
        "detail": finding.detail,
        "remedies": [(remedy, traits_of(finding.rule, remedy.name)) for remedy in finding.detail.remedies],
        "chain": story.chain(finding.detail.chain),
        "timeline": story.timeline(finding, recent),
        "ending": story.endings([finding], Plan.objects.visible_to(request.user)).get(finding.pk),
        "unfinished": [plan for plan in recent if not plan.finished],
        "same_node": same_node.count() if finding.node else 0,
        "sees_all": access.can(request.user, Role.VIEWER, finding.cluster),
        "recoverable": bool(finding.node) and same_node.filter(kind="Node", fixable=True).exists(),
        "wait": confirming.remaining(finding) if finding.fixable or finding.detail.overridable else "",
        "override_form": OverrideForm(),
        "monthly_cost": leftover and monthly_cost(finding.bytes, price),
        "can_operate": access.can(request.user, Role.OPERATOR, finding.cluster, finding.namespace),
        "form": SnoozeForm(initial={"until": (timezone.now() + SNOOZE).date()}),
    }
    return render(request, "findings/finding.html", context)


@require_POST
def propose_fix(request: Request, pk: int) -> HttpResponse:
    finding = get_object_or_404(visible(request), pk=pk)
    data = checked(RemedyForm(request.POST))
    if "override" in request.POST:
        checked(OverrideForm(request.POST))
    return redirect(
        "plan",
        proposals.propose_fix(request.user, finding, data["remedy"], data["override"], queued=False).pk,
    )


@require_POST
def quiet_finding(request: Request, pk: int) -> HttpResponse:
    finding = get_object_or_404(visible(request), pk=pk)
    if request.POST.get("do") == "dismiss":
        snoozes.dismiss(request.user, finding, checked(DismissForm(request.POST))["reason"])
    else:
        data = checked(SnoozeForm(request.POST))
        snoozes.snooze(request.user, finding, datetime.combine(data["until"], time.min, UTC), data["reason"])
    return redirect("finding", pk)


@require_POST
def reopen_finding(request: Request, pk: int) -> HttpResponse:
    snoozes.reopen(request.user, get_object_or_404(visible(request), pk=pk))
    messages.success(request, "This finding is open again.")
    return redirect("finding", pk)
