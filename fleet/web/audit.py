"""The audit log, and one entry in full."""

import json

from django.http import HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from fleet.filters import AuditFilter
from fleet.models import AuditEntry
from fleet.services.core import audit_export, audit_history
from fleet.web.common import coverage, exports, listing
from fleet.web.common.forms import checked
from fleet.web.common.request import Request

EXPORTS = {"csv": ("text/csv", audit_export.csv_lines), "jsonl": ("application/x-ndjson", audit_export.jsonl)}
CHARACTERS_SHOWN = 100_000


@require_safe
def list_entries(request: Request) -> HttpResponseBase:
    entries = AuditEntry.objects.visible_to(request.user)
    if (extension := request.GET.get("export", "")) in EXPORTS:
        filterset = AuditFilter(request.GET, entries)
        checked(filterset.form)
        content_type, write = EXPORTS[extension]
        return exports.download(
            f"audit-{timezone.now():%Y-%m-%d}.{extension}", content_type, write(filterset.qs)
        )
    page = listing.page_of(request, AuditFilter(request.GET, entries.defer("data")))
    context = {
        "list": page,
        "clusters": coverage.visible_clusters(request.user),
    }
    # A search finds words, and so misses the entries of a plan that do not repeat the name.
    if (
        page.filtered
        and (search := page.form.cleaned_data.get("q"))
        and audit_history.is_mentioned(entries, search)
    ):
        context["named"] = search
    return render(request, "audit/list.html", context)


@require_safe
def show_entry(request: Request, pk: int) -> HttpResponse:
    entry = get_object_or_404(AuditEntry.objects.visible_to(request.user), pk=pk)
    data = json.dumps(entry.data, indent=2, ensure_ascii=False)
    context = {"entry": entry, "data": data[:CHARACTERS_SHOWN], "cut": len(data) > CHARACTERS_SHOWN}
    return render(request, "audit/entry.html", context)
