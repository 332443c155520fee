"""1,000 clusters of 100 pods on PostgreSQL and Valkey, a tenth of them hanging, as in fleet.py.

The workers watch every cluster, as they always do. The spare CPU is the whole machine's, so PostgreSQL,
Valkey and this script count as busy, and so does anything else that runs meanwhile. It is given twice: with
the API server and etcd counted as busy, and without them, since a fleet's clusters run on other machines.

Every setting has its default, so each worker's cache holds about a third of the clusters. Still, a real fleet
costs more. Here all clusters are one API server on loopback, so no read asks whether another cluster shares a
finding's disk. Writes are off, and nothing is notified. The run ends before the half-hourly full lists.
"""

import contextlib
import os
import socket
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

import psycopg

from benchmarks.fleet import PODS, WATCHED_SECONDS
from benchmarks.measure import Row
from benchmarks.seed import change_pods, seeded_lab
from tests.lab.credentials import write_kubeconfig
from tests.lab.product import Product
from tests.lab.servers import Postgres, Valkey

# One for each core.
WORKERS = 2
LONGEST_START_SECONDS = 600
# The interval of 60 s, its jitter of a tenth, and beat's tick and the read itself.
LONGEST_WAIT_SECONDS = 70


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
            product.start("worker", "--queue", "reads")
        product.start("beat")
        fleet = Fleet(stack.enter_context(psycopg.connect(database, autocommit=True)), lab)
        first = fleet.wait_for_reads(healthy, 1)
        # The first reads store everything, and the second ones have queued behind them.
        fleet.wait_for_reads(healthy, 2)
        before = cpu_ticks(lab)
        reads = fleet.observe(WATCHED_SECONDS)
        idle, clusters, total = (now - then for now, then in zip(cpu_ticks(lab), before, strict=True))
        watched = fleet.watched()

    waits = [later - earlier for times in reads for earlier, later in pairwise(times)]
    count = sum(len(times) - 2 for times in reads)
    # The last wait of each cluster is cut short by the end of the run.
    usual = median([b - a for times in reads for a, b in pairwise(times[:-1])] or waits)
    yield Row(
        f"{healthy + hanging:,} clusters of {PODS} pods on PostgreSQL and Valkey, {hanging} hanging",
        f"longest wait {max(waits):.0f} s, median {usual:.0f} s; all read once in {first:.0f} s",
        f"every healthy one read each 60 s: with the jitter, at most {LONGEST_WAIT_SECONDS} s",
        max(waits) <= LONGEST_WAIT_SECONDS,
    )
    for work, spare in (
        (f"… spare CPU of the machine meanwhile, with {watched:,} clusters watched", idle),
        ("… if the clusters' API server and etcd are not counted", idle + clusters),
    ):
        busy_seconds = (total - spare) / os.sysconf("SC_CLK_TCK")
        yield Row(
            work,
            f"{spare / total:.0%}; {1000 * busy_seconds / max(count, 1):.0f} ms for each of {count:,} reads",
            "at least a third, with every healthy cluster watched",
            spare / total >= 1 / 3 and watched == healthy,
        )


def cpu_ticks(lab):
    """Return the machine's idle time, the lab's CPU time and the total so far, in ticks of Linux's clock."""
    user, nice, system, idle, waiting, *interrupts = map(int, Path("/proc/stat").read_text().split()[1:8])
    # After the program's name, the 12th and 13th fields are its time in user and in kernel mode.
    stats = (Path(f"/proc/{each.pid}/stat").read_text() for each in (lab.api_server, lab.etcd_server))
    clusters = sum(int(ticks) for stat in stats for ticks in stat.rpartition(")")[2].split()[11:13])
    return idle + waiting, clusters, user + nice + system + idle + waiting + sum(interrupts)


class Fleet:
    def __init__(self, database, lab):
        self._database, self._lab = database, lab

    def wait_for_reads(self, clusters, times):
        """Return the seconds that pass until this many clusters have each been read this many times."""
        started = time.time()
        while len(self.reads(times)) < clusters:
            assert time.time() < started + LONGEST_START_SECONDS, "Some clusters were never read."
        return time.time() - started

    def reads(self, at_least=1):
        """Change a pod and wait a little. Then return the last read of each cluster that has had so many."""
        change_pods(self._lab, PODS)
        time.sleep(2)
        found = self._database.execute(
            "SELECT id, last_read_at FROM fleet_cluster WHERE reads >= %s", [at_least]
        )
        return {pk: moment.timestamp() for pk, moment in found}

    def observe(self, seconds):
        """Return for each healthy cluster the times of its reads, from the last one before, and the end."""
        reads, end = {}, time.time() + seconds
        while time.time() < end:
            for pk, moment in self.reads().items():
                reads.setdefault(pk, set()).add(moment)
        return [[*sorted(times), time.time()] for times in reads.values()]

    def watched(self):
        sql = "SELECT count(*) FROM fleet_watch WHERE working_since IS NOT NULL AND lease_until > now()"
        return self._database.execute(sql).fetchone()[0]
