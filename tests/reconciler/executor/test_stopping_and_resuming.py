"""What changes while a plan is halfway, and what a stop leaves.

Where a test must choose what the CloneSet controller does next, it keeps it off and plays its part.
"""

import pytest

from reconciler.executor.run import abandon
from reconciler.planner.request import HoldUpdates, LiftHold, Scale
from reconciler.steps import AwaitScale, SetReplicas
from tests.lab import manifests as m
from tests.lab.objects import claims_of, is_deleted, labels_of, name_of
from tests.lab.proxy import ALWAYS, after, before
from tests.lab.runs import deletable
from tests.lab.scenes import change_template
from tests.lab.standins.cloneset_spec import REVISION
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.midway import (
    apply_up_to_the_controller,
    catch_up,
    half_updated,
    left_on_retain,
    remove,
    step_of,
)

pytestmark = pytest.mark.real

LIFT_RETAIN = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}


def test_a_retain_that_someone_lifted_stops_a_scale_down(lab, namespace, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = setups.retain_only(connection, plan)
    lab.patch(lab.get("PersistentVolume", "", plan.steps[0].target.name), LIFT_RETAIN)

    progress = apply(connection, plan, journal=journal)

    assert (progress.state, lab.refresh(cloneset)["spec"]["replicas"]) == ("failed", 2)
    assert "no longer retained" in progress.message


def test_a_retain_that_someone_lifted_stops_an_eviction_that_would_delete_the_claim(
    lab, namespace, connection
):
    scratch = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": m.claim_spec()}}}
    cloneset, _, volumes = setups.running_cloneset(
        lab, namespace, 1, pod={"volumes": [scratch]}, updateStrategy={"paused": True}
    )
    change_template(lab, cloneset)
    plan = propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))

    def lift_each_retain(progress, entry):
        if entry and entry.action == "step-ended":
            lab.patch(next(each for each in volumes if name_of(each) == entry.target.name), LIFT_RETAIN)

    progress = apply(connection, plan, journal=MemoryJournal(after_save=lift_each_retain))

    assert (progress.state, lab.destroyed_volumes) == ("failed", [])
    assert "would go with its pod" in progress.message


def test_it_does_not_fight_whatever_undoes_its_write(lab, namespace, proxy, connection):
    claim, volume = setups.orphan(lab, namespace)
    plan = propose(connection, fix(claim, "orphan-claim", "quarantine"))
    undone = proxy.on(
        "PATCH", "/persistentvolumes/", after(lambda: lab.patch(volume, LIFT_RETAIN)), times=ALWAYS
    )

    progress = apply(connection, plan)

    assert (progress.state, undone.hits, is_deleted(lab.refresh(claim))) == ("failed", 3, False)
    assert "keeps undoing" in progress.message


@pytest.mark.parametrize("rescue", ["marked to be kept", "waiting to bind"])
def test_a_volume_rescued_after_its_claim_went_is_not_let_go(lab, namespace, proxy, connection, rescue):
    claim, volume = deletable(lab, namespace)
    plan = propose(connection, fix(claim, "orphan-claim", "delete"))
    rescues = {
        "marked to be kept": lambda: lab.patch(
            volume, {"metadata": {"labels": {"fleetkeeper.io/keep": "true"}}}
        ),
        "waiting to bind": lambda: lab.create(m.claim(namespace, "rescue", volumeName=name_of(volume))),
    }
    proxy.on("DELETE", "/persistentvolumeclaims/", before(rescues[rescue]))

    progress = apply(connection, plan)

    assert (progress.state, rescue in progress.message) == ("failed", True)
    assert progress.left[0] == f"{ref_of(claim)} has been deleted."
    assert states.in_quarantine(lab, volume)


def test_a_scale_down_is_not_halted_where_that_would_recreate_unretained_pods(lab, namespace, connection):
    cloneset = half_updated(lab, namespace, 6)
    plan = propose(connection, Scale(ref_of(cloneset), 2))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    late, _ = setups.orphan(lab, namespace)
    owner = {key: cloneset[key] for key in ("apiVersion", "kind")} | {
        "name": "web",
        "uid": ref_of(cloneset).uid,
    }
    lab.patch(late, {"metadata": {"ownerReferences": [owner]}})
    # Three old pods of four is one more than the partition keeps.
    for ref in step_of(plan, SetReplicas).pods_to_delete:
        pod = lab.get("Pod", namespace, ref.name)
        if labels_of(pod)[REVISION] == cloneset["status"]["updateRevision"]:
            remove(lab, pod)
    journal.cancel()

    progress = apply(connection, plan, journal=journal)

    spec = lab.refresh(cloneset)["spec"]
    assert (progress.state, spec["replicas"], len(spec["scaleStrategy"].get("podsToDelete", []))) == (
        "cancelled",
        2,
        4,
    )
    assert "keeps scaling down to 2 replicas" in progress.left[0]


def test_a_halt_goes_up_to_the_live_count_also_above_the_former_size(lab, namespace, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 3)
    lab.keep_off(cloneset, "cloneset")
    lab.patch(cloneset, {"spec": {"replicas": 2}})
    catch_up(lab, cloneset)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    journal.cancel()

    apply(connection, plan, journal=journal)

    spec = lab.refresh(cloneset)["spec"]
    assert (spec["replicas"], spec["scaleStrategy"].get("podsToDelete", [])) == (3, [])


def test_a_halt_leaves_the_names_that_someone_else_listed(lab, namespace, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 3)
    theirs = name_of(lab.pods_of(cloneset)[0])
    lab.keep_off(cloneset, "cloneset")
    catch_up(lab, lab.patch(cloneset, {"spec": {"scaleStrategy": {"podsToDelete": [theirs]}}}))
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    journal.cancel()

    apply(connection, plan, journal=journal)

    spec = lab.refresh(cloneset)["spec"]
    assert (spec["replicas"], spec["scaleStrategy"]["podsToDelete"]) == (3, [theirs])


@pytest.mark.parametrize(("replicas", "still_named"), [(4, 0), (2, 2)])
def test_a_size_that_someone_else_set_stands_and_the_names_go_if_it_has_room_for_them(
    lab, namespace, connection, replicas, still_named
):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 3)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    lab.patch(cloneset, {"spec": {"replicas": replicas}})

    progress = apply(connection, plan, journal=journal)

    spec = lab.refresh(cloneset)["spec"]
    assert (spec["replicas"], len(spec["scaleStrategy"].get("podsToDelete", []))) == (replicas, still_named)
    assert progress.state == "failed"
    assert "may be set to 1" not in " ".join(progress.left)
    assert ("named in podsToDelete" in progress.left[0]) == bool(still_named)


def test_an_evicted_pod_does_not_count_for_the_one_that_was_named(lab, namespace, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 3)
    plan = propose(connection, Scale(ref_of(cloneset), 2))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    [named] = step_of(plan, SetReplicas).pods_to_delete
    remove(lab, next(pod for pod in lab.pods_of(cloneset) if name_of(pod) != named.name))
    catch_up(lab, cloneset)

    progress = apply(connection, plan, journal=journal, until=lambda now: "yet to go" in now.message)

    assert (progress.state, progress.message) == ("applying", f"{named} has yet to go.")


def test_a_scale_down_is_done_once_its_pods_and_claims_go_whoever_removed_them(lab, namespace, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    wait = step_of(plan, AwaitScale)
    for ref in (*wait.removed_pods, *wait.deleted_claims):
        remove(lab, lab.get(ref.kind, namespace, ref.name))
    catch_up(lab, cloneset)

    progress = apply(connection, plan, journal=journal)

    assert (progress.state, left_on_retain(lab, plan, progress)) == ("succeeded", [])
    assert [each.matches for each in progress.comparisons] == [True, True]


def test_a_claim_that_outlives_its_prediction_is_offered_for_tidying(lab, namespace, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    [named] = step_of(plan, AwaitScale).removed_pods
    lab.patch(cloneset, {"spec": {"scaleStrategy": {"podsToDelete": None}}})
    remove(lab, next(pod for pod in lab.pods_of(cloneset) if name_of(pod) != named.name))
    catch_up(lab, cloneset)

    progress = apply(connection, plan, journal=journal)

    assert (progress.state, progress.comparisons[0].matches) == ("succeeded", False)
    spared = lab.volume_of(lab.get("PersistentVolumeClaim", namespace, f"data-{named.name}"))
    assert left_on_retain(lab, plan, progress) == [ref_of(spared)]


def test_a_cancelled_lift_holds_the_set_again(lab, namespace, connection):
    cloneset, _, volumes = setups.running_cloneset(lab, namespace, 2)
    setups.carry_out(connection, HoldUpdates(ref_of(cloneset)))
    change_template(lab, cloneset)
    plan = propose(connection, LiftHold(ref_of(cloneset)))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    assert not states.paused(lab, cloneset)
    assert "may be unpaused" in abandon(plan, journal.progress, "Out of reach.").left[-1]
    journal.cancel()

    assert apply(connection, plan, journal=journal).state == "cancelled"
    assert states.paused(lab, cloneset)
    assert {states.policy_of(lab, volume) for volume in volumes} == {"Retain"}


def test_a_detach_does_not_wait_while_another_pod_blocks_the_set(lab, namespace, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2)
    lab.keep_off(cloneset, "cloneset")
    first, second = (lab.finish_pod(pod, "Failed") for pod in lab.pods_of(cloneset))
    plans = [propose(connection, fix(pod, "stuck-pod", "detach-claims")) for pod in (first, second)]

    progress = apply(connection, plans[0])

    assert progress.state == "succeeded"
    assert f"{ref_of(second)} blocks the set too" in progress.steps[-1].note
    journal = MemoryJournal()
    apply(connection, plans[1], journal=journal, until=lambda now: "not made a replacement" in now.message)
    lab.hand_back(cloneset)
    assert apply(connection, plans[1], journal=journal).state == "succeeded"
    assert not any(is_deleted(lab.get("PersistentVolumeClaim", namespace, n)) for n in claims_of(first))
