"""An operator's old PVC is offered for quarantine only once a later version has long taken its place."""

import pytest

from tests import builders as b
from tests.reconciler.planner.verdicts import findings

MANAGED = {"app.kubernetes.io/managed-by": "db-operator"}


def old_claim(old="data-main-pg13-0", new="main-pg15", *, days=90, ready=True, owned=True, labels=None):
    resource = b.manifest("example.com/v1", "Database", "main")
    later = b.stateful_set(new, owner=resource if owned else None)
    name = f"data-{new}-0"
    scene = [
        *(resource, later, b.pod(f"{new}-0", claims=[name], owner=later, ready=ready)),
        b.stored(name, labels=MANAGED, age=days * b.DAY),
        b.stored(old, labels=MANAGED | (labels or {}), age=200 * b.DAY),
    ]
    return findings("orphan-claim", scene)[old]


def test_a_person_may_quarantine_a_claim_that_has_a_successor():
    finding = old_claim()
    assert ([remedy.name for remedy in finding.remedies], finding.in_person) == (["quarantine"], True)
    assert "StatefulSet main-pg15" in finding.evidence[-1]


@pytest.mark.parametrize(
    "change",
    [
        {"days": 3},
        {"days": 200},
        {"ready": False},
        {"owned": False},
        {"new": "main-pg12"},
        {"old": "data-main-pg13-1"},
        {"old": "data-other-pg13-0", "new": "other-pg15"},
        {"labels": {"role": "archive"}},
    ],
    ids=str,
)
def test_anything_less_leaves_the_operators_label_in_force(change):
    assert old_claim(**change).remedies == ()
