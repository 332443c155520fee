import pytest

from fleet.models import CloneSet, Workload
from reconciler.model import kinds
from tests import builders as b
from tests.fleet.staged_reads import read, tables_written
from tests.fleet.web.pages import MARKUP, csv_rows, queries_for, stays_text, text_of

pytestmark = pytest.mark.postgres

HELD = {"annotations": {"fleetkeeper.io/hold": "1"}, "updateStrategy": {"paused": True}}
NEXT_UPDATES = {
    "recreate": ("deletes", {}),
    "paused": ("deletes", {"updateStrategy": {"paused": True}}),
    "partitioned": ("deletes", {"updateStrategy": {"partition": "100%"}}),
    "if-possible": ("may-delete", {"updateStrategy": {"type": "InPlaceIfPossible"}}),
    "surging": ("deletes", {"updateStrategy": {"type": "InPlaceIfPossible", "maxSurge": 1, "paused": True}}),
    "in-place": ("keeps", {"updateStrategy": {"type": "InPlaceOnly"}}),
    "on-delete": ("keeps", {"updateStrategy": {"type": "OnDelete"}}),
    "on-delete-beta": ("deletes", {"updateStrategy": {"type": "OnDelete"}, "version": "v1beta1"}),
    "held": ("waits", HELD),
    "held-without-reuse": ("deletes", HELD | {"scaleStrategy": {"disablePVCReuse": True}}),
    "stateless": ("no-pvcs", {"templates": ()}),
}


def running(name="web", **spec):
    made = b.clone_set(name, **spec)
    return [made, b.member(made, "a")]


def test_the_fleet_can_be_asked_which_sets_would_lose_pvcs(cluster, viewer, with_token, signed_in):
    read(cluster, b.stateful_set(), [running(name, **spec) for name, (_, spec) in NEXT_UPDATES.items()])
    api = with_token(viewer)

    listed = api.get("/api/v1/clonesets/").json()["results"]
    assert {row["name"]: row["next_update"] for row in listed} == {n: v for n, (v, _) in NEXT_UPDATES.items()}
    losing = api.get("/api/v1/clonesets/?loses_pvcs=true").json()["results"]
    assert losing == [row for row in listed if row["loses_pvcs"]]
    assert (len(losing), sum(row["bytes_at_risk"] for row in losing)) == (7, 70 * b.GIB)
    page = text_of(signed_in(viewer).get("/clonesets/"))
    assert "7 CloneSets could lose 7 PVCs on their next update. That could destroy 70 GiB of data." in page


def test_both_api_versions_give_the_same_fields(cluster, viewer, with_token, signed_in):
    rolling = {"partition": "50%", "maxSurge": 1, "maxUnavailable": 2, "paused": True}
    shared = {
        "replicas": 4,
        "status": {"readyReplicas": 3, "updatedReplicas": 2, "currentRevision": "r1", "updateRevision": "r2"},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": b.claim()["spec"]}],
    }
    alpha = {"updateStrategy": rolling | {"type": "InPlaceIfPossible"}}
    beta = {
        "updateStrategy": {"rollingUpdate": rolling | {"podUpdatePolicy": "InPlaceIfPossible"}},
        "scaleStrategy": {"enablePVCReuse": True},
    }
    read(cluster, b.clone_set("a", **shared, **alpha), b.clone_set("b", version="v1beta1", **shared, **beta))

    expected = {
        "replicas": 4,
        "ready_replicas": 3,
        "updated_replicas": 2,
        "current_revision": "r1",
        "update_revision": "r2",
        "update_strategy": "InPlaceIfPossible",
        "partition": "50%",
        "max_surge": "1",
        "max_unavailable": "2",
        "paused": True,
        "held": False,
        "claim_templates": [{"name": "data", "storage_class": "fast", "bytes": 10 * b.GIB}],
        "reuses_claims": True,
    }
    for workload in (Workload.objects.get(name="a"), Workload.objects.get(name="b")):
        row = with_token(viewer).get(f"/api/v1/clonesets/{workload.pk}/").json()
        assert {name: row[name] for name in ("name", *expected)} == expected | {"name": workload.name}
    exported = csv_rows(signed_in(viewer).get("/clonesets/?export=csv"))
    assert [(row["partition"], row["template_names"]) for row in exported] == [("50%", "data")] * 2


def test_data_on_retain_is_not_at_risk_and_unread_pvcs_are_not_zero(cluster, viewer, signed_in):
    web = b.clone_set(replicas=2)
    read(cluster, web, b.member_claims(web, "a"), b.member_claims(web, "b", policy="Retain"))
    assert CloneSet.objects.values_list("claims_at_risk", "bytes_at_risk").get() == (2, 10 * b.GIB)
    read(cluster, web, unread=[kinds.CLAIM])
    assert CloneSet.objects.values_list("next_update", "bytes_at_risk").get() == ("deletes", None)
    assert "The PVCs of 1 CloneSet could not be read" in text_of(signed_in(viewer).get("/clonesets/"))


def test_a_read_writes_only_the_sets_that_changed(cluster):
    read(cluster, running("a"), running("b"))
    with tables_written() as tables:
        read(cluster, running("a"), running("b"))
    assert tables.isdisjoint({"cloneset", "workload"})

    written = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CloneSet._default_manager, "bulk_create", lambda new, *_, **__: written.extend(new))
        read(cluster, running("a"), running("b", updateStrategy={"partition": 1}))
    assert [(row.name, row.partition) for row in written] == [("b", "1")]


def test_a_row_follows_its_set_and_stays_while_the_kind_is_unread(cluster):
    read(cluster, running("a"), running("b"))
    read(cluster, running("a", replicas=5))
    read(cluster, unread=[kinds.CLONE_SET])
    assert list(CloneSet.objects.values_list("pk", "replicas")) == [(Workload.objects.get().pk, 5)]


def test_cluster_text_stays_text_in_constant_queries(cluster, viewer, signed_in):
    read(cluster, running(MARKUP, updateStrategy={"partition": "\0" * 99}, templates=["\0"]))
    client = signed_in(viewer)
    assert stays_text(client.get("/clonesets/"))
    few = queries_for(client, "/clonesets/")
    read(cluster, [running(name) for name in "abcdef"])
    assert queries_for(client, "/clonesets/") == few
