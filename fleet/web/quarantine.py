"""The volumes in quarantine, and the plans that restore or purge one."""

import yaml
from django import forms
from django.db.models import QuerySet
from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from fleet.filters import QuarantineFilter
from fleet.models import Plan, QuarantinedVolume, Role, TrackedVolume
from fleet.services.approvals import recorded_interest
from fleet.services.core import access
from fleet.services.core.errors import Refused
from fleet.services.plans import proposals
from fleet.services.reports import owner_totals
from fleet.web.batches import to_review
from fleet.web.common import coverage, exports, listing
from fleet.web.common.forms import checked
from fleet.web.common.request import Request
from reconciler.planner.claims.interest import first_of_each

COLUMNS = exports.object_columns(
    *("namespace", "claim_name", "bytes", "storage_class", "former_policy", "quarantined_at", "purge_after"),
    *("owner", "workload", "node", "node_gone", "disk"),
    volume="name",
)


class RestoreForm(forms.Form):
    claim_name = forms.CharField(
        max_length=253, label="PVC name", help_text="Change it if another PVC has taken the old name."
    )
    replace = forms.BooleanField(
        required=False,
        label="Replace the PVC that now has this name",
        help_text="Its pods restart, and its PV goes into quarantine.",
    )


@require_safe
def list_volumes(request: Request) -> HttpResponseBase:
    filterset = QuarantineFilter(request.GET, _visible(request))
    if request.GET.get("export") == "csv":
        return exports.as_csv("quarantine", filterset, COLUMNS)
    context = coverage.list_context(request.user, request.GET.get("cluster", ""))
    page = context["list"] = listing.page_of(request, filterset)
    if page.rows and page.page == 1:
        owners = owner_totals.of_quarantine(filterset.qs)
        context["owners"] = owners if any(each.owner for each in owners) else []
    if page.rows:
        context["total"] = owner_totals.in_quarantine(filterset.qs)
    context["can_pick"] = access.can_anywhere(request.user, Role.OPERATOR)
    return render(request, "quarantine/list.html", context)


@require_safe
def show_volume(request: Request, pk: int) -> HttpResponse:
    volume = _visible(request).filter(pk=pk).first()
    if volume is None:
        return _show_left(request, pk)
    unfinished = Plan.objects.visible_to(request.user).unfinished().light()
    context = {
        "volume": volume,
        "interest": first_of_each(recorded_interest.since_quarantine(volume.cluster, [volume])[volume.uid]),
        "saved_claim": yaml.safe_dump(volume.saved_claim, allow_unicode=True),
        "unfinished": unfinished.filter(cluster=volume.cluster, uid=volume.uid).order_by("-pk")[:5],
        "form": RestoreForm(initial={"claim_name": volume.claim_name}),
        "can_act": not volume.cluster.uploaded
        and access.can(request.user, Role.OPERATOR, volume.cluster, volume.namespace),
    }
    return render(request, "quarantine/volume.html", context)


@require_POST
def propose_restore(request: Request, pk: int) -> HttpResponse:
    volume = _still_there(request, pk)
    given = checked(RestoreForm(request.POST))
    name = "" if given["claim_name"] == volume.claim_name else given["claim_name"]
    plan = proposals.propose_restore(request.user, volume, name, given["replace"], queued=False)
    return redirect("plan", plan.pk)


@require_POST
def propose_purge(request: Request, pk: int) -> HttpResponse:
    return redirect("plan", proposals.propose_purge(request.user, _still_there(request, pk), queued=False).pk)


@require_POST
def act_on_volumes(request: Request) -> HttpResponse:
    chosen = listing.picked(request.POST, "volume", _visible(request))
    if not chosen:
        raise Refused("page-outdated", "Those PVs have left quarantine. Reload the page.")
    action = request.POST.get("do")
    if action == "purge":
        return to_review(request, proposals.propose_purges(request.user, chosen, queued=False))
    return to_review(
        request, proposals.propose_restores(request.user, chosen, replace=action == "replace", queued=False)
    )


def _show_left(request: Request, pk: int) -> HttpResponse:
    left = _formerly_there(request, pk)
    same = {"cluster": left.cluster, "uid": left.uid}
    if back := _visible(request).filter(**same).first():
        return redirect("quarantine", back.pk)
    plans = Plan.objects.visible_to(request.user).filter(**same, wrote=True).light()
    return render(request, "quarantine/left.html", {"left": left, "plan": plans.order_by("-pk").first()})


def _still_there(request: Request, pk: int) -> QuarantinedVolume:
    if volume := _visible(request).filter(pk=pk).first():
        return volume
    left = _formerly_there(request, pk)
    raise Refused("page-outdated", f"The PV of {left.claim_name} has left quarantine since. Reload the page.")


def _formerly_there(request: Request, pk: int) -> TrackedVolume:
    left = TrackedVolume.including_gone.visible_to(request.user).exclude(left_quarantine_at=None)
    return get_object_or_404(left, pk=pk)


def _visible(request: Request) -> QuerySet[QuarantinedVolume]:
    return QuarantinedVolume.objects.visible_to(request.user).select_related("cluster")
