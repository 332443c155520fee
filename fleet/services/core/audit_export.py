"""Exports the audit log as JSON Lines or CSV, oldest first, in constant memory."""

import json
from collections.abc import Iterator

from django.db.models import QuerySet

from fleet.models import AuditEntry
from fleet.services.core.spreadsheets import csv_heading, csv_text

BATCH = 500
COLUMNS = ("id", "at", "actor", "action", "cluster_name", "namespace", "target", "plan_id", "summary", "data")


def oldest_first(entries: QuerySet[AuditEntry]) -> Iterator[AuditEntry]:
    """Yield the entries with one query per batch, so that a slow download keeps no transaction open."""
    entries = entries.order_by("id")
    batch = list(entries[:BATCH])
    while batch:
        yield from batch
        batch = list(entries.filter(id__gt=batch[-1].id)[:BATCH])


def jsonl(entries: QuerySet[AuditEntry]) -> Iterator[str]:
    for entry in oldest_first(entries):
        yield json.dumps({**entry.content(), "hash": entry.hash}) + "\n"


def csv_lines(entries: QuerySet[AuditEntry]) -> Iterator[str]:
    yield csv_heading([*COLUMNS, "hash"])
    for entry in oldest_first(entries):
        content = {**entry.content(), "data": json.dumps(entry.data, ensure_ascii=False)}
        yield csv_text([[*(content[column] for column in COLUMNS), entry.hash]])
