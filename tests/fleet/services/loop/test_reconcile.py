"""Reconciles of the real API server."""

import base64

import pytest
import yaml

from fleet.models import AuditEntry, Cluster, Finding, Health
from fleet.services.admin import clusters
from fleet.services.core import connections
from fleet.services.inventory import snapshots
from fleet.services.loop import reconcile
from reconciler.sources import watch
from tests.lab import manifests as m
from tests.lab.credentials import write_certificate
from tests.lab.processes import free_port
from tests.lab.proxy import ALWAYS, fail
from tests.lab.waiting import eventually


@pytest.fixture
def live(db, lab, proxy, namespace):
    # With no pod at all, pods would be listed and not watched.
    lab.create(m.pod(namespace, "bystander"))
    policy = {"min_age_seconds": 0}
    return clusters.register_inline(None, "live", proxy.kubeconfig.read_text(), policy=policy)


def turn(cluster):
    assert reconcile.reconcile(cluster.pk)
    cluster.refresh_from_db()
    return cluster


def pod_lists(proxy):
    paths = [
        request.path.partition("?")[0] for request in proxy.requests if "/pods?limit=500" in request.path
    ]
    proxy.requests.clear()
    return paths


def orphan(cluster, namespace):
    return Finding.objects.open().filter(cluster=cluster, namespace=namespace, rule="orphan-claim").first()


def silent_watch(exchange):
    exchange.reply(200, [], b"")


def test_after_the_first_read_only_a_new_remedy_or_a_request_lists_anything(lab, live, proxy, namespace):
    assert turn(live).health == Health.OK
    assert pod_lists(proxy) == ["/api/v1/pods"]

    lab.bound_claim(namespace, "scratch")
    assert eventually(lambda: orphan(turn(live), namespace)).fixable
    assert pod_lists(proxy) == [f"/api/v1/namespaces/{namespace}/pods"]

    assert orphan(turn(live), namespace).reads_seen == 2
    assert pod_lists(proxy) == []

    reconcile.request_reconcile(None, live)
    turn(live)
    assert pod_lists(proxy) == ["/api/v1/pods"]
    assert proxy.user.writes() == []


def test_a_watch_that_lags_never_makes_a_claim_in_use_an_orphan(lab, live, proxy, namespace):
    turn(live)
    lagging = proxy.on("GET", r"/pods\?watch=true", silent_watch, times=ALWAYS)
    lab.bound_claim(namespace, "scratch")
    lab.create(m.pod(namespace, "user", claims=["scratch"]))
    eventually(lambda: (namespace, "scratch") in snapshots.load(turn(live)).claims)
    assert lagging.hits and not Finding.objects.filter(namespace=namespace).exists()


def test_a_pod_that_came_and_went_between_reads_breaks_the_run(lab, live, namespace):
    lab.bound_claim(namespace, "scratch")
    first = eventually(lambda: orphan(turn(live), namespace))
    lab.delete(lab.create(m.pod(namespace, "brief", claims=["scratch"])), grace=0)
    eventually(lambda: (found := orphan(turn(live), namespace)) and found.last_used_by == "Pod brief")
    assert orphan(live, namespace).reads_seen == 1
    assert orphan(live, namespace).seen_since > first.seen_since


def test_with_pods_forbidden_no_claim_is_an_orphan_and_the_cluster_says_why(lab, live, proxy, namespace):
    lab.bound_claim(namespace, "scratch")
    proxy.on("GET", "/pods", fail(403), times=ALWAYS)
    assert turn(live).health == Health.PARTIAL
    assert [problem[:32] for problem in live.problems] == ["pods could not be read: HTTP 403"]
    assert orphan(live, namespace) is None


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("closed port", "Cannot connect"),
        ("other authority", "is not trusted"),
        ("401", "HTTP 401"),
        ("403", "HTTP 403"),
        ("other identity", "different cluster"),
    ],
)
def test_a_cluster_that_cannot_be_read_shows_why_and_never_looks_clean(
    lab, live, proxy, namespace, tmp_path, fault, cause
):
    lab.bound_claim(namespace, "scratch")
    eventually(lambda: orphan(turn(live), namespace))
    last_good, identity = live.last_read_at, live.identity

    config = yaml.safe_load(proxy.kubeconfig.read_text())
    endpoint = config["clusters"][0]["cluster"]
    if fault == "closed port":
        endpoint["server"] = f"https://127.0.0.1:{free_port()}"
    elif fault == "other authority":
        authority, _ = write_certificate(tmp_path)
        endpoint["certificate-authority-data"] = base64.b64encode(authority.read_bytes()).decode()
    elif fault == "other identity":
        Cluster.objects.update(identity="an-earlier-cluster")
    else:
        proxy.on("GET", "", fail(int(fault)), times=ALWAYS)
    clusters.replace_credentials(None, live, connections.inline_credentials(yaml.safe_dump(config)))

    assert (turn(live).health, live.last_read_at) == (Health.FAILING, last_good)
    assert cause in live.error and proxy.user.token not in live.error
    assert not orphan(live, namespace).fixable

    proxy.clear()
    Cluster.objects.update(identity=identity)
    clusters.replace_credentials(None, live, connections.inline_credentials(proxy.kubeconfig.read_text()))
    assert (turn(live).health, orphan(live, namespace).fixable) == (Health.OK, True)
    told = AuditEntry.objects.filter(action__startswith="cluster.read").order_by("pk")
    assert [entry.action for entry in told] == ["cluster.read-failed", "cluster.read-again"]


def test_a_stored_snapshot_that_breaks_the_read_is_not_resumed_for_ever(live, monkeypatch):
    turn(live)
    catch_up = watch.catch_up

    def broken_unless_listing(connection, policy, objects, cursors, *rest):
        if cursors:
            raise KeyError("a bug")
        return catch_up(connection, policy, objects, cursors, *rest)

    monkeypatch.setattr(watch, "catch_up", broken_unless_listing)
    assert "Fleetkeeper failed with KeyError" in turn(live).error
    assert turn(live).health == Health.OK
