import zlib

import pytest
from django.db.models import Sum
from django.utils import timezone

from fleet.models import AuditEntry, Finding, Health, Shard, Workload
from fleet.services.admin import clusters
from fleet.services.core.errors import Denied, Refused
from fleet.services.inventory import read_cache, snapshots
from fleet.services.loop import reconcile
from fleet.services.reports import previews
from reconciler.model import kinds, packing
from tests import builders as b
from tests.fleet.staged_reads import read

pytestmark = pytest.mark.postgres

WEB = b.clone_set(replicas=2)
SHOP = [WEB, b.member(WEB, "a"), b.member(WEB, "b", ready=False)]
BILLING = [b.pod("ledger", namespace="billing", claims=["books"]), b.stored("books", namespace="billing")]


@pytest.fixture
def upload(db):
    return clusters.register_upload(None, "dump")


def store(upload, *manifests):
    reconcile.store_upload(None, upload, b.snapshot(b.node(), b.pod(), *manifests, from_file=True))


def test_what_is_loaded_equals_what_was_read(cluster):
    rollout = b.manifest("argoproj.io/v1alpha1", "Rollout", "canary", volumes=b.mounts("scratch"))
    manifests = [SHOP, BILLING, rollout, b.autoscaler(WEB), b.pod_group(WEB), b.stateful_set(), b.volume()]
    read(cluster, manifests, unread=[kinds.JOB])
    expected, loaded = b.snapshot(b.node(), manifests, unread=[kinds.JOB]), snapshots.load(cluster)
    assert (loaded.by_uid, loaded.coverage) == (expected.by_uid, expected.coverage)


def test_a_namespace_loads_its_own_objects_and_volumes_and_knows_that_it_lacks_the_rest(cluster):
    read(cluster, SHOP, BILLING)
    loaded = snapshots.load(cluster, "shop")
    assert loaded.by_uid == b.snapshot(b.node(), SHOP).by_uid
    assert not loaded.gaps(kinds.KNOWN, "shop")
    assert len(loaded.gaps([kinds.POD, kinds.VOLUME, kinds.NODE], "billing")) == 2


def test_one_changed_pod_rewrites_one_shard(cluster):
    pods = [b.pod(f"app-{number}") for number in range(500)]
    read(cluster, pods)
    before = set(Shard.objects.filter(kind="pods").values_list("pk", "digest"))
    read(cluster, b.pod("app-0", ready=False), pods[:0:-1])
    after = set(Shard.objects.filter(kind="pods").values_list("pk", "digest"))
    assert (len(before), len(after), len(after - before)) == (16, 16, 1)


def test_no_secret_or_environment_value_is_stored(cluster):
    containers = [{"name": "app", "env": [{"name": "PASSWORD", "value": "hunter2"}]}]
    copy = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}
    api = b.workload("Deployment", "api", annotations=copy)
    api["spec"]["template"]["spec"]["containers"] = containers
    rollout = b.manifest("argoproj.io/v1alpha1", "Rollout", "canary", containers=containers)
    secret = b.manifest("v1", "Secret", "hunter2")
    read(cluster, b.pod("visible", containers=containers, annotations=copy), api, rollout, secret)
    stored = b"".join(
        zlib.decompress(bytes(data)[1:]) for data in Shard.objects.values_list("data", flat=True)
    )
    assert b"visible" in stored and b"hunter2" not in stored


def test_a_snapshot_is_resumed_only_by_the_same_cluster_and_model_and_only_for_a_while(cluster, monkeypatch):
    read(cluster, SHOP)
    resumed = snapshots.resume(cluster, timezone.now())
    assert len(resumed.objects["pods"]) == 2
    assert snapshots.resume(cluster, resumed.header.list_after) is None
    with monkeypatch.context() as patch:
        patch.setattr(packing, "model_fingerprint", lambda: "with one more field")
        assert snapshots.resume(cluster, timezone.now()) is None
    cluster.identity = "built-again"
    assert snapshots.resume(cluster, timezone.now()) is None


def test_a_worker_reuses_what_it_decoded_but_not_what_another_has_changed_since(cluster, monkeypatch):
    monkeypatch.setattr(read_cache, "_entries", {})
    read(cluster, SHOP, b.pod("ledger", namespace="billing"))
    mine = read_cache.take(cluster.pk)
    read(cluster, SHOP, b.pod("ledger", namespace="billing", ready=False))
    read_cache.keep(cluster.pk, mine)
    pods = {pod.name: pod for pod in snapshots.resume(cluster, timezone.now()).objects["pods"]}
    assert not pods["ledger"].ready
    assert any(item is pods["web-a"] for objects in mine.shards.values() for item in objects)


@pytest.mark.parametrize("later", [[b.pod("ledger", namespace="billing", ready=False)], []])
def test_a_shard_that_changes_while_it_is_loaded_forces_a_list(cluster, later, monkeypatch):
    read(cluster, SHOP, b.pod("ledger", namespace="billing"))
    outdated = snapshots._rows(cluster)
    read(cluster, SHOP, later)
    read_cache.take(cluster.pk)
    assert snapshots.resume(cluster, timezone.now())
    monkeypatch.setattr(snapshots, "_rows", lambda _: outdated)
    assert snapshots.resume(cluster, timezone.now()) is None


def test_a_full_cache_takes_no_more(cluster, other_cluster, monkeypatch):
    monkeypatch.setattr(read_cache, "_entries", {})
    monkeypatch.setattr(read_cache, "MOST_OBJECTS", 10)
    read(cluster, SHOP)
    read(other_cluster, SHOP)
    assert read_cache.take(cluster.pk) and not read_cache.take(other_cluster.pk)


@pytest.mark.parametrize("blob", [b"\x02later", b"\x01damaged"])
def test_a_blob_that_cannot_be_read_is_refused_and_then_replaced(cluster, blob):
    read(cluster, SHOP)
    Shard.objects.filter(kind="pods").update(data=blob)
    with pytest.raises(Refused, match="Read the cluster again"):
        snapshots.load(cluster)
    assert snapshots.resume(cluster, timezone.now()) is None
    read(cluster, SHOP)
    assert snapshots.load(cluster).by_uid == b.snapshot(b.node(), SHOP).by_uid


def test_a_preview_and_a_lookup_come_from_the_stored_snapshot(cluster):
    with pytest.raises(Refused, match="not been read yet"):
        previews.explain_claim(cluster, "billing", "books")
    read(cluster, SHOP, BILLING, b.stored("scratch"))
    assert previews.explain_claim(cluster, "shop", "scratch").remedies
    assert list(previews.preview_workload(Workload.objects.get(), 1).removed_pods) == ["web-b"]
    assert not previews.explain_claim(cluster, "billing", "books").orphan
    read(cluster, SHOP, unread=[kinds.CLONE_SET])
    with pytest.raises(Refused, match="could not be read"):
        previews.preview_workload(Workload.objects.get(), 1)


def test_an_upload_shows_findings_but_nothing_to_fix_and_a_newer_one_resolves_them(upload):
    store(upload, b.stored("scratch"))
    finding = Finding.objects.open().get()
    assert not finding.fixable and all(remedy.unverified for remedy in finding.detail.remedies)
    assert upload.health == Health.UPLOADED
    store(upload)
    assert Finding.objects.get().state == "resolved"
    assert AuditEntry.objects.filter(action="cluster.uploaded").count() == 2


def test_an_upload_needs_an_administrator_and_never_replaces_a_live_read(upload, cluster, approver):
    with pytest.raises(Denied):
        reconcile.store_upload(approver, upload, b.snapshot())
    with pytest.raises(Refused, match="live cluster"):
        store(cluster)


def test_odd_values_in_a_file_fit_the_columns_and_stay_apart(upload, make_user):
    long = "n" * 5000
    manifests = [
        b.stored("nul\0", namespace="sh\0op", uid="u\0", storageClassName="\0" + long),
        b.stored(f"{long}-1", namespace=long, uid=f"{long}-1"),
        b.stored(f"{long}-2", namespace=long, uid=f"{long}-2"),
        b.stored("huge-1", size="8Ei"),
        b.stored("huge-2", size="9e99"),
        b.stored("negative", size="-5Gi"),
        b.clone_set(long, namespace=long, replicas=2**31 - 1, status={"readyReplicas": -(2**40)}),
    ]
    for _ in range(2):
        store(upload, manifests)
        assert Finding.objects.count() == Finding.objects.open().count() == 6
    assert Finding.objects.aggregate(total=Sum("bytes"))["total"] == 2 * 2**50 + 30 * b.GIB
    assert Workload.objects.get().ready_replicas == 0
    assert snapshots.load(upload).by_uid == b.snapshot(b.node(), b.pod(), manifests).by_uid
    assert not Finding.objects.visible_to(make_user("near", 1, upload, long[:63])).exists()


def test_many_huge_claims_cannot_overflow_a_sum(upload):
    store(upload, [b.stored(f"huge-{number}", size="8Ei") for number in range(100)])
    assert 0 < Finding.objects.aggregate(total=Sum("bytes"))["total"] <= 2**55
