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
from fleet.services.inventory import deleted_object_news
from fleet.services.plans import proposals, restores
from fleet.services.plans.batch import Outcome
from fleet.services.reports import deletions, owner_totals
from fleet.web.batches import to_review
from fleet.web.common import coverage, exports, listing
from fleet.web.common.forms import checked
from fleet.web.common.request import Request
from reconciler.planner.claims.interest import first_of_each

COLUMNS = exports.object_columns(
    *("namespace", "claim_name", "bytes", "storage_class", "former_policy", "quarantined_at", "purge_after"),
    *("owner", "workload", "node", "node_gone", "disk", "deletion", "swapped_out_by", "object_deleted_at"),
    volume="name",
)
DELETIONS_SHOWN = 5


class RestoreForm(forms.Form):
    claim_name = forms.CharField(
        max_length=253, label="PVC name", help_text="Change it if another PVC has taken the old name."
    )
    replace = forms.BooleanField(
        required=False,
        label="Replace the PVCs that its pods have now",
        help_text="The pods restart, and their present PVs go into quarantine.",
    )
    namespace = forms.CharField(
        max_length=63,
        required=False,
        help_text="To restore into another namespace, you need the operator role there too.",
    )
    allow_mixture = forms.BooleanField(
        required=False,
        label="Allow a mixture of earlier and new PVs",
        help_text="Tick this if the pod also mounts a PVC that has no PV in quarantine, such as a cache.",
    )


class ForgetForm(forms.Form):
    confirm = forms.CharField(max_length=253, label="Type the former PVC's name")


@require_safe
def list_volumes(request: Request) -> HttpResponseBase:
    filterset = QuarantineFilter(request.GET, _visible(request))
    if request.GET.get("export") == "csv":
        return exports.as_csv(
            "quarantine", filterset, {**COLUMNS, "monthly_cost": exports.monthly_costs(request.user)}
        )
    context = coverage.list_context(request.user, request.GET.get("cluster", ""))
    page = context["list"] = listing.page_of(request, filterset)
    # Someone who sorts the list wants that order.
    flat = [deletions.Group(None, page.rows)]
    context["groups"] = flat if request.GET.get("sort") else deletions.grouped(_visible(request), page.rows)
    if page.rows and page.page == 1:
        # One large deletion can fill many pages, and must not hide the others.
        latest = deletions.latest(filterset.qs, DELETIONS_SHOWN) if page.has_next else []
        context["latest"] = latest if len(latest) > 1 else []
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
        "form": RestoreForm(initial={"claim_name": volume.claim_name, "namespace": volume.namespace}),
        "can_act": not volume.cluster.uploaded
        and access.can(request.user, Role.OPERATOR, volume.cluster, volume.namespace),
        "forget_form": ForgetForm(),
        "can_forget": access.can(request.user, Role.APPROVER, volume.cluster, volume.namespace),
    }
    return render(request, "quarantine/volume.html", context)


@require_POST
def propose_restore(request: Request, pk: int) -> HttpResponse:
    volume = _still_there(request, pk)
    given = checked(RestoreForm(request.POST))
    if given["claim_name"] == volume.claim_name:
        given["claim_name"] = ""
    plan = restores.propose_restore(request.user, volume, **given, queued=False)
    return redirect("plan", plan.pk)


@require_POST
def propose_purge(request: Request, pk: int) -> HttpResponse:
    return redirect("plan", proposals.propose_purge(request.user, _still_there(request, pk), queued=False).pk)


@require_POST
def forget_volume(request: Request, pk: int) -> HttpResponse:
    volume = _still_there(request, pk)
    deleted_object_news.forget(request.user, volume, checked(ForgetForm(request.POST))["confirm"])
    return redirect("quarantine", pk)


@require_POST
def act_on_volumes(request: Request) -> HttpResponse:
    chosen = listing.picked(request.POST, "volume", _visible(request))
    if not chosen:
        raise Refused("page-outdated", "Those PVs have left quarantine. Reload the page.")
    action = request.POST.get("do")
    if action == "purge":
        return to_review(request, proposals.propose_purges(request.user, chosen, queued=False))
    passed_over = []
    if action == "deletion":
        chosen = deletions.with_the_rest(_visible(request), chosen[0])
    else:
        # Ticking every row must not undo a restore. The deletion's own button does that.
        why = Refused(
            "needs-own-decision",
            "A restore replaced this PV with earlier data. To get it back, use “Undo that restore”.",
        )
        passed_over = [Outcome(each, refusal=why) for each in chosen if each.swapped_out_by]
        chosen = [each for each in chosen if not each.swapped_out_by]
    outcomes = restores.propose_restores(
        request.user, chosen, replace=action in ("replace", "deletion"), queued=False
    )
    return to_review(request, [*outcomes, *passed_over])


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
    raise Refused("page-outdated", f"The PV of {left.claim_name} has left quarantine. Reload the page.")


def _formerly_there(request: Request, pk: int) -> TrackedVolume:
    left = TrackedVolume.including_gone.visible_to(request.user).exclude(left_quarantine_at=None)
    return get_object_or_404(left, pk=pk)


def _visible(request: Request) -> QuerySet[QuarantinedVolume]:
    return QuarantinedVolume.objects.visible_to(request.user).select_related("cluster")
