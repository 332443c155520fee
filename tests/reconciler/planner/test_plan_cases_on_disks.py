"""Small states, from the behaviour of real provisioners and of WorkloadSpread, on which a plan was wrong."""

import json
from pathlib import Path

import pytest

from reconciler.planner.plan import Refusal
from reconciler.planner.request import Purge
from reconciler.steps import ReplacePods
from tests import builders as b
from tests.reconciler.planner.verdicts import fix, offers, plan_for

CASES = Path(__file__).parents[2] / "cases" / "plans"


def case(name):
    return {
        each["metadata"]["name"]: each for each in json.loads((CASES / f"{name}.json").read_text())["items"]
    }


@pytest.mark.parametrize(
    "name", ["same-dir-csi-nfs", "same-dir-local-path", "same-dir-nfs-subdir", "same-disk-intree-and-csi"]
)
def test_a_purge_that_would_wipe_a_live_volume_is_refused(name):
    objects = case(name)
    purge = Purge(b.ref(objects["pv-old"]))
    with pytest.raises(Refusal, match="pv-new names the same disk"):
        plan_for(purge, *objects.values())
    assert plan_for(purge, objects["n1"], objects["pv-old"]).destroys_data


@pytest.mark.parametrize(("policy", "offered"), [("Delete", ["delete"]), ("Retain", [])])
def test_a_lost_volume_stuck_on_its_provisioner_has_a_remedy_until_retain_was_tried(policy, offered):
    objects = case("lost-volume-finalizer")
    objects["pv-lvm"]["metadata"]["deletionTimestamp"] = b.ago(600)
    objects["pv-lvm"]["spec"]["persistentVolumeReclaimPolicy"] = policy
    assert offers("lost-volume", *objects.values()) == {"pv-lvm": offered}


def batches(objects):
    plan = fix(objects["web"], "rollout-risk", "keep-claims", *objects.values())
    return [[each.pod.name for each in step.pods] for step in plan.steps if isinstance(step, ReplacePods)]


def test_no_batch_spans_subsets():
    assert batches(case("workloadspread-keep-claims")) == [["web-i0", "web-i2"], ["web-i1", "web-i3"]]


def test_the_subset_whose_old_pods_cost_least_goes_first_and_a_pod_in_none_goes_alone():
    objects = case("workloadspread-keep-claims")
    for name, cost in (("web-i0", "200"), ("web-i1", "100"), ("web-i2", "200"), ("web-i3", "-300")):
        objects[name]["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"] = cost
    objects["web-i3"]["metadata"]["annotations"]["apps.kruise.io/matched-workloadspread"] = "{"
    assert batches(objects) == [["web-i3"], ["web-i1"], ["web-i0", "web-i2"]]


def test_a_purge_that_would_delete_the_container_of_a_live_volume_is_refused():
    objects = case("azure-blob-same-container")
    with pytest.raises(Refusal) as refusal:
        plan_for(Purge(b.ref(objects["pv-old"])), *objects.values())
    assert "disk-shared" in refusal.value.codes


def test_the_access_points_of_one_efs_file_system_are_separate_disks():
    found = offers("data-in-quarantine", *case("efs-v3-reinstalled").values())
    assert len(found) == 1 and all(found.values())
    objects = case("efs-v3-two-in-quarantine")
    assert plan_for(Purge(b.ref(objects["pv-old"])), *objects.values()).destroys_data
