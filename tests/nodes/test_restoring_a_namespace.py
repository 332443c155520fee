"""A deleted namespace comes back with its bytes. With `--real`, the CloneSet's controller is Kruise's own."""

import pytest

from tests.lab.product import add_cluster, start_product
from tests.lab.starts import Starts
from tests.lab.waiting import eventually
from tests.nodes.restoring import contents, delete_namespace, fill, fleetkeeper
from tests.reconciler.executor.restoring import Application, shop


def come_back_empty(lab, namespace, application):
    """Delete the namespace, apply it again, and return a record of the pods that start from then on."""
    application.earlier = application.volumes()
    delete_namespace(lab, namespace)
    lab.add_namespace(namespace)
    application.apply()
    assert set(contents(lab, namespace).values()) == {""}
    return Starts(lab, namespace)


@pytest.mark.timeout(900)
def test_with_one_approval(lab, namespace):
    application = Application(lab, namespace, shop(namespace))
    application.apply()
    written = fill(lab, namespace)
    with start_product() as product:
        api = product.admin
        add_cluster(api, "lab", lab.kubeconfig, protect=[{"namespaces": [namespace]}])
        eventually(
            lambda: api.get("clusters/lab/protection/")["covers"]["protected"]["volumes"] == 9, interval=1
        )
        starts = come_back_empty(lab, namespace, application)

        eventually(lambda: len(api.rows("quarantine/", namespace=namespace)) == 9, interval=1)
        ids = [each["id"] for each in api.rows("quarantine/", namespace=namespace)]
        results = api.post("quarantine/bulk-restore/", {"volumes": ids, "replace": True})["results"]
        [plan] = {each["plan"]["id"]: each["plan"] for each in results}.values()
        ended = api.wait_for_end(api.approve(plan), timeout=400)

    assert ended["state"] == "succeeded", ended["message"]
    assert contents(lab, namespace) == written
    assert starts.mixtures(set(application.earlier.values())) == []


@pytest.mark.timeout(900)
def test_with_one_command_and_no_server(lab, namespace):
    manifests = shop(namespace, scaleStrategy={"disablePVCReuse": True}, storage_class="local")
    application = Application(lab, namespace, manifests)
    application.apply()
    written = fill(lab, namespace)
    fleetkeeper(lab, "protect", namespace, "--yes")
    starts = come_back_empty(lab, namespace, application)

    fleetkeeper(lab, "restore", "-n", namespace, "--yes")

    assert contents(lab, namespace) == written
    assert starts.mixtures(set(application.earlier.values())) == []
    assert lab.get("CloneSet", namespace, "web")["spec"]["scaleStrategy"]["disablePVCReuse"]
