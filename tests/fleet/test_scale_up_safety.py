"""With every wait at its minimum, a volume that is made before its node has registered must be safe."""

from datetime import timedelta

import pytest
from django.db.models import F

from fleet.models import Finding, Plan
from fleet.services.admin import clusters
from fleet.services.approvals import decisions
from fleet.services.core.errors import Refused
from fleet.services.loop import reconcile
from fleet.services.plans import proposals
from tests.lab import manifests as m
from tests.lab.objects import name_of, phase_of, uid_of

LEAST = {"interval_seconds": 1, "min_age_seconds": 0, "stuck_after_seconds": 0, "confirm_seconds": 0}
# Out of the way, so that the wait alone is on trial.
NO_BREAKER = {"breaker_claims": 1000, "breaker_nodes": 1000}
SETS, ROUNDS = 10, 5


@pytest.fixture
def user(lab):
    return lab.user()


@pytest.fixture
def read(db, user):
    kubeconfig = user.kubeconfig.read_text()
    cluster = clusters.register_inline(None, "lab", kubeconfig, allow_writes=True, policy=LEAST | NO_BREAKER)

    def lost_volumes():
        assert reconcile.reconcile(cluster.pk)
        return list(Finding.objects.open().filter(rule="lost-volume").select_related("cluster"))

    return lost_volumes


def scale_up_ahead_of_the_nodes(lab, namespace, sets, ordinal):
    """Each set gains a pod whose claim binds to a new local volume, on a node that is not listed yet."""
    nodes = [f"{namespace}-{name_of(each)}-{ordinal}" for each in sets]
    for each, node in zip(sets, nodes, strict=True):
        reserved = {"namespace": namespace, "name": f"data-{name_of(each)}-{ordinal}"}
        lab.create(m.volume(node, hostname=node, claimRef=reserved))
        lab.patch(each, {"spec": {"replicas": ordinal + 1}})
    for each, node in zip(sets, nodes, strict=True):
        lab.wait(each, lambda now: now["status"].get("replicas") == ordinal + 1)
        lab.wait(lab.get("PersistentVolume", "", node), lambda now: phase_of(now) == "Bound")
    return nodes


def stateful_sets(lab, namespace, count):
    return [
        lab.create(
            m.statefulset(namespace, f"db{n}", 0, storage_class="manual", podManagementPolicy="Parallel")
        )
        for n in range(count)
    ]


def test_fifty_scale_ups_onto_new_nodes_get_no_plan_through(lab, namespace, user, read, approver):
    sets = stateful_sets(lab, namespace, SETS)
    refused = 0
    for ordinal in range(ROUNDS):
        nodes = scale_up_ahead_of_the_nodes(lab, namespace, sets, ordinal)
        read()
        outcomes = proposals.propose_many(approver, [(finding, "release") for finding in read()])
        for outcome in outcomes:
            with pytest.raises(Refused, match="seen for 1 minute without a break"):
                decisions.approve(approver, outcome.plan, outcome.plan.digest, outcome.plan.confirmation)
            refused += 1
        for node in nodes:
            lab.add_node(node)
        assert read() == []

    assert refused == SETS * ROUNDS == 50
    assert not Plan.objects.filter(approved_at__isnull=False).exists()
    assert user.writes() == []
    for each in sets:
        lab.wait_ready(each)


def test_the_same_plan_passes_once_the_node_has_been_missing_for_a_minute(lab, namespace, read, approver):
    [node] = scale_up_ahead_of_the_nodes(lab, namespace, stateful_sets(lab, namespace, 1), 0)
    read()
    Finding.objects.update(seen_since=F("seen_since") - timedelta(seconds=60))
    [finding] = read()
    plan = proposals.propose_fix(approver, finding, "release")
    assert plan.ref.uid == uid_of(lab.get("PersistentVolume", "", node))
    assert decisions.approve(approver, plan, plan.digest).state == Plan.State.APPROVED
