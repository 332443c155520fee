"""A remedy that deals with a pod also lets the change go on that waited for that pod."""

import pytest

from tests.lab import manifests as m
from tests.lab.objects import condition_of, is_deleted, name_of, phase_of, uid_of
from tests.lab.scenes import change_template
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import apply, fix, propose, ref_of
from tests.reconciler.executor.midway import left_on_retain, remove

pytestmark = pytest.mark.real


def test_a_release_retains_what_the_stalled_scale_down_then_deletes(lab, namespace, connection):
    node = name_of(lab.add_node())
    _, lost = setups.orphan(lab, namespace, "data-db-0", node=node)
    claim, volume = setups.orphan(lab, namespace, "data-db-1", node="node-1")
    retention = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"}}
    database = lab.wait_ready(
        lab.create(m.statefulset(namespace, "db", 2, storage_class="local", **retention))
    )
    first, second = (lab.get("Pod", namespace, name) for name in ("db-0", "db-1"))
    lab.remove_node(node)
    remove(lab, first)
    lab.wait(first, lambda now: uid_of(now) != uid_of(first))
    generation = lab.patch(database, {"spec": {"replicas": 1}})["metadata"]["generation"]
    lab.wait(database, lambda now: now["status"]["observedGeneration"] == generation)
    assert not is_deleted(lab.refresh(second))

    setups.carry_out(connection, fix(lost, "lost-volume", "release"))

    lab.wait_gone(claim)
    assert states.policy_of(lab, volume) == "Retain"
    assert states.in_quarantine(lab, lab.wait(volume, lambda now: phase_of(now) == "Released"))


def stalled_rollout(lab, namespace):
    cloneset, claims, volumes = setups.running_cloneset(lab, namespace, 2)
    failed = next(pod for pod in lab.pods_of(cloneset) if name_of(claims[0]) == f"data-{name_of(pod)}")
    lab.finish_pod(failed, "Failed")
    lab.settle()
    change_template(lab, cloneset)
    return cloneset, failed, claims, volumes


def test_a_detach_retains_what_the_stalled_rollout_then_deletes(lab, namespace, connection):
    _, failed, claims, volumes = stalled_rollout(lab, namespace)
    lab.settle()
    assert not is_deleted(lab.refresh(claims[1]))
    plan = propose(connection, fix(failed, "stuck-pod", "detach-claims"))

    progress = apply(connection, plan)

    lab.wait_gone(claims[1])
    lab.settle()
    assert (progress.state, lab.destroyed_volumes) == ("succeeded", [])
    assert states.policy_of(lab, volumes[1]) == "Retain"
    assert "may yet delete pods or PVCs" in plan.summary


def test_what_was_retained_for_such_a_change_is_offered_for_tidying(lab, namespace, connection):
    cloneset, failed, _, volumes = stalled_rollout(lab, namespace)
    lab.keep_off(cloneset, "cloneset")

    plan = propose(connection, fix(failed, "stuck-pod", "delete"))

    progress = apply(connection, plan)

    assert progress.state == "succeeded"
    assert set(left_on_retain(lab, plan, progress)) == set(map(ref_of, volumes))


@pytest.mark.slow
def test_a_fence_retains_what_a_namespaces_deletion_then_takes(lab, namespace, connection):
    claim, volume = setups.orphan(lab, namespace)
    _, pod = setups.stuck_on_dead_node(lab, namespace)
    doomed = lab.get("Namespace", "", namespace)
    lab.delete(doomed)
    # The controller writes its conditions at the end of a pass.
    eventually(lambda: lab.refresh(doomed)["status"].get("conditions"), timeout=180)
    assert not is_deleted(lab.refresh(claim))

    setups.carry_out(connection, fix(pod, "stuck-pod", "fence"))

    eventually(lambda: lab.refresh(claim) is None, timeout=180)
    assert states.in_quarantine(lab, lab.wait(volume, lambda now: phase_of(now) == "Released"))


@pytest.mark.slow
def test_a_fence_retains_what_goes_with_the_job_that_then_ends_and_expires(lab, namespace, connection):
    node = name_of(lab.add_node())
    template = {"spec": m.pod_spec() | {"nodeName": node, "restartPolicy": "Never"}}
    spec = {"template": template, "backoffLimit": 0, "ttlSecondsAfterFinished": 0}
    job = lab.create(m.manifest("batch/v1", "Job", namespace, "train", spec))
    _, volume = setups.orphan(lab, namespace, owner=job)
    [pod] = eventually(lambda: lab.list("Pod", namespace))
    lab.wait_ready(pod)
    lab.kill_node(node)
    lab.delete(pod)
    setups.await_deadline(lab, pod)
    lab.wait(pod, lambda now: not now["metadata"].get("finalizers"))
    assert not condition_of(lab.wait(job, lambda now: now["status"].get("failed")), "Failed")

    setups.carry_out(connection, fix(pod, "stuck-pod", "fence"))

    eventually(lambda: lab.refresh(job) is None, timeout=180)
    assert states.in_quarantine(lab, lab.wait(volume, lambda now: phase_of(now) == "Released"))
