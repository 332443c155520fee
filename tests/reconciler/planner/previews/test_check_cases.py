"""Model-labelled pull requests, after public reports of lost data and the tools' source."""

import pytest

from tests.reconciler.planner.previews.checking import cases_in, replayed

PULL_REQUESTS = cases_in("pull-requests.jsonl.gz")


def test_every_pull_request_is_here():
    assert len(PULL_REQUESTS) == 54


@pytest.mark.parametrize("name", PULL_REQUESTS)
def test_a_pull_request_gets_its_verdict(name):
    case = PULL_REQUESTS[name]
    result = replayed(case)
    assert result.exit_code in case["exits"], case["why"]
    if result.exit_code == 1 and case["deleted_claims"]:
        assert list(result.deleted_claims) == sorted(case["deleted_claims"])
    if result.exit_code == 2:
        at_stake = {loss.claim for change in result.changes for loss in change.at_stake}
        assert at_stake and at_stake >= set(case["deleted_claims"])


@pytest.mark.parametrize("name", PULL_REQUESTS)
def test_retain_turns_it_green_unless_the_report_says_that_it_would_not(name):
    case = PULL_REQUESTS[name]
    futile = any(c.safer and "Retain would not" in c.safer.text for c in replayed(case).changes)
    items = [
        each | {"spec": each["spec"] | {"persistentVolumeReclaimPolicy": "Retain"}}
        if each["kind"] == "PersistentVolume"
        else each
        for each in case["snapshot"]["items"]
    ]
    assert replayed(case | {"snapshot": {"items": items}}).exit_code == (2 if futile else 0)
    assert futile == name.startswith(("r124-ceph", "u21-tidb"))
