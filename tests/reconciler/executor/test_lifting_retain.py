"""What changes between the approval and the write that gives a PV its policy back."""

import pytest
from msgspec.structs import replace

from reconciler.planner.plan import Refusal
from reconciler.planner.request import Restore, Scale
from reconciler.steps import AwaitScale, ReturnPolicy
from tests.lab import manifests as m
from tests.lab.objects import name_of
from tests.lab.proxy import ALWAYS, fail
from tests.reconciler.executor import scenes, setups, states
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.midway import apply_up_to_the_controller, catch_up, remove, step_of

pytestmark = pytest.mark.real


def once_checked(change):
    return MemoryJournal(after_save=lambda _, entry: entry and entry.action == "checked" and change())


def test_a_pv_whose_disk_has_just_got_a_second_pv_is_restored_and_stays_on_retain(lab, namespace, connection):
    claim, volume = setups.orphan(lab, namespace)
    setups.carry_out(connection, fix(claim, "orphan-claim", "quarantine"))
    plan = propose(connection, Restore(ref_of(volume)))
    twin = m.volume(f"{namespace}-twin", csi=volume["spec"]["csi"])

    progress = apply(connection, plan, journal=once_checked(lambda: lab.create(twin)))

    assert (progress.state, states.protected(lab, volume)) == ("succeeded", True)
    assert "another PV names its disk" in progress.steps[-1].note
    lab.delete(lab.refresh(claim))
    lab.wait(volume, lambda now: states.in_quarantine(lab, now))
    assert lab.destroyed_volumes == []


def test_a_restore_that_was_approved_to_leave_the_retain_does(lab, namespace, connection):
    claim, volume = setups.orphan(lab, namespace)
    lab.patch(claim, {"metadata": {"annotations": {"kapp.k14s.io/identity": "v1"}}})
    request = fix(claim, "orphan-claim", "quarantine")
    with pytest.raises(Refusal) as doubted:
        propose(connection, request)
    setups.carry_out(connection, replace(request, override="Unused.", doubts=doubted.value.reasons[1:]))

    setups.carry_out(connection, Restore(ref_of(volume)))

    assert states.protected(lab, volume)


def test_a_scale_down_leaves_the_retain_on_a_disk_that_has_just_got_a_second_pv(lab, namespace, connection):
    plan = propose(connection, scenes.scale_down(lab, namespace, connection).request)
    volume = lab.get("PersistentVolume", "", plan.steps[-1].target.name)
    twin = m.volume(f"{namespace}-twin", csi=volume["spec"]["csi"])
    returns, made = [step for step in plan.steps if isinstance(step, ReturnPolicy)], []

    def make_twin(progress, _):
        if not made and progress.steps and progress.steps[-len(returns) - 1].state == "done":
            made.append(name_of(lab.create(twin)))

    progress = apply(connection, plan, journal=MemoryJournal(after_save=make_twin))

    assert (progress.state, states.protected(lab, volume)) == ("succeeded", True)
    assert states.as_before(lab, lab.get("PersistentVolume", "", returns[0].target.name))


def test_a_plan_that_may_not_read_the_nodes_ends_and_says_why_it_leaves_the_retain(
    lab, namespace, proxy, connection
):
    scene = scenes.scale_down(lab, namespace, connection)
    proxy.on("GET", r"/api/v1/nodes(\?|$)", fail(403), times=ALWAYS)

    plan = propose(connection, scene.request)

    progress = apply(connection, plan, hurry=20)

    assert progress.state == "succeeded"
    assert "nodes could not be read" in progress.steps[-1].note.lower()
    assert states.protected(lab, lab.get("PersistentVolume", "", plan.steps[-1].target.name))


@pytest.mark.parametrize("catches_up", [True, False])
def test_the_controllers_own_last_change_to_the_spec_is_waited_for_a_while(
    lab, namespace, connection, catches_up
):
    """Kruise takes a pod that has gone out of podsToDelete, which makes a new generation."""
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    wait = step_of(plan, AwaitScale)
    for ref in (*wait.removed_pods, *wait.deleted_claims):
        remove(lab, lab.get(ref.kind, namespace, ref.name))
    catch_up(lab, cloneset)

    def prune(progress, entry):
        if entry and entry.action == "step-ended" and progress.steps[-1].state == "pending":
            lab.patch(cloneset, {"spec": {"scaleStrategy": {"podsToDelete": None}}})

    journal.after_save = prune
    apply(connection, plan, journal=journal, until=lambda progress: progress.steps[-1].state != "pending")
    if catches_up:
        catch_up(lab, cloneset)

    assert apply(connection, plan, journal=journal, hurry=20).state == "succeeded"
    assert states.as_before(lab, lab.get("PersistentVolume", "", plan.steps[-1].target.name)) == catches_up
