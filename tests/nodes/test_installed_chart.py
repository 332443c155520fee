"""The image and the chart, from the Dockerfile to bytes that the installed product brings back."""

import pytest

from tests.lab import manifests
from tests.lab.waiting import eventually
from tests.nodes.installation import CHART, CLUSTER, NODE, REPOSITORY, TRIAL, bytes_in, protected_bytes
from tests.nodes.steps import apply, in_quarantine

# The first run also makes the base and installs every dependency.
pytestmark = pytest.mark.timeout(1800)

RELEASE = "c109e1c"
SERVERS = "lab.invalid/servers:1"
POSTGRES = """
PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
initdb --no-sync /tmp/data && echo 'host all all all trust' >> /tmp/data/pg_hba.conf
exec postgres -D /tmp/data -h '*' -k /tmp -F
"""


def restore(installation, volume):
    row = in_quarantine(installation.admin, volume)
    apply(installation.admin, installation.admin.post(f"quarantine/{row['id']}/restore/", {}))


def test_a_trial_needs_no_secret_and_goes_on_protecting_when_it_is_installed_again(
    lab, namespace, installation, tmp_path
):
    (tmp_path / "fleet.yaml").write_text("defaults: {policy: {quarantine_seconds: 86400}}")
    installation.install(TRIAL)
    assert len(installation.pods()) == 1
    installation.set_up()
    installation.protect(namespace)
    volume = protected_bytes(lab, namespace, "orders")
    lab.kubectl("-n", namespace, "delete", "pvc", "orders")
    in_quarantine(installation.admin, volume)

    installation.helm("uninstall", "fleetkeeper")
    eventually(lambda: not installation.pods())
    installation.install(TRIAL)

    # The token from before still works, and nobody has allowed writes again.
    restore(installation, volume)
    assert bytes_in(lab, namespace, "orders") == "orders"
    protected_bytes(lab, namespace, "invoices")
    installation.helm(
        "upgrade", "fleetkeeper", CHART, "--reuse-values", f"--set-file=config={tmp_path}/fleet.yaml"
    )
    assert installation.admin.get(f"clusters/{CLUSTER}/")["policy"]["quarantine_seconds"] == 86400
    installation.run("fleetkeeper", "backup", "/tmp/backup")
    count = "import sqlite3; print(*sqlite3.connect('/tmp/backup').execute('SELECT name FROM fleet_cluster'))"
    assert installation.run("python", "-c", count).strip() == f"('{CLUSTER}',)"


@pytest.fixture
def secret(lab, namespace, builder, installation):
    """Runs PostgreSQL and Redis in a pod on the other node, and makes the Secret that names them."""
    lab.nodes["node-2"].load_image(builder.servers(SERVERS))
    commands = {5432: POSTGRES, 6379: "exec redis-server --protected-mode no --save ''"}
    containers = [
        {
            "name": f"port-{port}",
            "image": SERVERS,
            "command": ["runuser", "-u", "postgres", "--", "sh", "-c", command],
            "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 2, "timeoutSeconds": 10},
        }
        for port, command in commands.items()
    ]
    pod = lab.create(manifests.pod(namespace, "servers", node="node-2", containers=containers))
    address = lab.wait_ready(pod)["status"]["podIP"]
    values = {
        "DATABASE_URL": f"postgres://postgres:unchecked@{address}/postgres",
        "BROKER_URL": f"redis://{address}:6379/0",
        "SECRET_KEY": "s" * 64,
        "FLEETKEEPER_CREDENTIAL_KEYS": "c" * 64,
    }
    meta = {"namespace": installation.namespace, "name": "fleetkeeper"}
    lab.create({"apiVersion": "v1", "kind": "Secret", "metadata": meta, "stringData": values})
    return values


def test_an_upgrade_from_the_last_release_keeps_protection_and_can_be_backed_up(
    lab, namespace, builder, installation, secret
):
    lab.nodes[NODE].load_image(builder.product(f"{REPOSITORY}:{RELEASE}", RELEASE))
    released_chart = builder.source_at(RELEASE) / "docker" / "chart"
    installation.install({"image.tag": RELEASE, "web.replicas": 1}, released_chart)
    installation.set_up()
    installation.protect(namespace)
    volume = protected_bytes(lab, namespace, "orders")
    lab.kubectl("-n", namespace, "delete", "pvc", "orders")
    in_quarantine(installation.admin, volume)

    installation.helm("upgrade", "fleetkeeper", CHART, "--reuse-values", "--set=image.tag=today")
    installation.connect()

    assert [pod["spec"]["containers"][0]["image"] for pod in installation.pods()] == [
        f"{REPOSITORY}:today"
    ] * 4
    restore(installation, volume)
    assert bytes_in(lab, namespace, "orders") == "orders"
    protected_bytes(lab, namespace, "invoices")

    copy = secret["DATABASE_URL"].removesuffix("/postgres") + "/restored"
    installation.run("fleetkeeper", "backup", "/tmp/backup")
    installation.run("psql", secret["DATABASE_URL"], "--command=CREATE DATABASE restored")
    installation.run("pg_restore", "--no-owner", "--single-transaction", f"--dbname={copy}", "/tmp/backup")
    on_the_copy = ("env", f"DATABASE_URL={copy}", "fleetkeeper")
    installation.run(*on_the_copy, "audit", "verify")
    assert "writes allowed" in installation.run(*on_the_copy, "cluster", "list")
