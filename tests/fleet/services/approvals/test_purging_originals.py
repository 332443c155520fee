"""A standing purge leaves a PV to a person if a restored backup of it runs in another cluster."""

import copy

import pytest

from fleet.models import Plan
from fleet.services.admin import scopes
from fleet.services.approvals import purge_review, purging
from tests import builders as b
from tests.fleet.staging import proven

ALL = {"namespaces": ["*"]}


@pytest.fixture
def original(stage, admin):
    stage.set_policy(protect=[ALL])
    purging.save(admin, stage.cluster, scopes.checked(ALL), "prod")
    volume = proven(stage.cluster, b.claim("data"), since=8 * b.DAY)
    volume["spec"]["csi"]["volumeHandle"] = "vol-1"
    return volume


def read_elsewhere(stage, other_cluster, original, uid="of-the-copy", handle="vol-1"):
    volume = copy.deepcopy(original)
    volume["metadata"]["uid"] = uid or original["metadata"]["uid"]
    volume["spec"]["csi"]["volumeHandle"] = handle
    own, stage.cluster = stage.cluster, other_cluster
    stage.holds(volume)
    stage.cluster = own


@pytest.mark.parametrize(
    ("difference", "state"),
    [({}, "proposed"), ({"handle": "vol-2"}, "approved"), ({"uid": None}, "approved")],
    ids=["a copy", "a namesake on another disk", "the PV itself, in a second registration"],
)
def test_only_a_copy_on_the_same_disk_keeps_it(stage, other_cluster, original, difference, state):
    read_elsewhere(stage, other_cluster, original, **difference)
    stage.holds(original)
    plan = Plan.objects.get(cluster=stage.cluster)
    assert (plan.state, "Another cluster has a PV" in plan.message) == (state, state == "proposed")


def test_a_copy_that_appears_after_the_approval_stops_the_purge(stage, other_cluster, original):
    stage.holds(original)
    plan = Plan.objects.get(state="approved")
    assert purge_review.obstacles(plan) == []
    read_elsewhere(stage, other_cluster, original)
    assert [reason.code for reason in purge_review.obstacles(plan)] == ["disk-shared"]
