"""One quarantine, from its proposal to the read that follows, in a cluster and in one ten times the size."""

from benchmarks.cleanups import site
from benchmarks.measure import Row
from tests.lab.control_plane import REPORTING_PROGRESS

HOUR = 3600


def measure(pods):
    with site(pods, {"leftovers": 1}, REPORTING_PROGRESS, interval_seconds=HOUR) as running:
        costs = []
        for namespace in ("leftovers", "team-0"):
            running.quarantine(running.findings(namespace)[:1])
            running.wait_until_idle()
            lists = running.lists_of(f"/api/v1/namespaces/{namespace}/pods")
            costs.append((*running.used(), lists))
        return costs


def run(bench):
    pods = bench.sized(600)
    (small, few, _), (crowded, _, lists) = measure(pods)
    (large, many, _), (crowded_large, _, lists_large) = measure(10 * pods)
    yield Row(
        f"Quarantine one PVC, with the read that follows, {pods:,} and {10 * pods:,} pods",
        f"{small / 1e6:.2f} MB in {few} requests; {large / 1e6:.2f} MB in {many}, {large / small:.2f} times",
        "under 0.5 MB, and at most 1.5 times",
        max(small, large) < 0.5e6 and large <= 1.5 * small,
    )
    yield Row(
        "… in a namespace of up to 500 pods",
        f"{crowded / 1e6:.1f} and {crowded_large / 1e6:.1f} MB, {lists} and {lists_large} lists of pods",
        "one list at most",
        max(lists, lists_large) <= 1,
    )
