"""The top of a workload's page, and the list of PVCs."""

import re

import pytest

from fleet.models import Plan, QuarantinedVolume, UnboundClaim, Workload
from fleet.web.parts import workload_tree
from reconciler.model import kinds
from tests import builders as b
from tests.fleet.staged_reads import tables_written
from tests.fleet.web.pages import MARKUP, follow, ids_in, post, queries_for, stays_text, text_of

IN_ARGO = {"annotations": {"argocd.argoproj.io/tracking-id": "orders:apps/StatefulSet:shop/db"}}


def url_of(name):
    return f"/workloads/{Workload.objects.get(name=name).pk}/"


def changes(page):
    return {
        each["name"]: (each["found"].verdict, each["lost"] // b.GIB, each["kept"] // b.GIB)
        for each in page.context["tree"]["changes"]
    }


def database(kind="Cluster", api_version="postgresql.cnpg.io/v1"):
    resource = b.manifest(api_version, kind, "pg")
    return [resource, b.pod("pg-1", claims=["pg-1"], owner=resource), b.stored("pg-1", owner=resource)]


def test_the_page_starts_with_who_deploys_it_and_its_pods_pvcs_and_pvs(stage, viewer, signed_in):
    stage.set_policy(protect=[{"namespaces": ["shop"]}])
    db = b.stateful_set(replicas=2, status={"updateRevision": "db-r2"}, **IN_ARGO)
    pod, claim, _ = b.member(db, 0)
    new = b.member(db, 1, node=None, labels={"controller-revision-hash": "db-r2"})
    stage.holds(db, pod, claim, b.retained(claim, released=False), new, b.member_claims(db, 2), b.stored())

    text = text_of(signed_in(viewer).get(url_of("db")))
    assert (
        "10 GiB of 30 GiB is protected Protect shop StatefulSet db Deployed by Argo CD Application orders "
        "Revision r2 Newest 1 pod Pod db-1 Pending, no node "
        "PVC data-db-1 10 GiB fast PV pv-data-db-1 Not protected yet Policy Delete "
        "Revision r1 1 pod Pod db-0 Ready on node-1 "
        "PVC data-db-0 10 GiB fast PV pv-data-db-0 Protected Policy Retain "
        "PVCs that none of its pods mounts No pod PVC data-db-2"
    ) in text
    assert text.index("Pods and storage") < text.index("Scale from 2 to")
    assert "scratch" not in text


def test_a_deployer_in_another_namespace_is_named_only_to_those_who_may_see_it(
    stage, viewer, shop_admin, signed_in
):
    listed = {"resources": [{"group": "apps", "kind": "StatefulSet", "namespace": "shop", "name": "db"}]}
    argo = b.manifest("argoproj.io/v1alpha1", "Application", "secret-plan", namespace="argocd", status=listed)
    stage.holds(b.stateful_set(), argo)
    assert "Application secret-plan" in text_of(signed_in(viewer).get(url_of("db")))
    assert "secret-plan" not in text_of(signed_in(shop_admin).get(url_of("db")))


def _stateful(**policy):
    db = b.stateful_set(persistentVolumeClaimRetentionPolicy=policy)
    owner = {"owner": db} if policy.get("whenDeleted") else {}
    return [db, b.member(db, 0)[0], b.member_claims(db, 0, **owner)]


def _cloned(policy="Delete", **spec):
    web = b.clone_set("db", **spec)
    return [web, b.member(web, "a")[0], b.member_claims(web, "a", policy=policy)]


def _deployed():
    api = b.workload("Deployment", "db", claims=["files"])
    revision = b.workload("ReplicaSet", "db-1", owner=api, claims=["files"])
    return [api, revision, b.pod(owner=revision, claims=["files"], labels={"app": "db-1"}), b.stored("files")]


KEEPS, DESTROYS = ("keeps", 0, 0), ("deletes", 10, 0)


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        (_stateful(), [KEEPS, KEEPS, KEEPS]),
        (_stateful(whenDeleted="Delete"), [DESTROYS, KEEPS, KEEPS]),
        (_stateful(whenScaled="Delete"), [KEEPS, DESTROYS, KEEPS]),
        (_cloned(), [DESTROYS] * 3),
        (_cloned("Retain"), [("deletes", 0, 10)] * 3),
        (_cloned(updateStrategy={"type": "InPlaceOnly"}), [DESTROYS, DESTROYS, KEEPS]),
        (_deployed(), [KEEPS, KEEPS, KEEPS]),
    ],
)
def test_it_says_what_deleting_scaling_and_updating_do(stage, viewer, signed_in, manifests, expected):
    stage.holds(manifests)
    assert list(changes(signed_in(viewer).get(url_of("db"))).values()) == expected


def test_nothing_is_called_kept_when_pods_were_not_read(stage, viewer, signed_in):
    stage.unread = [kinds.POD]
    stage.holds(_stateful())
    assert set(changes(signed_in(viewer).get(url_of("db"))).values()) == {("unknown", 0, 0)}


def test_a_set_on_the_wrong_disks_shows_its_finding_and_restores_only_its_own_data(
    stage, operator, signed_in
):
    db = b.stateful_set()
    earlier = b.retained(b.claim("data-db-0", uid="old"), name="pv-old", since=600)
    empty = [b.member(db, 0, age=60)[0], b.member_claims(db, 0, age=60)]
    stage.holds(db, empty, earlier, b.retained(b.claim("other"), since=600))
    client, own = signed_in(operator), QuarantinedVolume.objects.get(name="pv-old")

    page = client.get(url_of("db"))
    assert [each.rule for each in page.context["storage"].findings] == ["data-in-quarantine"]
    assert "This workload's data in quarantine 1 PV in namespace shop, 10 GiB" in text_of(page)
    assert re.findall(r'name="volume" value="(\d+)"', page.text) == [str(own.pk)]
    assert 'name="do" value="replace"' in page.text
    follow(client, post(client, "/quarantine/batch/", volume=own.pk, do="replace"))
    assert [each.name for each in Plan.objects.get(requested_by=operator).detail.request.volumes] == [
        "pv-old"
    ]


def test_an_operators_resource_has_the_same_page_and_is_never_scaled(stage, operator, signed_in, with_token):
    stage.holds(database(), b.manifest("postgresql.cnpg.io/v1", "Cluster", "no-storage"))
    client, api, row = signed_in(operator), with_token(operator), Workload.objects.get()
    assert "pg Cluster prod / shop Run by an operator" in text_of(client.get("/workloads/"))

    page = client.get(url_of("pg"))
    assert "Pod pg-1 Ready on node-1 PVC pg-1" in text_of(page)
    assert changes(page) == {"delete": DESTROYS, **dict.fromkeys(("scale", "update"), ("may-delete", 10, 0))}
    assert 'id="sizing"' not in page.text
    for reply in (
        api.get(f"/api/v1/workloads/{row.pk}/preview/?replicas=0"),
        api.post(f"/api/v1/workloads/{row.pk}/hold/"),
        api.post("/api/v1/plans/", {"workload": row.pk, "replicas": 0}, content_type="application/json"),
    ):
        assert (reply.status_code, reply.json()["codes"]) == (409, ["unsupported-workload"])

    stage.unread = [kinds.CLAIM]
    stage.read()
    assert Workload.objects.get() == row
    stage.unread = []
    stage.holds()
    assert not Workload.objects.exists()


def test_a_set_under_an_unknown_operator_is_not_said_to_keep_its_pvcs(stage, viewer, signed_in):
    resource = b.manifest("example.com/v1", "Ledger", "books")
    db = b.stateful_set(owner=resource)
    stage.holds(resource, db, b.member(db, 0))
    client = signed_in(viewer)
    for name, other in (("db", "books"), ("books", "db")):
        page = client.get(url_of(name))
        assert changes(page)["delete"] == changes(page)["scale"] == ("may-delete", 10, 0)
        assert f'href="{url_of(other)}"' in page.text


def test_a_large_set_takes_the_same_queries_and_counts_what_it_leaves_out(stage, viewer, signed_in):
    client, size = signed_in(viewer), workload_tree.MOST_ROWS + 5
    db = b.stateful_set(MARKUP, replicas=size)
    stage.holds(db, b.member(db, 0))
    assert stays_text(client.get(url_of(MARKUP)))
    assert stays_text(client.get("/pvcs/"))
    few = [queries_for(client, url) for url in (url_of(MARKUP), "/pvcs/")]
    stage.holds(db, [b.member(db, ordinal) for ordinal in range(size)])
    assert [queries_for(client, url) for url in (url_of(MARKUP), "/pvcs/")] == few
    assert "5 more are not shown" in text_of(client.get(url_of(MARKUP)))


def test_any_pvc_is_found_by_name(stage, viewer, neighbour, signed_in):
    stage.holds(b.stored("lost"), b.pod(claims=["lost"]))
    stage.holds(_stateful(), b.claim("waiting", bound=False), b.retained(b.claim("deleted")))
    found = {
        "data-db": "data-db-0 pv-data-db-0 prod shop StatefulSet db 10 GiB fast Not protected",
        "waiting": "1 PVC with no PV waiting in prod / shop, 10 GiB Pending",
        "deleted": "deleted pv-deleted prod shop None 10 GiB fast In quarantine",
        "lost": "The data of a PVC with this name was destroyed.",
    }
    for name, text in found.items():
        page = signed_in(viewer).get("/pvcs/", {"q": name})
        assert text in text_of(page)
        assert len(ids_in(page, "volume") + ids_in(page, "unbound")) == (name != "lost")
        assert text not in text_of(signed_in(neighbour).get("/pvcs/", {"q": name}))
    assert f'href="{url_of("db")}"' in signed_in(viewer).get("/pvcs/").text

    with tables_written() as tables:
        stage.read()
    assert "unboundclaim" not in tables
    stage.holds(b.stored("waiting"))
    assert not UnboundClaim.objects.exists()
