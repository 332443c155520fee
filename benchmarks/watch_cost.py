"""What it costs one worker to watch 1,000 clusters in which nothing changes."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

from benchmarks.measure import Row
from tests.lab.control_plane import start_lab
from tests.lab.product import Product
from tests.lab.waiting import eventually

FULL_CLUSTERS = 1000
IDLE_SECONDS = 15
# Watches last two minutes on average, so each is renewed once in the measured time.
SETTLING_SECONDS, MEASURED_SECONDS = 45, 120


def run(bench):
    count = bench.sized(FULL_CLUSTERS)
    with start_lab(crds=False, controllers=(), stand_ins=False, nodes=0) as lab, Product() as product:
        product.cli("migrate")
        worker = product.start("worker", "--queue", "reads")
        product.start("beat")
        product.cli("cluster", "add", "lab", "--kubeconfig", lab.kubeconfig)
        path = product.home / "fleetkeeper.sqlite3"
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:

            def watched():
                working = "SELECT count(*) FROM fleet_watch WHERE working_since IS NOT NULL"
                return database.execute(working).fetchall()[0][0]

            eventually(watched, 300, interval=1)
            with database:
                database.execute("UPDATE fleet_cluster SET next_read_at = datetime('now', '+1 day')")
            product.wait_until_watched("lab")
            alone, memory_alone = usage_over(worker, IDLE_SECONDS)
            copy_cluster(database, count - 1)
            eventually(lambda: watched() == count, 600, interval=1)
            time.sleep(SETTLING_SECONDS)
            share, memory = usage_over(worker, MEASURED_SECONDS)
            assert watched() == count
    yield Row(
        f"Watching {count:,} quiet clusters",
        f"{share - alone:.1%} of a core and {memory - memory_alone:.0f} MB more than for one",
        "under 10%",
        share - alone < 0.1,
    )


def copy_cluster(database, copies):
    """Register the cluster again, with its watch's positions, so that no copy needs a first read."""
    with database:
        for table, key in (("fleet_cluster", "id"), ("fleet_watch", "cluster_id")):
            found = database.execute(f"SELECT * FROM {table}")
            row = dict(zip((column[0] for column in found.description), found.fetchall()[0], strict=True))
            row |= {"lease_token": "", "lease_until": None}
            insert = f"""INSERT INTO {table} ("{'", "'.join(row)}") VALUES ({", ".join("?" * len(row))})"""
            for number in range(1, copies + 1):
                changed = {key: row[key] + number, "name": f"copy-{number}", "working_since": None}
                database.execute(insert, [changed.get(column, value) for column, value in row.items()])


def usage_over(child, seconds):
    """The share of a core that the process uses in that time, and its resident megabytes afterwards."""

    def fields():
        return Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()

    before = fields()
    time.sleep(seconds)
    after = fields()
    ticks = sum(int(after[index]) - int(before[index]) for index in (11, 12))
    return ticks / os.sysconf("SC_CLK_TCK") / seconds, int(after[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6
