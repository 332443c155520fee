import json

import pytest

from reconciler.model import kinds
from tests import builders as b
from tests.reconciler.planner.verdicts import fix, offers, steps

RULE = "retained-volume"
WEB = b.clone_set()
POD, CLAIM, _ = b.member(WEB, "a")
FOUND = {"pv-data-web-a": ["restore-policy"]}


def test_a_retain_that_nothing_needs_is_reported_and_given_back():
    volume = b.retained(CLAIM, released=False)
    world = [b.node(), WEB, POD, CLAIM, volume]

    assert offers(RULE, world) == FOUND
    assert steps(fix(volume, RULE, "restore-policy", world)) == ["ReturnPolicy pv-data-web-a"]
    assert offers(RULE, world, unread=[kinds.JOB]) == {}


@pytest.mark.parametrize(
    "world",
    [
        [WEB, POD, CLAIM, b.volume(CLAIM, policy="Retain")],
        [WEB, b.retained(CLAIM)],
        [b.clone_set(replicas=0), POD, CLAIM, b.retained(CLAIM, released=False)],
        [POD, CLAIM, b.retained(CLAIM, released=False)],
    ],
    ids=["its owner's own Retain", "in quarantine", "a scale-down is due", "its set is gone"],
)
def test_a_retain_with_a_reason_is_not(world):
    assert offers(RULE, b.node(), world) == {}


@pytest.mark.parametrize(
    ("generation", "since", "found"), [(1, b.DAY, {}), (2, b.DAY, FOUND), (1, 8 * b.DAY, FOUND)]
)
def test_another_managers_change_is_a_reason_until_it_comes_or_a_quarantine_has_passed(
    generation, since, found
):
    volume = b.retained(CLAIM, released=False, since=since)
    notes = volume["metadata"]["annotations"]
    awaits = {"awaits": {"uid": WEB["metadata"]["uid"], "generation": 1}}
    notes["fleetkeeper.io/quarantine"] = json.dumps(json.loads(notes["fleetkeeper.io/quarantine"]) | awaits)
    web = b.clone_set(generation=generation, status={"observedGeneration": generation})

    assert offers(RULE, b.node(), web, POD, CLAIM, volume) == found


@pytest.mark.parametrize(("since", "found"), [(60, False), (3600, True)])
def test_what_may_go_on_behind_an_owner_that_was_not_read_is_given_time(since, found):
    claim = b.claim(owner=b.manifest("example.com/v1", "Widget", "w"))

    assert bool(offers(RULE, claim, b.retained(claim, released=False, since=since))) == found
