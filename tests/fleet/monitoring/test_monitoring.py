import pytest
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from prometheus_client.parser import text_string_to_metric_families

from fleet.models import Cluster, Plan
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet.staged_reads import Clock, read

pytestmark = [pytest.mark.postgres, pytest.mark.django_db]


def scrape(client):
    reply = client.get("/metrics")
    assert reply.status_code == 200
    return {
        (sample.name.removeprefix("fleetkeeper_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(reply.content.decode())
        for sample in family.samples
    }


@pytest.mark.parametrize("path", ["/healthz", "/healthz/", "/readyz"])
def test_probes_need_no_sign_in_known_host_or_tls(client, settings, path):
    settings.SECURE_SSL_REDIRECT = True
    reply = client.get(path, headers={"Host": "10.1.2.3:8000"})
    assert (reply.status_code, reply.content) == (200, b"ok\n")


def test_without_the_database_it_is_alive_but_not_ready(client):
    def down(*_):
        raise OperationalError("password=secret")

    with connection.execute_wrapper(down):
        assert client.get("/healthz").status_code == 200
        reply = client.get("/readyz")
    assert (reply.status_code, reply.content) == (503, b"The database cannot be reached.\n")


def test_it_is_not_ready_before_its_migrations(client):
    MigrationRecorder.Migration.objects.filter(app="fleet").delete()
    assert client.get("/readyz").status_code == 503


def test_metrics_need_a_token(client, signed_in, admin):
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", headers={"Authorization": "Bearer fk_wrong"}).status_code == 401
    assert signed_in(admin).get("/metrics").status_code == 401


def test_metrics_count_what_the_token_may_see(
    cluster, other_cluster, with_token, viewer, shop_admin, outsider, monkeypatch
):
    clock = Clock(monkeypatch)
    read(cluster, b.stored("scratch"), b.stored("books", namespace="billing", size="1Gi"))
    Plan.objects.create(cluster=cluster, namespace="billing", state="failed", content={}, expires_at=b.NOW)
    clock.skip(90)
    read(cluster, error=Unreachable("No route."))

    fleet = scrape(with_token(viewer, read_only=True))
    assert fleet["findings", "prod", "orphan-claim"] == 2
    assert fleet["reclaimable_bytes", "prod", "orphan-claim"] == 11 * b.GIB
    assert fleet["blocked_replicas", "prod", "stuck-pod"] == 0
    assert fleet["plans", "prod", "failed"] == 1
    assert fleet["cluster_read_age_seconds", "prod"] == 90
    assert (fleet["cluster_health", "prod", "failing"], fleet["cluster_health", "prod", "ok"]) == (1, 0)
    assert fleet["background_up", "beat"] == 0
    assert fleet["cluster_health", "staging", "pending"] == 1
    assert ("findings", "staging", "orphan-claim") not in fleet

    shop = scrape(with_token(shop_admin))
    assert (shop["findings", "prod", "orphan-claim"], shop["plans", "prod", "failed"]) == (1, 0)
    assert not any("staging" in key for key in shop)
    assert not any("prod" in key for key in scrape(with_token(outsider)))


def test_a_scrape_takes_the_same_queries_for_any_number_of_clusters(
    with_token, viewer, django_assert_max_num_queries
):
    Cluster.objects.bulk_create(Cluster(name=f"c{n}", source="inline", last_read_at=b.NOW) for n in range(50))
    client = with_token(viewer)
    with django_assert_max_num_queries(14):
        scrape(client)
