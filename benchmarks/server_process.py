"""One server's Django, on a database of its own, as the process that `routes` sends its requests to.

It needs Django to be set up, so import it only in a process that `routes.server` has started.
The database holds the world of the tests' walk over every route, grown to the size that is asked for.
Live reads of its cluster are the tests' stand-in, so nothing here opens a connection to a cluster.
"""

import copy
import json
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
from django.core.management import call_command
from django.db import connection, transaction

from benchmarks import database_seed, mixed_cluster
from benchmarks.growth import Cost
from fleet.cli.processes import preload
from fleet.models import Breaker, Cluster, Grant, Role, Route, User, Workload
from tests import builders as b
from tests.fleet.routes import table, test_walk, world

# The lists that take a search, a filter, an order or a page, each of which can have a query plan of its own.
VARIANTS = {
    "overview": [{"owner": "owner-3-0"}],
    "savings": [{"cluster": "cluster-7"}, {"owner": "owner-3-0"}],
    "fleet-protection": [{"label": "env=prod"}],
    "finding-list": [
        *({"sort": order} for order in ("first_seen", "name", "cluster", "rule")),
        *({"q": words} for words in ("data", "data-7f", "nowhere")),
        {"page": 10},
        {"cluster": "cluster-7"},
        {"namespace": "team-3"},
        {"label": "env=prod"},
        {"status": "snoozed"},
        {"leftover": "true", "fixable": "true", "sort": "-bytes"},
    ],
    "audit-list": [
        *({"q": words} for words in ("claim", "claim nowhere", "data-7f")),
        {"page": 10},
        {"cluster": "cluster-7"},
        {"actor": "person-3", "action": "plan.approved"},
    ],
    **{
        name: [{"q": "data-7f"}]
        for name in ("workload-list", "cloneset-list", "claim-list", "plan-list", "quarantine-list")
    },
}
# What a role on one cluster sees is found by other indexes.
ALSO_AS_VIEWER = ("overview", "savings", "finding-list", "audit-list", "quarantine-list", "claim-list")

# By its label, each request with the client that sends it.
_requests = {}


def seed(rows, pods):
    """Fill the database. Return the requests' labels, and the bytes of a finding and of an audit entry."""
    call_command("migrate", verbosity=0)
    patches = pytest.MonkeyPatch()
    test_walk.keep_off_the_network(patches)
    ids = world.build(patches)
    # The stand-in gives every cluster one identity, which would make these two registrations of one.
    Cluster.objects.filter(name=world.STAGING_NAME).update(identity="identity-of-staging")

    # The stored snapshot grows. A live read is narrow, so the stand-in goes on giving the small cluster.
    stage, small = ids.stage, ids.stage.manifests
    stage.manifests = [*small, mixed_cluster.manifests(pods)]
    stage.read()
    stage.manifests = small
    Breaker.objects.update(tripped_at=None)
    sizes = database_seed.add_rows(rows, ids)

    _list_requests(ids, pods)
    preload("fleet.urls")
    return list(_requests), sizes


def _list_requests(ids, pods):
    calls = table.calls(ids)
    missing = {name for name, _ in test_walk.routes()} - {call.route for call in calls}
    assert not missing, f"Add these routes to tests/fleet/routes/table.py: {sorted(missing)}"
    calls += [table.get(name, data=query) for name, queries in VARIANTS.items() for query in queries]
    browser, script = test_walk.clients_for(test_walk.VISITORS["admin"])

    def add(call, note="", client=None):
        query = f"?{urlencode(call.data)}" if call.method == "GET" and call.data else ""
        label = f"{call.method} {call.route}{query}{note}"
        label += " (another body)" * (label in _requests)
        _requests[label] = client or (script if call.takes_token else browser), call

    for call in calls:
        add(call)
    for name in (mixed_cluster.LARGE_CLONE_SET, mixed_cluster.LARGE_STATEFUL_SET):
        large = Workload.objects.get(name=name).pk
        for route in ("workload", "api:workload-preview"):
            add(table.get(route, large, data={"replicas": 1}), f" of {name}")
    changed = {"manifest": json.dumps(b.clone_set(mixed_cluster.LARGE_CLONE_SET, replicas=pods // 20))}
    large = Workload.objects.get(name=mixed_cluster.LARGE_CLONE_SET).pk
    add(table.post("workload-check", large, data=changed, ok=200), f" of {mixed_cluster.LARGE_CLONE_SET}")

    viewer, client = User.objects.create_user("cluster-viewer"), test_walk.Client()
    Grant.objects.create(user=viewer, role=Role.VIEWER, cluster=Cluster.objects.get(name="cluster-7"))
    client.force_login(viewer)
    for route in ALSO_AS_VIEWER:
        add(table.get(route), " as a viewer of one cluster", client)


def send(label):
    """Send one request, undo what it changed, and return what it cost."""
    client, call = _requests[label]
    cookies, queries = copy.deepcopy(client.cookies), []

    def count(execute, sql, *rest):
        queries.append(sql)
        return execute(sql, *rest)

    with transaction.atomic(), connection.execute_wrapper(count):
        started = _cpu_seconds()
        reply = test_walk.request(client, call)
        size = len(reply.getvalue())
        seconds = _cpu_seconds() - started
        transaction.set_rollback(True)
    client.cookies = cookies
    expected, _ = test_walk.verdict(test_walk.VISITORS["admin"], call)
    assert reply.status_code == expected, f"{label} answered {reply.status_code}, not {expected}"
    return Cost(seconds, len(queries), size)


def _cpu_seconds():
    """Return the CPU time of this process, with that of the PostgreSQL process that serves it."""
    if connection.vendor == "sqlite":
        return time.process_time()
    nanoseconds = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat").read_text().split()[0]
    return time.process_time() + int(nanoseconds) / 1e9


def make_idle():
    """Leave a worker nothing to connect to: no cluster or route of this database exists anywhere."""
    Cluster.objects.update(source=Cluster.Source.UPLOAD, encrypted_kubeconfig="", allow_writes=False)
    Route.objects.all().delete()
