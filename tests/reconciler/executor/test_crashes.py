"""Every kind of plan, with its worker killed at every point and with every reply lost."""

from collections import Counter

import pytest

from tests.lab.proxy import ALWAYS, lose_reply
from tests.reconciler.executor.harness import Killer, MemoryJournal, apply, propose
from tests.reconciler.executor.scenes import SCENES

pytestmark = pytest.mark.real

every_scene = pytest.mark.parametrize("stage", SCENES.values(), ids=SCENES)


def accepted_writes(user, since):
    writes = [call for call in user.writes()[since:] if call.status < 300]
    return Counter((call.verb, call.resource, call.name, repr(_intent(call.body))) for call in writes)


def _intent(body):
    metadata = {k: v for k, v in body.get("metadata", {}).items() if k != "resourceVersion"}
    return metadata, body.get("spec")


def assert_finished_once(lab, proxy, scene, progress, since):
    assert progress.state == "succeeded", progress.message
    assert {step.state for step in progress.steps} == {"done"}
    assert scene.achieved()
    assert set(lab.destroyed_volumes) <= set(scene.given_up)
    writes = accepted_writes(proxy.user, since)
    assert set(writes.values()) == {1}, writes
    assert sum(resource == "events" for _, resource, _, _ in writes) == 1


@every_scene
def test_killed_before_and_after_every_save_it_finishes_once(lab, namespace, proxy, connection, stage):
    scene = stage(lab, namespace, connection)
    plan, since = propose(connection, scene.request), len(proxy.user.writes())
    journal = MemoryJournal(before_save=Killer(), after_save=Killer())

    apply(connection, plan, journal=journal, hurry=2)
    delivered_again = apply(connection, plan, journal=journal)

    assert {done for done, _ in journal.before_save.points} == set(range(len(plan.steps) + 1))
    assert_finished_once(lab, proxy, scene, delivered_again, since)


@every_scene
def test_with_every_reply_lost_it_finishes_once(lab, namespace, proxy, connection, stage):
    scene = stage(lab, namespace, connection)
    plan, since = propose(connection, scene.request), len(proxy.user.writes())
    fault = proxy.on("PATCH|POST|DELETE", "", lose_reply(), times=ALWAYS)

    progress = apply(connection, plan, hurry=2)

    assert fault.hits > 1
    assert_finished_once(lab, proxy, scene, progress, since)


@pytest.mark.parametrize("writes", [1, 2])
@every_scene
def test_cancelled_midway_it_loses_no_volume_and_says_what_it_left(lab, namespace, connection, stage, writes):
    scene = stage(lab, namespace, connection)
    plan = propose(connection, scene.request)

    def cancel_in_time(progress, entry):
        if sum(each.action == "call" for each in journal.entries) >= writes:
            journal.cancel()

    journal = MemoryJournal(after_save=cancel_in_time)
    progress = apply(connection, plan, journal=journal, hurry=2)
    lab.settle()

    if progress.state == "succeeded":
        assert scene.achieved()
        assert set(lab.destroyed_volumes) <= set(scene.given_up)
    else:
        assert progress.state == "cancelled", progress.message
        assert progress.left or "put-back" in {step.state for step in progress.steps}
        assert lab.destroyed_volumes == []
