"""A release whose waiting pod starts by itself, once its set has made the PVC again."""

from tests.lab.objects import is_ready, uid_of
from tests.reconciler.executor import scenes
from tests.reconciler.executor.harness import MemoryJournal, apply, propose


def test_the_plan_says_so_and_awaits_no_replacement(lab, namespace, connection):
    plan = propose(connection, scenes.release(lab, namespace, connection).request)
    pod = lab.get("Pod", namespace, "db-0")

    def let_it_start(_, entry):
        if entry and entry.action == "step-ended" and entry.target.kind == "PersistentVolumeClaim":
            # The StatefulSet's controller does not watch PVCs, so something else must wake it.
            lab.patch(pod, {"metadata": {"annotations": {"example.com/woken": "1"}}})
            lab.wait(pod, is_ready)

    progress = apply(connection, plan, journal=MemoryJournal(after_save=let_it_start))

    assert uid_of(lab.refresh(pod)) == uid_of(pod)
    assert (progress.state, progress.unseen, progress.message) == ("succeeded", [], "")
    assert f"Pod {namespace}/db-0 started by itself, so it did not have to be replaced." in progress.left
