"""No purge wipes a disk that another cluster has a PV on, as it does after restoring a backup."""

import copy

import pytest

from fleet.models import Cluster, Plan, QuarantinedVolume
from fleet.services.admin import scopes
from fleet.services.approvals import gate, purging
from fleet.services.plans import proposals, restores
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
    volume["metadata"]["name"] = "moved"
    volume["metadata"]["uid"] = uid or original["metadata"]["uid"]
    volume["spec"]["csi"]["volumeHandle"] = handle
    own, stage.cluster = stage.cluster, other_cluster
    stage.holds(volume)
    stage.cluster = own
    Cluster.objects.filter(pk=other_cluster.pk).update(identity="another")


@pytest.mark.parametrize(
    ("difference", "purged"),
    [({}, False), ({"handle": "vol-2"}, True), ({"uid": None}, True)],
    ids=["a copy", "another disk", "the PV itself, in a second registration"],
)
def test_only_a_copy_on_the_same_disk_keeps_it(stage, other_cluster, original, difference, purged):
    read_elsewhere(stage, other_cluster, original, **difference)
    stage.holds(original)
    assert Plan.objects.filter(state="approved").exists() == purged


@pytest.mark.parametrize("at", [gate.Stage.STARTING, gate.Stage.RUNNING])
def test_a_copy_that_appears_after_the_approval_stops_the_purge(stage, other_cluster, original, at):
    stage.holds(original)
    plan = Plan.objects.get(state="approved")
    assert gate.why_not(plan, at) is None
    read_elsewhere(stage, other_cluster, original)
    assert [reason.code for reason in gate.why_not(plan, at).reasons] == ["disk-shared"]


def test_a_person_may_not_purge_it_either(stage, other_cluster, original, admin):
    stage.set_policy(protect=[])
    stage.holds(original)
    plan = Plan.objects.get(cluster=stage.cluster, state="proposed")
    assert gate.obstacles(admin, plan) == []
    read_elsewhere(stage, other_cluster, original)
    assert [reason.code for reason in gate.obstacles(admin, plan)] == ["disk-shared"]


def test_nor_may_a_bound_one_get_its_delete_policy_back(stage, other_cluster, admin):
    claim = b.claim("data")
    volume = b.retained(claim, released=False)
    volume["spec"]["csi"]["volumeHandle"] = "vol-1"
    stage.holds(claim, volume, b.pod(claims=["data"]))
    plan = proposals.propose_fix(admin, stage.finding("pv-data", "retained-volume"), "restore-policy")
    assert gate.obstacles(admin, plan) == []
    read_elsewhere(stage, other_cluster, volume)
    assert [reason.code for reason in gate.obstacles(admin, plan)] == ["disk-shared"]


@pytest.mark.parametrize(("scopes", "codes"), [([], ["disk-shared"]), ([ALL], [])])
def test_it_is_restored_only_where_it_stays_on_retain(stage, other_cluster, original, admin, scopes, codes):
    stage.set_policy(protect=scopes)
    read_elsewhere(stage, other_cluster, original)
    stage.holds(original, b.manifest("v1", "Namespace", "shop", namespace=""))
    plan = restores.propose_restore(admin, QuarantinedVolume.objects.get(cluster=stage.cluster))
    assert [reason.code for reason in gate.obstacles(admin, plan)] == codes
