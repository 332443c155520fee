"""What a plan removes frees quota, and a rollout in its namespace may have been waiting for that."""

import pytest

from reconciler.planner.request import Scale
from tests import builders as b
from tests.reconciler.planner.test_retention import DELETES, EPHEMERAL, job, retained, stalled_deployment
from tests.reconciler.planner.verdicts import fix, plan_for


def removing_a_pod(*world):
    hog = b.workload("ReplicaSet", "hog")
    running = b.pod("hog-a", owner=hog, labels={"app": "hog"})
    return retained(plan_for(Scale(b.ref(hog), 0), hog, running, world))


def removing_a_pvc(*world):
    claim, volume = b.stored("idle")
    plan = fix(claim, "orphan-claim", "quarantine", claim, volume, world)
    return [name for name in retained(plan) if name != "idle"]


def deployment():
    *rollout, missing = stalled_deployment()
    return rollout, missing, ["serving-tmp"]


def surging_clone_set():
    web = b.clone_set(
        updateStrategy={"maxSurge": 1, "maxUnavailable": 0}, status={"updateRevision": "web-r2"}
    )
    missing = b.member(web, "new", labels={"controller-revision-hash": "web-r2"}, ready=False)
    return [web, b.member(web, "old")], missing, ["data-web-old"]


def shrinking_stateful_set():
    db = b.stateful_set(**DELETES)
    return [db, b.member(db, 1)], b.member(db, 0, ready=False), ["data-db-1"]


def expiring_job():
    run = job(ttlSecondsAfterFinished=0)
    return [run, b.stored("output", owner=run)], b.pod("step", owner=run), ["output"]


@pytest.mark.parametrize("removing", [removing_a_pod, removing_a_pvc])
@pytest.mark.parametrize("stage", [deployment, surging_clone_set, shrinking_stateful_set, expiring_job])
def test_a_workload_that_lacks_a_pod_may_get_it_now(removing, stage):
    stalled, missing, at_risk = stage()

    assert removing(stalled) == at_risk
    assert removing(stalled, missing) == []


def test_so_may_a_pod_that_lacks_its_pvc():
    *rollout, waiting = stalled_deployment(volumes=EPHEMERAL)

    assert removing_a_pvc(rollout, waiting) == ["serving-tmp"]
    assert removing_a_pvc(rollout, waiting, b.stored("next-tmp", owner=waiting)) == []


def test_a_podgroup_that_goes_makes_room_in_its_queue():
    old = b.workload("ReplicaSet", "old", replicas=0)
    group = b.pod_group(old)

    plan = fix(group, "leaked-podgroup", "delete", group, old, stalled_deployment())

    assert retained(plan) == ["serving-tmp"]
