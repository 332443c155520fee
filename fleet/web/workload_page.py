"""A workload's page: its pods and storage, its scale-down preview, and the plans that it offers."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from fleet.models import Role, Workload
from fleet.services.core import access
from fleet.services.core.errors import Refused
from fleet.services.plans import drafts, proposals
from fleet.services.plans.batch import MAX_BATCH
from fleet.services.reports import deletions, previews, workload_storage
from fleet.templatetags.ui import with_code
from fleet.web.common import coverage
from fleet.web.common.forms import checked
from fleet.web.common.request import Request
from fleet.web.parts import preview_changes, preview_parts, workload_tree
from reconciler.model import workload as planned
from reconciler.model.custom import CustomResource
from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims import managers
from reconciler.planner.plan import Refusal
from reconciler.planner.previews import scale_down

DELETIONS_SHOWN = 5


class SizeForm(forms.Form):
    replicas = forms.IntegerField(min_value=0, max_value=scale_down.MOST_REPLICAS)


class ScaleForm(SizeForm):
    strategy = forms.ChoiceField(choices=list(preview_parts.STRATEGY_TITLES.items()))
    destroy_data = forms.BooleanField(required=False)
    # What the page showed, which may be older than the plan's live read.
    shown_from = forms.IntegerField(required=False)
    going = forms.CharField(required=False)
    tied = forms.CharField(required=False)


def _visible(request: Request, pk: int) -> Workload:
    return get_object_or_404(Workload.objects.visible_to(request.user).select_related("cluster"), pk=pk)


@require_safe
def show_workload(request: Request, pk: int) -> HttpResponse:
    row = _visible(request, pk)
    may_operate = access.can(request.user, Role.OPERATOR, row.cluster, row.namespace)
    context: dict[str, Any] = {
        "row": row,
        "unread": coverage.unread([row.cluster]),
        "can_propose": may_operate and not row.cluster.uploaded,
    }
    try:
        snapshot, workload = previews.load_workload(row)
        # The slider asks for the page at each step, and takes only the preview from it.
        if request.htmx.target != "preview":
            context |= _storage(request, row, snapshot, workload)
        if isinstance(workload, planned.Workload):
            context |= _hold(workload) | _previews(request, snapshot, workload)
    except (Refused, Refusal) as refusal:
        context["reasons"] = refusal.reasons
    return render(request, "workloads/workload.html", context)


def _storage(
    request: Request, row: Workload, snapshot: Snapshot, workload: planned.Workload | CustomResource
) -> dict[str, Any]:
    storage = workload_storage.of(request.user, row, snapshot, workload)
    kept = list(storage.quarantined.order_by("pk").values_list("pk", "deletion"))
    return {
        "storage": storage,
        "tree": workload_tree.arrange(snapshot, storage),
        "earlier": [
            (each, [pk for pk, deletion in kept if deletion == each.name][:MAX_BATCH])
            for each in deletions.latest(storage.quarantined, DELETIONS_SHOWN)
        ],
        "can_protect": not row.cluster.uploaded and access.can(request.user, Role.VIEWER, row.cluster),
        "claims_url": reverse("claim-list", query={"cluster": row.cluster.name, "namespace": row.namespace}),
    }


def _previews(request: Request, snapshot: Snapshot, workload: planned.Workload) -> dict[str, Any]:
    current, now = workload.replicas or 0, snapshot.cluster_time(timezone.now())
    form = SizeForm({"replicas": request.GET.get("replicas", current)})
    context = {"form": form, "current": current}
    if not form.is_valid():
        return context
    replicas = form.cleaned_data["replicas"]
    each = [
        scale_down.preview(snapshot, workload, replicas, s, now) for s in scale_down.strategies_of(workload)
    ]
    managed = replicas < current and bool(managers.replica_rivals(snapshot, workload, replicas))
    return context | {"replicas": replicas, "managed": managed, "view": preview_parts.compare(each)}


def _hold(workload: planned.Workload) -> dict[str, Any]:
    if workload.kind != "CloneSet" or workload.update_policy == "OnDelete":
        return {}
    rivals = managers.pause_rivals(workload, paused=not workload.held)
    return {"clone_set": workload, "pause_rivals": [with_code(str(rival)) for rival in rivals]}


@require_POST
def propose_scale(request: Request, pk: int) -> HttpResponse:
    row, data = _visible(request, pk), checked(ScaleForm(request.POST))
    plan = proposals.propose_scale(
        request.user, row, data["replicas"], data["strategy"], data["destroy_data"], queued=False
    )
    if data["shown_from"] is not None:
        shown = preview_changes.Shown(
            data["shown_from"], set(data["going"].split()), set(data["tied"].split())
        )
        drafts.annotate(plan, preview_changes.describe(shown, plan.detail))
    return redirect("plan", plan.pk)


@require_POST
def propose_hold(request: Request, pk: int) -> HttpResponse:
    return redirect("plan", proposals.propose_hold(request.user, _visible(request, pk), queued=False).pk)


@require_POST
def propose_lift_hold(request: Request, pk: int) -> HttpResponse:
    return redirect("plan", proposals.propose_lift_hold(request.user, _visible(request, pk), queued=False).pk)
