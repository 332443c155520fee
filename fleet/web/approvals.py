"""The Approvals page, with standing approvals and the freeze."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from fleet.models import Cluster, Role, StandingApproval, User
from fleet.services.admin import spelling
from fleet.services.approvals import authority, freezing, standing
from fleet.services.core import access
from fleet.services.core.errors import Denied, Invalid
from fleet.services.plans.batch import MAX_BATCH
from fleet.web.common import listing
from fleet.web.common.forms import checked, shown_at
from fleet.web.common.request import Request
from reconciler.model.phrases import count
from reconciler.planner.catalog import rule_named, standing_remedies, traits_of

MATCHES_SHOWN = 20


class StandingForm(forms.Form):
    cluster = forms.ModelChoiceField(Cluster.objects.none(), to_field_name="name", empty_label=None)
    rule = forms.ChoiceField(
        label="Remedy",
        choices=lambda: [
            (rule, f"{rule_named(rule).title}: {traits_of(rule, remedy).title}")
            for rule, remedy in standing_remedies().items()
        ],
    )
    namespace = forms.CharField(
        max_length=63, required=False, widget=forms.TextInput({"placeholder": "Every namespace"})
    )

    def __init__(self, user: User, data: Any) -> None:
        super().__init__(data)
        live = Cluster.objects.visible_to(user).exclude(source=Cluster.Source.UPLOAD)
        self.fields["cluster"].queryset = live  # type: ignore[attr-defined]


class FreezeForm(forms.Form):
    reason = forms.CharField(max_length=1000, label="Reason, which everyone sees")


@require_safe
def show_approvals(request: Request) -> HttpResponse:
    user = request.user
    form = StandingForm(user, request.GET if "rule" in request.GET else None)
    given = StandingApproval.objects.visible_to(user).select_related("cluster", "approver", "confirmed_by")
    ordered = list(given.order_by("cluster__name", "rule", "namespace"))
    context = {
        "rows": [
            (row, access.can(user, Role.ADMIN, row.cluster, row.namespace), authority.may_confirm(user, row))
            for row in ordered
        ],
        "form": form,
        "freeze": freezing.current_freeze(),
        "freeze_form": FreezeForm(),
        "can_freeze": access.can(user, Role.ADMIN),
        "can_give": access.can_anywhere(user, Role.ADMIN),
    }
    waiting = (row for row in ordered if row.state == "unconfirmed" and authority.may_confirm(user, row))
    context["awaiting"] = list(waiting)[:MAX_BATCH]
    if form.is_valid():
        try:
            context["trial"] = _try_out(user, **form.cleaned_data)
        except (Denied, Invalid) as error:
            form.add_error(None, list(error.reasons))
    return render(request, "approvals.html", context)


@require_POST
def save_standing(request: Request) -> HttpResponse:
    saved = standing.save(request.user, **checked(StandingForm(request.user, request.POST)))
    _report(request, "Saved", saved)
    return redirect("standing-list")


@require_POST
@transaction.atomic
def confirm_standing(request: Request, pk: int) -> HttpResponse:
    """Confirm a standing approval, and any others in `also`. A fleet's file may give one per cluster."""
    row = get_object_or_404(StandingApproval.objects.visible_to(request.user), pk=pk)
    confirmed = authority.confirm(request.user, row)
    if "also" in request.POST:
        others = listing.picked(request.POST, "also", StandingApproval.objects.visible_to(request.user))
        for other in others:
            authority.confirm(request.user, other)
        messages.success(request, f"Confirmed {count(len(others) + 1, 'standing approval')}.")
    else:
        _report(request, "Confirmed", confirmed)
    return redirect("standing-list")


@require_POST
def remove_standing(request: Request, pk: int) -> HttpResponse:
    row = get_object_or_404(StandingApproval.objects.visible_to(request.user), pk=pk)
    authority.remove(request.user, row)
    messages.success(request, f"Removed the standing approval of “{row.traits.title}” in {row.cluster}.")
    return redirect("standing-list")


@require_POST
def freeze_fleet(request: Request) -> HttpResponse:
    access.require(request.user, Role.ADMIN)
    freezing.freeze(request.user, checked(FreezeForm(request.POST))["reason"])
    return redirect("standing-list")


@require_POST
def unfreeze_fleet(request: Request) -> HttpResponse:
    freezing.unfreeze(request.user, shown_at(request))
    messages.success(request, "The freeze is lifted. Plans that the freeze stopped do not resume.")
    return redirect("standing-list")


def _report(request: Request, done: str, row: StandingApproval) -> None:
    if row.state == "active" and not row.cluster.allow_writes:
        messages.warning(
            request,
            f"{done}. {row.cluster} is read-only, so this approval does nothing until writes are allowed.",
        )
    elif row.state == "active":
        where = f"{f'namespace {row.namespace}' if row.namespace else 'every namespace'} of {row.cluster}"
        found = f"each “{rule_named(row.rule).title}” finding in {where}"
        messages.success(
            request, f"{done}. The remedy “{row.traits.title}” will be applied to {found} without asking."
        )
    else:
        messages.warning(
            request, f"{done}. This approves nothing until another admin confirms it on this page."
        )


def _try_out(user: User, cluster: Cluster, rule: str, namespace: str) -> dict[str, Any]:
    access.require(user, Role.ADMIN, cluster, namespace)
    matches = standing.matches(cluster, rule, namespace)
    return {
        "cluster": cluster,
        "rule": rule,
        "doubts": spelling.doubts(user, cluster, [namespace]),
        "namespace": namespace,
        "remedy": traits_of(rule, standing_remedies()[rule]).title,
        "count": matches.count(),
        "findings": list(matches.defer("content")[:MATCHES_SHOWN]),
    }
