"""A restore that cannot finish loses no data, and is not reported as a success."""

import pytest

from reconciler.planner.request import Restore
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, name_of, phase_of
from tests.lab.proxy import after, before, fail
from tests.lab.starts import Starts
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import (
    MemoryJournal,
    apply,
    fix,
    propose,
    ref_of,
)
from tests.reconciler.executor.restoring import (
    came_back_empty,
    database,
    deleted,
    restoring,
    rules_reported,
)
from tests.reconciler.executor.setups import carry_out, orphan
from tests.reconciler.executor.states import in_quarantine

pytestmark = pytest.mark.real


def test_a_pvc_that_is_deleted_as_its_pv_gets_its_policy_back_keeps_its_data(
    lab, namespace, proxy, connection
):
    claim, volume = orphan(lab, namespace)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    pod = lab.create(m.pod(namespace, "app", claims=["scratch"]))
    fault = proxy.on("PATCH", name_of(volume), before(lambda: lab.delete(lab.refresh(claim))), skip=1)

    progress = apply(connection, propose(connection, Restore(ref_of(volume))))
    lab.delete(pod)

    assert (fault.hits, progress.state) == (1, "failed")
    lab.wait(volume, lambda now: in_quarantine(lab, now))
    assert lab.destroyed_volumes == []


def test_a_pv_whose_pvc_has_gone_by_then_is_retained_again_and_not_called_safe(
    lab, namespace, proxy, connection
):
    claim, volume = orphan(lab, namespace)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    # So the race with the provisioner is always won.
    lab.keep_off(volume, "provisioner")

    def delete():
        lab.delete(made := lab.refresh(claim))
        lab.wait_gone(made)

    proxy.on("PATCH", name_of(volume), after(delete), skip=1)
    progress = apply(connection, propose(connection, Restore(ref_of(volume))))

    assert (progress.state, "may have begun to delete" in progress.message) == ("failed", True)
    lab.wait(volume, lambda now: in_quarantine(lab, now))


def test_a_pvc_that_may_not_be_deleted_is_found_before_any_is(lab, namespace, proxy, connection):
    application = came_back_empty(lab, namespace, connection, database(namespace))
    proxy.on("DELETE", "wal-db-1", fail(403), dry_runs=True)

    progress = apply(connection, propose(connection, restoring(connection, namespace)))

    assert progress.state == "failed"
    assert not any(map(is_deleted, application.claims()))


def test_a_plan_that_fails_midway_keeps_the_pods_down_and_says_how_to_go_on(
    lab, namespace, proxy, connection
):
    application = came_back_empty(lab, namespace, connection, database(namespace))
    starts = Starts(lab, namespace)
    proxy.on("PATCH", application.earlier["wal-db-1"], fail(403))

    progress = apply(connection, propose(connection, restoring(connection, namespace)))
    lab.settle()

    assert (progress.state, starts.all()) == ("failed", [])
    assert "Restore again to carry on" in " ".join(progress.left)
    assert rules_reported(connection, namespace) == {"data-in-quarantine"}
    carry_out(connection, restoring(connection, namespace))
    assert application.is_whole()


def test_it_does_not_succeed_until_the_pods_are_ready(lab, namespace, connection):
    application = deleted(lab, namespace, connection, database(namespace))
    lab.create(database(namespace, image="app.invalid/broken:1")[0])
    eventually(lambda: (pod := lab.get("Pod", namespace, "db-0")) and phase_of(pod) == "Running")
    plan, journal = propose(connection, restoring(connection, namespace)), MemoryJournal()

    apply(connection, plan, journal=journal, until=lambda progress: "db-0 (Running)" in progress.message)
    assert rules_reported(connection, namespace) == {"data-in-quarantine"}
    progress = apply(connection, plan, journal=journal, hurry=1000)

    assert progress.state == "failed"
    assert application.volumes() == application.earlier
