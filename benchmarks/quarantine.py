"""One quarantine, from its proposal to the read that follows, in a cluster and in one ten times the size."""

from benchmarks.cleanups import site
from benchmarks.measure import Row

HOUR = 3600


def measure(pods):
    with site(pods, {"leftovers": 1}, interval_seconds=HOUR) as running:
        costs = []
        for namespace in ("leftovers", "team-0"):
            running.quarantine(running.findings(namespace)[:1])
            costs.append(running.used())
        return costs


def run(bench):
    pods = bench.sized(600)
    ((small, few), (crowded, _)), ((large, many), (crowded_large, _)) = measure(pods), measure(10 * pods)
    yield Row(
        f"Quarantine one PVC, with the read that follows, {pods:,} and {10 * pods:,} pods",
        f"{small / 1e6:.2f} MB in {few} requests; {large / 1e6:.2f} MB in {many}, {large / small:.2f} times",
        "under 0.5 MB, and at most 1.5 times",
        max(small, large) < 0.5e6 and large <= 1.5 * small,
    )
    yield Row(
        "… in a namespace of up to 500 pods",
        f"{crowded / 1e6:.1f} MB; {crowded_large / 1e6:.1f} MB, {crowded_large / crowded:.2f} times",
    )
