"""The whole product on a real API server: whose clock it goes by, and what it says that a plan did."""

import sys
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Finding, Plan, QuarantinedVolume
from fleet.services.admin import clusters
from fleet.services.approvals import decisions
from fleet.services.core import connections
from fleet.services.core.errors import Refused
from fleet.services.loop import applying, reconcile
from fleet.services.plans import proposals
from fleet.services.reports import previews
from reconciler.executor import run as executor
from reconciler.executor.handlers import nodes
from reconciler.model.decode import decode_object
from tests.fleet.cli.running import run_json
from tests.lab import manifests as m
from tests.lab.objects import name_of, phase_of, uid_of
from tests.lab.runs import deletable
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups
from tests.reconciler.executor.harness import fix

AHEAD = timedelta(hours=2)
GIB = 1024**3


@pytest.fixture
def cluster(db, lab):
    policy = {"min_age_seconds": 0, "stuck_after_seconds": 0, "confirm_seconds": 0, "breaker_nodes": 1000}
    return clusters.register_inline(None, "lab", lab.kubeconfig.read_text(), allow_writes=True, policy=policy)


def read(cluster):
    assert reconcile.reconcile(cluster.pk)
    cluster.refresh_from_db()


def carry_out(approver, cluster, request):
    read(cluster)
    plan = proposals.propose(approver, cluster, request)
    decisions.approve(approver, plan, plan.digest, plan.confirmation)
    eventually(lambda: applying.run(plan.pk) or Plan.objects.get(pk=plan.pk).finished)
    plan = Plan.objects.get(pk=plan.pk)
    assert plan.state == "succeeded", plan.message
    return plan


@pytest.fixture
def fast_clock(monkeypatch):
    """Ours alone: the API server keeps the true time."""

    class Ahead(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + AHEAD

    for name, module in list(sys.modules.items()):
        ours = name.startswith(("fleet.", "reconciler.")) or module is timezone
        if ours and getattr(module, "datetime", None) is datetime and ".now(" in _source(module):
            monkeypatch.setattr(module, "datetime", Ahead)
    assert timezone.now() - datetime.now(UTC) > AHEAD / 2


def _source(module):
    return module.__loader__.get_source(module.__name__)


def test_with_our_clock_ahead_a_new_claim_is_no_orphan(lab, namespace, cluster, approver, fast_clock):
    claim, _ = setups.orphan(lab, namespace)
    clusters.update(None, cluster, policy={"min_age_seconds": 3600})
    read(cluster)

    assert run_json("scan", "--kubeconfig", lab.kubeconfig, "-n", namespace)["findings"] == []
    assert not Finding.objects.filter(namespace=namespace).exists()
    assert not previews.explain_claim(cluster, namespace, "scratch").orphan
    with pytest.raises(Refused):
        proposals.propose(approver, cluster, fix(claim, "orphan-claim", "quarantine"))


def test_with_our_clock_ahead_notes_and_leases_go_by_the_servers(
    lab, namespace, cluster, approver, fast_clock
):
    claim, volume = setups.orphan(lab, namespace)
    node = name_of(lab.add_node())
    with connections.connect(cluster) as connection:
        assert nodes.lease_is_renewed(connection, node)

    carry_out(approver, cluster, fix(claim, "orphan-claim", "quarantine"))
    read(cluster)

    retained_at = decode_object(lab.refresh(volume)).retention.retained_at
    assert abs(retained_at - datetime.now(UTC)) < AHEAD / 4
    assert abs(QuarantinedVolume.objects.get(uid=uid_of(volume)).quarantined_at - timezone.now()) < AHEAD / 4


def test_a_fence_is_credited_with_a_claim_only_once_that_is_seen_to_go(
    lab, namespace, cluster, approver, signed_in, monkeypatch
):
    monkeypatch.setattr(nodes, "LEASE_WATCH_SECONDS", 0)
    monkeypatch.setattr(executor, "EFFECTS_AWAITED_FOR", timedelta())
    node = name_of(lab.add_node())
    pod = lab.wait_ready(lab.create(m.pod(namespace, "app", node=node)))
    slow = lab.wait_ready(lab.create(m.pod(namespace, "slow", node=node, finalizers=["example.com/slow"])))
    claim, volume = setups.orphan(lab, namespace, owner=slow)
    lab.kill_node(node)
    lab.delete(pod)
    setups.await_deadline(lab, pod)

    plan = carry_out(approver, cluster, fix(pod, "stuck-pod", "fence"))

    [event] = [each for each in lab.list("Event", namespace) if each["reason"] == "PlanSucceeded"]
    ended = AuditEntry.objects.get(action="plan.succeeded")
    page = signed_in(approver).get(f"/plans/{plan.pk}/").content.decode()
    for text in (plan.message, ended.summary, event["message"], page):
        assert "1 PVC not seen to go" in text
    assert "confirmed in the cluster" not in page
    read(cluster)
    assert Plan.objects.get(pk=plan.pk).quarantined_bytes == 0

    lab.delete(slow, grace=0)
    lab.patch(slow, {"metadata": {"finalizers": None}})
    lab.wait(volume, lambda now: phase_of(now) == "Released")
    lab.wait_gone(pod)
    read(cluster)
    read(cluster)

    plan.refresh_from_db()
    assert (lab.refresh(claim), plan.message, plan.quarantined_bytes) == (None, plan.summary, GIB)
    assert name_of(claim) in AuditEntry.objects.filter(action="plan.observed").latest("pk").summary


def test_a_volume_counts_as_freed_only_once_its_provisioner_has_removed_it(
    lab, namespace, cluster, approver, monkeypatch
):
    monkeypatch.setattr(executor, "EFFECTS_AWAITED_FOR", timedelta())
    claim, volume = deletable(lab, namespace)
    lab.keep_off(volume, "provisioner")

    plan = carry_out(approver, cluster, fix(claim, "orphan-claim", "delete"))
    assert (plan.freed_bytes, "1 PV not seen to go" in plan.message) == (0, True)

    lab.hand_back(volume)
    lab.wait_gone(volume)
    read(cluster)
    assert Plan.objects.get().freed_bytes == GIB
