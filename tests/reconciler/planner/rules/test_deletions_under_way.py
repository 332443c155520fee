"""The warnings after a PVC, a PV or a namespace was deleted, while its data can still be kept."""

import pytest

from tests import builders as b
from tests.reconciler.planner.verdicts import findings, fix, offers, steps, withheld

RETAIN = "retain-volumes"
DB = b.stateful_set()
POD = b.member(DB, 0)[0]
GOING = b.manifest("v1", "Namespace", "shop", namespace="", deleted=5)
PLACEHOLDER = {"vcluster.loft.sh/fake-pv": "true"}


def test_a_pvc_deleted_under_a_running_pod_is_reported_at_once_and_is_no_leftover():
    claim, volume = b.stored("data-db-0", deleted=0, size="200Gi")
    scene = (b.node(), DB, POD, claim, volume)
    finding = findings("stuck-claim", *scene)["data-db-0"]

    assert "The next restart of db-0 destroys its 200 GiB of data" in finding.summary
    assert (finding.impact.bytes, finding.impact.doomed_bytes) == (0, 200 * b.GIB)
    assert [link.object.name for link in finding.chain if link.at_fault] == ["data-db-0"]
    assert steps(fix(claim, "stuck-claim", RETAIN, *scene)) == ["RetainVolume pv-data-db-0"]


def test_once_retained_it_says_what_is_left_to_do_and_the_retain_stays():
    claim = b.claim("data-db-0", deleted=0)
    scene = (b.node(), DB, POD, claim, b.retained(claim, released=False))
    finding = findings("stuck-claim", *scene)["data-db-0"]

    assert "destroys" not in finding.summary
    assert "restore the PV from quarantine" in withheld(finding)
    assert offers("retained-volume", *scene) == {}


@pytest.mark.parametrize(
    "pod",
    [
        b.pod("app", claims=["app-tmp"], deleted=-30),
        b.pod("app", volumes=[{"name": "tmp", "ephemeral": {}}]),
    ],
    ids=["going with its pod", "ephemeral"],
)
def test_an_everyday_deletion_raises_no_alarm(pod):
    assert offers("stuck-claim", b.node(), pod, b.stored("app-tmp", deleted=0, owner=pod)) == {}


def test_a_pv_deleted_under_its_pvc_is_retained_and_its_disk_is_named():
    claim = b.claim()
    volume = b.volume(claim, deleted=0, csi={"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"})
    assert "destroys its data" in findings("deleted-volume", claim, volume)["pv-scratch"].summary

    plan = fix(volume, "deleted-volume", RETAIN, claim, volume)
    assert steps(plan) == ["RetainVolume pv-scratch"]
    assert "vol-1" in " ".join(plan.notes)


def test_a_deleted_pv_keeps_its_retain_and_one_with_no_pvc_is_no_warning():
    claim = b.claim()
    volume = b.retained(claim, released=False, deleted=0)
    assert offers("deleted-volume", b.node(), claim, volume) == {"pv-scratch": []}
    assert offers("retained-volume", b.node(), claim, volume) == {}
    assert offers("deleted-volume", b.volume(claim, phase="Released", deleted=0)) == {}


def test_a_terminating_namespace_is_reported_for_the_data_that_it_would_destroy():
    others = (
        b.stored("kept", policy="Retain"),
        b.stored("far", namespace="blog"),
        b.claim("new", bound=False),
    )
    scene = (GOING, b.stored("a"), b.stored("b"), *others)
    finding = findings("deleted-namespace", *scene)["shop"]

    assert (finding.namespace, finding.impact.doomed_bytes) == ("shop", 20 * b.GIB)
    assert steps(fix(GOING, "deleted-namespace", RETAIN, *scene)) == [
        "RetainVolume pv-a",
        "RetainVolume pv-b",
    ]
    assert offers("deleted-namespace", GOING, *others) == {}


def test_retain_is_not_offered_where_it_keeps_nothing():
    claim = b.claim()
    finding = findings("deleted-namespace", GOING, claim, b.volume(claim, labels=PLACEHOLDER))["shop"]
    assert "placeholder" in withheld(finding)
