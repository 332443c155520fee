import random

import pytest
from django.db import connection

from fleet import search_index
from fleet.filters import AuditFilter, FindingFilter
from fleet.models import AuditEntry, Finding
from fleet.services.core import audit
from tests import builders as b

pytestmark = pytest.mark.postgres


def found(text):
    return sorted(row.name for row in FindingFilter({"q": text, "status": "all"}, Finding.objects.all()).qs)


def logged(text):
    return AuditFilter({"q": text}, AuditEntry.objects.all()).qs


def test_the_index_follows_rows_that_are_added_changed_and_removed(stage):
    stage.holds(b.stored("data-kafka"), b.stored("data-redis"))
    assert found("kafka") == ["data-kafka"]
    Finding.objects.filter(name="data-kafka").update(name="data-pulsar", summary="", related_names="")
    assert (found("kafka"), found("pulsar")) == ([], ["data-pulsar"])
    Finding.objects.filter(name="data-redis").delete()
    assert found("data") == ["data-pulsar"]
    if connection.vendor == "sqlite":
        compare = (
            "INSERT INTO fleet_finding_search (fleet_finding_search, rank) VALUES ('integrity-check', 1)"
        )
        connection.cursor().execute(compare)


def test_rows_from_before_the_index_are_found(db):
    search_index.remove(connection)
    entry = audit.record(None, "test", "Deleted claim scratch.")
    search_index.install(connection)
    assert list(logged("scratch")) == [entry]


@pytest.mark.parametrize("most", [3, 10_000])
def test_any_text_finds_what_reading_every_row_would(db, monkeypatch, most):
    monkeypatch.setattr(search_index, "MOST_CANDIDATES", most)
    chance = random.Random(most)

    def text(length):
        return "".join(chance.choices([*"aAbB\"'%_\\*^:(-é数🙂 ", " NOT ", " OR "], k=length))

    entries = [audit.entry(None, "test", text(12), target=text(6)) for _ in range(150)]
    audit.record_many(entries)
    for entry in entries:
        query = f"{entry.summary[chance.randrange(6) :][:6]} {chance.choice([entry.target[:4], text(3)])}"
        words = query.lower().split()
        expected = {e.pk for e in entries if all(w in f"{e.summary} {e.target}".lower() for w in words)}
        assert {row.pk for row in logged(query)} == expected, query


def test_a_rare_word_is_looked_up_in_the_index(db):
    if connection.vendor == "postgresql":
        connection.cursor().execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_indexscan = off")
    findings = FindingFilter({"q": "nowhere", "status": "all"}, Finding.objects.all()).qs
    assert "fleet_finding_search" in findings.explain()
    assert "fleet_auditentry_search" in logged("nowhere").explain()
