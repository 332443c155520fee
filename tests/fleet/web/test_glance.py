"""The fleet's safety on the first page, the clusters' list, the Protection page and in the API."""

import html
import re

import pytest

from fleet.models import Cluster, Rescue
from fleet.services.reports.shares import Share
from fleet.web.parts import covers
from reconciler.planner.claims.protection import Cover
from tests import builders as b
from tests.fleet.monitoring.test_monitoring import scrape
from tests.fleet.staged_reads import Clock, read, tables_written
from tests.fleet.web.pages import MARKUP, csv_rows, queries_for, stays_text, text_of

pytestmark = pytest.mark.postgres

PAGES = ("/", "/clusters/", "/protection/")


def protected(name, **rest):
    claim = b.claim(name, **rest)
    return [claim, b.retained(claim, released=False)]


def in_use(*stored):
    claims = [each[0]["metadata"] for each in stored]
    return [stored, [b.pod(f"on-{c['name']}", claims=[c["name"]], namespace=c["namespace"]) for c in claims]]


@pytest.fixture
def fleet(cluster, other_cluster, monkeypatch):
    """Yesterday prod had 20 of 40 GiB protected. Since then one PV was rescued and one lost."""
    clock = Clock(monkeypatch)
    Cluster.objects.filter(pk=cluster.pk).update(
        policy_overrides={"protect": [{"namespaces": ["shop"]}]}, labels={"env": "prod"}
    )
    kept, saved = protected("kept", labels={"team": "web"}), protected("saved")
    books = b.stored("books", namespace="billing")
    read(cluster, in_use(kept, saved, books, b.stored("lost", namespace="billing")))
    clock.skip(b.DAY)
    run = b.pod("run", volumes=[{"name": "tmp", "ephemeral": {}}])
    staying = in_use(kept, books, b.stored("own", namespace="billing", policy="Retain", size="30Gi"))
    read(cluster, staying, b.retained(saved[0]), run, b.stored("run-tmp", owner=run))
    read(other_cluster, in_use(b.stored("big", size="50Gi", uid="elsewhere")))
    return staying


def test_the_three_pages_say_how_safe_the_data_is(fleet, viewer, signed_in):
    first, clusters, protection = (text_of(signed_in(viewer).get(url)) for url in PAGES)
    for text in (first, protection):
        assert "10% of 100 GiB is protected" in text
        assert "shop in staging, 1 PV 50 GiB Protect billing in prod, 1 PV 10 GiB Protect" in text
        assert "Data protected 10% Down 40 points since" in text
        assert "Data rescued in 30 days 10 GiB 1 PV" in text
        assert "Data lost in 30 days 10 GiB 1 PV" in text
    assert re.search(
        r"20% of 50 GiB The share was 50% on .*?\. Protect billing \(10 GiB ?\) 10 GiB rescued", clusters
    )
    assert "0% of 50 GiB Protect shop" in clusters


@pytest.mark.parametrize(
    "query", [{}, {"cluster": "prod"}, {"label": "env=prod"}, {"namespace": "bill*"}, {"owner": "web"}]
)
def test_totals_equal_their_rows(fleet, viewer, signed_in, with_token, query):
    client, api = signed_in(viewer), with_token(viewer)
    page, reply = client.get("/protection/", query), api.get("/api/v1/protection/", query).json()

    def behind(link):
        return sum(int(row["bytes"]) for row in csv_rows(client.get(f"{html.unescape(link)}&export=csv")))

    shown = re.findall(
        r'href="(/pvcs/\?[^"]*)".*?<strong><span class="nowrap" title="([\d,]+) b', page.text, re.S
    )
    assert len(shown) >= 2 + len(reply["exposures"])
    assert [behind(link) for link, _ in shown] == [int(size.replace(",", "")) for _, size in shown]
    share, by_cluster = page.context["safety"].share, [each for _, each in page.context["by_cluster"]]
    assert share == Share(**reply["share"]) == Share.of((k, v["bytes"]) for k, v in reply["covers"].items())
    assert share.exposed == sum(each["bytes"] for each in reply["exposures"])
    assert share.bytes == sum(each.share.bytes for each in by_cluster)
    for name, path in (("lost", "losses"), ("rescued", "quarantine")):
        total = sum(row["bytes"] for row in api.get(f"/api/v1/{path}/", query).json()["results"])
        assert reply[name]["bytes"] == sum(reply[name]["bytes_by_day"].values()) == total
        assert sum(getattr(each, f"{name}_bytes") for each in by_cluster) == total
    assert [day["bound_bytes"] for day in reply["days"][-1:]] == ([] if "owner" in query else [share.bytes])


def test_the_api_gives_one_cluster_as_its_own_route_does_and_the_metrics_agree(fleet, viewer, with_token):
    api = with_token(viewer)
    own, reply = api.get("/api/v1/clusters/prod/protection/"), api.get("/api/v1/protection/?cluster=prod")
    assert own.json() == {name: reply.json()[name] for name in own.json()}
    metrics = scrape(api)
    assert [metrics[f"{name}_bytes", "prod"] for name in ("exposed", "rescued", "lost")] == [10 * b.GIB] * 3
    assert api.get("/api/v1/protection/?label=(").status_code == 400


def test_a_team_sees_only_its_own_namespace(fleet, shop_admin, signed_in, with_token):
    for url in PAGES:
        page = signed_in(shop_admin).get(url)
        assert "100% of 10 GiB" in text_of(page)
        assert "billing" not in page.text and "staging" not in page.text
    reply = with_token(shop_admin).get("/api/v1/protection/").json()
    assert (reply["exposures"], reply["lost"]["bytes"], reply["rescued"]["bytes"]) == ([], 0, 10 * b.GIB)
    assert [day["bound_bytes"] for day in reply["days"]] == [20 * b.GIB, 10 * b.GIB]


def test_a_rescue_is_recorded_once_and_outlasts_its_restore(fleet, cluster, viewer, signed_in):
    with tables_written() as tables:
        read(cluster, fleet, b.retained(b.claim("saved")))
    assert "rescue" not in tables
    read(cluster, fleet, in_use(b.stored("saved", uid="made-again")))
    assert list(Rescue.objects.values_list("claim_name", "restored")) == [("saved", True)]
    assert "rescued in 30 days 10 GiB 1 PV, 10 GiB restored" in text_of(signed_in(viewer).get("/"))


def test_what_a_plan_quarantined_or_its_own_policy_kept_is_no_rescue(stage, admin):
    own = b.claim("own")
    stage.holds(b.stored(), own, b.retained(own, released=False, former_policy="Retain"))
    stage.run(stage.approved(admin))
    stage.holds(b.retained(b.claim()), b.retained(own, former_policy="Retain"), b.retained(b.claim("unseen")))
    assert not Rescue.objects.exists()


def test_a_cluster_that_is_registered_twice_counts_once(cluster, other_cluster, viewer, with_token):
    Cluster.objects.update(identity="the-same")
    for manifests in ([protected("saved")], [b.retained(b.claim("saved"))]):
        for each in (cluster, other_cluster):
            read(each, b.stored(), manifests)
    reply = with_token(viewer).get("/api/v1/protection/").json()
    sizes = [reply["share"]["exposed"], reply["rescued"]["bytes"], reply["quarantined"]["bytes"]]
    assert sizes == [10 * b.GIB] * 3


def test_queries_do_not_grow_and_cluster_text_stays_text(fleet, viewer, signed_in):
    client = signed_in(viewer)
    few = [queries_for(client, url) for url in PAGES]
    for number in range(3):
        more = Cluster.objects.create(name=f"more-{number}", source="inline")
        names = (MARKUP, f"a-{number}", f"b-{number}")
        read(more, [in_use(b.stored(name, namespace=name, size="1Ti")) for name in names])
    assert [queries_for(client, url) for url in PAGES] == few
    assert all(stays_text(client.get(url)) for url in PAGES)


def test_only_all_of_it_is_a_hundred_percent():
    assert (Share(protected=999, exposed=1).percent, Share(protected=1).percent) == (99, 100)


def test_every_cover_has_its_words():
    assert set(covers.WORDS) == set(Cover)
