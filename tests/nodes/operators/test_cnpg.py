"""What Fleetkeeper says of the PVCs of CloudNativePG, judged by the rows that PostgreSQL then returns."""

import pytest

from tests.lab.waiting import eventually
from tests.neighbours.findings import finding_on

HIBERNATION = "cnpg.io/hibernation"
# Loading the image and starting PostgreSQL twice can take minutes.
pytestmark = pytest.mark.timeout(900)


def test_the_pvc_of_a_hibernated_database_is_offered_no_remedy_and_is_used_again(
    lab, namespace, cnpg, connection
):
    cluster = lab.create(cnpg.cluster(namespace))
    cnpg.sql(cluster, "CREATE TABLE orders AS SELECT 42 AS id")

    lab.patch(cluster, {"metadata": {"annotations": {HIBERNATION: "on"}}})
    eventually(lambda: not lab.list("Pod", namespace), timeout=200)
    finding = finding_on(connection, lab.get("PersistentVolumeClaim", namespace, "db-1"), "orphan-claim")
    assert finding.remedies == ()
    assert "owned by Cluster db" in " ".join(finding.withheld)

    lab.patch(cluster, {"metadata": {"annotations": {HIBERNATION: "off"}}})
    assert cnpg.sql(cluster, "SELECT id FROM orders") == "42"
    lab.delete(cluster)
