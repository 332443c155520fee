"""What a person changes after a plan's last read of the whole cluster."""

import pytest

from reconciler.planner.request import HoldUpdates, LiftHold, Scale
from tests.lab.objects import is_deleted, phase_of
from tests.lab.proxy import after, before
from tests.lab.scenes import change_template
from tests.reconciler.executor import scenes, setups, states
from tests.reconciler.executor.harness import apply, propose, ref_of
from tests.reconciler.executor.midway import apply_up_to_the_controller

pytestmark = pytest.mark.real

KEEP = {"metadata": {"labels": {"fleetkeeper.io/keep": "true"}}}


@pytest.mark.parametrize("scene", ["delete_claim", "delete_lost_volume", "delete_podgroup"])
def test_a_keep_mark_set_during_the_last_check_stops_the_delete(lab, namespace, proxy, connection, scene):
    request = scenes.SCENES[scene](lab, namespace, connection).request
    target = lab.get(request.target.kind, request.target.namespace, request.target.name)
    plan = propose(connection, request)
    # Nodes are read after the target, in the first check and then in the one before the delete.
    mark = proxy.on("GET", "/nodes", before(lambda: lab.patch(target, KEEP)), skip=1)

    progress = apply(connection, plan)

    assert (mark.hits, "marked to be kept" in progress.message) == (1, True)
    assert not is_deleted(lab.refresh(target))


def test_a_retain_lifted_between_two_finished_pods_keeps_the_second(lab, namespace, proxy, connection):
    plan = propose(connection, scenes.delete_finished_pods(lab, namespace, connection).request)
    volume = lab.get("PersistentVolume", "", plan.steps[0].target.name)
    lift = {"spec": {"persistentVolumeReclaimPolicy": "Delete"}}
    proxy.on("DELETE", "/pods/", after(lambda: lab.patch(volume, lift)))

    progress = apply(connection, plan)

    assert (progress.state, "no longer retained" in progress.message) == ("failed", True)
    assert not is_deleted(lab.get("Pod", namespace, "second"))


def destroying(lab, namespace, connection, how):
    cloneset, [claim], [volume] = setups.running_cloneset(lab, namespace, 1)
    if how == "scale":
        return cloneset, claim, volume, propose(connection, Scale(ref_of(cloneset), 0, destroy_data=True))
    setups.carry_out(connection, HoldUpdates(ref_of(cloneset)))
    change_template(lab, cloneset)
    return cloneset, claim, volume, propose(connection, LiftHold(ref_of(cloneset)))


@pytest.mark.parametrize("how", ["scale", "lift-hold"])
def test_a_keep_mark_set_during_the_last_check_stops_the_patch(lab, namespace, proxy, connection, how):
    _, claim, volume, plan = destroying(lab, namespace, connection, how)
    mark = proxy.on("GET", "/nodes", before(lambda: lab.patch(claim, KEEP)), skip=1)

    progress = apply(connection, plan)

    assert (mark.hits, "marked to be kept" in progress.message) == (1, True)
    assert (states.protected if how == "lift-hold" else states.as_before)(lab, volume)


@pytest.mark.parametrize("how", ["scale", "lift-hold"])
def test_a_keep_mark_set_before_the_controller_gets_to_the_claim_saves_it(lab, namespace, connection, how):
    cloneset, claim, volume, plan = destroying(lab, namespace, connection, how)
    journal = apply_up_to_the_controller(lab, connection, cloneset, plan)
    lab.patch(claim, KEEP)

    progress = apply(connection, plan, journal=journal, hurry=600)

    assert (progress.state, "marked to be kept" in progress.message) == ("failed", True)
    assert (phase_of(lab.refresh(volume)), states.policy_of(lab, volume)) == ("Bound", "Retain")
