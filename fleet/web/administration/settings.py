"""A cluster's settings: writes, labels, policy, credentials and removal."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from fleet.models import Cluster, Role
from fleet.services.admin import clusters, credential_check, spelling
from fleet.services.core import access, connections
from fleet.services.core.errors import Invalid
from fleet.web.administration.add import show_check, warn_of_missing
from fleet.web.administration.forms import CredentialsForm, LabelsField
from fleet.web.administration.policy_form import PolicyForm
from fleet.web.common.forms import checked, warn
from fleet.web.common.request import Request
from reconciler.model.reasons import Reason


class LabelsForm(forms.Form):
    labels = LabelsField()


@require_safe
def show_settings(request: Request, name: str) -> HttpResponse:
    cluster = administered(request, name)
    labels = ", ".join(f"{key}={value}" for key, value in cluster.labels.items())
    context = {
        "cluster": cluster,
        "whole_fleet": access.can(request.user, Role.ADMIN),
        "labels_form": LabelsForm(initial={"labels": labels}),
        "policy_form": PolicyForm(cluster.policy),
        "credentials_form": CredentialsForm(),
    }
    return render(request, "administration/settings.html", context)


@require_POST
def set_writes(request: Request, name: str) -> HttpResponse:
    allow = request.POST.get("allow") == "yes"
    clusters.update(request.user, administered(request, name), allow_writes=allow)
    return _done(
        request, name, f"Approved plans may now change {name}." if allow else f"{name} is read-only."
    )


@require_POST
def set_labels(request: Request, name: str) -> HttpResponse:
    cluster = administered(request, name)
    clusters.update(request.user, cluster, labels=checked(LabelsForm(request.POST))["labels"])
    return _done(request, name, "Saved the labels.")


@require_POST
def set_policy(request: Request, name: str) -> HttpResponse:
    cluster = administered(request, name)
    form = PolicyForm(cluster.policy, request.POST)
    checked(form)
    clusters.update(request.user, cluster, policy=(changes := form.changes()))
    named = changes.get("excluded_namespaces", ()), changes.get("storage_prices", ())
    warn(request, spelling.doubts(request.user, cluster, *named))
    later = " Upload the dump again to apply the new policy to it." if cluster.uploaded else ""
    return _done(request, name, f"Saved the policy.{later}")


@require_POST
def check_connection(request: Request, name: str) -> HttpResponse:
    return show_check(request, administered(request, name))


@require_POST
def replace_credentials(request: Request, name: str) -> HttpResponse:
    cluster = administered(request, name)
    # Before the test, which calls whatever address the kubeconfig names.
    access.require(request.user, Role.ADMIN)
    fields = checked(CredentialsForm(request.POST))
    new = connections.inline_credentials(fields["kubeconfig"], fields["context"])
    result = None if fields["untested"] else credential_check.check_replacement(cluster, new)
    clusters.replace_credentials(request.user, cluster, new)
    warn_of_missing(request, cluster, result)
    return _done(request, name, f"{name} has its new credentials. Revoke the old ones in the cluster.")


@require_POST
def forget_identity(request: Request, name: str) -> HttpResponse:
    clusters.forget_identity(request.user, _confirmed(request, name))
    return _done(
        request, name, f"{name} is read-only, and will take the identity of whichever cluster answers next."
    )


@require_POST
def remove_cluster(request: Request, name: str) -> HttpResponse:
    clusters.remove(request.user, _confirmed(request, name))
    messages.success(request, f"Removed {name}. Nothing in the cluster itself was changed.")
    return redirect("cluster-list")


def administered(request: Request, name: str) -> Cluster:
    cluster = get_object_or_404(Cluster.objects.visible_to(request.user), name=name)
    access.require(request.user, Role.ADMIN, cluster)
    return cluster


def _confirmed(request: Request, name: str) -> Cluster:
    cluster = administered(request, name)
    access.require(request.user, Role.ADMIN)
    if request.POST.get("confirm", "").strip() != name:
        raise Invalid(Reason("confirmation-needed", f"Type the cluster's name, {name}, to confirm."))
    return cluster


def _done(request: Request, name: str, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect("cluster-settings", name)
