import pytest
from django.db import connection

from fleet import audit_triggers
from fleet.models import AuditEntry, AuditHead
from fleet.services.core import audit, audit_chain

pytestmark = [pytest.mark.postgres, pytest.mark.django_db]


@pytest.fixture
def kept_head():
    """Five entries, with the triggers off, as the database's administrator could have them."""
    audit.record_many(audit.entry("ada", "test", f"entry {n}", data={"n": n}) for n in range(1, 6))
    audit_triggers.remove(connection)
    return audit_chain.head().hash


def entry(number):
    return AuditEntry.objects.filter(id=number)


def test_an_empty_log_is_intact_and_guarded():
    assert audit_chain.verify(audit_chain.head().hash) == audit_chain.Verdict()


def test_a_kept_head_still_holds_after_more_entries(kept_head):
    audit.record(None, "test", "later")
    verdict = audit_chain.verify(kept_head)
    assert (verdict.length, verdict.problems, verdict.unguarded) == (6, [], True)


EDITS = {
    "format": 2,
    "at": "2020-01-01T00:00:00Z",
    "actor": "omar",
    "action": "other",
    "cluster_id": 9,
    "cluster_name": "other",
    "namespace": "other",
    "target": "other",
    "plan_id": 9,
    "summary": "other",
    "data": {"n": 4},
    "previous_hash": "f" * 64,
    "hash": "f" * 64,
}


@pytest.mark.parametrize("field", [field.name for field in AuditEntry._meta.fields if field.name != "id"])
def test_an_edit_of_any_column_is_found(kept_head, field):
    entry(3).update(**{field: EDITS[field]})
    assert audit_chain.verify().problems[0] == "Entry 3 was changed or moved."


def test_an_edit_with_its_hash_made_again_breaks_the_next_link(kept_head):
    forged = entry(3).get()
    forged.actor = "omar"
    entry(3).update(actor="omar", hash=forged.expected_hash())
    assert audit_chain.verify().problems == ["Entry 4 does not follow the one before it."]


@pytest.mark.parametrize(
    ("removed", "problem"),
    [
        ([1], "Entry 1 is missing."),
        ([2, 3], "Entries 2 to 3 are missing."),
        ([5], "The log should reach entry 5, which is missing or replaced."),
        ([1, 2, 3, 4, 5], "The log should reach entry 5, which is missing or replaced."),
    ],
)
def test_a_removal_is_found(kept_head, removed, problem):
    AuditEntry.objects.filter(id__in=removed).delete()
    assert audit_chain.verify().problems == [problem]


def test_later_entries_do_not_heal_a_cut_tail(kept_head):
    entry(5).delete()
    audit.record(None, "test", "later")
    assert audit_chain.verify().problems == ["Entry 5 is missing."]


def test_a_swap_is_found(kept_head):
    for old, new in ((2, 99), (3, 2), (99, 3)):
        entry(old).update(id=new)
    assert audit_chain.verify().problems[:2] == [f"Entry {n} was changed or moved." for n in (2, 3)]


def test_an_entry_added_behind_the_head_is_found(kept_head):
    forged = entry(5).get()
    forged.id, forged.previous_hash = 6, kept_head
    forged.hash = forged.expected_hash()
    forged.save(force_insert=True)
    assert audit_chain.verify().problems == ["The entries after 5 were not written by Fleetkeeper."]


def test_only_a_kept_head_finds_a_tail_cut_together_with_the_stored_head(kept_head):
    entry(5).delete()
    AuditHead.objects.update(length=4, hash=entry(4).get().hash)
    assert audit_chain.verify().problems == []
    assert "cut or rewritten" in audit_chain.verify(kept_head).problems[0]
