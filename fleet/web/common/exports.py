"""A filtered list as a spreadsheet, and any other lines as a download."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from fleet.models import Cluster, User
from fleet.services.core.rows import batches
from fleet.services.core.spreadsheets import csv_heading, csv_text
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

    def lines() -> Iterator[str]:
        yield csv_heading(columns)
        for batch in batches(ids):
            rows = _values(filterset.queryset.filter(pk__in=batch).order_by(), columns)
            yield csv_text(map(_cell, rows[pk]) for pk in batch if pk in rows)

    return download(f"{name}-{timezone.now():%Y-%m-%d}.csv", "text/csv", lines())


def _values(rows: QuerySet[Any], columns: Columns) -> dict[int, Sequence[object]]:
    """Return each row's value for each column, by the row's id."""
    stored = {"pk", "cluster.name", *(each.attname for each in rows.model._meta.fields)}
    paths = [each.replace(".", "__") for each in columns.values() if isinstance(each, str) and each in stored]
    # Building the models takes most of an export's time, and only a column that is worked out needs them.
    if len(paths) == len(columns):
        return {row[0]: row[1:] for row in rows.values_list("pk", *paths)}
    readers = [attrgetter(each) if isinstance(each, str) else each for each in columns.values()]
    # Many rows share a cluster or a person, and a join would build a copy of it for each.
    related = rows.query.select_related if isinstance(rows.query.select_related, dict) else ()
    models = rows.select_related(None).prefetch_related(*related)
    return {row.pk: [read(row) for read in readers] for row in models}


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
