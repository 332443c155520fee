"""Pages and API lists over 100,000 findings and 1,000,000 audit entries, on SQLite and on PostgreSQL.

Each request goes through the whole of Django, in one process and with no socket. The figure that is held to
the target is that of the slowest address, so that many quick pages cannot hide one slow one.
"""

import json
import math
import subprocess
import sys
import tempfile
import time
from statistics import median

from benchmarks.measure import Row
from tests.lab.servers import Postgres

TARGET_MS = 150
GROUPS = {
    "Pages": (
        "/",
        "/clusters/",
        "/clusters/cluster-7/",
        "/findings/",
        "/findings/?page=500",
        "/findings/?sort=first_seen",
        "/findings/?sort=name",
        "/findings/?sort=cluster",
        "/findings/?sort=rule",
        "/findings/?cluster=cluster-7",
        "/findings/?namespace=team-3",
        "/findings/?rule=stuck-pod",
        "/findings/?label=env%3Dprod",
        "/findings/?leftover=true&fixable=true&sort=-bytes",
        "/findings/?status=snoozed",
        "/findings/?q=data",
        "/findings/1/",
        "/audit/",
        "/audit/?page=500",
        "/audit/?cluster=cluster-7",
        "/audit/?namespace=team-3",
        "/audit/?actor=person-3&action=plan.approved",
        "/audit/?plan=42&sort=at",
        "/audit/?since=2026-02-01&until=2026-02-02",
        "/audit/?q=claim",
    ),
    "API lists": (
        "/api/v1/clusters/",
        "/api/v1/findings/",
        "/api/v1/findings/?cluster=cluster-7&rule=orphan-claim",
        "/api/v1/findings/?page=500",
        "/api/v1/audit/",
        "/api/v1/audit/?cluster=cluster-7",
    ),
    "Searches that match few rows or none": (
        "/findings/?q=nowhere",
        "/findings/?q=data-7f",
        "/audit/?q=nowhere",
        "/audit/?q=claim+nowhere",
        "/audit/?q=data-7f3a",
        "/audit/?q=data-7f",
    ),
}


def run(bench):
    yield from measure(bench, "SQLite", "")
    with Postgres() as server:
        yield from measure(bench, "PostgreSQL", server.url())


def measure(bench, database, url):
    findings, entries = bench.sized(100_000), bench.sized(1_000_000)
    with tempfile.TemporaryDirectory(prefix="fleetkeeper-pages-") as home:
        command = [
            sys.executable,
            "-m",
            "benchmarks.pages",
            *map(str, (findings, entries, 7 * bench.repeats)),
        ]
        env = {"FLEETKEEPER_HOME": home, "DJANGO_SETTINGS_MODULE": "fleet.settings", "DATABASE_URL": url}
        output = subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True).stdout
    (finding_bytes, entry_bytes), times = json.loads(output)
    for group, addresses in GROUPS.items():
        worst = {name: percentile(each) for name, each in times.items() if name.split()[0] in addresses}
        pooled = [ms for name in worst for ms in times[name]]
        slowest = max(worst, key=worst.get)
        yield Row(
            f"{group}, {findings:,} findings and {entries:,} audit entries, {database}",
            f"median {median(pooled):.0f} ms, 95th percentile {percentile(pooled):.0f} ms; "
            f"{worst[slowest]:.0f} ms for the slowest, `{slowest}`",
            f"95th percentile under {TARGET_MS} ms",
            worst[slowest] < TARGET_MS,
        )
    yield Row(
        f"Room in {database}, with indexes",
        f"{finding_bytes / 1000:.1f} KB a finding, {entry_bytes / 1000:.1f} KB an audit entry",
    )


def percentile(times):
    return sorted(times)[math.ceil(0.95 * len(times)) - 1]


def time_requests(clients, rounds):
    """Milliseconds for each address and reader. A first, untimed request loads the templates."""
    times = {}
    for address in (address for addresses in GROUPS.values() for address in addresses):
        for reader, client in clients.items():
            assert client.get(address).status_code == 200, (address, reader)
            samples = times[f"{address} as {reader}"] = []
            for _ in range(rounds):
                started = time.perf_counter()
                client.get(address)
                samples.append(1000 * (time.perf_counter() - started))
    return times


if __name__ == "__main__":
    import django

    django.setup()
    from benchmarks import pages_seed
    from fleet.cli.processes import preload

    findings, entries, rounds = map(int, sys.argv[1:])
    sizes = pages_seed.seed(findings, entries)
    preload("fleet.urls")
    json.dump([sizes, time_requests(pages_seed.clients(), rounds)], sys.stdout)
