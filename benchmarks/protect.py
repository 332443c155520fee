"""Protecting 5,000 PVs with the product's own processes: against a bare script, and with a plan."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import manifests
from benchmarks.measure import Row, watch_volumes
from benchmarks.seed import WRITERS
from reconciler.model.storage import RETENTION_ANNOTATION
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.product import add_cluster, start_product
from tests.lab.waiting import eventually

FULL_VOLUMES = 5000
SCRIPT_THREADS = 16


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

        alone = plan_seconds(admin, "before")
        with timing_writes(lab, count) as times:
            started = time.monotonic()
            admin.patch("clusters/lab/", {"policy": {"protect": [{"namespaces": ["team-*"]}]}})
            eventually(lambda: times, 600)
            beside, left = plan_seconds(admin, "during"), count - len(times)
        seconds = times[-1] - started
        eventually(lambda: protected() == count, 600, interval=1)

        written = len(user.writes())
        for _ in range(3):
            last = admin.get("clusters/lab/")["last_read_at"]
            eventually(lambda last=last: admin.get("clusters/lab/")["last_read_at"] != last, 600, interval=1)
        later = len(user.writes()) - written
        product.stop()
        bare = script_seconds(lab, user)
    yield Row(
        f"Protecting {count:,} PVs, from saving the scope",
        f"{seconds:.1f} s, {seconds / bare:.1f} times a bare script's {bare:.1f} s",
        "at most 3 times",
        seconds <= 3 * bare,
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


@contextlib.contextmanager
def timing_writes(lab, count):
    """Yields a list that gains the time of each change to a PV, and waits until there are that many."""

    def observe():
        for chunk in reply.stream(decode_content=True):
            times.extend([time.monotonic()] * chunk.count(b"\n"))
            if len(times) >= count:
                break
        reply.close()

    reply, times = watch_volumes(lab), []
    with ThreadPoolExecutor(1) as pool:
        observing = pool.submit(observe)
        yield times
        observing.result()
    assert len(times) == count


def script_seconds(lab, user):
    """One patch for each PV, as large as Fleetkeeper's, with no read, dry run or record."""

    def patch(volume):
        note = volume["metadata"]["annotations"][RETENTION_ANNOTATION]
        change = {
            "metadata": {"annotations": {RETENTION_ANNOTATION: f"{note} "}},
            "spec": {"persistentVolumeReclaimPolicy": "Retain"},
        }
        user.api.open("PATCH", lab.path_of(volume), change)

    volumes = lab.list("PersistentVolume")
    with timing_writes(lab, len(volumes)), ThreadPoolExecutor(SCRIPT_THREADS) as pool:
        started = time.monotonic()
        list(pool.map(patch, volumes))
        return time.monotonic() - started


def plan_seconds(admin, name):
    [workload], started = admin.rows("workloads/", q=name), time.monotonic()
    ended = admin.wait_for_end(admin.approve(admin.post(f"workloads/{workload['id']}/hold/")))
    assert ended["state"] == "succeeded", ended
    return time.monotonic() - started
