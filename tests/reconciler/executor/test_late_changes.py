"""What a person changes after a plan's last read of the whole cluster."""

import pytest

from tests.lab.objects import is_deleted
from tests.lab.proxy import after, before
from tests.reconciler.executor import scenes
from tests.reconciler.executor.harness import apply, propose

KEEP = {"metadata": {"labels": {"fleetkeeper.io/keep": "true"}}}


@pytest.mark.parametrize("scene", ["delete_claim", "delete_lost_volume", "delete_podgroup"])
def test_a_keep_mark_set_during_the_last_check_stops_the_delete(lab, namespace, proxy, connection, scene):
    request = scenes.SCENES[scene](lab, namespace, connection).request
    target = lab.get(request.target.kind, request.target.namespace, request.target.name)
    plan = propose(connection, request)
    # Nodes are read last, in the first check and then in the one before the delete.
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
