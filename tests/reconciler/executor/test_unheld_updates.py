"""An update that was predicted to be in place, while its hold is lifted. The test plays the controller."""

import pytest

from reconciler.executor.run import advance
from reconciler.planner.request import HoldUpdates, LiftHold
from tests.lab.objects import claims_of, name_of
from tests.lab.proxy import fail
from tests.lab.scenes import change_template
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import EAGER, MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.midway import catch_up, remove
from tests.reconciler.planner.scaledown.sets import MARKED

pytestmark = pytest.mark.real


@pytest.fixture
def cloneset(lab, namespace, connection):
    made, _, _ = setups.running_cloneset(lab, namespace, 2, updateStrategy={"type": "InPlaceIfPossible"})
    setups.carry_out(connection, HoldUpdates(ref_of(made)))
    return lab.keep_off(change_template(lab, made), "cloneset")


def resume(cloneset):
    return fix(cloneset, "rollout-risk", "resume")


def lift(cloneset):
    return LiftHold(ref_of(cloneset))


def unheld(connection, request):
    """Returns a function that gives the plan one more turn, and its journal."""
    plan, journal = propose(connection, request), MemoryJournal()
    apply(connection, plan, journal=journal, until=lambda now: "not caught up" in now.message)
    return lambda: advance(connection, plan, EAGER, journal.progress, journal), journal


@pytest.mark.parametrize(
    ("request_for", "sign"), [(resume, "marks a pod"), (resume, "deletes a claim"), (lift, "marks a pod")]
)
def test_a_recreate_against_the_prediction_holds_the_set_again_at_once(
    lab, namespace, connection, cloneset, request_for, sign
):
    turn, _ = unheld(connection, request_for(cloneset))
    pod = lab.pods_of(cloneset)[0]
    claim = lab.get("PersistentVolumeClaim", namespace, claims_of(pod)[0])
    if sign == "marks a pod":
        lab.patch(pod, {"metadata": MARKED})
    else:
        remove(lab, pod)
        remove(lab, claim)

    progress = turn()

    assert (progress.state, states.paused(lab, cloneset)) == ("failed", True)
    assert name_of(pod) in progress.message
    assert "predicted to keep" in progress.message
    assert "stays paused" in progress.left[0]
    assert states.policy_of(lab, lab.volume_of(claim)) == "Retain"


def test_a_lift_gives_the_policies_back_once_the_update_is_through(lab, namespace, connection, cloneset):
    lab.hand_back(cloneset)

    setups.carry_out(connection, lift(cloneset))

    claims = lab.list("PersistentVolumeClaim", namespace)
    assert not states.paused(lab, cloneset)
    assert [states.as_before(lab, lab.volume_of(claim)) for claim in claims] == [True, True]


def test_a_conflict_does_not_put_off_holding_the_set_again(lab, proxy, connection, cloneset):
    turn, journal = unheld(connection, resume(cloneset))
    journal.cancel()
    proxy.on("PATCH", "/clonesets/", fail(409), times=2)

    assert (turn().state, states.paused(lab, cloneset)) == ("cancelled", True)


def test_a_pause_that_someone_else_set_meanwhile_is_not_called_a_hold(lab, connection, cloneset):
    turn, journal = unheld(connection, resume(cloneset))
    catch_up(lab, lab.patch(cloneset, {"spec": {"updateStrategy": {"paused": True}}}))
    journal.cancel()

    assert "Someone else has paused" in turn().left[0]
