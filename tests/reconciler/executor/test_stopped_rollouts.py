"""A rollout that stops says where things stand, and what to do next."""

import pytest

from reconciler.planner.plan import Refusal
from reconciler.planner.request import Scale
from tests.lab.objects import name_of, phase_of
from tests.lab.scenes import change_template
from tests.reconciler.executor import setups
from tests.reconciler.executor.harness import MemoryJournal, apply, propose, ref_of
from tests.reconciler.executor.test_scale_and_rollout import held_update, is_eviction

pytestmark = pytest.mark.real

LINGERS = "example.com/lingers"


def test_it_counts_the_pods_names_the_one_that_is_down_and_advises_only_waiting(lab, namespace, connection):
    cloneset, _, _, plan = held_update(lab, namespace, connection, 4, maxUnavailable=1)
    second = [step for step in plan.steps if hasattr(step, "pods")][1].pods[0].pod
    slow = next(pod for pod in lab.pods_of(cloneset) if name_of(pod) == second.name)
    journal = MemoryJournal()

    def cancel_at_the_second(_, entry):
        # No sooner, as a pod with a finalizer gets no plan.
        if entry and entry.action == "checked":
            lab.patch(slow, {"metadata": {"finalizers": [LINGERS]}})
        if is_eviction(entry) and not entry.call.dry_run and f"/{second.name}/" in entry.call.path:
            journal.cancel()

    # The first replacement is the controller's last move, or it would make a pod beside the slow one.
    def stop_the_controller(_, entry):
        if is_eviction(entry) and entry.call.dry_run and f"/{second.name}/" in entry.call.path:
            lab.keep_off(cloneset, "cloneset")

    journal.before_save, journal.after_save = stop_the_controller, cancel_at_the_second
    progress = apply(connection, plan, journal=journal)

    state, down, finish, revert = progress.left[:4]
    assert state.endswith("has 1 updated pod and 2 on an old revision, and is still paused.")
    assert down.startswith("Down at 20") and down.endswith(f" UTC: {second.name} (terminating).")
    assert finish == "To finish, wait until every pod is back, then plan it again."
    assert revert.startswith("To revert, put the former pod template back")
    with pytest.raises(Refusal) as refused:
        propose(connection, plan.request)
    assert refused.value.reasons[1:] == (
        f"Still terminating: {second.name}. Wait for the replacements, which take the same PVCs.",
    )
    lab.patch(slow, {"metadata": {"finalizers": None}})


def stuck_rollout(lab, namespace):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 5, updateStrategy={"maxUnavailable": 1})
    change_template(lab, cloneset, image="app.invalid/broken:1")
    lab.wait(cloneset, lambda now: now["status"]["updatedReplicas"] == 1)
    lab.settle()
    return cloneset


def released_in(lab, namespace):
    ours = [
        v for v in lab.list("PersistentVolume") if v["spec"].get("claimRef", {}).get("namespace") == namespace
    ]
    return sum(phase_of(volume) == "Released" for volume in ours)


def test_a_scale_down_of_a_stuck_rollout_counts_every_pv_in_quarantine(lab, namespace, connection):
    cloneset = stuck_rollout(lab, namespace)

    progress = apply(connection, propose(connection, Scale(ref_of(cloneset), 3, "keep-healthy")))
    lab.settle()

    released = released_in(lab, namespace)
    assert released >= 2
    assert f"In quarantine: {released} PVs" in " ".join(progress.left)
