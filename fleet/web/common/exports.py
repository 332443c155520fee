"""A filtered list as a spreadsheet, and any other lines as a download."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from operator import attrgetter
from typing import Any

from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from fleet.models import Cluster, User
from fleet.services.core.rows import batches
from fleet.services.core.spreadsheets import csv_heading, csv_line
from fleet.services.reports import amounts
from fleet.web.common.forms import checked

# By heading: the name of the row's attribute, or a function of the row.
Columns = Mapping[str, str | Callable[[Any], object]]


def object_columns(*names: str, **renamed: str) -> dict[str, str]:
    return {"id": "pk", "cluster": "cluster.name", **renamed, **{name: name for name in names}}


def as_csv(name: str, filterset: Any, columns: Columns) -> StreamingHttpResponse:
    """Return a download of every row that the filters match, which is read a batch at a time."""
    checked(filterset.form)
    ids = list(filterset.qs.values_list("pk", flat=True))
    readers = [attrgetter(each) if isinstance(each, str) else each for each in columns.values()]
    # Many rows share a cluster or a person. A join would build a copy of it for each, which takes longer than
    # the row itself.
    every, related = filterset.queryset.order_by(), filterset.queryset.query.select_related or ()
    every = every.select_related(None).prefetch_related(*related)

    def lines() -> Iterator[str]:
        yield csv_heading(columns)
        for batch in batches(ids):
            rows = every.in_bulk(batch)
            yield "".join(csv_line(_cell(read(rows[pk])) for read in readers) for pk in batch if pk in rows)

    return download(f"{name}-{timezone.now():%Y-%m-%d}.csv", "text/csv", lines())


def monthly_costs(user: User) -> Callable[[Any], object]:
    """Return the column of what a row's `bytes` cost in a month. It is empty where there is no price."""
    prices = {each.pk: each.policy.storage_prices for each in Cluster.objects.visible_to(user)}

    def cost(row: Any) -> object:
        price = amounts.price_of_row(row, prices)
        return "" if price is None else round(amounts.monthly_cost(row.bytes, price), 4)

    return cost


def download(filename: str, content_type: str, lines: Iterator[str]) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        lines,
        content_type=f"{content_type}; charset=utf-8",
        headers={"Content-Disposition": content_disposition_header(True, filename)},
    )


def _cell(value: object) -> object:
    if isinstance(value, dict):
        return ",".join(f"{key}={item}" for key, item in sorted(value.items()))
    return value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
