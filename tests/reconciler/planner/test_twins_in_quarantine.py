"""Which of two PVs in quarantine on one disk may be removed with no typed name, and which keeps the disk."""

import pytest

from reconciler.planner.plan import Refusal
from reconciler.planner.request import Purge
from tests import builders as b
from tests.reconciler.planner.verdicts import plan_for, steps

STATIC = "local-volume-provisioner-node-1-0b5e"
DYNAMIC = "rancher.io/local-path"


def on_the_disk(name, since, provisioner=DYNAMIC, **rest):
    annotations = {"pv.kubernetes.io/provisioned-by": provisioner} if provisioner else {}
    disk = {"on": "node-1", "local": {"path": "/mnt/ssd0"}}
    return b.retained(b.claim(name), since=since, annotations=annotations, **disk | rest)


def purge(volume, *others):
    return plan_for(Purge(b.ref(volume)), b.node(), volume, *others)


def assert_refused(volume, *others):
    with pytest.raises(Refusal, match="same disk"):
        purge(volume, *others)


@pytest.mark.parametrize(
    ("keeper", "other"),
    [
        ({"provisioner": STATIC}, {"former_policy": "Retain"}),
        ({}, {"provisioner": ""}),
        ({"former_policy": "Retain"}, {}),
    ],
    ids=["would be offered again", "can free the disk", "only a person may destroy"],
)
def test_the_earlier_one_goes_last_if_it(keeper, other):
    earlier, later = on_the_disk("first", b.DAY, **keeper), on_the_disk("copy", 60, **other)
    assert_refused(earlier, later)
    assert steps(purge(later, earlier)) == ["DeleteVolume pv-copy"]
    assert purge(earlier).confirmation


def test_no_pv_of_the_static_provisioner_is_removed_unwiped():
    earlier, later = on_the_disk("first", b.DAY, STATIC), on_the_disk("copy", 60, STATIC)
    assert_refused(earlier, later)
    assert_refused(later, earlier)


def test_one_that_only_may_be_on_the_same_disk_does_not_keep_the_data():
    gone = b.affinity({"topology.example.com/node": "long-gone"})
    assert_refused(on_the_disk("first", b.DAY), on_the_disk("elsewhere", 60, nodeAffinity=gone))
