"""Mixed plans, while real worker, beat, Valkey and PostgreSQL processes are killed just after writes.

The seed fixes the order of the plans, and which process dies after which write. SOAK_SEED gives another.
"""

import os
import random
import threading

import psycopg
import pytest

from reconciler.sources.kubeconfig import from_file
from tests.fleet.test_scale_out import HOUR, query, wait_until_idle
from tests.lab.objects import name_of
from tests.lab.product import Product, add_cluster
from tests.lab.proxy import ALWAYS, FaultProxy, after
from tests.lab.runs import deletable
from tests.lab.scenes import change_template
from tests.lab.servers import Postgres, Valkey
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import fix
from tests.reconciler.executor.test_crashes import accepted_writes

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SEED = int(os.environ.get("SOAK_SEED", "1"))
# The plans make more writes than this, so every blow falls.
WRITES = 24
# A plan is given up after four broken turns in a row, so no more than three blows may break one.
VICTIMS = ("worker", "worker", "postgres", "beat", "beat", "valkey", "valkey")


@pytest.fixture
def fleet(own_servers):
    with Postgres() as postgres, Valkey() as valkey:
        database = postgres.create_database()
        with Product({"DATABASE_URL": database, "BROKER_URL": valkey.url()}) as product:
            product.servers, product.database = {"postgres": postgres, "valkey": valkey}, database
            product.cli("migrate")
            web = product.start("web", "--port", product.port, "--workers", 1)
            product.running = {name: product.start(name) for name in ("beat", "worker")}
            product.add_user("ada")
            product.admin = product.client("ada")
            product.wait_until_serving(web)
            yield product


class Blows:
    def __init__(self, fleet, chance):
        self.due = dict(zip(chance.sample(range(WRITES), len(VICTIMS)), VICTIMS, strict=True))
        self._fleet, self._writes, self._lock = fleet, 0, threading.Lock()

    def __call__(self):
        with self._lock:
            victim, self._writes = self.due.pop(self._writes, None), self._writes + 1
            if victim in self._fleet.servers:
                self._fleet.servers[victim].restart()
            elif victim:
                self._fleet.running[victim].stop()
                self._fleet.running[victim] = self._fleet.start(victim)


def test_no_pv_is_lost_no_write_is_repeated_and_the_audit_chain_verifies(lab, namespace, fleet):
    chance, admin = random.Random(SEED), fleet.admin
    cloneset, claims, volumes = setups.running_cloneset(lab, namespace, 3, updateStrategy={"paused": True})
    change_template(lab, cloneset)
    unused = [setups.orphan(lab, namespace, f"unused-{n}") for n in range(5)]
    doomed = [deletable(lab, namespace, f"doomed-{n}") for n in range(2)]
    missed = [setups.orphan(lab, namespace, f"missed-{n}") for n in range(2)]
    with from_file(lab.kubeconfig, None) as connection:
        for claim, _ in missed:
            setups.carry_out(connection, fix(claim, "orphan-claim", "quarantine"))

    with FaultProxy(lab) as proxy:
        add_cluster(admin, "soak", proxy.kubeconfig, interval_seconds=HOUR, breaker_percent=100)
        fixes = [
            ("rollout-risk", "web", "keep-claims"),
            *(("orphan-claim", name_of(claim), "quarantine") for claim, _ in unused),
            *(("orphan-claim", name_of(claim), "delete") for claim, _ in doomed),
        ]
        plans = [
            admin.post("plans/", {"finding": admin.wait_for_finding(*each)["id"], "remedy": each[2]})
            for each in fixes
        ]
        plans += [admin.post(f"quarantine/{row['id']}/restore/", {}) for row in admin.rows("quarantine/")]
        chance.shuffle(plans)
        wait_until_idle(fleet)
        blows = Blows(fleet, chance)
        proxy.on("PATCH|DELETE|POST", "", after(blows), times=ALWAYS)
        approvals = [{"plan": p["id"], "digest": p["digest"], "confirm": p["confirmation"]} for p in plans]
        # No blow may fall on the approvals themselves.
        fleet.running["beat"].stop()
        assert all(
            each["plan"] for each in admin.post("plans/bulk-approve/", {"approvals": approvals})["results"]
        )
        fleet.running["beat"] = fleet.start("beat")

        unfinished = "SELECT id FROM fleet_plan WHERE state IN ('approved', 'applying')"
        eventually(
            lambda: not query(fleet, unfinished), 600, interval=1, ignoring=(psycopg.OperationalError,)
        )
        writes = accepted_writes(proxy.user, 0)

    ends = query(fleet, "SELECT state, message FROM fleet_plan WHERE approved_at IS NOT NULL")
    assert ([state for state, _ in ends], blows.due) == (["succeeded"] * 10, {}), ends
    eventually(lambda: set(lab.destroyed_volumes) == {name_of(volume) for _, volume in doomed})
    assert states.updated(lab, cloneset, claims, volumes)
    assert all(states.in_quarantine(lab, volume) for _, volume in unused)
    assert all(states.as_before(lab, volume) for _, volume in missed)
    assert set(writes.values()) == {1}, writes
    fleet.cli("audit", "verify")
