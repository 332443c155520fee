"""Two beats and two workers, as real processes on PostgreSQL and Valkey, while those servers crash."""

import signal
import threading
from collections import Counter

import psycopg
import pytest
import redis

from tests.lab.product import Product, add_cluster
from tests.lab.proxy import FaultProxy, before
from tests.lab.servers import Postgres, Valkey
from tests.lab.waiting import eventually

HOUR = 3600


@pytest.fixture(scope="module")
def fleet(own_servers):
    with Postgres() as postgres, Valkey() as valkey:
        database = postgres.create_database()
        with Product({"DATABASE_URL": database, "BROKER_URL": valkey.url()}) as product:
            product.postgres, product.valkey, product.database = postgres, valkey, database
            product.cli("migrate")
            web = product.start("web", "--port", product.port, "--workers", 1)
            product.beats = [product.start("beat") for _ in range(2)]
            product.workers = [product.start("worker") for _ in range(2)]
            product.add_user("ada")
            product.admin = product.client("ada")
            product.wait_until_serving(web)
            yield product


@pytest.fixture
def proxy(lab, fleet, namespace):
    """A cluster named as the test's namespace, which is read only when asked."""
    with FaultProxy(lab) as running:
        add_cluster(fleet.admin, namespace, running.kubeconfig, interval_seconds=HOUR)
        # Its watch would bring reads forward, so once that works it is given to a worker that is not there.
        taken = """UPDATE fleet_watch SET lease_token = 'nobody', lease_until = now() + interval '1 day'
            FROM fleet_cluster c WHERE c.id = cluster_id AND c.name = %s AND working_since IS NOT NULL
            RETURNING 1"""
        eventually(lambda: query(fleet, taken, namespace))
        wait_until_idle(fleet)
        yield running
        wait_until_idle(fleet)


def query(fleet, sql, *values):
    with psycopg.connect(fleet.database) as connection:
        return connection.execute(sql, values).fetchall()


def wait_until_idle(fleet):
    busy = "SELECT name FROM fleet_cluster WHERE read_requested OR lease_token != '' OR next_read_at < now()"
    eventually(lambda: not query(fleet, busy), timeout=150)


def reads_of(fleet, name):
    return query(fleet, "SELECT reads FROM fleet_cluster WHERE name = %s", name)[0][0]


def queued(fleet, queue, task):
    with redis.Redis.from_url(fleet.valkey.url()) as client:
        return sum(task.encode() in message for message in client.lrange(queue, 0, -1))


def signal_all(children, number):
    for child in children:
        child.process.send_signal(number)


def proposed(lab, fleet, namespace):
    claim = lab.bound_claim(namespace, "scratch")
    fleet.admin.post(f"clusters/{namespace}/reconcile/")
    finding = fleet.admin.wait_for_finding("orphan-claim", "scratch", "quarantine", cluster=namespace)
    return claim, fleet.admin.post("plans/", {"finding": finding["id"], "remedy": "quarantine"})


def assert_applied_once(lab, fleet, proxy, claim, plan):
    assert fleet.admin.wait_for_end(plan, timeout=240)["state"] == "succeeded"
    assert lab.refresh(claim) is None and lab.destroyed_volumes == []
    done = Counter(
        (w.verb, w.resource) for w in proxy.user.writes() if w.status < 300 and w.resource != "events"
    )
    assert done == {("patch", "persistentvolumes"): 1, ("delete", "persistentvolumeclaims"): 1}
    fleet.cli("audit", "verify")


def test_two_beats_and_two_workers_read_once_for_each_request(fleet, proxy, namespace):
    before_reads = reads_of(fleet, namespace)
    proxy.requests.clear()
    for _ in range(4):
        fleet.admin.post(f"clusters/{namespace}/reconcile/")
        wait_until_idle(fleet)
    assert reads_of(fleet, namespace) == before_reads + 4
    assert sum(request.path.endswith("/kube-system") for request in proxy.requests) == 4


def test_a_worker_keeps_its_database_connection_after_a_read(fleet, proxy):
    # Its last statement in each task.
    pulse = """UPDATE "fleet_heartbeat" SET "seen_at"%'reads'%"""
    kept = """SELECT 1 FROM pg_stat_activity
        WHERE state = 'idle' AND state_change < now() - interval '0.5 s' AND query LIKE %s"""
    assert eventually(lambda: query(fleet, kept, pulse))


def test_messages_that_a_broker_restart_loses_are_sent_again(lab, fleet, proxy, namespace):
    claim, plan = proposed(lab, fleet, namespace)
    wait_until_idle(fleet)
    # Stopped workers keep their connections, so the broker is restarted to leave the messages queued.
    signal_all(fleet.workers, signal.SIGSTOP)
    try:
        fleet.valkey.restart()
        fleet.admin.approve(plan)
        fleet.admin.post(f"clusters/{namespace}/reconcile/")
        eventually(
            lambda: queued(fleet, "applies", "apply_plan") and queued(fleet, "reads", "reconcile_cluster")
        )
        # By a later probe, both beats have had several turns in which to send again.
        probes = queued(fleet, "reads", "answer_probe")
        eventually(lambda: queued(fleet, "reads", "answer_probe") > probes)
        assert (queued(fleet, "applies", "apply_plan"), queued(fleet, "reads", "reconcile_cluster")) == (1, 1)
        fleet.valkey.restart()
    finally:
        signal_all(fleet.workers, signal.SIGCONT)
    assert_applied_once(lab, fleet, proxy, claim, plan)


@pytest.mark.slow
def test_a_plan_approved_while_the_broker_is_down_runs_when_it_returns(lab, fleet, proxy, namespace):
    claim, plan = proposed(lab, fleet, namespace)
    logged = [len(beat.output()) for beat in fleet.beats]
    fleet.valkey.stop()
    try:
        assert fleet.admin.approve(plan)["state"] == "approved"
        eventually(lambda: all("broker" in b.output()[n:] for b, n in zip(fleet.beats, logged, strict=True)))
    finally:
        fleet.valkey.start()
    assert_applied_once(lab, fleet, proxy, claim, plan)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_database_crash_in_the_middle_of_a_plan_and_a_read_loses_neither(lab, fleet, proxy, namespace):
    claim, plan = proposed(lab, fleet, namespace)
    wait_until_idle(fleet)
    arrived, crashed = threading.Semaphore(0), threading.Event()

    def hold():
        arrived.release()
        crashed.wait(120)

    proxy.on("DELETE", "/persistentvolumeclaims/", before(hold))
    fleet.admin.approve(plan)
    assert arrived.acquire(timeout=120)
    proxy.on("GET", "/nodes", before(hold))
    fleet.admin.post(f"clusters/{namespace}/reconcile/")
    assert arrived.acquire(timeout=120)
    fleet.postgres.stop()
    try:
        crashed.set()
        lab.wait_gone(claim)
        assert (fleet.fetch("/healthz").status_code, fleet.fetch("/readyz").status_code) == (200, 503)
    finally:
        fleet.postgres.start()

    assert_applied_once(lab, fleet, proxy, claim, plan)
    story = (
        "SELECT action FROM fleet_auditentry WHERE cluster_name = %s AND namespace = %s AND action LIKE %s"
    )
    told = eventually(lambda: (rows := query(fleet, story, namespace, namespace, "finding.%"))[1:] and rows)
    assert sorted(told) == [("finding.opened",), ("finding.resolved",)]
    assert all(child.process.poll() is None for child in fleet.children)
