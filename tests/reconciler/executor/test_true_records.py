"""What a plan says that it did and left must match the cluster.

Where a test must choose what the CloneSet controller does next, it keeps it off and plays its part.
"""

import pytest

from reconciler.executor.run import abandon
from reconciler.planner.request import HoldUpdates, LiftHold, Scale
from reconciler.steps import AwaitScale, SetReplicas
from tests.lab import manifests as m
from tests.lab.objects import labels_of
from tests.lab.proxy import ALWAYS, after, before, fail, lose_reply
from tests.lab.scenes import change_template
from tests.lab.standins.cloneset_spec import REVISION
from tests.reconciler.executor import scenes, setups
from tests.reconciler.executor.harness import MemoryJournal, apply, fix, propose, ref_of
from tests.reconciler.executor.midway import (
    apply_up_to_the_controller,
    catch_up,
    half_updated,
    left_on_retain,
    remove,
    step_of,
)
from tests.reconciler.planner.scaledown.sets import HOOK, HOOKED, PREPARING

pytestmark = pytest.mark.real


def test_a_pause_that_never_landed_is_not_said_to_stay(lab, namespace, proxy, connection):
    plan = propose(connection, scenes.hold(lab, namespace, connection).request)
    proxy.on("PATCH", "/clonesets/", fail(500), times=ALWAYS)
    journal = MemoryJournal()
    apply(connection, plan, journal=journal, until=lambda now: "HTTP 500" in now.message)
    abandoned = abandon(plan, journal.progress, "Out of reach.")

    progress = apply(connection, plan, journal=journal, hurry=200)

    assert progress.left == [f"{plan.request.target} is not paused, so an update can delete its PVCs."]
    assert "may be unpaused" in abandoned.left[-1]


def test_a_pause_that_someone_lifted_is_not_said_to_stay(lab, namespace, proxy, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 2, updateStrategy={"paused": True})
    change_template(lab, cloneset)
    lab.keep_off(cloneset, "cloneset")
    unpause = {"spec": {"updateStrategy": {"paused": False}}}
    catch_up(lab, lab.patch(cloneset, unpause))
    plan = propose(connection, fix(cloneset, "rollout-risk", "keep-claims"))

    def lift(_, entry):
        if entry and entry.summary.endswith("Updates are paused."):
            lab.patch(cloneset, unpause)

    progress = apply(connection, plan, journal=MemoryJournal(after_save=lift))

    assert progress.message.startswith("Someone has unpaused")
    assert "is not paused" in progress.left[0]


def test_a_lift_that_was_put_back_says_so_though_the_reply_was_lost(lab, namespace, proxy, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 1)
    setups.carry_out(connection, HoldUpdates(ref_of(cloneset)))
    change_template(lab, cloneset)
    plan = propose(connection, LiftHold(ref_of(cloneset)))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    journal.cancel()
    proxy.on("PATCH", "/clonesets/", lose_reply())

    assert "stays paused" in apply(connection, plan, journal=journal).left[0]


def test_a_halt_whose_reply_was_lost_is_not_said_to_carry_on(lab, namespace, proxy, connection):
    cloneset, _, _ = setups.running_cloneset(lab, namespace, 3)
    plan = propose(connection, Scale(ref_of(cloneset), 1))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    journal.cancel()
    proxy.on("PATCH", "/clonesets/", lose_reply())

    progress = apply(connection, plan, journal=journal)

    assert lab.refresh(cloneset)["spec"]["replicas"] == 3
    assert not any("carries on" in sentence for sentence in progress.left)
    assert "halted at 3 replicas" in progress.steps[plan.steps.index(step_of(plan, SetReplicas))].note


@pytest.mark.parametrize("undone", ["retain", "podgroup"])
def test_a_put_back_whose_reply_was_lost_is_recorded(lab, namespace, proxy, connection, undone):
    if undone == "podgroup":
        request = scenes.delete_podgroup(lab, namespace, connection).request
        member = m.pod(namespace, "late", annotations={"scheduling.k8s.io/group-name": request.target.name})
        proxy.on("DELETE", "/podgroups/", before(lambda: lab.create(member)))
        lost = proxy.on("POST", "/podgroups", lose_reply())
    else:
        claim, _ = setups.orphan(lab, namespace)
        request = fix(claim, "orphan-claim", "quarantine")
        proxy.on("POST|DELETE", "/persistentvolumeclaims", fail(403))
        lost = proxy.on("PATCH", "/persistentvolumes/", lose_reply(), skip=1)

    progress = apply(connection, propose(connection, request))

    assert (lost.hits, progress.steps[0].state, progress.left) == (1, "put-back", [])


def test_a_halt_names_the_pods_that_its_rollout_may_still_take(lab, namespace, connection):
    cloneset = half_updated(lab, namespace, 4)
    plan = propose(connection, Scale(ref_of(cloneset), 0))
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    for pod in lab.pods_of(cloneset):
        if labels_of(pod)[REVISION] == cloneset["status"]["updateRevision"]:
            remove(lab, pod)
    catch_up(lab, cloneset)
    journal.cancel()

    progress = apply(connection, plan, journal=journal)

    # Two old pods of two is one more than the partition keeps.
    [halt] = [step.note for step in progress.steps if step.state == "put-back"]
    assert "halted at 2 replicas" in halt
    assert "rollout may still recreate 2 named pods" in halt


def test_a_pod_that_its_hook_holds_is_not_said_to_have_gone(lab, namespace, proxy, connection):
    cloneset, _, [volume] = setups.running_cloneset(lab, namespace, 1, lifecycle=HOOK)
    [pod] = lab.pods_of(cloneset)
    lab.patch(pod, {"metadata": HOOKED})
    plan = propose(connection, Scale(ref_of(cloneset), 0))
    lab.keep_off(cloneset, "cloneset")
    proxy.on("PATCH", "/clonesets/", after(lambda: lab.patch(pod, {"metadata": PREPARING})))

    progress = apply(connection, plan)

    note = progress.steps[plan.steps.index(step_of(plan, AwaitScale))].note
    assert progress.state == "succeeded"
    assert note.startswith("0 pods and 0 PVCs have gone. Still terminating, or in a preDelete hook: web-")
    assert left_on_retain(lab, plan, progress) == [ref_of(volume)]


def test_a_plan_abandoned_after_its_put_backs_does_not_say_that_it_never_wrote(lab, namespace, connection):
    plan = propose(connection, scenes.quarantine(lab, namespace, connection).request)
    journal = setups.retain_only(connection, plan)
    journal.cancel()
    put_back = apply(connection, plan, journal=journal)

    assert abandon(plan, put_back, "Out of reach.").left == [
        "Everything that the plan changed has been rolled back."
    ]
