import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from fleet.models import Cluster, Finding, Shard
from fleet.services.admin import clusters
from fleet.services.core import health
from fleet.services.core.errors import Denied
from fleet.services.core.leases import Terms
from fleet.services.inventory import schedule
from fleet.services.loop import reconcile
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet.staged_reads import Clock, read
from tests.lab.waiting import eventually

pytestmark = pytest.mark.postgres


@pytest.fixture
def clock(monkeypatch, cluster):
    Cluster.objects.update(next_read_at=b.NOW)
    return Clock(monkeypatch)


def woken(accepted=True):
    sent = []
    schedule.wake_due(lambda pk: sent.append(pk) or accepted)
    return sent


def at_once(count, work):
    barrier = threading.Barrier(count)

    def run(_):
        try:
            barrier.wait()
            return work()
        finally:
            connection.close()

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def test_a_new_cluster_is_woken_at_once_and_an_upload_never(cluster):
    clusters.register_upload(None, "dump")
    assert woken() == [cluster.pk]


def test_a_cluster_is_due_again_after_its_interval(cluster, clock):
    read(cluster)
    clock.skip(53)
    assert woken() == []
    clock.skip(14)
    assert woken() == [cluster.pk]


def test_clusters_that_were_read_together_drift_apart():
    waits = {(schedule.next_read(b.NOW, 60, 0) - b.NOW).total_seconds() for _ in range(50)}
    assert len(waits) > 40 and min(waits) >= 54 and max(waits) <= 66


def test_a_changed_interval_is_read_at_once_even_if_a_read_is_running(cluster, clock):
    read(cluster, during=lambda: clusters.update(None, cluster, policy={"interval_seconds": 3600}))
    assert woken() == [cluster.pk]


def test_a_request_during_a_read_brings_another(cluster, clock):
    def ask():
        reconcile.request_reconcile(None, cluster)
        assert woken() == []

    read(cluster, during=ask)
    assert woken() == [cluster.pk]


def test_only_an_operator_of_the_cluster_may_ask_for_a_read(cluster, viewer, outsider, shop_admin):
    for user in (viewer, outsider):
        with pytest.raises(Denied):
            reconcile.request_reconcile(user, cluster)
    assert not Cluster.objects.filter(read_requested=True).exists()
    reconcile.request_reconcile(shop_admin, cluster)
    assert Cluster.objects.get(read_requested=True) == cluster


def test_no_second_message_is_sent_until_the_first_is_known_to_be_lost(cluster, clock):
    assert woken() == [cluster.pk]
    health.pulse(lambda *_: True)
    later = clock.skip(86400)
    assert woken() == []
    health.answer_probe(health.READS, later)
    assert woken() == [cluster.pk]
    assert woken() == []


def test_a_message_that_the_broker_refused_is_sent_again(cluster):
    assert woken(accepted=False) == [cluster.pk]
    assert woken() == [cluster.pk]


def test_a_doubled_message_reads_nothing(cluster, clock):
    read(cluster)
    assert not reconcile.reconcile(cluster.pk, only_if_due=True)


@pytest.mark.django_db(transaction=True)
def test_many_beats_send_one_message_a_cluster():
    made = [Cluster.objects.create(name=f"c{n}", source="inline").pk for n in range(20)]
    assert sorted(pk for sent in at_once(4, woken) for pk in sent) == made


@pytest.mark.django_db(transaction=True)
def test_of_many_workers_one_gets_the_lease(cluster):
    all_tried = threading.Barrier(6)

    def claim():
        with schedule.lease(cluster.pk, only_if_due=False) as leased:
            all_tried.wait()
            return leased is not None

    assert sum(at_once(6, claim)) == 1


@pytest.mark.django_db(transaction=True)
def test_a_long_read_renews_its_lease(cluster, monkeypatch):
    monkeypatch.setattr(schedule, "LEASE", Terms(seconds=45, renew_seconds=0.05))
    with schedule.lease(cluster.pk, only_if_due=False) as leased:
        eventually(Cluster.objects.filter(lease_until__gt=leased.lease_until).exists)


def test_a_read_that_a_crash_cut_short_is_made_again(cluster, clock):
    Cluster.objects.update(policy_overrides={"interval_seconds": 86400})
    with pytest.raises(SystemExit), schedule.lease(cluster.pk, only_if_due=True):
        raise SystemExit
    assert woken() == []
    clock.skip(schedule.LEASE.seconds + 1)
    assert woken() == [cluster.pk]


@pytest.mark.parametrize("error", [None, Unreachable("No route.")])
def test_a_worker_that_lost_its_lease_stores_nothing(cluster, error):
    def taken_over():
        Cluster.objects.update(lease_token="another", lease_until=timezone.now() + timedelta(hours=1))

    assert not read(cluster, b.stored("scratch"), error=error, during=taken_over)
    assert (cluster.last_attempt_at, cluster.error, cluster.lease_token) == (None, "", "another")
    assert not Finding.objects.exists() and not Shard.objects.exists()


def test_a_cluster_may_be_removed_during_its_read(cluster):
    assert not read(cluster, b.stored("scratch"), during=lambda: clusters.remove(None, cluster))
    assert not Finding.objects.exists()


def test_a_dead_cluster_is_tried_ever_more_rarely_until_it_answers(cluster, clock):
    for expected in (60, 120, 240, 300, 300):
        read(cluster, error=Unreachable("No route."))
        assert (cluster.next_read_at - clock.now).total_seconds() == pytest.approx(expected, rel=0.11)
    read(cluster)
    assert (cluster.next_read_at - clock.now).total_seconds() == pytest.approx(60, rel=0.11)


def test_failing_clusters_take_only_a_few_workers(cluster, clock):
    overdue = clock.now - timedelta(hours=1)
    for number in range(20):
        Cluster.objects.create(name=f"dead-{number}", source="inline", failures=3, next_read_at=overdue)
    first = woken()
    assert cluster.pk in first and len(first) == 1 + schedule.MOST_FAILING_AT_ONCE
    with schedule.lease(first[0], only_if_due=True):
        assert woken() == []
    assert len(woken()) == 1
