"""Commits that real Argo CD and Flux carried out, as `tests/neighbours/record_changes.py` recorded them."""

import pytest

from tests.reconciler.planner.previews.checking import cases_in, replayed

CASES = cases_in("gitops.jsonl.gz")
# The changes that no model proves, so that the verdict is `unknown`.
UNPROVEN = {
    "argo-removed-with-delete-false-on-the-application",
    "release-new-chart-name",
    "release-failed-upgrade-uninstalls",
}
# Flux uninstalls with a client of the new namespace, and so misses the objects that name none.
SPARED_BY_ACCIDENT = {"release-new-namespace"}


def test_there_are_forty_and_twenty_of_them_are_harmless():
    harmless = {name for name, case in CASES.items() if not case["deleted_claims"]}
    assert min(len(harmless), len(CASES) - len(harmless)) >= 20
    assert len(harmless & (UNPROVEN | SPARED_BY_ACCIDENT)) <= 2


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_what_the_tool_did(name):
    case = CASES[name]
    result, deleted = replayed(case), case["deleted_claims"]
    costly = deleted or name in SPARED_BY_ACCIDENT
    expected = "unknown" if name in UNPROVEN else "destroys" if costly else "safe"
    assert (result.verdict, case["live_verdict"]) == (expected, expected)
    if name in UNPROVEN:
        assert {loss.claim for change in result.changes for loss in change.at_stake} >= set(deleted)
    elif name not in SPARED_BY_ACCIDENT:
        assert list(result.deleted_claims) == deleted
