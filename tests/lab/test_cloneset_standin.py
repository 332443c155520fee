"""The CloneSet stand-in does what Kruise does: `make test-real` holds Kruise to the same tests."""

import pytest

from tests.lab import manifests, scenes
from tests.lab.control_plane import start_lab
from tests.lab.objects import claims_of, condition_of, is_ready, name_of, uid_of
from tests.lab.waiting import eventually

pytestmark = pytest.mark.real


def claim_uids(lab, namespace):
    return set(map(uid_of, lab.list("PersistentVolumeClaim", namespace)))


def wait_updated(lab, cloneset, count):
    lab.wait(cloneset, lambda now: now["status"]["updatedReadyReplicas"] == count)
    lab.settle()


def test_a_blocked_replacement_comes_once_the_claim_is_detached_and_the_set_is_touched(lab, namespace):
    cloneset, pod = scenes.blocked_cloneset(lab, namespace)
    assert f'pods "{name_of(pod)}" already exists' in condition_of(cloneset, "FailedScale")["message"]
    claim = lab.get("PersistentVolumeClaim", namespace, claims_of(pod)[0])

    lab.patch(claim, {"metadata": {"ownerReferences": None}})
    lab.patch(cloneset, {"metadata": {"annotations": {"touched": "yes"}}})

    lab.wait_ready(cloneset)
    assert len(claim_uids(lab, namespace) - {uid_of(claim)}) == 2
    assert lab.refresh(pod)
    assert lab.refresh(claim)


def test_a_force_deleted_pod_comes_back_with_its_name_and_claim(lab, namespace):
    cloneset, pod = scenes.blocked_cloneset(lab, namespace)
    claims = claim_uids(lab, namespace)
    lab.delete(pod, grace=0)
    lab.wait_ready(cloneset)
    assert uid_of(lab.refresh(pod)) != uid_of(pod)
    assert claim_uids(lab, namespace) == claims


@pytest.mark.parametrize(
    ("policy", "change", "kept"),
    [("ReCreate", {}, 0), ("InPlaceIfPossible", {}, 2), ("InPlaceIfPossible", {"args": ["-v"]}, 0)],
)
def test_an_update_keeps_claims_only_in_place(lab, namespace, policy, change, kept):
    cloneset = lab.wait_ready(
        lab.create(manifests.cloneset(namespace, "web", 2, updateStrategy={"type": policy}))
    )
    claims = claim_uids(lab, namespace)
    scenes.change_template(lab, cloneset, **change)
    wait_updated(lab, cloneset, 2)
    eventually(lambda: len(lab.destroyed_volumes) == 2 - kept)
    assert len(claims & claim_uids(lab, namespace)) == kept


@pytest.mark.parametrize(("partition", "reuse", "kept"), [(0, True, 2), (1, True, 2), (0, False, 0)])
def test_evicting_from_a_paused_set_keeps_claims_when_they_are_reused(lab, namespace, partition, reuse, kept):
    strategies = {
        "updateStrategy": {"paused": True, "partition": partition},
        "scaleStrategy": {"disablePVCReuse": not reuse},
    }
    cloneset = lab.wait_ready(lab.create(manifests.cloneset(namespace, "web", 2, **strategies)))
    claims = claim_uids(lab, namespace)
    scenes.change_template(lab, cloneset)
    for pod in lab.pods_of(cloneset):
        scenes.evict(lab, pod)
        lab.wait_gone(pod)
        eventually(lambda: sum(map(is_ready, lab.pods_of(cloneset))) == 2)
    wait_updated(lab, cloneset, 2 - partition)
    eventually(lambda: len(claims & claim_uids(lab, namespace)) == kept)


def test_a_partition_stalls_a_scale_in_at_thirteen(lab, namespace):
    cloneset = scenes.half_unschedulable_cloneset(lab, namespace)
    # The pool would take the waiting pods as room came free.
    for node in lab.list("Node", labelSelector="pool"):
        lab.patch(node, {"spec": {"unschedulable": True}})
    lab.patch(cloneset, {"spec": {"replicas": 10}})
    lab.settle()
    status = lab.refresh(cloneset)["status"]
    assert (status["replicas"], status["readyReplicas"]) == (13, 8)


def test_named_pods_go_and_leave_the_list(lab, namespace):
    cloneset = lab.wait_ready(lab.create(manifests.cloneset(namespace, "web", 3)))
    named, *kept = map(name_of, lab.pods_of(cloneset))
    lab.patch(cloneset, {"spec": {"replicas": 2, "scaleStrategy": {"podsToDelete": [named]}}})
    lab.settle()
    assert list(map(name_of, lab.pods_of(cloneset))) == kept
    assert lab.refresh(cloneset)["spec"]["scaleStrategy"] == {}


@pytest.mark.slow
def test_v1beta1_does_not_reuse_claims_unless_asked(own_servers):
    with start_lab(cloneset_version="v1beta1") as lab:
        cloneset = lab.wait_ready(lab.create(manifests.cloneset("default", "web", version="v1beta1")))
        lab.delete(lab.pods_of(cloneset)[0])
        eventually(lambda: lab.destroyed_volumes)
