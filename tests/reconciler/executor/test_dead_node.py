"""What stops the replacement of a fenced node's replicas, between its steps and within one."""

import pytest

from reconciler.steps import ReleaseReplica
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, name_of, uid_of
from tests.lab.standins.kubelet import renew_lease
from tests.reconciler.executor import scenes, setups, states
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose

pytestmark = pytest.mark.real

KEEP = {"metadata": {"annotations": {"fleetkeeper.io/keep": "true"}}}


def intact(lab, claim):
    now = lab.refresh(claim)
    return now is not None and uid_of(now) == uid_of(claim) and not is_deleted(now)


def fence_with(lab, namespace, connection, change, *, when):
    """Makes the change as soon as `when(entry)` holds. The replica has two PVCs."""
    database = m.statefulset(namespace, "db", storage_class="local", claim_templates=("data", "logs"))
    node, claims, volumes = setups.replicas_on_dead_node(lab, namespace, database)
    changes = [change]

    def interfere(progress, entry):
        if changes and entry and when(entry):
            changes.pop()(lab, node, claims[1], volumes[1])

    plan = propose(connection, fix(node, "dead-node", "fence"))
    progress = apply(connection, plan, journal=MemoryJournal(after_save=interfere), hurry=5)
    assert (changes, lab.destroyed_volumes) == ([], [])
    return progress, claims


def once_fenced(entry):
    return entry.action == "step-ended" and "out of service" in entry.summary


def revive(lab, node, claim, volume):
    lab.revive_node(name_of(node))


def use(lab, node, claim, volume):
    lab.create(m.pod(claim["metadata"]["namespace"], "rescue", claims=[name_of(claim)]))


CHANGES = {
    "is back": revive,
    "renewing its Lease": lambda lab, node, claim, volume: renew_lease(lab, node),
    "no longer out of service": lambda lab, node, claim, volume: lab.patch(node, {"spec": {"taints": None}}),
    "logs-db-0 is marked to be kept": lambda lab, node, claim, volume: lab.patch(claim, KEEP),
    "is marked to be kept": lambda lab, node, claim, volume: lab.patch(volume, KEEP),
    "no longer retained": lambda lab, node, claim, volume: lab.patch(
        volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}
    ),
    "rescue now uses": use,
}


@pytest.mark.parametrize("reason", CHANGES)
def test_a_change_after_the_fence_leaves_all_of_the_replicas_pvcs(lab, namespace, connection, reason):
    progress, claims = fence_with(lab, namespace, connection, CHANGES[reason], when=once_fenced)
    assert (progress.state, reason in progress.message) == ("failed", True), progress.message
    assert [intact(lab, claim) for claim in claims] == [True, True]


def test_a_node_that_returns_between_two_pvcs_leaves_no_replica_with_half_of_its_data(
    lab, namespace, connection
):
    def first_deletion(entry):
        return entry.action == "call" and entry.call.method == "DELETE" and not entry.call.dry_run

    _, claims = fence_with(lab, namespace, connection, revive, when=first_deletion)
    assert [intact(lab, claim) for claim in claims] == [False, False]


@pytest.mark.slow
@pytest.mark.parametrize("writes", range(4, 12))
def test_cancelled_after_any_write_each_replica_has_all_of_its_pvcs_or_none(
    lab, namespace, connection, writes
):
    scene = scenes.fence_and_replace(lab, namespace, connection)
    plan = propose(connection, scene.request)

    def cancel_in_time(progress, entry):
        calls = sum(each.action == "call" for each in journal.entries)
        if calls >= writes or "Ready" in progress.message:
            journal.cancel()

    journal = MemoryJournal(after_save=cancel_in_time)
    progress = apply(connection, plan, journal=journal, hurry=5)
    lab.settle()

    assert progress.state == "cancelled" or scene.achieved(), progress.message
    left = {uid_of(claim) for claim in lab.list("PersistentVolumeClaim", namespace) if not is_deleted(claim)}
    for step in (step for step in plan.steps if isinstance(step, ReleaseReplica)):
        assert len({claim.uid in left for claim in step.claims}) == 1
        gone = step.claims[0].uid not in left
        assert gone == any(
            step.claims[0].name in line and "been deleted" in line for line in progress.left
        ) or (progress.state == "succeeded")
    assert lab.destroyed_volumes == []


def test_a_pod_that_the_set_made_after_the_fence_is_replaced_too(lab, namespace, connection):
    def collect_the_pod(lab, node, claim, volume):
        [pod] = lab.list("Pod", namespace)
        lab.delete(pod, grace=0)
        lab.wait(pod, lambda now: uid_of(now) != uid_of(pod))

    progress, claims = fence_with(lab, namespace, connection, collect_the_pod, when=once_fenced)
    assert progress.state == "succeeded", progress.message
    assert not any(intact(lab, claim) for claim in claims)


def test_a_clone_sets_spare_on_the_dead_node_does_not_strand_the_replacement(lab, namespace, connection):
    web = m.cloneset(namespace, "web", storage_class="local")
    node, [claim], _ = setups.replicas_on_dead_node(lab, namespace, web)
    labels = claim["metadata"]["labels"] | {"apps.kruise.io/cloneset-instance-id": "spare"}
    spare = lab.bound_claim(
        namespace, "data-web-spare", node=name_of(node), labels=labels, owner=lab.refresh(web)
    )

    setups.carry_out(connection, fix(node, "dead-node", "fence"))

    assert states.running_elsewhere(lab, namespace, node) == 1
    assert states.in_quarantine(lab, lab.volume_of(spare))


def test_a_proposal_outlasts_the_eviction_of_the_nodes_pods(lab, namespace, connection):
    request = scenes.fence_and_replace(lab, namespace, connection).request
    early = propose(connection, request)
    for pod in lab.list("Pod", namespace):
        lab.delete(pod)
    lab.settle()
    assert sum(isinstance(step, ReleaseReplica) for step in early.steps) == 3
    assert propose(connection, request).digest == early.digest
