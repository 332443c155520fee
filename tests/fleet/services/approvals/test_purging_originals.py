"""No purge wipes a disk that another cluster has a PV on, as it does after restoring a backup."""

import copy
from datetime import timedelta

import pytest

from fleet.models import Cluster, Finding, Plan, QuarantinedVolume, TrackedVolume
from fleet.services.admin import scopes
from fleet.services.approvals import gate, purging
from fleet.services.core.errors import Refused
from fleet.services.inventory import row_cache, saved_volumes, shared_disks
from fleet.services.plans import proposals, restores
from reconciler.model import kinds
from reconciler.planner.claims.disks import names_one_disk
from tests import builders as b
from tests.fleet.staged_reads import Clock, read
from tests.fleet.staging import proven
from tests.reconciler.model.test_disks import csi, nfs_csi, smb

pytestmark = pytest.mark.usefixtures("owners_told")
ALL = {"namespaces": ["*"]}


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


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
    Cluster.objects.filter(pk=other_cluster.pk).update(identity="")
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
    read_elsewhere(stage, other_cluster, original, uid="of-another", handle="vol-2")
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
    read_elsewhere(stage, other_cluster, volume)
    assert saved_volumes.for_plans(plan).shared_elsewhere == {volume["metadata"]["uid"]}
    stage.manifests = [b.node(), claim, volume, b.pod(claims=["data"])]
    with pytest.raises(Refused):
        proposals.propose_again(admin, plan)
    stage.read()
    assert stage.finding("pv-data", "retained-volume").resolved_at


@pytest.mark.parametrize(("handle", "stays"), [("vol-1", True), ("vol-2", False)])
def test_it_is_restored_and_stays_on_retain(stage, other_cluster, original, admin, handle, stays):
    stage.set_policy(protect=[])
    read_elsewhere(stage, other_cluster, original, handle=handle)
    stage.holds(original, b.manifest("v1", "Namespace", "shop", namespace=""))
    plan = restores.propose_restore(admin, QuarantinedVolume.objects.get(cluster=stage.cluster))
    assert (gate.obstacles(admin, plan), bool(plan.detail.steps[-1].retained)) == ([], stays)
    assert bool(saved_volumes.for_plans(plan).shared_elsewhere) == stays


def in_tree(path):
    return {"nfs": {"server": "nas", "path": path}}


def on_node(path):
    return {"hostPath": {"path": path}}


def read_sources(*sources):
    """Give each cluster one PV with that source, and return the UID of the first."""
    for where, source in sources:
        read(where, b.volume(name=where.name) | {"spec": source})
    return TrackedVolume.objects.get(cluster=sources[0][0]).uid


def third_party(handle):
    return csi("nas.example.com", handle, server="nas", share="/export/db")


def gce(project):
    return csi("pd.csi.storage.gke.io", f"projects/{project}/zones/a/disks/data")


IN_TREE_GCE = {"gcePersistentDisk": {"pdName": "data"}}
IN_CLUSTER = [csi("nfs.csi.k8s.io", f"nfs.storage.svc.cluster.local#export#db#{each}#") for each in "ab"]


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("ours", "theirs", "shared"),
    [
        (nfs_csi("db", "one"), nfs_csi("db", "two"), True),
        (nfs_csi("db", "one"), in_tree("/export/db/wal"), True),
        (nfs_csi("db", "one"), in_tree("/export"), False),
        (nfs_csi("db", "one"), nfs_csi("db-2", "two"), False),
        (smb("db", "one"), smb("db", "two"), True),
        (csi("ebs.csi.aws.com", "vol-1"), {"awsElasticBlockStore": {"volumeID": "aws://a/vol-1"}}, True),
        (on_node("/data"), on_node("/data"), False),
        (*IN_CLUSTER, False),
        (IN_CLUSTER[0], IN_CLUSTER[0], False),
        (third_party("a"), in_tree("/export/db"), True),
        (in_tree("/export"), third_party("a"), True),
        (third_party("a"), third_party("a"), True),
        (third_party("a"), third_party("b"), False),
        (csi("rbd.csi.ceph.com", "h", pool="a"), csi("rbd.csi.ceph.com", "h"), True),
        (gce("prod"), gce("prod"), True),
        (gce("prod"), gce("staging"), False),
        (gce("prod"), IN_TREE_GCE, True),
        (IN_TREE_GCE, gce("prod"), True),
    ],
)
def test_a_disk_is_known_however_the_other_cluster_spells_it(cluster, other_cluster, ours, theirs, shared):
    read_sources((cluster, ours), (other_cluster, theirs))
    assert bool(shared_disks.used_elsewhere(cluster)) == shared


def test_a_copy_counts_while_its_cluster_cannot_be_read(stage, other_cluster, original):
    read_elsewhere(stage, other_cluster, original)
    Cluster.objects.filter(pk=other_cluster.pk).update(failures=9, error="No reply.")
    stage.holds(original)
    assert not Plan.objects.exists()


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("state", "waits"),
    [
        ({"last_read_at": None}, True),
        ({"failures": 9, "last_read_at": b.NOW - timedelta(days=2)}, True),
        ({"unread": [{"kind": "persistentvolumes", "reason": "Forbidden"}]}, True),
        ({"unread": [{"kind": "persistentvolumeclaims", "reason": "Forbidden"}]}, False),
        ({"last_read_at": b.NOW - timedelta(hours=1)}, True),
    ],
    ids=["never read", "failing", "PVs forbidden", "PVCs forbidden", "its reads hang"],
)
def test_it_waits_for_a_cluster_that_may_have_a_copy(clock, stage, other_cluster, original, state, waits):
    read_elsewhere(stage, other_cluster, original, handle="vol-2")
    Cluster.objects.filter(pk=other_cluster.pk).update(**state)
    stage.holds(original)
    plan = Plan.objects.get(cluster=stage.cluster)
    assert (plan.state, "cannot be read" in plan.message) == ("proposed" if waits else "approved", waits)
    read_elsewhere(stage, other_cluster, original, handle="vol-2")
    stage.holds(original)
    assert Plan.objects.filter(state="approved").exists()


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("source", "unread", "waits"),
    [
        (in_tree("/x/team/db"), (), True),
        (in_tree("/x/team/db"), (kinds.CLAIM,), True),
        (third_party("a"), (), True),
        (on_node("/data"), (), False),
        ({}, (), False),
    ],
)
def test_an_upgraded_cluster_is_unread_until_its_next_read(
    clock, cluster, other_cluster, source, unread, waits
):
    volume = b.volume(name="theirs") | {"spec": source}
    read(other_cluster, volume)
    TrackedVolume.objects.update(place="", address="")
    assert shared_disks.any_unread(cluster) == waits
    read(other_cluster, volume, unread=unread)
    assert not shared_disks.any_unread(cluster)


@pytest.mark.parametrize("unread", [(), (kinds.CLAIM,)])
def test_so_is_one_whose_rows_have_no_disk_yet(clock, cluster, other_cluster, unread):
    volume = b.volume(name="theirs") | {"spec": on_node("/data")}
    read(other_cluster, volume)
    TrackedVolume.objects.update(place="", address="", disk="")
    row_cache.changed(other_cluster, TrackedVolume)
    assert shared_disks.any_unread(cluster)
    read(other_cluster, volume, unread=unread)
    assert not shared_disks.any_unread(cluster)


@pytest.mark.postgres
@pytest.mark.parametrize("source", [in_tree("/x on y"), on_node("/data"), gce("prod"), {}])
def test_the_query_agrees_with_the_planner_on_what_names_one_disk(cluster, source):
    read_sources((cluster, source))
    kept = TrackedVolume.objects.exclude(shared_disks._NO_ONE_DISK).exists()
    assert kept == names_one_disk(TrackedVolume.objects.get().disk)


def test_a_read_that_could_not_list_the_pvs_proves_no_takeover(clock, cluster, other_cluster):
    uids = [read_sources((cluster, gce("prod")), (other_cluster, gce("prod")))]
    read(other_cluster, unread=[kinds.VOLUME])
    assert shared_disks.taken_over(cluster, uids) and not shared_disks.taken_over(cluster, uids, b.NOW)


@pytest.mark.parametrize(("theirs", "remedies"), [("vol-1", "quarantine"), ("vol-2", "quarantine delete")])
def test_a_finding_does_not_offer_to_wipe_a_disk_that_another_cluster_has(
    cluster, other_cluster, theirs, remedies
):
    read_sources((other_cluster, csi("ebs.csi.aws.com", theirs)))
    claim, volume, run = b.left_by_a_run("scratch")
    volume["spec"] |= csi("ebs.csi.aws.com", "vol-1")
    # The first read stores the PV's row, which is what is compared.
    for _ in range(2):
        read(cluster, claim, volume, run)
    assert Finding.objects.get(cluster=cluster).remedy_names == remedies


@pytest.mark.parametrize(
    ("at", "wrote"), [(gate.Stage.STARTING, False), (gate.Stage.RUNNING, False), (gate.Stage.RUNNING, True)]
)
def test_a_cluster_that_goes_unread_after_the_approval_delays_it(
    clock, stage, other_cluster, original, at, wrote
):
    read_elsewhere(stage, other_cluster, original, handle="vol-2")
    stage.holds(original)
    plan = Plan.objects.get(state="approved")
    Cluster.objects.filter(pk=other_cluster.pk).update(last_read_at=b.NOW - timedelta(hours=1))
    plan.wrote = wrote
    hindrance = gate.why_not(plan, at)
    assert ([each.code for each in hindrance.reasons], hindrance.ends_as) == (["read-incomplete"], "stale")


@pytest.mark.postgres
def test_a_deleted_pv_guards_its_directory_but_takes_over_nothing(cluster, other_cluster):
    uid = read_sources((cluster, in_tree("/x/team")), (other_cluster, in_tree("/x/team")))
    TrackedVolume.objects.filter(cluster=other_cluster).update(object_deleted_at=b.NOW)
    assert (shared_disks.used_elsewhere(cluster), shared_disks.taken_over(cluster, [uid])) == ({uid}, set())


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("ours", "theirs", "certain"),
    [
        (gce("prod"), gce("prod"), True),
        (gce("prod"), IN_TREE_GCE, False),
        (in_tree("/export/db"), nfs_csi("db", "one"), True),
        ({"awsElasticBlockStore": {"volumeID": "aws://a/vol-1"}}, csi("ebs.csi.aws.com", "vol-1"), True),
        (in_tree("/export/db"), third_party("a"), False),
        ({"rbd": {"pool": "a", "image": "h"}}, csi("rbd.csi.ceph.com", "h", pool="a"), False),
    ],
)
def test_only_a_certain_match_ends_a_deleted_pvs_quarantine(
    clock, cluster, other_cluster, ours, theirs, certain
):
    uids = [read_sources((cluster, ours), (other_cluster, theirs))]
    assert shared_disks.taken_over(cluster, uids)
    assert bool(shared_disks.taken_over(cluster, uids, read_since=b.NOW)) == certain
