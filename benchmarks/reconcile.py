"""A first read, stored in SQLite, and the next ones: with nothing changed, and with 1% of the pods."""

import contextlib
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median
from typing import NamedTuple
from unittest import mock

from benchmarks.measure import Row, raw_read
from benchmarks.seed import change_pods


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    bytes_read: int
    bytes_stored: int


def run(bench):
    lab, raw, firsts, stills, nexts, colds = bench.lab, [], [], [], [], []
    with worker() as call:
        # A worker imports its libraries once in its life, so that is left out.
        cluster = call(register, "warm-up", lab.kubeconfig)
        call(reconcile, cluster)
        for repeat in range(bench.repeats):
            call(forget, cluster)
            cluster = call(register, f"cluster-{repeat}", lab.kubeconfig)
            raw.append(raw_read(lab)[0])
            firsts.append(call(reconcile, cluster))
            # The first catch-up checks the rows that the first read made, and later ones need not.
            call(reconcile, cluster)
            stills.append(call(reconcile, cluster))
            changed = change_pods(lab, bench.pods)
            nexts.append(call(reconcile, cluster))
            change_pods(lab, bench.pods)
            call(forget, cluster)
            colds.append(call(reconcile, cluster))
            assert call(matches_a_list, cluster), "The watch missed a change."
    first, still, following, cold = (
        Cost(*map(median, zip(*costs, strict=True))) for costs in (firsts, stills, nexts, colds)
    )

    ratio = first.seconds / median(raw)
    yield Row(
        f"First reconcile of {bench.pods:,} pods, stored",
        f"{first.seconds:.2f} s, {ratio:.2f} times the raw read; {first.bytes_stored / 1e6:.1f} MB stored",
        "at most 2 times the raw read",
        ratio <= 2,
    )
    read = following.bytes_read / first.bytes_read
    yield Row(
        f"Next reconcile, {changed:,} pods changed",
        f"{following.seconds:.1f} s; {read:.1%} of the first's bytes ({following.bytes_read / 1e6:.2f} MB); "
        f"{following.bytes_stored / 1e6:.2f} MB of snapshot rewritten",
        "under 5% of the bytes",
        read < 0.05,
    )
    for work, cost, most in (
        ("… its CPU", following, 0.12),
        ("… on a worker that has nothing of the cluster in memory", cold, 0.25),
        ("A reconcile in which nothing changed", still, 0.05),
    ):
        share = cost.cpu_seconds / first.cpu_seconds
        yield Row(
            work,
            f"{share:.1%} of the first's CPU ({cost.cpu_seconds:.2f} s of {first.cpu_seconds:.2f} s)",
            f"under {most:.0%}",
            share < most,
        )


@contextlib.contextmanager
def worker():
    """Calls functions in a process that has Django on a database of its own."""
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory(prefix="fleetkeeper-bench-") as home,
        ProcessPoolExecutor(1, spawn, initializer=set_up, initargs=(home,)) as pool,
    ):
        yield lambda function, *arguments: pool.submit(function, *arguments).result()


def set_up(home):
    for name in list(os.environ):
        if name.startswith("FLEETKEEPER_") or name in ("DATABASE_URL", "BROKER_URL"):
            del os.environ[name]
    os.environ["FLEETKEEPER_HOME"] = home
    from fleet.cli.processes import preload
    from fleet.cli.server import django_loaded

    with django_loaded("migrate"):
        preload("fleet.tasks")


def register(name, kubeconfig):
    from fleet.services.admin import clusters

    return clusters.register_inline(None, name, kubeconfig.read_text()).pk


def forget(cluster_id):
    from fleet.services.inventory import read_cache

    read_cache.take(cluster_id)


def reconcile(cluster_id):
    from fleet.models import Cluster, Health, Shard
    from fleet.services.core import connections
    from fleet.services.loop.reconcile import reconcile

    shards = Shard.objects.filter(cluster_id=cluster_id)
    before = set(shards.values_list("digest", flat=True))
    connect, made = connections.connect, []
    with mock.patch.object(connections, "connect", lambda c: made.append(connect(c)) or made[-1]):
        started, cpu_started = time.perf_counter(), time.process_time()
        reconcile(cluster_id)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
    cluster = Cluster.objects.get(pk=cluster_id)
    assert cluster.health == Health.OK, cluster.problems
    stored = sum(len(data) for digest, data in shards.values_list("digest", "data") if digest not in before)
    return Cost(seconds, cpu_seconds, sum(each.bytes_read for each in made), stored)


def matches_a_list(cluster_id):
    from fleet.models import Cluster
    from fleet.services.core import connections
    from fleet.services.inventory import snapshots
    from reconciler.sources.live import read_snapshot

    cluster = Cluster.objects.get(pk=cluster_id)
    with connections.connect(cluster) as connection:
        return snapshots.load(cluster).by_uid == read_snapshot(connection, cluster.policy).by_uid
