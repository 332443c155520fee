"""A plan waits only for what the controller can do by itself, and says what comes later."""

from reconciler.planner.plan import Change
from reconciler.planner.request import HoldUpdates, LiftHold, Scale
from reconciler.steps import AwaitScale
from tests.reconciler.planner.scaledown.sets import HELD, MARKED, fates, ids, plan, preview, steps, web


def awaited(made):
    [wait] = steps(made, AwaitScale)
    return ids(wait.recreated_pods), wait.old_pods


def test_removing_broken_surge_pods_does_not_get_their_rollout_moving():
    made = plan(web(4, 0, 0, 2, replicas=4, maxSurge=2, maxUnavailable=0), Scale, 3, "keep-healthy")
    assert awaited(made) == ([], None)
    assert ids(made.objects(Change.VOLUME_PROTECTED)) == ["old0", "old1", "old2"]
    assert made.summary.endswith(
        "also delete 3 more PVCs, keeping the PVs. Which PVCs, or when, depends on a tie between pods or on "
        "a waiting rollout."
    )


def test_where_new_pods_have_failed_only_the_first_wave_is_awaited():
    made = plan(web(4, 0, 0, 1, maxUnavailable=1), Scale, 4, "keep-healthy")
    assert awaited(made) == (["old3"], 3)


def test_replacements_that_take_hours_to_count_as_available_are_not_awaited():
    made = plan(web(3, maxUnavailable=1, minReadySeconds=7200, **HELD), LiftHold)
    assert awaited(made) == (["old2"], 2)


def test_a_rollout_with_nothing_against_it_is_awaited_to_its_end():
    assert awaited(plan(web(3, 1, maxUnavailable=1, **HELD), LiftHold)) == (["old0", "old1", "old2"], 0)


def test_a_hold_does_not_promise_to_shed_a_surplus_that_cannot_go_yet():
    made = plan(web(3, 0, 0, 3, replicas=4, maxSurge=2, maxUnavailable=1), HoldUpdates)
    assert "Kruise removes 2 surplus pods once enough pods are available. The plan sets 6 PVs" in made.summary


def test_a_set_that_reaches_its_size_has_not_stalled_though_a_marked_pod_must_wait():
    result = preview(web(0, 2, 0, 3, maxUnavailable=3, pods={"new0": MARKED, "new1": MARKED}), 4)
    assert (sorted(fates(result).values()), result.stalls) == (["blocked", "removed"], False)


def test_lifting_a_hold_gives_a_toss_up_as_the_most_that_it_can_destroy():
    assert "destroys up to 30 GiB" in plan(web(3, partition=1, maxSurge=1, **HELD), LiftHold).summary
    assert "destroys 30 GiB" in plan(web(3, **HELD), LiftHold).summary
