"""What the benchmarks of quarantines share: `fleetkeeper up` behind a proxy that counts its bytes."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs

from benchmarks import manifests
from benchmarks.seed import WRITERS, seeded_lab
from tests.lab.control_plane import controller_manager
from tests.lab.product import add_cluster, start_product
from tests.lab.proxy import Exchange, FaultProxy
from tests.lab.waiting import eventually

CONTROLLERS = ("garbagecollector", "persistentvolume-binder", "pvc-protection", "pv-protection")
NO_LIMITS = dict.fromkeys(("breaker_claims", "max_objects_per_hour", "max_bytes_per_hour"), 2**60)
LONG = 1800


class _Counting(Exchange):
    def setup(self):
        super().setup()
        write = self.wfile.write
        self.wfile.write = lambda data: self.server.sizes.append(len(data)) or write(data)


class Site:
    def __init__(self, product, proxy):
        self.admin, self._proxy = product.admin, proxy
        self._database = product.home / "fleetkeeper.sqlite3"

    def query(self, sql, *values):
        with contextlib.closing(sqlite3.connect(self._database, timeout=60)) as database:
            return database.execute(sql, values).fetchall()

    def wait_until_idle(self):
        """No plan is left, and the read that follows the last has been stored."""
        plans = "SELECT 1 FROM fleet_plan WHERE state IN ('approved', 'applying')"
        reads = """SELECT 1 FROM fleet_cluster WHERE lease_token != '' OR last_read_at IS NULL
            OR read_requested OR last_read_at < (SELECT max(finished_at) FROM fleet_plan)"""
        eventually(lambda: not self.query(plans) and not self.query(reads), LONG, interval=0.5)

    def used(self):
        """Bytes and requests since it was last asked, once all is idle."""
        self.wait_until_idle()
        figures = sum(self._proxy.sizes), len(self._proxy.requests)
        self._proxy.sizes.clear()
        self._proxy.requests.clear()
        return figures

    def lists_of(self, path):
        """Return how often the collection has been listed. A page of one object only asks for a version."""
        queries = (
            parse_qs(r.path.partition("?")[2]) for r in self._proxy.requests if r.path.startswith(path)
        )
        return sum(query.get("limit", ["1"]) != ["1"] and "continue" not in query for query in queries)

    def findings(self, namespaces):
        sql = "SELECT id FROM fleet_finding WHERE resolved_at IS NULL AND namespace LIKE ? ORDER BY namespace"
        return [pk for (pk,) in self.query(sql, namespaces)]

    def quarantine(self, findings):
        fixes = [{"finding": pk, "remedy": "quarantine"} for pk in findings]
        plans = _plans(self.admin.post("plans/bulk/", {"fixes": fixes}))
        approvals = [{"plan": plan["id"], "digest": plan["digest"]} for plan in plans]
        _plans(self.admin.post("plans/bulk-approve/", {"approvals": approvals}))


def _plans(reply):
    assert all(each["plan"] for each in reply["results"]), reply["results"][0]
    return [each["plan"] for each in reply["results"]]


@contextlib.contextmanager
def site(pods, leftovers, etcd_flags=(), **policy):
    """`leftovers` gives the number of unused PVCs in each further namespace. One more has been quarantined,
    which shows that the controllers have caught up."""
    with contextlib.ExitStack() as stack:
        lab = stack.enter_context(seeded_lab(pods, etcd_flags))
        places = leftovers | {"first": 1}
        for name in places:
            lab.add_namespace(name)
        claims = (
            manifests.claim(name, f"{name}-{n}") for name, count in places.items() for n in range(count)
        )
        with ThreadPoolExecutor(WRITERS) as pool:
            list(pool.map(lambda claim: lab.create(manifests.volume(lab.create(claim))), claims))
        stack.enter_context(controller_manager(lab, CONTROLLERS))
        proxy = stack.enter_context(FaultProxy(lab))
        proxy.RequestHandlerClass, proxy.sizes = _Counting, []
        running = Site(stack.enter_context(start_product()), proxy)
        add_cluster(running.admin, "bench", proxy.kubeconfig, **NO_LIMITS, **policy)
        eventually(lambda: running.used() and running.findings("first"), LONG)
        running.quarantine(running.findings("first"))
        running.used()
        yield running
        states = running.query("SELECT DISTINCT state, message FROM fleet_plan WHERE state != 'succeeded'")
        assert not states, states[:3]
