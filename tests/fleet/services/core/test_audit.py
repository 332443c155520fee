import pytest
from django.db import IntegrityError, connection, transaction
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fleet.models import AuditEntry, Role
from fleet.services.admin import clusters
from fleet.services.core import audit, audit_chain
from tests.fleet.at_once import at_once

pytestmark = [pytest.mark.postgres, pytest.mark.django_db]

TEXT = st.text(st.characters(), max_size=12)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(text=TEXT, value=JSON)
@example(text="nul\0 and half a pair \ud800", value={"\0": ["\0", "\udfff", "\\u0000"]})
@example(text="", value=[1e22, 1e23, -0.0, 1.0, 1e-7, 0.1, 5e-324, float("nan"), float("inf"), 2**70])
def test_any_entry_has_the_same_hash_once_the_database_gives_it_back(text, value):
    written = audit.record(text, "test", text, target=text, namespace=text, data={"value": value})
    assert AuditEntry.objects.get(pk=written.pk).expected_hash() == written.hash


def test_an_entry_goes_with_the_transaction_that_is_rolled_back_and_leaves_no_gap():
    with pytest.raises(RuntimeError), transaction.atomic():
        audit.record(None, "test", "never happened")
        raise RuntimeError
    assert audit.record(None, "test", "happened").pk == 1
    assert audit_chain.verify().problems == []


@pytest.mark.django_db(transaction=True)
def test_writers_at_once_make_one_chain():
    def write():
        for _ in range(5):
            with transaction.atomic():
                audit.record(None, "test", "one")
                audit.record_many([audit.entry(None, "test", "two"), audit.entry(None, "test", "three")])

    at_once([write] * 8)
    verdict = audit_chain.verify()
    assert (verdict.length, verdict.problems) == (8 * 5 * 3, [])


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE fleet_auditentry SET actor = 'someone else'",
        "DELETE FROM fleet_auditentry",
        {
            "sqlite": "INSERT OR REPLACE INTO fleet_auditentry SELECT * FROM fleet_auditentry",
            "postgresql": "TRUNCATE fleet_auditentry",
        }[connection.vendor],
    ],
    ids=["update", "delete", "replace-or-truncate"],
)
def test_the_database_refuses_anything_but_appending(statement):
    audit.record(None, "test", "stays")
    with pytest.raises(IntegrityError, match="append-only"), connection.cursor() as cursor:
        cursor.execute(statement)


def test_entries_outlive_their_cluster_and_are_hidden_from_a_later_one_of_its_name(admin, make_user):
    old = clusters.register_upload(admin, "prod")
    audit.record(admin, "test", "in the old one", cluster=old)
    clusters.remove(admin, old)
    newcomer = make_user("kim", Role.ADMIN, clusters.register_upload(admin, "prod"))
    assert AuditEntry.objects.visible_to(admin).get(action="test").cluster_name == "prod"
    assert [entry.action for entry in AuditEntry.objects.visible_to(newcomer)] == ["cluster.registered"]
