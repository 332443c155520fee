"""The savings report, as a page and as CSV."""

from collections.abc import Iterator

from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from fleet.filters import SavingsFilter
from fleet.models import Saving
from fleet.services.core import repeats
from fleet.services.core.spreadsheets import csv_heading, csv_text
from fleet.services.reports import savings as reports
from fleet.web.common import coverage, exports, misspelt
from fleet.web.common.forms import checked, refusals_shown_on, status_of
from fleet.web.common.request import Request

SHOWN = 25
SHARES = {"owner": "Owner", "cluster": "Cluster", "storage_class": "Storage class"}
VOLUME_COLUMNS = {
    **exports.object_columns(
        "namespace",
        "owner",
        "storage_class",
        "bytes",
        cluster="cluster_name",
        volume="volume",
        plan="plan_number",
    ),
    "freed_at": "noticed_at",
    "claim_name": "claim_name",
    "workload": "workload",
    "how": "how",
}


@require_safe
def show_savings(request: Request) -> HttpResponseBase:
    filterset = SavingsFilter(request.GET, Saving.objects.none())
    form, export = filterset.form, request.GET.get("export")
    if export in ("csv", "volumes"):
        checked(form)
        report = reports.make(request.user, filterset)
        if export == "csv":
            return exports.download(
                f"savings-{report.since}-to-{report.until}.csv", "text/csv", _lines(report)
            )
        freed = reports.in_period(request.user, report).order_by("noticed_at", "pk")
        freed = repeats.volumes_once(filterset.filter_queryset(freed))
        columns: exports.Columns = {**VOLUME_COLUMNS, "monthly_cost": exports.monthly_costs(request.user)}
        return exports.as_csv("freed-volumes", SavingsFilter(request.GET, freed), columns)
    context = coverage.list_context(request.user, request.GET.get("cluster", "")) | {"form": form}
    if form.is_valid():
        with refusals_shown_on(form):
            report = reports.make(request.user, filterset)
            total, shares = report.breakdown()
            tables = [(by, title, shares[by]) for by, title in SHARES.items() if shares[by]]
            context |= {"report": report, "total": total, "shares": tables, "shown": SHOWN}
            if not tables:
                context["doubts"] = misspelt.doubts(
                    request.user, filterset, reports.of_any_period(request.user)
                )
    return render(request, "savings.html", context, status=status_of(form))


def _lines(report: reports.Report) -> Iterator[str]:
    """Yield a CSV row for each owner, cluster and storage class. No row is a total, so columns add up."""
    headings = (f"{measure}_{unit}" for measure in reports.MEASURES for unit in ("bytes", "monthly_cost"))
    yield csv_heading([*reports.Group._fields, *headings])
    yield csv_text([*group, *_cells(amounts)] for group, amounts in report.groups()[1])


def _cells(amounts: reports.Amounts) -> Iterator[object]:
    for amount in amounts.each:
        yield amount.bytes
        yield "" if amount.unpriced_bytes else round(amount.monthly_cost, 4)
