"""The plans, one plan, and the decisions on it."""

import msgspec
from django import forms
from django.db.models import Q
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from fleet.filters import PlanFilter
from fleet.models import AuditEntry, Plan, QuarantinedVolume, Role, Workload
from fleet.models.plan import PlanQuerySet
from fleet.services.approvals import checks, dated, decisions, gate
from fleet.services.core import access
from fleet.services.plans import outcomes, proposals, repeating, tidying, unblocking
from fleet.web.common import coverage, exports, listing
from fleet.web.common.forms import checked
from fleet.web.common.request import Request
from fleet.web.parts import plan_parts
from reconciler.planner.plan import Change
from reconciler.planner.wording import describe_precautions, describe_unsure, irreversible

ENTRIES_SHOWN = 8
# The steps on the page tell these already. The audit log has each call in full.
FINE_PRINT = ("plan.started", "plan.step-started", "plan.step-ended", "plan.writing", "plan.call")
# Their text is the plan's own summary or outcome.
TOLD_ABOVE = ("plan.proposed", "plan.approved", "plan.succeeded")
COLUMNS = exports.object_columns(
    *("state", "action", "kind", "namespace", "name", "summary", "message", "destroys_data", "bytes"),
    *("requested_by", "created_at", "approved_by", "approved_at", "finished_at", "digest"),
    *("owner", "workload", "freed_bytes", "due_at", "title"),
)


class ApproveForm(forms.Form):
    digest = forms.CharField(max_length=64)
    confirm = forms.CharField(max_length=300, required=False, label="Confirmation")


class DateForm(forms.Form):
    due_at = forms.DateTimeField(
        label="Date and time, in UTC", widget=forms.DateTimeInput({"type": "datetime-local"})
    )


class RejectForm(forms.Form):
    reason = forms.CharField(max_length=1000, required=False)


def visible(request: Request) -> PlanQuerySet:
    return Plan.objects.visible_to(request.user).select_related("cluster", "requested_by", "approved_by")


@require_safe
def list_plans(request: Request) -> HttpResponseBase:
    listed = visible(request).filter(Q(queued=True) | Q(requested_by=request.user))
    filterset = PlanFilter(request.GET, listed.light().with_titles())
    if request.GET.get("export") == "csv":
        return exports.as_csv("plans", filterset, COLUMNS)
    context = {
        "list": listing.page_of(request, filterset),
        "clusters": coverage.visible_clusters(request.user),
        "can_pick": access.can_anywhere(request.user, Role.APPROVER),
    }
    return render(request, "plans/list.html", context)


@require_safe
def show_plan(request: Request, pk: int) -> HttpResponseBase:
    plan, user = _plan(request, pk), request.user
    if request.GET.get("export") == "commands":
        return exports.download(f"plan-{pk}.txt", "text/plain", plan_parts.commands(plan.detail))
    if request.GET.get("export") == "effects":
        return exports.download(f"plan-{pk}-effects.csv", "text/csv", plan_parts.effect_lines(plan.detail))

    def can(role: Role) -> bool:
        return access.can(user, role, plan.cluster, plan.namespace)

    progress = plan.progress
    needed = tuple(effect for effect in plan.detail.effects if effect not in progress.needless)
    as_applied = msgspec.structs.replace(plan.detail, effects=needed)
    target = {"cluster": plan.cluster, "uid": plan.uid}
    proposed = plan.state == Plan.State.PROPOSED
    stopped = plan.finished and plan.state != Plan.State.SUCCEEDED
    entries = AuditEntry.objects.visible_to(user).filter(plan_id=pk).exclude(action__in=FINE_PRINT)
    context = {
        "plan": plan,
        "progress": progress,
        "still_down": unblocking.still_down(plan),
        "unsure": describe_unsure(plan.detail),
        "can_tidy": tidying.can_tidy(plan),
        "why_not_again": repeating.obstacles(plan) if stopped and can(Role.OPERATOR) else (),
        "effects": plan_parts.effects(as_applied),
        "irreversible": irreversible(as_applied),
        "fences": bool(plan.detail.objects(Change.NODE_FENCED)),
        "steps": plan_parts.steps(plan.detail, progress, listing.page_number(request.GET, "steps")),
        "precautions": describe_precautions(plan.detail),
        "comparisons": plan_parts.comparisons(progress),
        "obstacles": gate.obstacles(user, plan) if proposed else [],
        "entries": list(entries.defer("data").order_by("-pk")[:ENTRIES_SHOWN])[::-1],
        "told_above": TOLD_ABOVE,
        "workload": Workload.objects.visible_to(user).filter(**target).first(),
        "quarantined": QuarantinedVolume.objects.visible_to(user).filter(**target).first(),
        "stop_tone": {"failed": "danger", "stale": "warn"}.get(plan.state, "info"),
        "date_form": DateForm() if proposed and dated.may_be_dated(plan) else None,
        "notice_blockers": checks.why_notice_holds(plan) if plan.state == Plan.State.SCHEDULED else [],
        "can_approve": can(Role.APPROVER),
        "can_stop": can(decisions.role_to_stop(user, plan)),
        "can_propose": can(Role.OPERATOR),
        "seconds": _seconds_to_refresh(plan),
    }
    return render(request, "plans/plan.html", context)


@require_POST
def approve_plan(request: Request, pk: int) -> HttpResponse:
    plan = _plan(request, pk)
    data = checked(ApproveForm(request.POST))
    decisions.approve(request.user, plan, data["digest"], data["confirm"])
    return redirect("plan", pk)


@require_POST
def schedule_plan(request: Request, pk: int) -> HttpResponse:
    plan, digest = _plan(request, pk), checked(ApproveForm(request.POST))["digest"]
    dated.schedule(request.user, plan, digest, checked(DateForm(request.POST))["due_at"])
    return redirect("plan", pk)


@require_POST
def object_to_plan(request: Request, pk: int) -> HttpResponse:
    dated.object_to(request.user, _plan(request, pk), checked(RejectForm(request.POST))["reason"])
    return redirect("plan", pk)


@require_POST
def reject_plan(request: Request, pk: int) -> HttpResponse:
    decisions.reject(request.user, _plan(request, pk), checked(RejectForm(request.POST))["reason"])
    return redirect("plan", pk)


@require_POST
def cancel_plan(request: Request, pk: int) -> HttpResponse:
    decisions.cancel(request.user, _plan(request, pk))
    return redirect("plan", pk)


@require_POST
def propose_tidying(request: Request, pk: int) -> HttpResponse:
    return redirect("plan", proposals.propose_tidy(request.user, _plan(request, pk), queued=False).pk)


@require_POST
def propose_again(request: Request, pk: int) -> HttpResponse:
    earlier = _plan(request, pk)
    # Whoever takes over a plan that waits has read it already.
    taken_over = earlier.shown_state == Plan.State.PROPOSED
    return redirect("plan", proposals.propose_again(request.user, earlier, queued=taken_over).pk)


def _seconds_to_refresh(plan: Plan) -> int:
    if plan.active:
        return 1
    if plan.finished_at is None or outcomes.awaited(plan):
        return 5
    # What can be done next changes as the cluster recovers from a plan that stopped halfway.
    halfway = plan.wrote and plan.state != Plan.State.SUCCEEDED
    return 10 if halfway and timezone.now() - plan.finished_at < unblocking.WATCHED_FOR else 0


def _plan(request: Request, pk: int) -> Plan:
    return get_object_or_404(visible(request), pk=pk)
