"""Data is often recovered, or moved to another namespace, by making a second volume on the same disk."""

import pytest

from reconciler.planner.plan import Refusal
from reconciler.planner.request import FixFinding, Purge, Scale
from tests import builders as b
from tests.reconciler.planner.verdicts import findings, offers, plan_for, steps

DISK = {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}
IDLE, _, RUN = b.left_by_a_run()
WEB = b.clone_set()
POD, MOUNTED, _ = b.member(WEB, "a")
QUARANTINED = b.retained(IDLE, csi=DISK)


def recovered(**disk):
    claim = b.claim("recovered", namespace="other")
    return [b.node(), claim, b.volume(claim, csi=DISK | disk)]


@pytest.mark.parametrize(
    ("asked", "scene"),
    [
        (Purge(b.ref(QUARANTINED)), [QUARANTINED]),
        (FixFinding(b.ref(IDLE), "orphan-claim", "delete"), [IDLE, RUN, b.volume(IDLE, csi=DISK)]),
        (Scale(b.ref(WEB), 0, destroy_data=True), [WEB, POD, MOUNTED, b.volume(MOUNTED, csi=DISK)]),
    ],
    ids=["purge", "delete", "scale"],
)
def test_no_plan_destroys_a_disk_that_another_volume_names(asked, scene):
    with pytest.raises(Refusal, match="A PV elsewhere names the same disk"):
        plan_for(asked, scene, recovered())
    assert plan_for(asked, scene, recovered(volumeHandle="vol-2")).destroys_data
    assert plan_for(asked, scene, recovered(driver="other.example.com")).destroys_data


def test_a_volume_whose_own_policy_is_retain_may_share_its_disk():
    volume = b.retained(IDLE, former_policy="Retain", csi=DISK)
    assert not plan_for(Purge(b.ref(volume)), volume, recovered()).destroys_data


def test_an_orphan_on_a_shared_disk_is_offered_only_quarantine():
    scene = [IDLE, RUN, b.volume(IDLE, csi=DISK)]
    assert offers("orphan-claim", scene, recovered())["scratch"] == ["quarantine"]
    assert offers("orphan-claim", scene, recovered(volumeHandle="vol-2"))["scratch"] == [
        "quarantine",
        "delete",
    ]


@pytest.mark.parametrize(("namespace", "named"), [("shop", True), ("other", False)])
def test_the_other_volume_is_named_only_within_its_own_namespace(namespace, named):
    claim = b.claim("recovered", namespace=namespace)
    scene = [IDLE, RUN, b.volume(IDLE, csi=DISK), claim, b.volume(claim, csi=DISK)]
    assert ("recovered" in repr(findings("orphan-claim", scene)["scratch"])) == named


def test_of_two_in_quarantine_the_earlier_goes_first_and_leaves_the_disk():
    later = b.retained(b.claim("copy"), since=60, csi=DISK)

    first = plan_for(Purge(b.ref(QUARANTINED)), QUARANTINED, later)
    assert (steps(first), first.destroys_data) == (["DeleteVolume pv-scratch"], False)
    with pytest.raises(Refusal, match="same disk"):
        plan_for(Purge(b.ref(later)), QUARANTINED, later)
    assert plan_for(Purge(b.ref(later)), later).destroys_data
