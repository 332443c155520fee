"""A read that reuses the last one's results must store and do exactly what a read from nothing does.

Each step changes some objects, perhaps the policy or the database, and lets time pass. The cluster is then
read twice from the same state of the database: by a worker with no memory, and by one that has it.
"""

import random
from datetime import timedelta
from unittest import mock

import pytest
from django.db import connection, transaction

from fleet.models import Cluster, Finding, TrackedVolume
from fleet.services.core import connections
from fleet.services.inventory import guards, read_cache, row_cache, saved_volumes
from fleet.services.loop import keeping, reading, reconcile, upkeep
from reconciler.executor.pacing import Outcome
from reconciler.sources import watch
from tests import builders as b
from tests.fleet.memory_cluster import MemoryCluster
from tests.fleet.staged_reads import Clock

LAPSES = (0, 30, 200, 400, 2000, 8 * b.DAY)
POLICIES = {
    "min_age_seconds": (0, 600, 3600),
    "stuck_after_seconds": (60, 300),
    "owner_labels": (["team"], ["owner"]),
    "excluded_namespaces": ([], [], ["billing"]),
    "protect": ([], [{"namespaces": ["shop"]}], [{"namespaces": ["*"], "selector": "team=red"}]),
}
# Random by design, or a measure of the read itself.
UNCOMPARED = {"stamps", "next_read_at", "read_seconds"}


class World:
    """A small cluster in which each object has a few variants, and may be absent."""

    def __init__(self, seed, clock):
        self.random, self.clock, self.server = random.Random(seed), clock, MemoryCluster()
        self.present, self.makers = {}, []
        self.makers += [lambda name=name: self.node(name) for name in ("node-1", "node-2")]
        for namespace, build, name, suffixes in (
            ("shop", b.stateful_set, "db", "01"),
            ("shop", b.clone_set, "web", "ab"),
            ("billing", b.stateful_set, "books", "0"),
        ):
            self.add_set(namespace, build, name, suffixes)
        self.makers.append(lambda: b.workload("Deployment", "api", claims=self.pick([], ["data-db-1"])))
        for make in self.makers:
            self.put(make())

    def add_set(self, namespace, build, name, suffixes):
        owner = build(name, namespace=namespace)
        self.makers.append(lambda: b.manifest("v1", "Namespace", namespace, namespace="", **self.marks()))
        self.makers.append(lambda: self.workload(build, name, namespace))
        for suffix in suffixes:
            self.makers += [
                lambda make=make, suffix=suffix: make(owner, suffix)
                for make in (self.pod, self.pod, self.claim, self.volume)
            ]

    def pick(self, *choices):
        return self.random.choice(choices)

    @property
    def just_now(self):
        """As the builders count: in seconds before their fixed time."""
        return (b.NOW - self.clock.now).total_seconds()

    def marks(self):
        labels = self.pick({}, {"team": "red"}, {"team": "blue", "owner": "ann"})
        return {"labels": labels, "deleted": self.just_now if self.random.random() < 0.1 else None}

    def node(self, name):
        ready = self.pick(True, True, False)
        return b.node(name, ready=ready, fenced=not ready and self.pick(True, False), since=self.just_now)

    def workload(self, build, name, namespace):
        status = self.pick({}, {}, {"updateRevision": f"{name}-r2", "updatedReplicas": 0})
        return build(name, namespace=namespace, replicas=self.pick(0, 1, 2, 2), status=status, **self.marks())

    def pod(self, owner, suffix):
        variant = self.pick({}, {}, {"node": None}, {"node": "node-2"}, {"phase": "Failed"}, {"claims": []})
        deleted = self.pick(None, None, self.just_now)
        return b.member(owner, suffix, age=self.just_now, deleted=deleted, **variant)[0]

    def claim(self, owner, suffix):
        return b.member_claims(owner, suffix, age=self.pick(b.DAY, self.just_now), **self.marks())[0]

    def volume(self, owner, suffix):
        claim = b.member_claims(owner, suffix)[0]
        return self.pick(
            b.volume(claim),
            b.volume(claim, on="node-2"),
            b.volume(claim, policy="Retain", phase=self.pick("Bound", "Released")),
            b.retained(claim, released=self.pick(True, False), since=self.just_now),
        )

    def put(self, manifest):
        self.present[manifest["metadata"]["uid"]] = self.server.put(manifest)

    def change_an_object(self):
        manifest = self.pick(*self.makers)()
        if self.random.random() > 0.25:
            self.put(manifest)
        elif gone := self.present.pop(manifest["metadata"]["uid"], None):
            self.server.delete(gone)

    def change_the_database(self, cluster):
        cluster.refresh_from_db()
        match self.pick("policy", "policy", "writes", "installation", "findings", "volumes"):
            case "policy":
                name = self.pick(*POLICIES)
                cluster.policy_overrides[name] = self.pick(*POLICIES[name])
            case "writes":
                cluster.allow_writes = not cluster.allow_writes
            case "installation":
                cluster.installation = self.pick("first", "second")
            case "findings":
                Finding.objects.update(dismissed=self.pick(True, False))
            case "volumes":
                TrackedVolume.objects.filter(cover="pending").update(cover="protected")
                row_cache.changed(cluster, TrackedVolume)
        cluster.save()


@pytest.fixture
def attempts(monkeypatch):
    """Collects what a read would write to the cluster, save from it or propose, and does none of that."""
    seen = []

    def write(_, wanted, prepare):
        seen.append(sorted(map(repr, wanted)))
        return Outcome()

    monkeypatch.setattr(keeping._Turn, "write", write)
    monkeypatch.setattr(upkeep, "_propose", lambda _, batch, now: seen.append(batch))
    monkeypatch.setattr(saved_volumes, "_save", lambda _, volumes, replies: seen.append(volumes))
    monkeypatch.setattr(guards, "check_if_due", lambda _: None)
    return seen


def everything_stored():
    with connection.cursor() as cursor:
        tables = {}
        for table in connection.introspection.django_table_names():
            found = cursor.execute(f'SELECT * FROM "{table}"').fetchall()
            names = [column[0] for column in cursor.description]
            tables[table] = [
                {n: v for n, v in zip(names, row, strict=True) if n not in UNCOMPARED} for row in found
            ]
    return tables


def compare_reads(seed, steps, cluster, attempts, monkeypatch, caplog):
    world = World(seed, clock := Clock(monkeypatch))
    monkeypatch.setattr(connections, "connect", lambda _: world.server)
    monkeypatch.setattr(watch, "QUIET_SECONDS", 0)
    monkeypatch.setattr(reading, "LIST_EVERY", timedelta(days=10_000))
    monkeypatch.setattr(reading.random, "uniform", lambda least, most: least)
    monkeypatch.setattr(read_cache, "_entries", {})

    def read():
        attempts.clear()
        assert reconcile.reconcile(cluster.pk) and not Cluster.objects.get().error
        return everything_stored() | {"attempts": list(attempts)}

    def read_from_nothing():
        with mock.patch.multiple(read_cache, _entries={}, MOST_OBJECTS=0):
            return read()

    for step in range(steps):
        for _ in range(world.pick(0, 1, 1, 3)):
            world.change_an_object()
        if world.random.random() < 0.2:
            world.change_the_database(cluster)
        if world.random.random() < 0.1:
            # Another worker has a turn, and sees something that this one never does.
            read_from_nothing()
            world.change_an_object()
        clock.skip(world.pick(*LAPSES))
        with transaction.atomic():
            full = read_from_nothing()
            transaction.set_rollback(True)
        for name, stored in read().items():
            assert stored == full[name], f"{name} differs at step {step} of seed {seed}"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_an_incremental_read_equals_a_full_one(cluster, attempts, monkeypatch, caplog):
    compare_reads(0, 15, cluster, attempts, monkeypatch, caplog)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 11))
def test_so_it_does_in_longer_histories(seed, cluster, attempts, monkeypatch, caplog):
    compare_reads(seed, 60, cluster, attempts, monkeypatch, caplog)
