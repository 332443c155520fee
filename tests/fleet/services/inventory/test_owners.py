import csv

import pytest
from django.utils.html import strip_tags

from fleet.models import Finding, KnownOwner, QuarantinedVolume
from fleet.services.admin import clusters
from reconciler.model import kinds
from tests import builders as b
from tests.fleet.staged_reads import read, tables_written
from tests.fleet.web.pages import text_of

pytestmark = pytest.mark.postgres


def namespace(name="shop", **rest):
    return b.manifest("v1", "Namespace", name, namespace="", **rest)


def whose(model=Finding):
    return {row.name: (row.owner, row.workload) for row in model.objects.filter(**_open(model))}


def _open(model):
    return {"resolved_at": None} if model is Finding else {}


def test_the_object_comes_first_then_its_workload_then_its_namespace(cluster):
    db = b.stateful_set(annotations={"owner": " Data  Team\n"})
    read(
        cluster,
        namespace(labels={"team": "shop"}),
        [db, b.member(db, 0), b.member_claims(db, 1), b.member_claims(db, 2, labels={"owner": "search"})],
        b.stored("scratch"),
        b.stored("stray", namespace="lab"),
    )
    assert whose() == {
        "data-db-1": ("Data Team", "StatefulSet db"),
        "data-db-2": ("search", "StatefulSet db"),
        "scratch": ("shop", ""),
        "stray": ("", ""),
    }


def test_a_pod_has_the_owner_of_the_deployment_above_its_replicaset(cluster):
    web = b.workload("Deployment", "web", labels={"team": "front"})
    replicas = b.workload("ReplicaSet", "web-1", owner=web)
    read(
        cluster, web, replicas, b.node("dead", ready=False), b.pod(owner=replicas, node="dead", deleted=b.DAY)
    )
    assert whose() == {"app": ("front", "Deployment web")}


def test_an_owner_outlives_the_workload_the_pvc_and_the_namespace(cluster):
    web = b.workload("Deployment", "web", claims=["files"], labels={"team": "front"})
    claim, volume = b.stored("files")
    other, its_volume = b.stored("other")
    shop = namespace(labels={"team": "shop"})
    read(cluster, shop, web, claim, volume, other, its_volume)

    read(cluster, shop, claim, volume, other, its_volume)
    assert whose() == {"files": ("front", "Deployment web"), "other": ("shop", "")}

    read(cluster, unread=[kinds.CLAIM, kinds.VOLUME])
    read(cluster, b.retained(claim), b.volume(other, policy="Retain", phase="Released"))
    assert whose(QuarantinedVolume) == {"pv-files": ("front", "Deployment web")}
    assert whose() == {"pv-other": ("shop", "")}

    read(cluster)
    assert not KnownOwner.objects.exists()


def test_a_pv_first_seen_in_quarantine_has_the_owner_of_its_saved_pvc(cluster):
    read(cluster, b.retained(b.claim("old", labels={"team": "front"})))
    assert whose(QuarantinedVolume) == {"pv-old": ("front", "")}


def test_a_label_that_changes_or_goes_is_followed_and_the_same_one_writes_nothing(cluster):
    read(cluster, b.stored(labels={"team": "a", "squad": "b"}))
    with tables_written() as written:
        read(cluster, b.stored(labels={"team": "a", "squad": "b"}))
    assert not written & {"knownowner", "finding"}
    clusters.update(None, cluster, policy={"owner_labels": ["squad"]})
    read(cluster, b.stored(labels={"team": "a", "squad": "b"}))
    assert whose() == {"scratch": ("b", "")}
    read(cluster, b.stored(annotations={"squad": "\0" + "x" * 500}))
    assert len(Finding.objects.get().owner) == 100
    read(cluster, b.stored())
    assert whose() == {"scratch": ("", "")}


def test_lists_csv_the_api_and_the_first_page_filter_and_total_by_owner(
    cluster, viewer, signed_in, with_token
):
    read(
        cluster,
        [b.stored(name, labels={"team": "front"}, namespace="preview-1") for name in ("one", "two")],
        b.stored("three", labels={"team": "data"}, size="5Gi"),
        b.stored("four", size="1Gi"),
        b.retained(b.claim("old", labels={"team": "data"})),
    )
    api, browser = with_token(viewer), signed_in(viewer)

    def listed(path):
        return sorted(
            (row["object"]["name"], row["owner"]) for row in api.get(f"/api/v1/{path}").json()["results"]
        )

    def totals(path):
        return [
            (row["owner"], row["count"], row["bytes"] / b.GIB)
            for row in api.get(f"/api/v1/{path}").json()["owners"]
        ]

    assert (
        listed("findings/?owner=front")
        == listed("findings/?namespace=prev*")
        == [("one", "front"), ("two", "front")]
    )
    assert listed("findings/?owned=false") == [("four", "")]
    assert (listed("quarantine/?owner=data"), listed("quarantine/?owner=front")) == ([("pv-old", "data")], [])
    assert totals("findings/owners/") == [("front", 2, 20), ("data", 1, 5), ("", 1, 1)]
    assert totals("findings/owners/?namespace=shop") == [("data", 1, 5), ("", 1, 1)]
    assert totals("quarantine/owners/") == [("data", 1, 10)]
    assert "a glob such as" in api.get("/api/v1/findings/?namespace=Prev_*").text

    lines = browser.get("/findings/?export=csv&owner=data").getvalue().decode().splitlines()
    assert [(row["name"], row["owner"]) for row in csv.DictReader(lines)] == [("three", "data")]
    shares = browser.get("/").context["owners"]
    assert [(name, share.storage.bytes / b.GIB) for name, share in shares] == [
        ("front", 20),
        ("data", 5),
        ("", 1),
    ]
    page = browser.get("/?owner=data")
    assert page.context["totals"].findings == 1 and "/findings/?owner=data&amp;blocking=true" in page.text


def test_excluded_namespaces_take_globs(cluster):
    clusters.update(None, cluster, policy={"excluded_namespaces": ["preview-*"]})
    read(cluster, b.stored("one", namespace="preview-1"), b.stored("two", namespace="preview"))
    assert list(whose()) == ["two"]


def test_a_loss_keeps_the_owner_of_its_deleted_namespace(cluster, viewer, with_token, signed_in):
    read(
        cluster,
        namespace(labels={"team": "shop"}),
        b.stored("one"),
        b.stored("two"),
        b.pod(claims=["one", "two"]),
    )
    read(cluster)
    [total] = with_token(viewer).get("/api/v1/losses/owners/").json()["owners"]
    assert (total["owner"], total["count"], total["bytes"]) == ("shop", 2, 20 * b.GIB)
    assert "shop 2 PVs, 20 GiB" in " ".join(strip_tags(signed_in(viewer).get("/losses/").text).split())


def test_the_first_page_has_the_owners_who_have_only_a_loss_or_a_pv_in_quarantine(cluster, viewer, signed_in):
    kept = b.retained(b.claim("old", labels={"team": "search"}, size="4Gi"))
    read(cluster, kept, b.stored("one", labels={"team": "mail"}), b.pod(claims=["one"]))
    read(cluster, kept)
    client = signed_in(viewer)
    text = text_of(client.get("/"))
    assert "In quarantine Lost in 30 days mail 0 0 0 B 0 B 10 GiB search 0 0 0 B 4 GiB 0 B" in text
    assert "10 GiB of data was lost" in text
    assert "was lost" not in text_of(client.get("/?owner=search"))
