"""Saving the claims of a set that is already rolling. The test plays the controller."""

import pytest

from reconciler.planner.request import HoldUpdates
from tests.lab.objects import claims_of, uid_of
from tests.lab.scenes import change_template
from tests.reconciler.executor import setups
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.midway import catch_up, remove

pytestmark = pytest.mark.real

ADVICE = "First pause the set, with Keep PVCs on updates"


@pytest.fixture
def rolling(lab, namespace):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2, updateStrategy={"paused": True})
    lab.keep_off(change_template(lab, cloneset), "cloneset")
    catch_up(lab, lab.patch(cloneset, {"spec": {"updateStrategy": {"paused": False}}}))
    return cloneset


def take_the_last_pod(lab, namespace, cloneset):
    """Whose volume a plan retains last."""
    pod = lab.pods_of(cloneset)[-1]
    remove(lab, pod)
    remove(lab, lab.get("PersistentVolumeClaim", namespace, claims_of(pod)[0]))


@pytest.mark.parametrize("overtaken", ["before its start", "as it retains"])
def test_keep_claims_that_the_rollout_overtakes_leads_to_the_hold(
    lab, namespace, connection, rolling, overtaken
):
    plan = propose(connection, fix(rolling, "rollout-risk", "keep-claims"))
    journal = MemoryJournal() if overtaken == "before its start" else setups.retain_only(connection, plan)
    take_the_last_pod(lab, namespace, rolling)

    progress = apply(connection, plan, journal=journal)

    assert progress.state == ("stale" if overtaken == "before its start" else "failed")
    assert ADVICE in progress.message
    assert ADVICE in plan.notes[0]


def test_the_hold_outlasts_the_rollouts_moves_and_keep_claims_then_saves_the_rest(
    lab, namespace, connection, rolling
):
    hold = propose(connection, HoldUpdates(ref_of(rolling)))
    take_the_last_pod(lab, namespace, rolling)
    [claim] = lab.list("PersistentVolumeClaim", namespace)

    assert apply(connection, hold).state == "succeeded"
    lab.wait_ready(lab.hand_back(rolling))
    setups.carry_out(connection, fix(rolling, "rollout-risk", "keep-claims"))

    assert uid_of(lab.refresh(claim)) == uid_of(claim)
