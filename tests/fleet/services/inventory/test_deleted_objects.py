"""Which PVs stay in quarantine when their objects are deleted, and how that quarantine ends."""

import re
from copy import deepcopy
from datetime import timedelta

import msgspec
import pytest
from msgspec.structs import replace

from fleet.models import AuditEntry, Cluster, Loss, Notification, QuarantinedVolume, SavedVolume
from fleet.services.admin import clusters
from fleet.services.core import credentials
from fleet.services.core.errors import Denied, Refused
from fleet.services.inventory import deleted_object_news, departures, saved_volumes
from fleet.services.notices.notice import Topic
from fleet.services.plans import proposals, restores
from reconciler.model import kinds
from reconciler.model.decode import decode_object
from reconciler.model.deleted_volumes import outline_of, with_outlines
from reconciler.model.policy import Policy
from reconciler.model.storage import REMADE_ANNOTATION, Origin
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Refusal
from reconciler.planner.request import Purge, Restore
from reconciler.planner.requests.restore.earlier import deletions_by_volume
from tests import builders as b
from tests.fleet.staged_reads import Clock, read
from tests.fleet.web.pages import text_of

pytestmark = pytest.mark.postgres
CLAIM = b.claim("orders")


def on(handle, driver="ebs.csi.aws.com"):
    return {"csi": {"driver": driver, "volumeHandle": handle}}


KEPT = b.retained(CLAIM, **on("vol-1"))


def with_policy(volume, policy):
    changed = deepcopy(volume)
    changed["spec"]["persistentVolumeReclaimPolicy"] = policy
    return changed


@pytest.fixture
def saved(cluster, monkeypatch, settings):
    """Reads these objects, and stands in for the saving of the first one's manifest."""
    Clock(monkeypatch)
    settings.NOTIFY_URLS = ["json://127.0.0.1:1/never-sent"]

    def run(volume, *others):
        read(cluster, volume, *others)
        SavedVolume.objects.create(
            cluster=cluster,
            uid=volume["metadata"]["uid"],
            outline=msgspec.json.encode(decode_object(volume)).decode(),
            encrypted_manifest=credentials.encrypt("{}"),
        )

    return run


def seen_to_go(cluster, *volumes):
    departures.store(cluster, map(decode_object, volumes))


@pytest.fixture
def deleted(cluster, saved):
    saved(KEPT)
    before = QuarantinedVolume.objects.get()
    seen_to_go(cluster, KEPT)
    read(cluster)
    return QuarantinedVolume.objects.get(pk=before.pk)


def test_it_stays_in_quarantine_marked_and_is_told_once(cluster, deleted, viewer, signed_in):
    read(cluster)
    read(cluster, unread=[kinds.VOLUME])
    read(cluster, unread=[kinds.CLAIM])

    assert QuarantinedVolume.objects.get().object_deleted_at == b.NOW and not Loss.objects.exists()
    assert AuditEntry.objects.filter(action="volume.object-deleted").count() == 1
    assert "a restore recreates it" in Notification.objects.get(topic=Topic.OBJECT_DELETED).text
    for path in ("/quarantine/", f"/quarantine/{deleted.pk}/"):
        assert re.search("PV object (was )?deleted", text_of(signed_in(viewer).get(path)))


@pytest.mark.parametrize(
    "last_state",
    [None, with_policy(KEPT, "Delete"), b.retained(CLAIM, **on("vol-1", "driver.longhorn.io"))],
    ids=["unseen", "on Delete", "Longhorn"],
)
def test_one_whose_disk_may_have_been_destroyed_is_a_loss_with_its_disk_and_pvc(
    cluster, saved, viewer, signed_in, with_token, last_state
):
    saved(b.retained(CLAIM, released=False, **on("vol-1")), CLAIM)
    seen_to_go(cluster, *filter(None, [last_state]))
    read(cluster)

    assert not QuarantinedVolume.objects.exists() and not saved_volumes.in_quarantine(cluster)
    [loss] = with_token(viewer).get("/api/v1/losses/").json()["results"]
    assert (loss["disk"], loss["saved_claim"]["metadata"]["name"]) == ("vol-1 (ebs.csi.aws.com)", "orders")
    page = text_of(signed_in(viewer).get("/losses/"))
    assert "Disk: vol-1" in page and "name: orders" in page


DISCOVERED = {"pv.kubernetes.io/provisioned-by": "local-volume-provisioner-node-1"}


@pytest.mark.parametrize(
    ("other", "lost"),
    [
        (b.volume(name="by-hand", **on("vol-1")), ""),
        (b.volume(name="pv-orders", uid="by-hand", **on("vol-1")), ""),
        (b.volume(name="found", annotations=DISCOVERED, **on("vol-1")), "another PV points to its disk"),
        (b.volume(name="pv-orders", uid="new", **on("vol-2")), "another PV has its name"),
    ],
)
def test_it_cannot_come_back_once_another_pv_has_had_its_disk_or_name(cluster, deleted, other, lost):
    read(cluster, other)
    assert [lost in each.cause for each in Loss.objects.all()] == [True] * bool(lost)
    assert AuditEntry.objects.filter(action="volume.superseded").count() == (not lost)
    read(cluster)
    assert not QuarantinedVolume.objects.exists() and not saved_volumes.in_quarantine(cluster)


@pytest.mark.parametrize(("age", "kept"), [(0, False), (1000 * b.DAY, True)])
def test_a_pv_that_wiped_its_disk_between_two_reads_ends_it_and_an_earlier_one_does_not(
    cluster, deleted, age, kept
):
    seen_to_go(cluster, b.volume(b.claim("brief"), age=age, **on("vol-1")))
    read(cluster)
    assert (QuarantinedVolume.objects.exists(), Loss.objects.exists()) == (kept, not kept)


def test_a_pv_that_shared_its_disk_and_went_unseen_ends_it(cluster, saved):
    saved(KEPT, b.volume(name="sharer", **on("vol-1")))
    seen_to_go(cluster, KEPT)
    read(cluster)
    assert "may have been reclaimed" in Loss.objects.get().cause


def test_a_disk_that_has_moved_to_another_cluster_is_not_restored_here(cluster, other_cluster, deleted):
    read(other_cluster, b.volume(name="moved", **on("vol-1")))
    assert not saved_volumes.in_quarantine(cluster)
    read(cluster)
    assert not (QuarantinedVolume.objects.exists() or Loss.objects.exists())


def test_a_cluster_that_is_no_longer_read_bars_the_restore_and_ends_nothing(cluster, other_cluster, deleted):
    read(other_cluster, b.volume(name="moved", **on("vol-1")))
    Cluster.objects.filter(pk=other_cluster.pk).update(last_read_at=b.NOW - timedelta(days=1))
    read(cluster)
    with pytest.raises(Refused, match="another cluster had a PV"):
        restores.propose_restore(None, QuarantinedVolume.objects.get())
    clusters.remove(None, other_cluster)
    assert len(saved_volumes.in_quarantine(cluster)) == 1


def test_a_disk_that_another_cluster_destroyed_meanwhile_is_a_loss(cluster, other_cluster, deleted):
    read(other_cluster, b.claim("moved"), b.volume(b.claim("moved"), **on("vol-1")))
    read(other_cluster)
    read(cluster)
    assert "may have been reclaimed" in Loss.objects.get(cluster=cluster).cause


@pytest.mark.parametrize("registered_twice", [False, True])
def test_a_share_behind_a_service_is_another_one_in_each_cluster(
    cluster, other_cluster, saved, registered_twice
):
    for each in (cluster, other_cluster):
        each.identity = "same" if registered_twice else each.name
        each.save()
    share = {"csi": None, "nfs": {"server": "nfs.storage.svc", "path": "/orders"}}
    saved(kept := b.retained(CLAIM, **share))
    seen_to_go(cluster, kept)
    read(cluster)
    read(other_cluster, b.claim("theirs"), b.volume(b.claim("theirs"), **share))
    read(other_cluster)
    read(cluster)
    assert {each.cluster for each in Loss.objects.all()} == {other_cluster, *[cluster] * registered_twice}


def test_no_purge_wipes_a_directory_that_holds_a_deleted_pvs_data(stage, saved, approver):
    def at(path):
        return {"csi": None, "nfs": {"server": "files", "path": path}}

    inner, outer = b.retained(CLAIM, **at("/x/shop/db")), b.retained(b.claim("all"), **at("/x/shop"))
    stage.holds(inner, outer)
    saved(inner, outer)
    seen_to_go(stage.cluster, inner)
    stage.holds(outer)
    rows = {each.claim_name: each for each in QuarantinedVolume.objects.all()}
    with pytest.raises(Refused, match="pv-orders names the same disk or directory"):
        proposals.propose_purge(approver, rows["all"])
    with pytest.raises(Refused, match="is gone"):
        proposals.propose(approver, stage.cluster, Purge(rows["orders"].ref))


def test_a_topolvm_disk_ends_with_its_node(cluster, saved):
    pinned = b.affinity({"topology.topolvm.io/node": "node-2"})
    volume = b.retained(CLAIM, nodeAffinity=pinned, **on("lv-1", "topolvm.io"))
    saved(volume, b.node("node-2"))
    seen_to_go(cluster, volume)
    read(cluster, b.node("node-2"))
    assert not Loss.objects.exists()
    read(cluster)
    assert "its CSI driver then destroys the disk" in Loss.objects.get().cause


def test_a_database_from_a_backup_restores_none(cluster, deleted):
    Cluster.objects.filter(pk=cluster.pk).update(tracked_in="the original")
    cluster.refresh_from_db()
    assert not saved_volumes.in_quarantine(cluster)
    read(cluster)
    assert not QuarantinedVolume.objects.exists()


def test_it_is_never_purged_and_an_approver_can_forget_it(cluster, deleted, operator, approver, signed_in):
    with pytest.raises(Refused, match=r"vol-1.* Then forget the PV on its page"):
        proposals.propose_purge(approver, deleted)
    with pytest.raises(Denied):
        deleted_object_news.forget(operator, deleted, "orders")
    with pytest.raises(Refused, match="Type the former PVC's name"):
        deleted_object_news.forget(approver, deleted, "other")

    page = signed_in(approver).post(f"/quarantine/{deleted.pk}/forget/", {"confirm": "orders"}, follow=True)
    read(cluster)
    assert "has left quarantine" in text_of(page)
    assert "vol-1" in AuditEntry.objects.get(action="volume.forgotten").summary
    assert not (QuarantinedVolume.objects.exists() or Loss.objects.exists())


def test_a_pv_that_exists_cannot_be_forgotten(saved, approver):
    saved(KEPT)
    with pytest.raises(Refused, match="Only a deleted PV"):
        deleted_object_news.forget(approver, QuarantinedVolume.objects.get(), "orders")


def test_a_new_key_still_opens_the_manifest(deleted):
    before = SavedVolume.objects.get().encrypted_manifest
    credentials.rotate()
    after = SavedVolume.objects.get().encrypted_manifest
    assert after != before and credentials.decrypt(after) == "{}"


def test_no_plan_makes_a_pv_on_a_disk_that_another_names():
    outline = outline_of(decode_object(KEPT), b.NOW)
    snapshot = with_outlines(b.snapshot(b.node(), b.volume(name="other", **on("vol-1"))), [outline])
    with pytest.raises(Refusal) as refused:
        make_plan(snapshot, Policy(), b.NOW, Restore(outline.ref))
    assert refused.value.codes == ("disk-shared",)


def test_a_pv_that_was_made_again_is_still_of_its_deletion():
    sibling = b.retained(b.claim("wal"), **on("vol-2"))
    then = decode_object(sibling)
    origin = Origin(
        "old", CLAIM["metadata"]["uid"], then.metadata.creation_timestamp, then.retention.retained_at
    )
    marks = {REMADE_ANNOTATION: msgspec.json.encode(origin).decode()}
    remade = b.retained(CLAIM, age=0, annotations=marks, **on("vol-1"))
    remade["status"]["lastPhaseTransitionTime"] = b.ago(0)

    assert len({each.id for each in deletions_by_volume(b.snapshot(sibling, remade)).values()}) == 1
    assert decode_object(remade).stands_for(replace(b.ref(remade), uid="old"))
