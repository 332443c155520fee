"""`keep-claims` through the executor alone: at the default maxUnavailable, and at one pod a batch."""

import contextlib
import time
from datetime import UTC, datetime

from benchmarks.measure import Row
from reconciler.executor.progress import Progress
from reconciler.executor.run import advance
from reconciler.sources.known_lists import FEWEST_WATCHED, KnownLists
from reconciler.sources.kubeconfig import from_file
from reconciler.steps import ReplacePods
from tests.lab import manifests as m
from tests.lab.control_plane import REPORTING_PROGRESS, start_lab
from tests.lab.scenes import change_template
from tests.lab.waiting import eventually
from tests.reconciler.executor.harness import EAGER, fix, propose

# A partition stops a rollout of one pod a batch after this many. A whole one would take an hour.
BATCHES = 11


class NoJournal:
    """Notes how many bytes had been read as each batch of evictions ended."""

    plan_id = "1"

    def __init__(self, connection, plan):
        self._connection = connection
        self._batches = {step.describe() for step in plan.steps if isinstance(step, ReplacePods)}
        self.read_by_batch = []

    def save(self, _progress, entry=None, _steps=None):
        if entry and entry.action == "step-ended" and entry.summary.startswith(tuple(self._batches)):
            self.read_by_batch.append(self._connection.bytes_read)

    def stop_requested(self):
        return None


@contextlib.contextmanager
def planned(pods, **strategy):
    with start_lab(etcd_flags=REPORTING_PROGRESS) as lab, from_file(lab.kubeconfig, None) as connection:
        lab.add_namespace("shop")
        cloneset = lab.create(m.cloneset("shop", "web", pods, updateStrategy={"paused": True, **strategy}))
        eventually(
            lambda: lab.refresh(cloneset).get("status", {}).get("readyReplicas") == pods, 900, interval=1
        )
        change_template(lab, cloneset)
        yield connection, propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))


def carry_out(connection, plan):
    progress, journal, lists = Progress(), NoJournal(connection, plan), KnownLists()
    while advance(connection, plan, EAGER, progress, journal, lists=lists).state == "applying":
        # Beat looks once a second.
        time.sleep(max(progress.wait_seconds, 1))
    assert progress.state == "succeeded", progress.message
    return journal.read_by_batch


def measure(pods):
    """Return bytes, seconds of CPU and seconds. The stand-ins' threads are not counted."""
    with planned(pods) as (connection, plan):
        size, cpu, began = connection.bytes_read, time.thread_time(), datetime.now(UTC)
        carry_out(connection, plan)
        return connection.bytes_read - size, time.thread_time() - cpu, (datetime.now(UTC) - began).seconds


def bytes_for_each_batch(pods):
    with planned(pods, maxUnavailable=1, partition=pods - BATCHES) as (connection, plan):
        first, *_, last = carry_out(connection, plan)
        return (last - first) / (BATCHES - 1)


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
    few, many = FEWEST_WATCHED + BATCHES, FEWEST_WATCHED + BATCHES + bench.sized(400)
    small, large = bytes_for_each_batch(few), bytes_for_each_batch(many)
    yield Row(
        f"… at one pod a batch, the traffic of a batch in sets of {few} and {many} pods",
        f"{small / 1e3:.0f} and {large / 1e3:.0f} KB, {large / small:.2f} times",
        "at most 1.25, so linear in all",
        large <= 1.25 * small,
    )
