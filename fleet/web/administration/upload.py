"""Uploading a kubectl dump, which becomes a read-only cluster."""

from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from fleet.models import Cluster, Role
from fleet.services.admin import clusters
from fleet.services.core import access, names
from fleet.services.core.errors import Invalid, Refused
from fleet.services.loop import reconcile
from fleet.web.administration.forms import ClusterNameField, LabelsField
from fleet.web.administration.settings import administered
from fleet.web.common.forms import posted, refusals_shown_on, status_of
from fleet.web.common.request import Request
from reconciler.model.snapshot import Snapshot
from reconciler.sources import dump
from reconciler.sources.errors import BadFile

# A web process holds the files in memory while it reads them.
MAX_BYTES = 512 * 1024**2
DUMP_COMMAND = (
    'kubectl get -A -o json --show-managed-fields "$(kubectl api-resources --verbs=list -o name | '
    "grep -vE '^(secrets|configmaps|events|endpoint|componentstatuses|customresourcedefinitions)' | "
    'paste -sd, -)" > dump.json'
)


class UploadForm(forms.Form):
    name = ClusterNameField()
    labels = LabelsField()


@require_http_methods(["GET", "HEAD", "POST"])
def upload_dump(request: Request, name: str = "") -> HttpResponse:
    """With a name, the dump replaces that cluster's earlier one."""
    cluster = administered(request, name) if name else None
    access.require(request.user, Role.ADMIN, cluster)
    if cluster and not cluster.uploaded:
        raise Refused("cluster-is-live", f"{cluster} is a live cluster. Upload the dump under another name.")
    form = (forms.Form if cluster else UploadForm)(posted(request))
    if form.is_valid():
        with refusals_shown_on(form):
            stored = _store(request, cluster, form.cleaned_data)
            messages.success(request, f"Saved the dump as cluster {stored}.")
            return redirect("cluster", stored.name)
    context = {"form": form, "cluster": cluster, "max_bytes": MAX_BYTES, "command": DUMP_COMMAND}
    return render(request, "administration/upload.html", context, status=status_of(form))


def _body_limit(request: Request) -> int:
    return (
        MAX_BYTES if access.can_anywhere(request.user, Role.ADMIN) else settings.DATA_UPLOAD_MAX_MEMORY_SIZE
    )


cast(Any, upload_dump).body_limit = _body_limit


def _store(request: Request, cluster: Cluster | None, fields: dict[str, Any]) -> Cluster:
    if cluster:
        reconcile.store_upload(request.user, cluster, _read(request))
        return cluster
    names.check_cluster_name(fields["name"])
    snapshot = _read(request)
    with transaction.atomic():
        cluster = clusters.register_upload(request.user, fields["name"], labels=fields["labels"])
        reconcile.store_upload(request.user, cluster, snapshot)
    return cluster


def _read(request: Request) -> Snapshot:
    files = request.FILES.getlist("files")
    if not files:
        raise Invalid("Choose at least one file.")
    try:
        return dump.read_dump(((str(file.name), cast(Any, file.file)) for file in files), max_bytes=MAX_BYTES)
    except BadFile as error:
        raise Invalid(str(error)) from None
