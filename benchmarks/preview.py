"""How long the preview of a large CloneSet takes, from a snapshot that is already loaded."""

import random
import time
from statistics import median

from benchmarks.measure import Row
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import Workload
from reconciler.planner.previews.scale_down import preview
from tests import builders as b

PODS = 5_000
TARGET_MS = 200


def cloneset_snapshot(pods):
    """Halfway through an update, spread over zones, with a tenth unschedulable and a volume for each pod."""
    chance = random.Random(1)
    nodes = [b.node(f"node-{n}", labels={"zone": f"zone-{n % 3}"}) for n in range(max(pods // 10, 1))]
    owner = b.clone_set(
        replicas=pods, updateStrategy={"partition": "50%"}, status={"updateRevision": "web-r2"}
    )
    owner["spec"]["template"]["spec"]["topologySpreadConstraints"] = [{"topologyKey": "zone"}]
    members = [
        b.member(
            owner,
            f"{n:05}",
            node=chance.choice(nodes)["metadata"]["name"] if chance.random() > 0.1 else None,
            age=chance.randrange(3600, 30 * b.DAY),
            labels={"controller-revision-hash": f"web-r{n % 2 + 1}"},
        )
        for n in range(pods)
    ]
    return b.snapshot(owner, nodes, members)


def run(bench):
    pods = bench.sized(PODS)
    loaded = cloneset_snapshot(pods)
    for strategy in ("controller", "keep-healthy"):
        times = []
        for _ in range(3 * bench.repeats):
            # A new Snapshot each time, so that building its indexes counts too.
            snapshot = Snapshot(loaded.objects, loaded.coverage)
            start = time.perf_counter()
            result = preview(snapshot, snapshot.all(Workload)[0], pods // 2, strategy, b.NOW)
            times.append(1000 * (time.perf_counter() - start))
            assert len(result.deleted_claims) == pods - pods // 2
        yield Row(
            f"Preview halving a CloneSet of {pods:,} pods, {strategy}",
            f"{median(times):.0f} ms",
            f"under {TARGET_MS} ms",
            median(times) < TARGET_MS,
        )
