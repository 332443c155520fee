"""Losses and savings outlive their cluster, and a PV counts once however many registrations show it."""

import pytest

from fleet.models import Cluster, Role
from fleet.services.admin import clusters
from fleet.services.loop import reconcile
from fleet.services.reports import trends
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import text_of

pytestmark = pytest.mark.postgres
KUBE_SYSTEM = b.manifest("v1", "Namespace", "kube-system", namespace="", uid="identity-of-prod")


def gibs(client, query=""):
    total = client.get(f"/api/v1/savings/?{query}").json()["total"]
    lost = client.get(f"/api/v1/losses/owners/?{query}").json()["owners"]
    sizes = {name: amount["bytes"] for name, amount in total.items()} | {
        "lost": sum(e["bytes"] for e in lost)
    }
    return {name: size // b.GIB for name, size in sizes.items() if size}


def upload(name, *manifests):
    reconcile.store_upload(None, clusters.register_upload(None, name), b.snapshot(*manifests, from_file=True))


def test_a_removed_clusters_history_stays_at_its_last_prices(stage, admin, make_user, with_token, signed_in):
    stage.set_policy(storage_prices={"fast": 0.5})
    stage.holds(
        b.left_by_a_run("purged"), b.left_by_a_run("tidied", size="2Gi"), b.stored("lost", size="3Gi")
    )
    stage.run(stage.approved(admin, "purged", "delete"))
    stage.holds()
    api, browser, paths = with_token(admin), signed_in(admin), ("savings/", "losses/", "losses/?cluster=prod")
    before = [api.get(f"/api/v1/{path}").json() for path in paths]
    assert before[0]["total"]["freed"]["monthly_cost"] == 5

    clusters.remove(None, stage.cluster)

    assert [api.get(f"/api/v1/{path}").json() for path in paths] == before
    assert gibs(api, "cluster=prod") == {"freed": 10, "by_hand": 2, "lost": 3}
    assert "prod (removed)" in text_of(browser.get("/losses/"))
    assert "10 GiB" in text_of(browser.get("/savings/"))
    for path in ("/losses/?export=csv", "/savings/?export=volumes"):
        assert b'"prod",' in browser.get(path).getvalue()
    namesake = clusters.register_upload(None, "prod")
    assert api.get("/metrics").status_code == browser.get("/").status_code == 200
    assert gibs(with_token(make_user("vic", Role.VIEWER, namesake))) == {}


def test_an_end_that_two_registrations_saw_counts_once_after_either_is_removed(stage, admin, with_token):
    first, second = stage.cluster, Cluster.objects.create(name="again", source=Cluster.Source.INLINE)
    for manifests in ([b.left_by_a_run("tidied"), b.stored("lost")], []):
        for stage.cluster in (first, second):
            stage.holds(manifests)
    api, once = with_token(admin), {"by_hand": 10, "lost": 10}
    assert gibs(api) == gibs(api, "cluster=again") == once
    for cluster in (first, second):
        clusters.remove(None, cluster)
        assert gibs(api) == once


@pytest.mark.parametrize("order", ["live dump", "dump live", "dump other-dump"])
def test_a_dump_beside_its_cluster_adds_nothing(stage, admin, with_token, signed_in, order):
    manifests = [staging.orphans(2), staging.quarantined()]
    for name in order.split():
        stage.holds(manifests) if name == "live" else upload(name, manifests)
    api = with_token(admin)
    assert gibs(api) == gibs(api, "cluster=dump") == {"to_reclaim": 20, "in_quarantine": 10}
    assert signed_in(admin).get("/").context["totals"].findings == trends.daily(admin)[-1].findings == 2
    assert signed_in(admin).get("/quarantine/").context["total"]["count"] == 1


def test_an_old_dump_does_not_count_a_pv_that_is_in_quarantine_by_now(stage, admin, with_token, signed_in):
    claim, volume = b.stored()
    upload("dump", claim, volume)
    stage.holds(b.retained(claim))
    api = with_token(admin)
    assert (gibs(api), gibs(api, "cluster=dump")) == ({"in_quarantine": 10}, {"to_reclaim": 10})
    assert signed_in(admin).get("/").context["totals"].storage.bytes == 0


def test_a_dump_is_known_by_kube_system_and_that_of_another_cluster_still_counts(stage, admin, with_token):
    stage.holds(b.stored("live"))
    upload("same", KUBE_SYSTEM, b.pod())
    upload("other", b.stored("elsewhere"))
    assert Cluster.objects.get(name="same").dump_of == "identity-of-prod"
    assert gibs(with_token(admin)) == {"to_reclaim": 20}
