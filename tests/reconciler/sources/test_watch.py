"""Catching up by watch, on the real API server. Nothing else runs in it, so it changes only as told."""

import random
import threading

import msgspec
import pytest

from reconciler.model import packing
from reconciler.model.policy import Policy
from reconciler.sources import kubeconfig, watch
from reconciler.sources.errors import Rejected
from reconciler.sources.live import read_snapshot
from tests.lab import manifests as m
from tests.lab.control_plane import start_lab
from tests.lab.proxy import ALWAYS, FaultProxy, after, before, fail, gone
from tests.lab.waiting import eventually

POLICY = Policy()
BUILDERS = [m.pod, m.claim, m.cloneset, m.deployment, m.podgroup]
BUILDERS += [lambda _, name: m.node(name), lambda _, name: m.volume(name)]


@pytest.fixture(scope="module")
def still(own_servers):
    with start_lab(controllers=(), stand_ins=False, nodes=0) as lab:
        for name in ("one", "two"):
            lab.add_namespace(name)
        # A kind with no objects is listed and not watched.
        for build in BUILDERS:
            lab.create(build("one", "lasting"))
        yield lab


@pytest.fixture(autouse=True)
def watch_small_kinds_too(monkeypatch):
    monkeypatch.setattr(watch, "MOST_LISTED", 0)


@pytest.fixture
def proxy(still):
    with FaultProxy(still) as running:
        yield running


@pytest.fixture
def connection(proxy):
    with kubeconfig.from_file(proxy.kubeconfig, None) as opened:
        yield opened


def stored_and_loaded(mirror):
    objects = {}
    for kind, items in mirror.objects.items():
        for _, shard in packing.split(kind, items):
            blob = packing.pack(msgspec.json.encode(shard))
            objects.setdefault(kind, []).extend(packing.unpack_objects(kind, blob))
    return objects, msgspec.json.decode(msgspec.json.encode(mirror.cursors), type=dict[str, packing.Cursor])


def caught_up(connection, mirror):
    """Again if need be: on a loaded machine a watch may close before its events arrive."""
    fresh = read_snapshot(connection, POLICY)
    mirrors = [mirror]

    def equal():
        mirrors.append(watch.catch_up(connection, POLICY, *stored_and_loaded(mirrors[-1])))
        assert mirrors[-1].snapshot.by_uid == fresh.by_uid
        assert len(mirrors[-1].snapshot.objects) == len(fresh.objects)
        assert mirrors[-1].snapshot.coverage == fresh.coverage
        return True

    eventually(equal, timeout=30)
    return mirrors[1:]


def expired(mirror, key):
    """The server's history of a custom kind starts later, so it answers 410 inside a 200 stream."""
    mirror.cursors[key] = msgspec.structs.replace(mirror.cursors[key], resource_version="1")


def churn(lab, chance, living, count):
    for _ in range(count):
        # Names are few, so that an object is often made again under the name of one that was deleted.
        manifest = chance.choice(BUILDERS)(chance.choice(["one", "two"]), f"churn-{chance.randrange(4)}")
        path = lab.path_of(manifest)
        if path not in living:
            living[path] = lab.create(manifest)
        elif chance.random() < 0.5:
            lab.patch(living[path], {"metadata": {"labels": {"turn": str(chance.randrange(10**6))}}})
        else:
            lab.patch(living[path], {"metadata": {"finalizers": None}})
            lab.delete(living.pop(path), grace=0)


@pytest.fixture(scope="module")
def living():
    return {}


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (2, 3, 4))])
def test_a_snapshot_caught_up_by_watch_equals_a_fresh_list(still, proxy, connection, living, seed):
    chance = random.Random(seed)
    mirror = watch.list_all(connection, POLICY)
    busy = ["pods", "persistentvolumeclaims", "nodes", "deployments.apps"]
    for _ in range(6):
        churn(still, chance, living, 40)
        too_old = chance.choice(["clonesets.apps.kruise.io", "podgroups.scheduling.volcano.sh"])
        refused, *undisturbed = chance.sample(busy, len(busy))
        expired(mirror, too_old)
        rule = proxy.on("GET", f"/{refused.split('.')[0]}\\?watch=true", gone())
        first, *_ = mirrors = caught_up(connection, mirror)
        assert rule.hits == 1 and refused not in first.watched
        assert any(too_old not in each.watched for each in mirrors)
        assert first.watched >= set(undisturbed)
        mirror = mirrors[-1]


def test_the_kinds_are_watched_at_the_same_time_and_only_empty_ones_are_listed(proxy, connection):
    mirror = watch.list_all(connection, POLICY)
    occupied = len(BUILDERS) + 1  # The namespaces too.
    together = threading.Barrier(occupied, timeout=60)
    proxy.on("GET", "watch=true", before(together.wait), times=ALWAYS)
    proxy.requests.clear()
    caught = watch.catch_up(connection, POLICY, mirror.objects, mirror.cursors)
    assert caught.watched == {key for key, objects in mirror.objects.items() if objects}
    lists = [request for request in proxy.requests if "limit=500" in request.path]
    assert len(lists) == len(mirror.cursors) - occupied


def test_a_small_kind_is_listed_and_its_unchanged_objects_stay_the_same_instances(connection, monkeypatch):
    monkeypatch.setattr(watch, "MOST_LISTED", 1000)
    mirror = watch.list_all(connection, POLICY)
    caught = watch.catch_up(connection, POLICY, mirror.objects, mirror.cursors)
    assert "pods" in caught.watched and "namespaces" not in caught.watched
    assert set(map(id, caught.objects["namespaces"])) == set(map(id, mirror.objects["namespaces"]))


def test_a_pod_that_came_and_went_between_reads_is_reported(still, connection):
    mirror = watch.list_all(connection, POLICY)
    still.delete(still.create(m.pod("one", "brief", claims=["scratch"])), grace=0)
    later = still.create(m.pod("one", "later"))
    mirrors = caught_up(connection, mirror)
    assert [pod.name for each in mirrors for pod in each.departed] == ["brief"]
    assert later["metadata"]["uid"] in mirrors[-1].snapshot.by_uid


def test_so_is_a_deleted_pv_as_it_was_at_the_end(still, connection):
    volume = still.create(m.volume("saved-in-time"))
    mirror = watch.list_all(connection, POLICY)
    # No controller runs here to take its finalizer off.
    still.patch(
        volume, {"metadata": {"finalizers": None}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}}
    )
    still.delete(volume)
    assert [gone.policy for each in caught_up(connection, mirror) for gone in each.departed] == ["Retain"]


def test_a_kind_that_never_falls_silent_is_followed_past_its_backlog(still, proxy, connection, monkeypatch):
    mirror = watch.list_all(connection, POLICY)
    backlog = [still.create(m.pod("one", f"backlog-{number}")) for number in range(3)]
    # A list's version is that of the whole store, so only a later event of the kind reaches it.
    still.create(m.claim("one", "after-the-backlog"))
    goal = proxy.on("GET", r"/pods\?limit=1\b", after(lambda: still.create(m.pod("one", "after-the-goal"))))

    def one_event(exchange):
        reply = exchange.forward()
        exchange.reply(200, reply.getheaders(), reply.readline())
        exchange.upstream.close()

    monkeypatch.setattr(watch, "QUIET_SECONDS", 600)
    rule = proxy.on("GET", r"/pods\?watch=true", one_event, times=ALWAYS)
    pods = {"pods": mirror.cursors["pods"]}
    caught = watch.catch_up(connection, POLICY, mirror.objects, pods)
    assert all(pod["metadata"]["uid"] in caught.snapshot.by_uid for pod in backlog)
    assert caught.watched == {"pods"} and goal.hits == 1 and rule.hits > len(backlog)


def test_a_stream_that_is_never_closed_is_left(still, proxy, connection, monkeypatch):
    mirror = watch.list_all(connection, POLICY)
    made = still.create(m.pod("one", "endless"))

    def without_limit(exchange):
        exchange.path = exchange.path.replace("&timeoutSeconds=1", "")
        exchange.relay()

    monkeypatch.setattr(watch, "LONGEST_WATCH_SECONDS", 0)
    rule = proxy.on("GET", r"/pods\?watch=true.*&timeoutSeconds=1", without_limit)
    caught = watch.catch_up(connection, POLICY, mirror.objects, {"pods": mirror.cursors["pods"]})
    assert rule.hits and caught.watched == {"pods"} and made["metadata"]["uid"] in caught.snapshot.by_uid


@pytest.mark.parametrize(
    "body", [b'{"type": "ADDED", "obj', b"<html>\n", b'{"type": "ADDED", "object": 1}\n']
)
def test_a_broken_stream_gives_way_to_a_list(still, proxy, connection, body):
    mirror = watch.list_all(connection, POLICY)
    made = still.create(m.pod("one", f"after-{len(body)}"))
    proxy.on("GET", r"/pods\?watch=true", lambda exchange: exchange.reply(200, [], body))
    caught = watch.catch_up(connection, POLICY, mirror.objects, {"pods": mirror.cursors["pods"]})
    assert not caught.watched and made["metadata"]["uid"] in caught.snapshot.by_uid


def test_a_kind_that_becomes_forbidden_is_unread_and_is_listed_when_it_returns(still, proxy, connection):
    made = still.create(m.pod("one", "hidden"))
    mirror = watch.list_all(connection, POLICY)
    proxy.on("GET", "/pods", fail(403), times=ALWAYS)
    blind = watch.catch_up(connection, POLICY, mirror.objects, mirror.cursors)
    assert [gap.kind for gap in blind.snapshot.coverage.unread] == ["pods"]
    assert "pods" not in blind.cursors and made["metadata"]["uid"] not in blind.snapshot.by_uid
    proxy.clear()
    assert "pods" not in caught_up(connection, blind)[0].watched


def test_refused_credentials_end_the_read(proxy, connection):
    mirror = watch.list_all(connection, POLICY)
    proxy.on("GET", "/pods", fail(401), times=ALWAYS)
    with pytest.raises(Rejected, match="401"):
        watch.catch_up(connection, POLICY, mirror.objects, mirror.cursors)
