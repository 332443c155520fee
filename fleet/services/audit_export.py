"""The audit log as JSON Lines or CSV, oldest first, in constant memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

from django.db.models import QuerySet

from fleet.models import AuditEntry

BATCH = 500
COLUMNS = ("id", "at", "actor", "action", "cluster_name", "namespace", "target", "plan_id", "summary", "data")
# A spreadsheet runs a cell that begins with one of these, or with its full-width form.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def oldest_first(entries: QuerySet[AuditEntry]) -> Iterator[AuditEntry]:
    """A query a batch, so that a slow download holds no cursor or transaction open."""
    entries = entries.order_by("id")
    batch = list(entries[:BATCH])
    while batch:
        yield from batch
        batch = list(entries.filter(id__gt=batch[-1].id)[:BATCH])


def jsonl(entries: QuerySet[AuditEntry]) -> Iterator[str]:
    for entry in oldest_first(entries):
        yield json.dumps({**entry.content(), "hash": entry.hash}) + "\n"


def csv_lines(entries: QuerySet[AuditEntry]) -> Iterator[str]:
    # Without the byte order mark, Excel reads UTF-8 in the system's code page.
    yield "\ufeff" + csv_line([*COLUMNS, "hash"])
    for entry in oldest_first(entries):
        content = {**entry.content(), "data": json.dumps(entry.data, ensure_ascii=False)}
        yield csv_line([*(content[column] for column in COLUMNS), entry.hash])


def csv_line(cells: Iterable[object]) -> str:
    """One row in which text stays text in a spreadsheet."""
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, cells))
    return line.getvalue()


def _inert(cell: object) -> object:
    if isinstance(cell, str) and (cell[:1].isspace() or cell.startswith(_FORMULA_STARTS)):
        return "'" + cell
    return cell
