"""`fleetkeeper up` with 200 clusters of 100 pods at the default interval, a tenth of them hanging.

The healthy clusters share one real API server. The others take a connection and never answer.
"""

import contextlib
import resource
import signal
import socket
import sqlite3
import time
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median

from benchmarks.measure import Row
from benchmarks.seed import change_pods, seeded_lab
from tests.lab.credentials import write_kubeconfig
from tests.lab.product import start_product

PODS = 100
# The first read and at least three more.
WATCHED_SECONDS = 240


def run(bench):
    healthy, hanging = bench.sized(180), bench.sized(20)
    with (
        seeded_lab(PODS) as lab,
        socket.create_server(("127.0.0.1", 0), backlog=4096) as silent,
        start_product() as product,
    ):
        address = f"https://127.0.0.1:{silent.getsockname()[1]}"
        dead = write_kubeconfig(product.folder / "hanging", address, lab.authority, "unused")
        # The hanging ones come first, so that they get the workers before anything is known of them.
        for prefix, count, kubeconfig in (("hanging", hanging, dead), ("healthy", healthy, lab.kubeconfig)):
            for number in range(count):
                product.admin.post(
                    "clusters/", {"name": f"{prefix}-{number}", "kubeconfig": kubeconfig.read_text()}
                )
        reads, failing = observe(product, lambda: change_pods(lab, PODS))
        # A child's CPU time is counted when it ends.
        before = children_cpu_seconds()
        product.stop(signal.SIGINT)
        cpu_seconds = children_cpu_seconds() - before

    assert len(reads) == healthy and failing == hanging, (len(reads), failing)
    waits = [later - earlier for times in reads.values() for earlier, later in pairwise(sorted(times))]
    yield Row(
        f"{healthy + hanging} clusters of {PODS} pods, {hanging} of them hanging",
        f"longest wait for a read {max(waits):.0f} s, median {median(waits):.0f} s, over {WATCHED_SECONDS} s",
        "every healthy one read at least every 90 s",
        max(waits) <= 90,
    )
    count = len(waits) - healthy
    yield Row(
        "CPU of all Fleetkeeper's processes in that run, start-up included",
        f"{cpu_seconds:.0f} s for {count:,} reads, {cpu_seconds / max(count, 1):.2f} s a read",
    )


def children_cpu_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def observe(product, churn):
    """For each healthy cluster: when it was added, each good read, and the end of the run."""
    reads = {}
    deadline = time.monotonic() + WATCHED_SECONDS
    with contextlib.closing(sqlite3.connect(product.home / "fleetkeeper.sqlite3", timeout=60)) as database:
        while time.monotonic() < deadline:
            churn()
            time.sleep(2)
            for name, *moments in database.execute(
                "SELECT name, created_at, last_read_at FROM fleet_cluster WHERE name LIKE 'healthy-%'"
            ):
                stamps = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in moments if text)
                reads.setdefault(name, set()).update(stamp.timestamp() for stamp in stamps)
        [(failing,)] = database.execute("SELECT count(*) FROM fleet_cluster WHERE error != ''")
    ended = time.time()
    return {name: {*times, ended} for name, times in reads.items()}, failing
