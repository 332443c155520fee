"""Scale-downs and rollouts from plan to end."""

import pytest

from reconciler.planner.plan import Refusal
from reconciler.planner.request import HoldUpdates, Scale
from tests.lab import manifests as m
from tests.lab.objects import is_deleted, is_ready, labels_of, name_of, uid_of
from tests.lab.scenes import change_template, half_unschedulable_cloneset
from tests.lab.standins.cloneset_spec import REVISION
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import Crash, MemoryJournal, apply, fix, propose, ref_of

pytestmark = pytest.mark.real


def held_update(lab, namespace, connection, replicas, **strategy):
    cloneset, claims, volumes = setups.running_cloneset(
        lab, namespace, replicas, storage_class="local", updateStrategy=strategy
    )
    setups.carry_out(connection, HoldUpdates(ref_of(cloneset)))
    cloneset = change_template(lab, cloneset)
    return cloneset, claims, volumes, propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))


def updated(lab, cloneset):
    return sum(
        labels_of(pod)[REVISION] == cloneset["status"]["updateRevision"] for pod in lab.pods_of(cloneset)
    )


def evictions(proxy):
    return [call for call in proxy.user.writes() if call.resource == "pods/eviction"]


def intact(lab, claims):
    now = [lab.refresh(claim) for claim in claims]
    return all(
        each and uid_of(each) == uid_of(claim) and not is_deleted(each)
        for each, claim in zip(now, claims, strict=True)
    )


def is_eviction(entry):
    return entry and entry.call and entry.call.path.endswith("/eviction") and entry.call.status == 201


def test_keep_claims_keeps_every_claim_though_the_worker_dies_after_each_eviction(
    lab, namespace, proxy, connection
):
    cloneset, claims, volumes, plan = held_update(
        lab, namespace, connection, 5, maxUnavailable=2, partition=1
    )
    crashes = []

    def die_before_saving(progress, entry):
        if is_eviction(entry) and not entry.call.dry_run:
            crashes.append(entry)
            raise Crash

    progress = apply(connection, plan, journal=MemoryJournal(before_save=die_before_saving))

    assert progress.state == "succeeded", progress.message
    assert len(crashes) == len(evictions(proxy)) == updated(lab, cloneset) == 4
    assert intact(lab, claims)
    assert len(lab.list("PersistentVolumeClaim", namespace)) == 5
    # The plan leaves the pod under the partition alone, so only the next read protects its PV.
    fates = [(states.protected(lab, volume), states.as_before(lab, volume)) for volume in volumes]
    assert sorted(fates) == [(False, True), *[(True, False)] * 4]


def test_keep_claims_waits_on_a_disruption_budget(lab, namespace, connection):
    cloneset, claims, _, plan = held_update(lab, namespace, connection, 3)
    budget = lab.create(m.disruption_budget(namespace, "web", minAvailable=3))
    lab.wait(budget, lambda now: now["status"].get("currentHealthy") == 3)
    journal = MemoryJournal()

    waiting = apply(connection, plan, journal=journal, until=lambda now: "disruption budget" in now.message)
    assert (waiting.state, waiting.wait_seconds > 0, updated(lab, cloneset)) == ("applying", True, 0)

    lab.patch(budget, {"spec": {"minAvailable": 2}})
    assert apply(connection, plan, journal=journal).state == "succeeded"
    assert (updated(lab, cloneset), intact(lab, claims)) == (3, True)


def test_a_rollout_cancelled_midway_stays_paused_and_loses_no_volume(lab, namespace, connection):
    cloneset, claims, _, plan = held_update(lab, namespace, connection, 3)
    journal = MemoryJournal()
    journal.after_save = lambda _, entry: is_eviction(entry) and not entry.call.dry_run and journal.cancel()

    progress = apply(connection, plan, journal=journal)
    lab.wait(cloneset, lambda now: now["status"]["updatedReadyReplicas"] == 1)
    lab.settle()

    assert (progress.state, states.paused(lab, cloneset), updated(lab, cloneset)) == ("cancelled", True, 1)
    assert (intact(lab, claims), lab.destroyed_volumes) == (True, [])


def test_a_scale_down_cancelled_once_its_patch_is_sent_loses_no_volume(lab, namespace, connection):
    cloneset, claims, volumes = setups.running_cloneset(lab, namespace, 4)
    plan, journal = propose(connection, Scale(ref_of(cloneset), 1)), MemoryJournal()

    def cancel(_, entry):
        if entry and entry.call and "/clonesets/" in entry.call.path and not entry.call.dry_run:
            journal.cancel()

    journal.after_save = cancel
    progress = apply(connection, plan, journal=journal)
    lab.wait_ready(cloneset)
    lab.settle()

    assert progress.state in ("cancelled", "succeeded")
    assert lab.destroyed_volumes == []
    for claim, volume in zip(claims, volumes, strict=True):
        assert intact(lab, [claim]) or states.policy_of(lab, volume) == "Retain"


def test_keep_healthy_takes_the_approved_pods_where_the_controller_would_stall(lab, namespace, connection):
    cloneset = half_unschedulable_cloneset(lab, namespace)
    running = {uid_of(pod) for pod in lab.pods_of(cloneset) if is_ready(pod)}
    lost_in_staging = lab.destroyed_volumes
    with pytest.raises(Refusal, match=r"stops at 13 pods.*Use the keep-healthy strategy"):
        propose(connection, Scale(ref_of(cloneset), 10))

    progress = apply(connection, propose(connection, Scale(ref_of(cloneset), 10, "keep-healthy")))

    assert progress.state == "succeeded", progress.message
    assert set(map(uid_of, lab.pods_of(cloneset))) == running
    assert [(len(each.observed), each.matches) for each in progress.comparisons] == [(10, True), (10, True)]
    assert lab.destroyed_volumes == lost_in_staging


def test_the_volumes_of_pods_that_the_rollout_then_recreates_end_in_quarantine(lab, namespace, connection):
    cloneset, claims, volumes = setups.running_cloneset(
        lab, namespace, 4, updateStrategy={"partition": "50%"}
    )
    change_template(lab, cloneset, image="app.invalid/broken:1")
    lab.wait(cloneset, lambda now: now["status"]["updatedReplicas"] >= 1 and now["status"]["replicas"] == 4)
    lab.patch(cloneset, {"spec": {"updateStrategy": {"maxUnavailable": 2}}})
    lab.wait(cloneset, lambda now: (now["status"]["updatedReplicas"], now["status"]["replicas"]) == (2, 4))
    lab.settle()
    lost = lab.destroyed_volumes

    progress = apply(connection, propose(connection, Scale(ref_of(cloneset), 2, "keep-healthy")))
    lab.settle()

    assert progress.state == "succeeded", progress.message
    assert len(progress.comparisons[0].observed) == 3
    assert lab.destroyed_volumes == lost
    former = [
        (claim, volume) for claim, volume in zip(claims, volumes, strict=True) if name_of(volume) not in lost
    ]
    assert sorted(intact(lab, [claim]) for claim, _ in former) == [False, True]
    assert all(intact(lab, [claim]) or states.policy_of(lab, volume) == "Retain" for claim, volume in former)


def test_a_stateful_set_that_deletes_its_claims_leaves_the_volumes_in_quarantine(lab, namespace, connection):
    policy = {"whenScaled": "Delete", "whenDeleted": "Retain"}
    db = lab.wait_ready(
        lab.create(m.statefulset(namespace, "db", 3, persistentVolumeClaimRetentionPolicy=policy))
    )
    volumes = [lab.volume_of(claim) for claim in lab.list("PersistentVolumeClaim", namespace)]

    progress = apply(connection, propose(connection, Scale(ref_of(db), 1)))

    assert progress.state == "succeeded", progress.message
    assert [(each.predicted, each.matches) for each in progress.comparisons] == [
        (["db-1", "db-2"], True),
        (["data-db-1", "data-db-2"], True),
    ]
    assert [states.policy_of(lab, volume) for volume in volumes] == ["Delete", "Retain", "Retain"]
    assert lab.destroyed_volumes == []


def test_a_deployment_may_choose_any_pod_and_its_ephemeral_volume_survives(lab, namespace, connection):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": m.claim_spec()}}}
    api = lab.wait_ready(lab.create(m.deployment(namespace, "api", 3, pod={"volumes": [scratch]})))
    volumes = [lab.volume_of(claim) for claim in lab.list("PersistentVolumeClaim", namespace)]

    progress = apply(connection, propose(connection, Scale(ref_of(api), 2)))
    lab.settle()

    assert progress.state == "succeeded", progress.message
    assert [each.matches for each in progress.comparisons] == [True, True]
    assert sorted(states.policy_of(lab, volume) for volume in volumes) == ["Delete", "Delete", "Retain"]
    assert lab.destroyed_volumes == []


def test_a_resumed_update_whose_pods_do_not_come_up_fails_with_the_set_held(lab, namespace, connection):
    strategy = {"type": "InPlaceIfPossible", "maxUnavailable": 2}
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2, updateStrategy=strategy)
    setups.carry_out(connection, HoldUpdates(ref_of(cloneset)))
    change_template(lab, cloneset, image="app.invalid/broken:1")
    plan = propose(connection, fix(cloneset, "rollout-risk", "resume"))
    journal = MemoryJournal(after_save=lambda *_: lab.settle())

    waiting = apply(connection, plan, journal=journal, until=lambda now: "not ready" in now.message)

    assert (waiting.state, states.paused(lab, cloneset)) == ("applying", True)
    assert apply(connection, plan, journal=journal, hurry=1000).state == "failed"
    assert states.paused(lab, cloneset)
