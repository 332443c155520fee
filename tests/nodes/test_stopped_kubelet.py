"""A CloneSet's node whose kubelet is killed. Kubernetes itself notices that, and evicts the pod."""

import pytest

from tests.lab import manifests
from tests.lab.objects import condition_of, is_deleted, is_ready, name_of, phase_of, uid_of
from tests.lab.waiting import eventually
from tests.nodes.steps import apply, content_of, in_quarantine, propose

NODE = "node-2"


@pytest.fixture
def blocked(lab, namespace):
    """Returns a function that leaves a pod Terminating on NODE, with "order 1" on its PV."""

    def block(storage_class):
        lab.kubectl("cordon", "node-1")
        cloneset = lab.wait_ready(
            lab.create(manifests.cloneset(namespace, "web", storage_class=storage_class))
        )
        [pod] = lab.pods_of(cloneset)
        lab.write(pod, "order 1")
        lab.kubectl("uncordon", "node-1")
        lab.kill_node(NODE)
        lab.wait(pod, is_deleted)
        lab.wait(cloneset, lambda now: "exists" in condition_of(now, "FailedScale").get("message", ""))
        assert list(map(uid_of, lab.pods_of(cloneset))) == [uid_of(pod)]
        return pod, lab.volume_in(pod)

    return block


def replacement_of(lab, pod):
    [new] = eventually(
        lambda: [
            each for each in lab.list("Pod", pod["metadata"]["namespace"]) if uid_of(each) != uid_of(pod)
        ]
    )
    return new


def test_detaching_starts_an_empty_replica_and_leaves_the_old_one_its_data(api, lab, blocked):
    pod, volume = blocked("local")
    assert api.wait_for_finding("stuck-pod", name_of(pod), "detach-claims")["impact"]["blocked_replicas"] == 1

    apply(api, propose(api, "stuck-pod", name_of(pod), "detach-claims"))

    assert lab.read(replacement_of(lab, pod)) == ""
    lab.revive_node(NODE)
    lab.wait_gone(pod)
    reader = manifests.pod(
        pod["metadata"]["namespace"], "reader", claims=[volume["spec"]["claimRef"]["name"]]
    )
    assert lab.read(lab.create(reader)) == "order 1"


def test_a_fence_moves_a_replica_with_its_network_pv(api, lab, blocked):
    pod, _ = blocked("network")
    lab.nodes[NODE].power_off()

    apply(api, propose(api, "stuck-pod", name_of(pod), "fence"))

    assert lab.read(replacement_of(lab, pod)) == "order 1"


def test_a_fence_starts_a_local_replica_empty_and_its_bytes_return_with_the_node(
    api, lab, namespace, blocked
):
    pod, volume = blocked("local")
    lab.nodes[NODE].power_off()

    apply(api, propose(api, "dead-node", NODE, "fence"))

    new = replacement_of(lab, pod)
    assert (is_ready(new), lab.read(new), content_of(lab, volume)) == (True, "", "order 1")
    bring_back(api, lab)
    apply(api, api.post(f"quarantine/{in_quarantine(api, volume)['id']}/restore/", {"claim_name": "old"}))
    assert lab.read(lab.create(manifests.pod(namespace, "reader", claims=["old"]))) == "order 1"


def test_after_fence_only_a_local_replica_waits_for_its_node_and_its_bytes(api, lab, blocked):
    pod, _ = blocked("local")
    lab.nodes[NODE].power_off()

    apply(api, propose(api, "dead-node", NODE, "fence-only"))

    new = lab.wait(replacement_of(lab, pod), lambda now: condition_of(now, "PodScheduled"))
    assert (phase_of(new), "nodeName" in new["spec"]) == ("Pending", False)
    bring_back(api, lab)
    assert lab.read(new) == "order 1"


def test_a_force_delete_moves_a_replica_off_a_node_that_was_removed(api, lab, blocked, credentials):
    pod, _ = blocked("network")
    api.wait_for_finding("stuck-pod", name_of(pod), "fence")
    lab.nodes[NODE].power_off()
    lab.remove_node(NODE)

    # Kubernetes would delete the pod by itself 40 to 60 seconds from now.
    apply(api, propose(api, "stuck-pod", name_of(pod), "force-delete"))

    assert ("delete", "pods", 200) in [
        (call.verb, call.resource, call.status) for call in credentials.writes()
    ]
    assert lab.read(replacement_of(lab, pod)) == "order 1"


def bring_back(api, lab):
    lab.revive_node(NODE)
    [unfence] = eventually(lambda: api.rows("plans/", action="unfence", state="proposed"), interval=0.5)
    apply(api, unfence)
