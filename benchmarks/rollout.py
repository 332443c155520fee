"""`keep-claims` on a CloneSet of 50 pods and on one of 500, through the executor alone."""

import time
from datetime import UTC, datetime

from benchmarks.measure import Row
from reconciler.executor.progress import Progress
from reconciler.executor.run import advance
from reconciler.sources.kubeconfig import from_file
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.scenes import change_template
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import EAGER, fix, propose


class NoJournal:
    plan_id = "1"

    def save(self, *_):
        pass

    def stop_requested(self):
        return None


def measure(pods):
    """Bytes, and seconds of CPU. The stand-ins run in other threads, whose time is not counted."""
    with start_lab() as lab, from_file(lab.kubeconfig, None) as connection:
        lab.add_namespace("shop")
        cloneset = lab.create(m.cloneset("shop", "web", pods, updateStrategy={"paused": True}))
        eventually(
            lambda: lab.refresh(cloneset).get("status", {}).get("readyReplicas") == pods, 900, interval=1
        )
        change_template(lab, cloneset)
        plan, progress = propose(connection, fix(cloneset, "rollout-risk", "keep-claims")), Progress()
        size, cpu, began = connection.bytes_read, time.thread_time(), datetime.now(UTC)
        while advance(connection, plan, EAGER, progress, NoJournal()).state == "applying":
            # Beat looks once a second.
            time.sleep(max(progress.wait_seconds, 1))
        assert progress.state == "succeeded", progress.message
        return connection.bytes_read - size, time.thread_time() - cpu, (datetime.now(UTC) - began).seconds


def run(bench):
    pods = bench.sized(50)
    (small, little, short), (large, much, long) = measure(pods), measure(10 * pods)
    work = f"`keep-claims` on {pods} and {10 * pods} pods"
    ratio = large / small
    yield Row(
        work, f"{small / 1e6:.1f} and {large / 1e6:.0f} MB, {ratio:.1f} times", "at most 12", ratio <= 12
    )
    ratio = much / little
    measured = f"{little:.2f} and {much:.2f} s, {ratio:.1f} times, in {short} and {long} s"
    yield Row("… its CPU", measured, "at most 12", ratio <= 12)
