"""The deletions on the first page, and the button that takes one off it."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from fleet.models import DeletionReport
from fleet.services.inventory import deletion_reports
from fleet.web.common.request import Request


@require_POST
def acknowledge(request: Request, pk: int) -> HttpResponse:
    report = get_object_or_404(DeletionReport.objects.visible_to(request.user), pk=pk)
    deletion_reports.acknowledge(request.user, report)
    return redirect("overview")
