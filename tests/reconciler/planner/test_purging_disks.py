"""What a purge does to the disk, whatever the PV's own reclaim policy."""

import pytest

from reconciler.planner.plan import Change, Refusal
from reconciler.planner.request import Purge
from tests import builders as b
from tests.reconciler.planner.verdicts import plan_for

CLAIM = b.claim()
DISK = {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}
PROVISIONED = {"pv.kubernetes.io/provisioned-by": "ebs.csi.aws.com"}


def kept(annotations=PROVISIONED, former_policy="Retain", **fields):
    return b.retained(CLAIM, former_policy=former_policy, annotations=annotations, **{"csi": DISK} | fields)


def purge(volume, *others):
    return plan_for(Purge(b.ref(volume)), volume, *others)


def test_a_provisioned_pv_of_a_retain_class_is_destroyed_and_confirmed_by_its_former_pvc():
    plan = purge(kept())
    assert [step.policy for step in plan.steps] == ["Delete"]
    assert (plan.destroys_data, plan.confirmation) == (True, "scratch")


@pytest.mark.parametrize("annotations", [{}, {"pv.kubernetes.io/provisioned-by": "a-restore-tool"}])
def test_one_that_no_provisioner_would_delete_says_so_and_names_its_disk(annotations):
    plan = purge(kept(annotations))
    assert [step.policy for step in plan.steps] == ["Retain"]
    assert not plan.destroys_data
    assert "frees nothing" in plan.summary
    assert "vol-1" in plan.summary
    assert "vol-1" in purge(kept(annotations, "Delete")).summary


def test_on_a_node_that_is_gone_it_names_the_directory():
    plan = purge(b.retained(CLAIM, on="node-9"), b.node())
    assert "/mnt/disk" in plan.summary
    assert "node-9" in plan.summary
    assert plan.confirmation == "scratch"


def test_it_is_refused_for_a_shared_disk_or_a_keep_mark():
    with pytest.raises(Refusal, match="same disk"):
        purge(kept(), b.volume(name="twin", csi=DISK))
    with pytest.raises(Refusal, match="marked to be kept"):
        purge(kept(PROVISIONED | {"fleetkeeper.io/keep": "true"}))


def test_it_warns_of_the_snapshots():
    source = {"persistentVolumeClaimName": "scratch"}
    copy = b.manifest(
        "snapshot.storage.k8s.io/v1", "VolumeSnapshot", "nightly", source=source, status={"readyToUse": True}
    )
    assert [ref.name for ref in purge(kept(), copy).objects(Change.SNAPSHOT_AT_RISK)] == ["nightly"]
