"""Every page and API route, at a usual size and at ten times that, on SQLite and on PostgreSQL.

The requests are those of tests/fleet/routes/table.py, which must name every route of the URL resolver. Each
goes through the whole of Django, with no socket, and is then rolled back. Each size has a process of its own,
and the two take turns, so that other load slows both alike.
"""

import contextlib
import importlib
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import django

from benchmarks import growth
from benchmarks.growth import Pair
from benchmarks.measure import Row
from tests.lab.product import INHERITED
from tests.lab.servers import Postgres

# The rows of each kind in the fleet, and the pods of the one cluster whose snapshot is stored.
SIZES = ((2_000, 1_000), (20_000, 10_000))
# These add up the whole fleet, and are opened most.
SUMMARIES = {"GET overview": "The first page", "GET savings": "Savings"}
MOST_SUMMARY_GROWTH = 2
# A request that takes longer is timed once.
SLOW_SECONDS = 0.25


def run(bench):
    yield from _measure(bench, "SQLite", ["", ""])
    with Postgres() as usual, Postgres() as large:
        yield from _measure(bench, "PostgreSQL", [usual.url(), large.url()])


def _measure(bench, database, urls):
    sizes = [tuple(map(bench.sized, size)) for size in SIZES]
    with contextlib.ExitStack() as stack:
        homes = [stack.enter_context(tempfile.TemporaryDirectory(prefix="fleetkeeper-bench-")) for _ in urls]
        servers = [stack.enter_context(server(*each)) for each in zip(homes, urls, strict=True)]
        seeding = [call("seed", *size) for call, size in zip(servers, sizes, strict=True)]
        _, (labels, (finding_bytes, entry_bytes)) = (each.result() for each in seeding)
        pairs = {
            label: _time(servers, label, 3 * bench.repeats if label in SUMMARIES else min(bench.repeats, 3))
            for label in labels
        }
    growth.print_all(f"Routes on {database}", pairs)

    at = f"{sizes[0][0]:,} and {sizes[1][0]:,} rows of each kind, {database}"
    for label, name in SUMMARIES.items():
        pair = pairs[label]
        measured = f"{pair}; {pair.large.queries} queries, {pair.large.reply_bytes / 1000:,.0f} KB"
        most = MOST_SUMMARY_GROWTH
        yield Row(f"{name}, {at}", measured, f"at most {most} times", pair.growth <= most)
    for kind in ("pages and forms", "API requests", "exports"):
        yield growth.summary(f"{kind}, {at}", {each: pairs[each] for each in pairs if _kind(each) == kind})
    yield Row(
        f"Room in {database}, with indexes",
        f"{finding_bytes / 1000:.1f} KB a finding, {entry_bytes / 1000:.1f} KB an audit entry",
    )


def _kind(label):
    if any(word in label for word in ("csv", "jsonl", "export=volumes")):
        return "exports"
    return "API requests" if " api:" in label or "metrics" in label else "pages and forms"


def _time(servers, label, repeats):
    """Return the request's cost at each size. The first round loads templates, and counts only if slow."""

    def one_round():
        return [call("send", label).result() for call in servers]

    first = one_round()
    if _kind(label) == "exports" and first[1].cpu_seconds > SLOW_SECONDS:
        return Pair(*first)
    slow = first[1].cpu_seconds > SLOW_SECONDS and label not in SUMMARIES
    return Pair.of([one_round() for _ in range(1 if slow else repeats)])


@contextlib.contextmanager
def server(home, database_url=""):
    """Yield a function that starts one of server_process.py, by its name, and returns the future."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, initializer=_set_up, initargs=(home, database_url)) as pool:
        yield partial(pool.submit, _call)


def _set_up(home, database_url):
    for name in os.environ.keys() - set(INHERITED):
        del os.environ[name]
    os.environ.update(
        DJANGO_SETTINGS_MODULE="fleet.settings",
        DATABASE_URL=database_url,
        FLEETKEEPER_HOME=str(home),
        FLEETKEEPER_ALLOWED_HOSTS="testserver",
        FLEETKEEPER_LOG_LEVEL="ERROR",
    )
    django.setup()


def _call(name, *arguments):
    return getattr(importlib.import_module("benchmarks.server_process"), name)(*arguments)
