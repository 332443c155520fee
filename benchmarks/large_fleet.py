"""1,000 clusters of 100 pods on PostgreSQL and Valkey, a tenth of them hanging, as in fleet.py."""

import contextlib
import socket
import time
from itertools import pairwise
from statistics import median

import psycopg

from benchmarks.fleet import PODS, WATCHED_SECONDS
from benchmarks.measure import Row
from benchmarks.seed import change_pods, seeded_lab
from tests.lab.credentials import write_kubeconfig
from tests.lab.product import Product
from tests.lab.servers import Postgres, Valkey

# Each thread may hold a connection, and the lab's PostgreSQL allows 100.
WORKERS, THREADS = 2, 24


def run(bench):
    healthy, hanging = bench.sized(900), bench.sized(100)
    with contextlib.ExitStack() as stack:
        lab, postgres, valkey = map(stack.enter_context, (seeded_lab(PODS), Postgres(), Valkey()))
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=4096))
        database = postgres.create_database()
        product = stack.enter_context(Product({"DATABASE_URL": database, "BROKER_URL": valkey.url()}))
        product.cli("migrate")
        product.add_user("ada")
        admin = product.client("ada")
        product.wait_until_serving(product.start("web", "--port", product.port, "--workers", 1))
        address = f"https://127.0.0.1:{silent.getsockname()[1]}"
        dead = write_kubeconfig(product.folder / "hanging", address, lab.authority, "unused")
        # Mixed, as they are in a real fleet. Every one is due when the workers start.
        places = [(n / healthy, f"healthy-{n}", lab.kubeconfig) for n in range(healthy)]
        places += [(n / hanging, f"hanging-{n}", dead) for n in range(hanging)]
        for _, name, kubeconfig in sorted(places):
            admin.post("clusters/", {"name": name, "kubeconfig": kubeconfig.read_text()})
        for _ in range(WORKERS):
            product.start("worker", "--queue", "reads", "--concurrency", THREADS)
        product.start("beat")
        reads = observe(database, lambda: change_pods(lab, PODS))

    assert len(reads) == healthy
    first = max(times[1] - times[0] for times in reads)
    waits = [later - earlier for times in reads for earlier, later in pairwise(times[1:])] or [first]
    yield Row(
        f"{healthy + hanging:,} clusters of {PODS} pods on PostgreSQL and Valkey, {hanging} hanging",
        f"longest wait {max(waits):.0f} s, median {median(waits):.0f} s; {first:.0f} s for a first read",
        "every healthy one read at least every 120 s",
        max(first, *waits) <= 120,
    )


def observe(database, churn):
    """For each healthy cluster: the start of the run, each good read, and the end."""
    reads, started = {}, time.time()
    with psycopg.connect(database, autocommit=True) as connection:
        while time.time() < started + WATCHED_SECONDS:
            churn()
            time.sleep(2)
            sql = "SELECT name, last_read_at FROM fleet_cluster WHERE name LIKE 'healthy-%'"
            for name, moment in connection.execute(sql):
                reads.setdefault(name, {started}).add(moment.timestamp() if moment else started)
    return [[*sorted(times), time.time()] for times in reads.values()]
