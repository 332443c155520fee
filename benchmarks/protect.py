"""Protecting 5,000 PVs with the product's own processes: the pace, a plan meanwhile, and later writes."""

import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import manifests
from benchmarks.measure import Row
from benchmarks.seed import WRITERS
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.product import add_cluster, start_product
from tests.lab.waiting import eventually

FULL_VOLUMES = 5000


def run(bench):
    count = bench.sized(FULL_VOLUMES)
    # No controller runs, so every write that the server logs is Fleetkeeper's.
    with start_lab(controllers=(), stand_ins=False, nodes=0) as lab, start_product() as product:
        seed(lab, count)
        admin, user = product.admin, lab.user()
        add_cluster(admin, "lab", user.kubeconfig, interval_seconds=10, min_age_seconds=86400)
        eventually(lambda: admin.get("clusters/lab/")["last_read_at"], 600, interval=1)

        def protected():
            return admin.get("clusters/lab/protection/")["covers"]["protected"]["volumes"]

        alone, started = plan_seconds(admin, "before"), time.monotonic()
        admin.patch("clusters/lab/", {"policy": {"protect": [{"namespaces": ["team-*"]}]}})
        eventually(protected, 600, interval=0.5)
        beside, left = plan_seconds(admin, "during"), count - protected()
        eventually(lambda: protected() == count, 3600, interval=1)
        seconds = time.monotonic() - started

        written = len(user.writes())
        for _ in range(3):
            last = admin.get("clusters/lab/")["last_read_at"]
            eventually(lambda last=last: admin.get("clusters/lab/")["last_read_at"] != last, 600, interval=1)
        later = len(user.writes()) - written
    rate = count / seconds
    yield Row(
        f"Protecting {count:,} PVs",
        f"{seconds:.0f} s, {rate:.1f} a second",
        "at most 20 a second",
        rate <= 20,
    )
    yield Row(
        "A plan meanwhile, from proposal to end",
        f"{beside:.1f} s, against {alone:.1f} s alone; {left:,} PVs were still to go",
        "ends before protection does",
        left > 0,
    )
    yield Row("The next three reads", f"{later} writes", "none", later == 0)


def seed(lab, count):
    def stored(number):
        lab.create(manifests.volume(lab.create(manifests.claim(f"team-{number % 50}", f"data-{number}"))))

    for name in ("plans", *(f"team-{number}" for number in range(50))):
        lab.add_namespace(name)
    for name in ("before", "during"):
        lab.create(m.cloneset("plans", name, 0, claim_templates=(), status={"observedGeneration": 1}))
    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(stored, range(count)))


def plan_seconds(admin, name):
    [workload], started = admin.rows("workloads/", q=name), time.monotonic()
    ended = admin.wait_for_end(admin.approve(admin.post(f"workloads/{workload['id']}/hold/")))
    assert ended["state"] == "succeeded", ended
    return time.monotonic() - started
