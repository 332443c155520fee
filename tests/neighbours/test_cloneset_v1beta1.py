"""Plans on a CloneSet that is written in v1beta1, where PVC reuse is off unless it is asked for."""

import pytest

from reconciler.planner.plan import Change
from reconciler.planner.request import HoldUpdates, Scale
from tests.lab import manifests as m
from tests.lab import scenes
from tests.lab.objects import claims_of, is_deleted, name_of, uid_of
from tests.lab.waiting import eventually
from tests.neighbours.findings import finding_on
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import apply, fix, propose, ref_of


def running(lab, namespace, replicas=2, **fields):
    return setups.running_cloneset(lab, namespace, replicas, version="v1beta1", **fields)


def test_keep_claims_is_withheld_by_default_because_an_eviction_would_cost_the_pvc(
    lab, namespace, connection
):
    cloneset, _, _ = running(lab, namespace)
    setups.carry_out(connection, HoldUpdates(ref_of(cloneset)))
    scenes.change_template(lab, cloneset)

    finding = finding_on(connection, cloneset, "rollout-risk")
    assert "keep-claims" not in [each.name for each in finding.remedies]
    assert "reuse is off" in " ".join(finding.withheld)

    pod = lab.pods_of(cloneset)[0]
    claim = lab.get("PersistentVolumeClaim", namespace, claims_of(pod)[0])
    scenes.evict(lab, pod)
    lab.wait_gone(claim)


def test_a_failed_pod_blocks_no_replacement_and_keeps_its_pv(lab, namespace, connection):
    cloneset, _, [volume] = running(lab, namespace, 1)
    [pod] = lab.pods_of(cloneset)
    lab.finish_pod(pod, "Failed")
    lab.settle()

    # The set replaces the pod at once, and hands the old PVC to the failed pod.
    assert len(lab.pods_of(lab.wait_ready(cloneset))) == 2
    assert finding_on(connection, pod, "stuck-pod") is None
    assert states.as_before(lab, volume)


def test_a_fence_quarantines_the_pv_that_goes_with_a_terminating_pod(lab, namespace, connection):
    staged = m.cloneset(namespace, "web", version="v1beta1")
    node, [claim], [volume] = setups.replicas_on_dead_node(lab, namespace, staged)
    [pod] = lab.pods_of(staged)
    lab.delete(pod)
    setups.await_deadline(lab, pod)
    lab.wait(claim, lambda now: now["metadata"]["ownerReferences"][0]["uid"] == uid_of(pod))

    plan = propose(connection, fix(node, "dead-node", "fence"))
    assert [each.name for each in plan.objects(Change.VOLUME_QUARANTINED)] == [name_of(volume)]
    assert apply(connection, plan, hurry=5).state == "succeeded"

    eventually(lambda: states.in_quarantine(lab, volume))
    assert lab.destroyed_volumes == []


@pytest.mark.parametrize("strategy", ["controller", "keep-healthy"])
def test_a_scale_down_quarantines_the_pvs_of_the_pods_that_went(lab, namespace, connection, strategy):
    cloneset, claims, volumes = running(lab, namespace, 3)

    setups.carry_out(connection, Scale(ref_of(cloneset), 1, strategy))

    [kept] = [claims_of(pod) for pod in lab.pods_of(cloneset) if not is_deleted(pod)]
    for claim, volume in zip(claims, volumes, strict=True):
        expected = states.as_before if name_of(claim) in kept else states.in_quarantine
        lab.wait(volume, lambda now, expected=expected: expected(lab, now))
    assert lab.destroyed_volumes == []


def test_an_update_under_on_delete_is_no_risk(lab, namespace, connection):
    cloneset, claims, _ = running(lab, namespace, updateStrategy={"type": "OnDelete"})
    scenes.change_template(lab, cloneset)
    lab.settle()

    assert finding_on(connection, cloneset, "rollout-risk") is None
    assert [uid_of(lab.refresh(claim)) for claim in claims] == list(map(uid_of, claims))
