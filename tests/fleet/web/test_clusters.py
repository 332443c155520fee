from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import Breaker, Cluster, DailyTotal, Watch
from tests import builders as b
from tests.fleet.web.pages import MARKUP, csv_rows, follow, ids_in, post, queries_for, stays_text, text_of


def test_a_failing_cluster_shows_the_cause_and_its_last_good_read(stage, viewer, signed_in):
    stage.holds()
    Cluster.objects.update(error="The credentials were refused (401).")
    text = text_of(signed_in(viewer).get("/clusters/prod/"))
    assert "The credentials were refused (401). This page shows the last successful read" in text


@pytest.mark.parametrize("url", ["/clusters/prod/", "/clusters/prod/protection/"])
def test_a_cluster_that_cannot_be_read_is_not_said_to_be_watched(stage, viewer, signed_in, url):
    stage.holds()
    now, client = timezone.now(), signed_in(viewer)
    working = {"working_since": now, "lease_token": "worker", "lease_until": now + timedelta(hours=1)}
    Watch.objects.update_or_create(cluster=stage.cluster, defaults=working)
    assert "Watch on PVs and PVCs Watching" in text_of(client.get(url))
    Cluster.objects.update(error="The credentials were refused (401).")
    text = text_of(client.get(url))
    assert "Watch on PVs and PVCs Not confirmed" in text and "sees each change" not in text


@pytest.mark.parametrize("url", ["/", "/clusters/prod/"])
@pytest.mark.parametrize("trouble", [{"error": "401"}, {"unread": [{"kind": "pods", "reason": "403"}]}])
def test_findings_that_are_not_known_are_not_charted_as_zero(stage, viewer, signed_in, url, trouble):
    def charted():
        return {chart.title: chart.value for chart in client.get(url).context["charts"]}

    client = signed_in(viewer)
    stage.holds()
    assert charted()["Open findings"] == "0"
    Cluster.objects.update(**trouble)
    assert charted() == {}
    DailyTotal.objects.filter(namespace="").update(findings=2)
    assert charted() == {"Open findings": "2"}


def test_unread_kinds_are_named(cluster, viewer, signed_in):
    Cluster.objects.update(last_read_at=timezone.now(), unread=[{"kind": "pods", "reason": "403 Forbidden"}])
    assert "pods could not be read: 403 Forbidden" in text_of(signed_in(viewer).get("/clusters/prod/"))


def test_reconcile_now_asks_for_a_read(cluster, operator, signed_in):
    client = signed_in(operator)
    assert "Reading" in text_of(follow(client, post(client, "/clusters/prod/reconcile/")))
    assert Cluster.objects.get().read_requested


def test_only_an_admin_of_the_cluster_resets_its_breaker(cluster, cluster_admin, shop_admin, signed_in):
    Breaker.objects.create(cluster=cluster, tripped_at=timezone.now(), reason="30 of 40 claims.")
    text = text_of(signed_in(shop_admin).get("/clusters/prod/"))
    assert "The breaker has tripped" in text
    assert "Reset the breaker" not in text
    assert "30 of 40" not in text
    client = signed_in(cluster_admin)
    assert "30 of 40 claims." in text_of(client.get("/clusters/prod/"))
    assert "has tripped" not in text_of(follow(client, post(client, "/clusters/prod/reset-breaker/")))


def test_any_claim_can_be_looked_up(stage, shop_admin, signed_in):
    stage.holds(b.stored("used"), b.pod("app", claims=["used"]), b.stored("spare"))
    client, url = signed_in(shop_admin), "/clusters/prod/claim/"
    assert "Pod app (Running) names this PVC." in text_of(
        client.get(url, {"namespace": "shop", "claim": "used"})
    )
    assert "Open the finding" in text_of(client.get(url, {"namespace": "shop", "claim": "spare"}))
    assert "This field is required" in text_of(client.get(url, {"namespace": "shop"}))
    assert "needs the viewer role" in text_of(client.get(url, {"namespace": "billing", "claim": "x"}), 403)


def test_the_list_filters_by_label_and_by_trouble(cluster, other_cluster, viewer, signed_in):
    Cluster.objects.filter(name="prod").update(labels={"env": "prod"}, last_read_at=timezone.now())
    client = signed_in(viewer)
    assert ids_in(client.get("/clusters/?label=env=prod"), "cluster") == [cluster.pk]
    assert ids_in(client.get("/clusters/?unread=true"), "cluster") == [other_cluster.pk]
    rows = csv_rows(client.get("/clusters/?export=csv"))
    assert [(row["name"], row["health"]) for row in rows] == [("prod", "ok"), ("staging", "pending")]


def test_cluster_text_stays_text(cluster, viewer, signed_in):
    Cluster.objects.update(error=MARKUP, counts={MARKUP: 1, "items": 2}, server=MARKUP)
    assert stays_text(signed_in(viewer).get("/clusters/"))
    assert stays_text(signed_in(viewer).get("/clusters/prod/"))


def test_queries_do_not_grow_with_clusters(stage, admin, signed_in):
    stage.holds(b.stored())
    client, urls = signed_in(admin), ("/clusters/", "/clusters/prod/")
    few = [queries_for(client, url) for url in urls]
    stage.holds([b.stored(name) for name in "abcde"])
    Cluster.objects.bulk_create(Cluster(name=f"more-{index}") for index in range(8))
    assert [queries_for(client, url) for url in urls] == few
