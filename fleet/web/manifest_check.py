"""Checks a manifest that was pasted on a workload's page. The reply never contains the manifest."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from fleet.models import Workload
from fleet.services.core.errors import ServiceError
from fleet.services.reports import checks
from fleet.web.common.request import Request

MOST_ROWS = 100
_TONES = {"destroys": "danger", "unknown": "warn", "safe": "ok"}


@require_POST
@sensitive_post_parameters()
def check_manifest(request: Request, pk: int) -> HttpResponse:
    row = get_object_or_404(Workload.objects.visible_to(request.user).select_related("cluster"), pk=pk)
    context: dict[str, Any] = {"row": row, "most": MOST_ROWS}
    try:
        check = checks.check_workload(request.user, row, request.POST.get("manifest", ""))
        context |= {"check": check, "tone": "warn" if check.leaves_pods_empty else _TONES[check.verdict]}
    except ServiceError as error:
        # In place of the last result, which would otherwise pass for this text's.
        context["reasons"] = error.reasons
    return render(request, f"workloads/check_{'result' if request.htmx else 'page'}.html", context)
