"""Keeping data after an outside deletion, and giving it back. test_crashes.py kills the same plans."""

import pytest

from reconciler.model.decode import decode_object
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, is_ready, name_of, phase_of, uid_of
from tests.lab.proxy import after, before
from tests.lab.scenes import half_unschedulable_cloneset
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.setups import carry_out, reinstalled
from tests.reconciler.executor.states import in_quarantine, swapped

pytestmark = pytest.mark.real


def swap(connection, earlier):
    return propose(connection, Restore(ref_of(earlier), replace=True))


def untouched(lab, claim, pod, earlier):
    now = [lab.refresh(claim), lab.refresh(pod)]
    lab.wait(earlier, lambda volume: in_quarantine(lab, volume))
    return [uid_of(each) for each in now if not is_deleted(each)] == [uid_of(claim), uid_of(pod)]


def test_a_deleted_pvc_is_retained_survives_the_restart_and_is_swapped_back(lab, namespace, connection):
    database = lab.wait_ready(lab.create(m.statefulset(namespace, "db", storage_class="local")))
    [pod], [claim] = lab.pods_of(database), lab.list("PersistentVolumeClaim", namespace)
    earlier = lab.volume_of(claim)
    lab.kubectl("delete", "pvc", "data-db-0", f"--namespace={namespace}", "--wait=false")

    carry_out(connection, fix(claim, "stuck-claim", "retain-volumes"))
    lab.delete(pod)
    empty = lab.wait(claim, lambda now: uid_of(now) != uid_of(claim) and phase_of(now) == "Bound")
    lab.wait(earlier, lambda now: in_quarantine(lab, now))
    lab.wait_ready(pod)
    carry_out(connection, fix(empty, "data-in-quarantine", "replace"))

    assert swapped(lab, empty, lab.volume_of(empty), earlier)
    assert lab.destroyed_volumes == []
    with pytest.raises(Refusal, match="no longer applies"):
        propose(connection, fix(lab.refresh(claim), "data-in-quarantine", "replace"))


def test_a_deployment_gets_its_pvc_back_though_nothing_else_would_make_it(lab, namespace, connection):
    claim, earlier = setups.orphan(lab, namespace)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    empty, volume = setups.orphan(lab, namespace)
    app = lab.wait_ready(lab.create(m.deployment(namespace, "app", claims=["scratch"])))
    [pod] = lab.pods_of(app)

    carry_out(connection, fix(empty, "data-in-quarantine", "replace"))

    lab.wait_ready(app)
    lab.wait(volume, lambda now: in_quarantine(lab, now))
    assert (lab.refresh(pod), lab.refresh(claim)["spec"]["volumeName"]) == (None, name_of(earlier))


@pytest.mark.parametrize(
    ("annotations", "phase"), [({}, "Pending"), ({"pv.kubernetes.io/bind-completed": "yes"}, "Lost")]
)
def test_a_pvc_from_a_backup_that_names_the_pv_is_bound_to_it(lab, namespace, connection, annotations, phase):
    claim, earlier = setups.orphan(lab, namespace)
    carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    pending = lab.create(m.claim(namespace, "scratch", volumeName=name_of(earlier), annotations=annotations))
    lab.wait(pending, lambda now: now["status"]["phase"] == phase)
    pod = lab.create(m.pod(namespace, "app", claims=["scratch"]))

    carry_out(connection, fix(pod if phase == "Pending" else pending, "data-in-quarantine", "restore"))

    lab.wait_ready(pod)
    assert uid_of(lab.refresh(pending)) == uid_of(pending)
    assert states.as_before(lab, earlier)


def test_a_budget_holds_the_swap_before_anything_is_deleted(lab, namespace, connection):
    claim, _, earlier = reinstalled(lab, namespace, connection)
    pod, plan = lab.get("Pod", namespace, "db-0"), swap(connection, earlier)

    def add_budget(_progress, entry):
        if entry and entry.action == "checked":
            budget = lab.create(m.disruption_budget(namespace, "db", maxUnavailable=0))
            lab.wait(budget, lambda now: now["status"].get("observedGeneration"))

    journal = MemoryJournal(after_save=add_budget)
    apply(connection, plan, journal=journal, until=lambda progress: "disruption budget" in progress.message)
    journal.cancel()

    assert apply(connection, plan, journal=journal).state == "cancelled"
    assert untouched(lab, claim, pod, earlier)


@pytest.mark.parametrize("change", ["marked", "mounted", "unretained"])
def test_a_change_a_second_before_the_deletion_stops_it(lab, namespace, proxy, connection, change):
    claim, volume, earlier = reinstalled(lab, namespace, connection)
    pod, plan = lab.get("Pod", namespace, "db-0"), swap(connection, earlier)
    changes = {
        "marked": lambda: lab.patch(claim, {"metadata": {"labels": {"fleetkeeper.io/keep": "true"}}}),
        "mounted": lambda: lab.wait_ready(lab.create(m.pod(namespace, "debug", claims=["data-db-0"]))),
        "unretained": lambda: lab.patch(volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}),
    }
    fault = proxy.on("PATCH", "/persistentvolumeclaims/data-db-0", after(changes[change]))

    assert (apply(connection, plan).state, fault.hits) == ("failed", 1)
    assert untouched(lab, claim, pod, earlier)


def test_a_pvc_that_does_not_fit_the_earlier_pv_is_left_alone(lab, namespace, connection):
    claim, _, earlier = reinstalled(lab, namespace, connection)
    pod = lab.get("Pod", namespace, "db-0")
    lab.patch(earlier, {"spec": {"accessModes": ["ReadOnlyMany"]}})

    assert "asks for ReadWriteOnce" in apply(connection, swap(connection, earlier)).message
    assert untouched(lab, claim, pod, earlier)


def test_a_released_pv_is_quarantined_and_restored_with_its_own_policy(lab, namespace, connection):
    volume = setups.released(lab, namespace)
    carry_out(connection, fix(volume, "released-volume", "quarantine"))
    carry_out(connection, Restore(ref_of(volume)))

    assert lab.get("PersistentVolumeClaim", namespace, "scratch")["spec"]["volumeName"] == name_of(volume)
    now = decode_object(lab.refresh(volume))
    assert (now.status.phase, now.policy, now.retention) == ("Bound", "Retain", None)


def test_a_released_pv_that_someone_takes_a_second_earlier_gets_no_note(lab, namespace, proxy, connection):
    volume = setups.released(lab, namespace)
    plan = propose(connection, fix(volume, "released-volume", "quarantine"))
    proxy.on("PATCH", name_of(volume), before(lambda: lab.patch(volume, {"spec": {"claimRef": None}})))

    assert apply(connection, plan).state == "stale"
    assert decode_object(lab.refresh(volume)).retention is None


@pytest.mark.slow
def test_a_terminating_namespace_keeps_its_data_and_takes_it_back_once_made_again(lab, namespace, connection):
    doomed = lab.add_namespace(f"{namespace}-doomed")
    _, volume = setups.orphan(lab, name_of(doomed))
    pod = m.pod(name_of(doomed), "app", claims=["scratch"], finalizers=["example.com/hold"])
    pod = lab.wait_ready(lab.create(pod))
    lab.delete(doomed)

    carry_out(connection, fix(doomed, "deleted-namespace", "retain-volumes"))
    lab.patch(pod, {"metadata": {"finalizers": None}})
    lab.wait_gone(doomed)
    lab.wait(volume, lambda now: in_quarantine(lab, now))

    carry_out(connection, Restore(ref_of(volume)))
    assert states.as_before(lab, volume)
    lab.delete(doomed)


def test_a_stalled_scale_down_is_finished_with_every_running_pod_kept(lab, namespace, connection):
    cloneset = half_unschedulable_cloneset(lab, namespace)
    # The pool would take the waiting pods as room came free.
    for node in lab.list("Node", labelSelector="pool"):
        lab.patch(node, {"spec": {"unschedulable": True}})
    lab.kubectl("scale", "clonesets/web", "--replicas=10", f"--namespace={namespace}")
    lab.wait(cloneset, lambda now: (now["status"]["replicas"], now["status"]["readyReplicas"]) == (13, 8))
    eventually(lambda: len(lab.pods_of(cloneset)) == len(lab.list("PersistentVolumeClaim", namespace)) == 13)
    lab.settle()
    running, lost = {uid_of(pod) for pod in lab.pods_of(cloneset) if is_ready(pod)}, lab.destroyed_volumes

    carry_out(connection, fix(cloneset, "stalled-scale-down", "keep-healthy"))

    lab.settle()
    pods = lab.pods_of(cloneset)
    assert (len(pods), {uid_of(pod) for pod in pods if is_ready(pod)}) == (10, running)
    assert lab.destroyed_volumes == lost
