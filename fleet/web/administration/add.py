"""Adding a live cluster from a pasted kubeconfig."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from fleet.models import Cluster, Role
from fleet.services.admin import clusters, credential_check
from fleet.services.core import access, connections, names, repeats
from fleet.web.administration.forms import ClusterNameField, CredentialsForm, LabelsField
from fleet.web.common.forms import checked
from fleet.web.common.request import Request
from reconciler.model.phrases import count


class AddForm(CredentialsForm):
    name = ClusterNameField()
    labels = LabelsField()
    allow_writes = forms.BooleanField(
        required=False,
        help_text="Lets approved plans and protection change this cluster. Otherwise it is only read.",
    )
    field_order = ["name", "kubeconfig", "context", "labels", "allow_writes", "untested"]


@require_http_methods(["GET", "HEAD", "POST"])
def add_cluster(request: Request) -> HttpResponse:
    access.require(request.user, Role.ADMIN)
    if request.method != "POST":
        context = {"form": AddForm(), "login_command": f"fleetkeeper login {settings.PUBLIC_URL}"}
        return render(request, "administration/add.html", context)
    if "test" in request.POST:
        fields = checked(CredentialsForm(request.POST))
        return show_check(request, connections.inline_credentials(fields["kubeconfig"], fields["context"]))
    fields = checked(AddForm(request.POST))
    names.check_cluster_name(fields["name"])
    cluster = connections.inline_credentials(fields["kubeconfig"], fields["context"])
    result = None if fields["untested"] else credential_check.check(cluster)
    warning = repeats.warning(cluster, result.identity if result else "")
    if warning and "again" not in request.POST:
        return _into_form(render(request, "administration/repeat.html", {"warning": warning}))
    clusters.register(
        request.user, fields["name"], cluster, allow_writes=fields["allow_writes"], labels=fields["labels"]
    )
    messages.success(request, f"Added {cluster}. Fleetkeeper is now reading it.")
    warn_of_missing(request, cluster, result)
    return redirect("cluster", cluster.name)


def show_check(request: Request, cluster: Cluster) -> HttpResponse:
    context = {"result": credential_check.check(cluster)}
    return _into_form(render(request, "administration/checked.html", context))


def _into_form(response: HttpResponse) -> HttpResponse:
    response["HX-Retarget"], response["HX-Reswap"] = "#checked", "innerHTML"
    return response


def warn_of_missing(request: Request, cluster: Cluster, result: credential_check.Checked | None) -> None:
    if result is None:
        return
    missing = result.missing_for_reads + (result.missing_for_writes if cluster.allow_writes else [])
    if missing:
        messages.warning(
            request,
            f"The credentials lack {count(len(missing), 'permission')}, such as {missing[0]}. "
            "Test the connection in the cluster's settings for the whole list.",
        )
