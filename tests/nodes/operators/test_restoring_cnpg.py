"""A CloudNativePG cluster that was deleted gets its rows back, before or after it has been applied again."""

import pytest

from tests.fleet.cli.running import run
from tests.lab.objects import phase_of
from tests.lab.waiting import eventually
from tests.nodes.restoring import fleetkeeper

pytestmark = pytest.mark.timeout(1500)


def delete(lab, namespace, cluster):
    volume = lab.volume_of(lab.get("PersistentVolumeClaim", namespace, "db-1"))
    lab.delete(cluster)
    eventually(lambda: phase_of(lab.refresh(volume)) == "Released" and not lab.refresh(cluster), 280)


def test_its_rows_are_read_back(lab, namespace, cnpg):
    cluster = lab.create(cnpg.cluster(namespace))
    cnpg.sql(cluster, "CREATE TABLE orders AS SELECT 42 AS id")
    fleetkeeper(lab, "protect", namespace, "--yes")
    restore = ("restore", "cluster/db", "-n", namespace, "--yes")

    delete(lab, namespace, cluster)
    fleetkeeper(lab, *restore)
    cluster = lab.create(cnpg.cluster(namespace))
    assert cnpg.sql(cluster, "SELECT id FROM orders") == "42"

    delete(lab, namespace, cluster)
    cluster = lab.create(cnpg.cluster(namespace))
    assert cnpg.sql(cluster, "SELECT to_regclass('orders')") == ""
    eventually(lambda: len(lab.list("Pod", namespace)) == 1 and lab.list("PodDisruptionBudget", namespace))
    # The operator's budget never lets the primary be evicted.
    refused = run(*restore, "--kubeconfig", lab.kubeconfig)
    assert (refused.exit_code, "disruption budget db-primary" in refused.stderr) == (2, True), refused.output

    lab.patch(cluster, {"spec": {"enablePDB": False}})
    eventually(lambda: not lab.list("PodDisruptionBudget", namespace))
    fleetkeeper(lab, *restore)
    assert cnpg.sql(cluster, "SELECT id FROM orders") == "42"
    lab.delete(cluster)
