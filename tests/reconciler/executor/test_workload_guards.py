"""Races against plans on pods, nodes and workloads."""

import msgspec
import pytest

from reconciler.planner.request import Scale
from tests.lab import manifests as m
from tests.lab.objects import claims_of, is_deleted, is_owned_by, name_of
from tests.lab.proxy import after, before, fail
from tests.lab.scenes import change_template
from tests.lab.standins.kubelet import renew_lease
from tests.reconciler.executor import scenes, setups, states
from tests.reconciler.executor.harness import MemoryJournal, apply, propose, ref_of
from tests.reconciler.executor.midway import left_on_retain, remove

pytestmark = pytest.mark.real


def waiting_on(text):
    return lambda progress: text in progress.message


def test_a_half_done_detach_is_put_back(lab, namespace, proxy, connection):
    plan = propose(connection, scenes.detach_claims(lab, namespace, connection).request)
    proxy.on("PATCH", "/persistentvolumeclaims/", fail(403), skip=1)

    progress = apply(connection, plan)

    cloneset = lab.get("CloneSet", namespace, "web")
    assert progress.state == "failed"
    assert "put-back" in {step.state for step in progress.steps}
    assert all(is_owned_by(claim, cloneset) for claim in lab.list("PersistentVolumeClaim", namespace))


def test_a_cancel_does_not_come_between_the_claims_of_a_detach(lab, namespace, proxy, connection):
    scene = scenes.detach_claims(lab, namespace, connection)
    journal = MemoryJournal()
    proxy.on("PATCH", "/persistentvolumeclaims/", after(journal.cancel))

    apply(connection, propose(connection, scene.request), journal=journal)

    names = claims_of(lab.get("Pod", namespace, scene.request.target.name))
    claims = [lab.get("PersistentVolumeClaim", namespace, name) for name in names]
    assert [claim["metadata"].get("ownerReferences") for claim in claims] == [None, None]


def test_a_lease_renewed_by_a_slow_clock_stops_a_fence(lab, namespace, proxy, connection):
    plan = propose(connection, scenes.fence(lab, namespace, connection).request)
    journal = MemoryJournal()
    apply(connection, plan, journal=journal, until=waiting_on("Watching the node's Lease"))
    renew_lease(lab, lab.get("Node", "", plan.confirmation), seconds_ago=500)

    progress = apply(connection, plan, journal=journal, hurry=5)

    assert progress.state == "stale"
    assert "renewing its Lease" in progress.message
    assert proxy.user.writes() == []


def test_a_cancelled_scale_down_raises_replicas_as_it_takes_its_names_back(lab, namespace, proxy, connection):
    cloneset, _, volumes = setups.running_cloneset(lab, namespace, 3)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = MemoryJournal()

    def stall_the_controller(progress, entry):
        if entry and entry.action == "checked":
            lab.keep_off(cloneset, "cloneset")

    journal.after_save = stall_the_controller
    apply(connection, plan, journal=journal, until=waiting_on("0 of 2 pods"))
    journal.cancel()
    progress = apply(connection, plan, journal=journal)
    lab.wait_ready(lab.hand_back(cloneset))

    patches = [call.body["spec"] for call in proxy.user.writes() if call.resource == "clonesets"]
    assert [(p["replicas"], len(p["scaleStrategy"]["podsToDelete"])) for p in patches] == [(1, 2), (3, 0)]
    assert progress.state == "cancelled"
    assert len(lab.pods_of(cloneset)) == 3
    assert {ref.name for ref in left_on_retain(lab, plan, progress)} == {
        name_of(volume) for volume in volumes if states.policy_of(lab, volume) == "Retain"
    }
    assert len(left_on_retain(lab, plan, progress)) >= 2


def test_a_change_of_spec_while_volumes_are_retained_stops_a_scale_down(lab, namespace, connection):
    cloneset, _, volumes = setups.running_cloneset(lab, namespace, 3)
    plan = propose(connection, Scale(ref_of(cloneset), 2))
    journal = setups.retain_only(connection, plan)
    lab.wait_ready(lab.patch(cloneset, {"spec": {"replicas": 4}}))

    progress = apply(connection, plan, journal=journal)

    assert progress.state == "failed"
    assert lab.refresh(cloneset)["spec"]["replicas"] == 4
    assert all(states.as_before(lab, volume) for volume in volumes)


def test_a_pod_that_comes_back_just_before_a_scale_down_loses_no_volume(lab, namespace, proxy, connection):
    cloneset, _, volumes = setups.running_cloneset(lab, namespace, 2)
    lab.keep_off(cloneset, "cloneset")
    evicted = lab.pods_of(cloneset)[0]
    remove(lab, evicted)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    kept = ("name", "namespace", "labels", "ownerReferences")
    again = evicted | {"metadata": {key: evicted["metadata"][key] for key in kept}}
    proxy.on("PATCH", "/clonesets/", before(lambda: lab.create(again)))
    journal = MemoryJournal()
    apply(connection, plan, journal=journal, until=lambda now: now.wait_seconds)
    lab.hand_back(cloneset)

    progress = apply(connection, plan, journal=journal)
    lab.settle()

    assert progress.state == "succeeded", progress.message
    assert (lab.destroyed_volumes, len(progress.comparisons[1].observed)) == ([], 1)
    assert sorted(states.policy_of(lab, volume) for volume in volumes) == ["Delete", "Retain"]


def test_a_second_template_change_makes_a_rollout_stale_and_lifts_nothing(lab, namespace, proxy, connection):
    plan = propose(connection, scenes.keep_claims(lab, namespace, connection).request)
    cloneset = lab.get("CloneSet", namespace, "web")
    proxy.on("POST", "/eviction", after(lambda: change_template(lab, cloneset, image="app.invalid/app:3")))

    progress = apply(connection, plan)

    assert progress.state == "stale"
    assert sum(call.resource == "pods/eviction" for call in proxy.user.writes()) == 1
    assert states.paused(lab, cloneset)
    assert len(left_on_retain(lab, plan, progress)) == 2


def test_a_lifted_pause_stops_the_evictions_and_the_volumes_survive(lab, namespace, proxy, connection):
    plan = propose(connection, scenes.keep_claims(lab, namespace, connection).request)
    cloneset = lab.get("CloneSet", namespace, "web")
    resume = {"spec": {"updateStrategy": {"paused": False}}}
    proxy.on("POST", "/eviction", after(lambda: lab.patch(cloneset, resume)))

    progress = apply(connection, plan)
    lab.wait(cloneset, lambda now: now["status"]["updatedReadyReplicas"] == 2)
    lab.settle()

    assert progress.state == "failed"
    assert sum(call.resource == "pods/eviction" for call in proxy.user.writes()) == 1
    assert lab.destroyed_volumes == []


def test_a_rollout_stops_at_the_first_replacement_that_is_not_available(lab, namespace, connection):
    scene = scenes.keep_claims(lab, namespace, connection)
    cloneset = change_template(lab, lab.get("CloneSet", namespace, "web"), image="app.invalid/broken:1")
    before = {pod["metadata"]["uid"] for pod in lab.pods_of(cloneset)}
    plan, journal = propose(connection, scene.request), MemoryJournal()
    apply(connection, plan, journal=journal, until=waiting_on("is not available yet"))

    progress = apply(connection, plan, journal=journal, hurry=1000)

    assert progress.state == "failed"
    assert sum(p["metadata"]["uid"] in before and not is_deleted(p) for p in lab.pods_of(cloneset)) == 1


def test_the_journal_holds_the_object_as_it_was_without_environment_values(lab, namespace, connection):
    container = {"name": "app", "image": "app.invalid/app:1", "env": [{"name": "KEY", "value": "hunter2"}]}
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    cloneset, _, _ = setups.running_cloneset(
        lab, namespace, 2, pod={"containers": [container]}, annotations=applied
    )
    journal = MemoryJournal()

    apply(connection, propose(connection, Scale(ref_of(cloneset), 1)), journal=journal)

    [patch] = [e.call for e in journal.entries if e.action == "call" and "/clonesets/" in e.call.path]
    assert (patch.status, patch.before["spec"]["replicas"]) == (200, 2)
    assert patch.before["spec"]["template"]["spec"]["containers"][0]["env"] == [{"name": "KEY"}]
    assert b"hunter2" not in msgspec.json.encode((journal.entries, journal.progress))


def test_volumes_retained_for_another_managers_change_can_be_tidied(lab, namespace, connection):
    cloneset, _, volumes = setups.running_cloneset(lab, namespace, 2)
    target = {"apiVersion": cloneset["apiVersion"], "kind": "CloneSet", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 4}
    lab.create(m.manifest("autoscaling/v2", "HorizontalPodAutoscaler", namespace, "web", spec))

    plan = propose(connection, Scale(ref_of(cloneset), 1))

    progress = apply(connection, plan)

    assert (progress.state, lab.refresh(cloneset)["spec"]["replicas"]) == ("succeeded", 2)
    assert {ref.name for ref in left_on_retain(lab, plan, progress)} == {
        name_of(volume) for volume in volumes
    }
