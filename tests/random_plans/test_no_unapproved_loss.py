"""No plan destroys a PV that its approval did not name, whatever else is going on in the namespace.

`RANDOM_PLAN_SEEDS=17,40` replays those seeds in the short run. A seed fixes what is staged and chosen, though
not the order in which the controllers act.
"""

import os
from collections import Counter

import pytest

from tests.random_plans.protected_trials import ProtectedTrial
from tests.random_plans.trials import run_trials

pytestmark = pytest.mark.real

REPLAYED = [int(seed) for seed in os.environ.get("RANDOM_PLAN_SEEDS", "").split(",") if seed]
# Each read by a plan lists the whole cluster, so more at once cost more for each.
AT_ONCE = 50
# Those that succeed too often for the controllers' timing to leave one out.
EXPECTED_KINDS = {
    "hold-updates",
    "leaked-podgroup delete",
    "orphan-claim quarantine",
    "purge",
    "restore",
    "scale",
    "stuck-claim delete-finished-pods",
    "stuck-pod detach-claims",
    "stuck-pod fence",
    "stuck-pod force-delete",
    "tidy",
}


def succeeded(verdict):
    return [kind for kind, ending in verdict.plans if ending == "succeeded"]


def assert_nothing_lost(verdicts):
    losses = [str(verdict) for verdict in verdicts if verdict.lost]
    assert not losses, "\n".join(losses)


def assert_much_was_at_stake(verdicts):
    """A planner that refused everything, or a cluster that deleted nothing, would lose nothing either."""
    assert sum(bool(succeeded(verdict)) for verdict in verdicts) >= len(verdicts) / 2
    assert sum(len(verdict.quarantined) for verdict in verdicts) >= len(verdicts) / 3


@pytest.mark.timeout(900)
def test_a_few_seeds(start_cluster):
    verdicts = run_trials(start_cluster, REPLAYED or range(20))

    assert_nothing_lost(verdicts)
    if not REPLAYED:
        assert_much_was_at_stake(verdicts)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seeds", [8, pytest.param(50, marks=pytest.mark.slow)])
def test_protection_holds_against_outside_changes_and_killed_workers(start_cluster, seeds):
    verdicts = run_trials(start_cluster, REPLAYED or range(seeds), trial_type=ProtectedTrial)

    print(Counter(plan for verdict in verdicts for plan in verdict.plans))
    assert_nothing_lost(verdicts)
    if not REPLAYED:
        assert sum(len(verdict.quarantined) for verdict in verdicts) >= seeds / 2
        assert any("tidy" in succeeded(verdict) for verdict in verdicts)


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_three_hundred_seeds(start_cluster):
    verdicts = [
        each
        for first in range(0, 300, AT_ONCE)
        for each in run_trials(start_cluster, range(first, first + AT_ONCE))
    ]

    print(Counter(plan for verdict in verdicts for plan in verdict.plans))
    assert_nothing_lost(verdicts)
    assert_much_was_at_stake(verdicts)
    assert sum(len(verdict.given_up) for verdict in verdicts) >= 20
    assert {kind for verdict in verdicts for kind in succeeded(verdict)} >= EXPECTED_KINDS
