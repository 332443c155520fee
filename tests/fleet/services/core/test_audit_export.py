import csv
import hashlib
import io
import json

import pytest

from fleet.models import AuditEntry
from fleet.services.core import audit, audit_export
from fleet.services.core.spreadsheets import csv_text

pytestmark = [pytest.mark.postgres, pytest.mark.django_db]


def test_json_lines_can_be_checked_with_nothing_but_the_documented_recipe(cluster):
    audit.record_many(audit.entry("ada", "test", f"café\n{n}", cluster=cluster) for n in range(3))
    previous = "0" * 64
    for line in "".join(audit_export.jsonl(AuditEntry.objects.all())).splitlines():
        entry = json.loads(line)
        assert entry["previous_hash"] == previous
        previous = entry.pop("hash")
        canonical = json.dumps(entry, sort_keys=True, separators=(",", ":"))
        assert hashlib.sha256(canonical.encode()).hexdigest() == previous
    assert previous == AuditEntry.objects.get(id=3).hash


def test_an_export_reads_a_batch_at_a_time_and_misses_nothing(monkeypatch, django_assert_num_queries):
    monkeypatch.setattr(audit_export, "BATCH", 4)
    audit.record_many(audit.entry(None, "test", "x") for _ in range(10))
    lines = audit_export.jsonl(AuditEntry.objects.all())
    with django_assert_num_queries(1):
        first = next(lines)
    assert [json.loads(line)["id"] for line in (first, *lines)] == list(range(1, 11))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\uff1d1"])
def test_a_formula_stays_text_in_csv(text):
    audit.record(text, "test", text, target=text)
    exported = "".join(audit_export.csv_lines(AuditEntry.objects.all())).encode().decode("utf-8-sig")
    (row,) = csv.DictReader(io.StringIO(exported, newline=""))
    assert row["id"] == "1"
    assert row["actor"] == row["summary"] == row["target"] == "'" + text.replace("\t", " ").replace("\r", " ")


def test_text_is_quoted_so_that_no_separator_starts_a_new_cell():
    assert csv_text([['a;=1,"b"', -3, None]]) == '"a;=1,""b""",-3,""\r\n'
