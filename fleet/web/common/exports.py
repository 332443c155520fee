"""A filtered list as a spreadsheet, and any other lines as a download."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from operator import attrgetter
from typing import Any

from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from fleet.services.core.rows import batches
from fleet.services.core.spreadsheets import csv_heading, csv_line
from fleet.web.common.forms import checked


def object_columns(*names: str, **renamed: str) -> dict[str, str]:
    return {"id": "pk", "cluster": "cluster.name", **renamed, **{name: name for name in names}}


def as_csv(name: str, filterset: Any, columns: Mapping[str, str]) -> StreamingHttpResponse:
    """`columns` maps each heading to an attribute of the row."""
    checked(filterset.form)
    ids = list(filterset.qs.values_list("pk", flat=True))
    cells = attrgetter(*columns.values())

    def lines() -> Iterator[str]:
        yield csv_heading(columns)
        for batch in batches(ids):
            rows = filterset.queryset.order_by().in_bulk(batch)
            yield "".join(csv_line(map(_cell, cells(rows[pk]))) for pk in batch if pk in rows)

    return download(f"{name}-{timezone.now():%Y-%m-%d}.csv", "text/csv", lines())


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
