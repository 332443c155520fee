"""A cluster made of manifests, for tests of the gate and the API that need no control plane.

The planner and every service are the real ones. Only the reads and the executor are stood in for.
"""

import contextlib
import json
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from fleet.models import Cluster, Finding, Plan
from fleet.services.admin import clusters
from fleet.services.approvals import decisions
from fleet.services.core import connections
from fleet.services.inventory import saved_volumes
from fleet.services.loop import applying, keeping, reading, reconcile
from fleet.services.plans import drafts, named_restores, proposals
from fleet.services.reports import checks
from reconciler.executor.progress import Entry, StepProgress
from reconciler.model.decode import decode_object
from reconciler.model.manifest import Originals
from reconciler.model.packing import mirror_of
from reconciler.model.storage import RETENTION_ANNOTATION
from tests import builders as b

NO_WAITS = {"confirm_seconds": 0}


class Stage:
    def __init__(self, cluster):
        self.cluster = cluster
        self.manifests = []
        self.unread = ()
        self.live_reads = 0
        self.renewed_leases = set()
        self.executor = succeed
        self.executed = []

    def holds(self, *manifests):
        """Make this all that the cluster holds beside one good node, and read it."""
        self.manifests = [b.node(), *manifests]
        self.read()

    def read(self):
        assert reconcile.reconcile(self.cluster.pk)
        self.cluster.refresh_from_db()
        assert not self.cluster.error

    def set_policy(self, **policy):
        clusters.update(None, self.cluster, policy=policy)

    def has_seen_findings_for(self, seconds):
        Finding.objects.update(seen_since=F("seen_since") - timedelta(seconds=seconds))

    def finding(self, name="scratch", rule=None):
        found = Finding.objects.filter(cluster=self.cluster, name=name)
        return (found.filter(rule=rule) if rule else found).get()

    def propose(self, actor, name="scratch", remedy="quarantine"):
        return proposals.propose_fix(actor, self.finding(name), remedy, reuse=False)

    def approved(self, actor, name="scratch", remedy="quarantine"):
        plan = self.propose(actor, name, remedy)
        return decisions.approve(actor, plan, plan.digest, plan.confirmation)

    def run(self, plan):
        """Give the plan one turn on a worker."""
        applying.run(plan.pk)
        return Plan.objects.get(pk=plan.pk)

    def snapshot(self):
        return b.snapshot(self.manifests, unread=self.unread)

    def _read(self, cluster, _connection):
        now = timezone.now()
        return reading.prepare(cluster, mirror_of(self.snapshot()), now, now)

    def _read_for(self, *_, **__):
        self.live_reads += 1
        return self.snapshot()

    def _read_concerned(self, *_):
        originals = Originals()
        for manifest in b.flatten(self.manifests):
            originals.keep(decode_object(manifest), json.dumps(manifest).encode())
        return self._read_for(), originals

    def _advance(self, _connection, plan, _policy, progress, journal, unlisted, lists):
        self.executed.append(int(journal.plan_id))
        return self.executor(plan, progress, journal)


class _NoConnection(contextlib.nullcontext):
    bytes_read = 0

    def __enter__(self):
        return self


@pytest.fixture
def stage(cluster, monkeypatch):
    return set_stage(cluster, monkeypatch)


def set_stage(cluster, monkeypatch):
    Cluster.objects.filter(pk=cluster.pk).update(identity="identity-of-prod", policy_overrides=NO_WAITS)
    cluster.refresh_from_db()
    staged = Stage(cluster)
    monkeypatch.setattr(connections, "connect", lambda _cluster: _NoConnection())
    monkeypatch.setattr(connections.live, "cluster_identity", lambda _connection: "identity-of-prod")
    # A reconcile only logs a crash of its upkeep, which would pass for "nothing was proposed".
    monkeypatch.setattr(reconcile.logger, "exception", lambda message, **_: pytest.fail(message))
    monkeypatch.setattr(keeping, "after_read", lambda *_: None)
    monkeypatch.setattr(saved_volumes, "after_read", lambda *_: None)
    monkeypatch.setattr(reading, "read", staged._read)
    monkeypatch.setattr(drafts, "read_for", staged._read_for)
    monkeypatch.setattr(named_restores, "read_snapshot", lambda *_, **__: staged.snapshot())
    monkeypatch.setattr(checks, "read_concerned", staged._read_concerned)
    monkeypatch.setattr(applying, "advance", staged._advance)
    monkeypatch.setattr(
        decisions, "lease_is_renewed", lambda _connection, name: name in staged.renewed_leases
    )
    return staged


def write_and_wait(plan, progress, journal):
    """An executor that writes once, then waits until it is asked to stop."""
    if not progress.steps:
        progress.steps = [StepProgress() for _ in plan.steps]
        progress.steps[0] = StepProgress(state="done", wrote=True)
        journal.save(progress, Entry("step-ended", "Took the first step.", plan.steps[0].target))
    if stop := journal.stop_requested():
        progress.state, progress.message = "cancelled", stop.reason
    progress.state = progress.ending or progress.state
    progress.wait_seconds = 60
    return progress


def succeed(plan, progress, journal):
    write_and_wait(plan, progress, journal).state = "succeeded"
    for record in progress.steps:
        record.wrote = True
    return progress


def fail(plan, progress, journal):
    write_and_wait(plan, progress, journal).state = "failed"
    progress.message = "The step was refused."
    return progress


def orphans(count, **rest):
    return [b.stored(f"scratch-{index}", **rest) for index in range(count)]


def deletable(count):
    return [b.left_by_a_run(f"scratch-{index}") for index in range(count)]


def in_use(count):
    names = [f"used-{index}" for index in range(count)]
    return [b.pod("user", claims=names), *map(b.stored, names)]


def dead_node(name="dead", namespace="shop"):
    """A node that is not Ready, with a pod stuck on it."""
    return [b.node(name, ready=False), b.pod(f"on-{name}", node=name, deleted=b.DAY, namespace=namespace)]


def lost_volume(name="lost", node="gone"):
    """An unbound local volume whose node no longer exists."""
    return b.volume(name=name, on=node)


def quarantined(name="old", *, at=None, namespace="shop"):
    claim = b.claim(name, namespace=namespace)
    note = {
        "version": 1,
        "plan": "1",
        "retainedAt": (at or timezone.now()).isoformat(),
        "formerPolicy": "Delete",
        "claimUid": claim["metadata"]["uid"],
        "claim": {"metadata": {"name": name, "namespace": namespace}, "spec": claim["spec"]},
    }
    return b.volume(
        claim, policy="Retain", phase="Released", annotations={RETENTION_ANNOTATION: json.dumps(note)}
    )


def proven(cluster, claim, **rest):
    """The PV of a deleted PVC, with a note that holds the proofs which a standing purge needs."""
    return b.retained(claim, note={"installation": cluster.policy.installation, "lastState": "seen"}, **rest)
