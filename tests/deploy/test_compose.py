import json
import re
import secrets
import shutil
import signal
import subprocess
import sys

import pytest

from tests.deploy.running import assert_a_plan_runs, on_loopback, ports_for
from tests.lab.product import Product, add_cluster
from tests.lab.tools import CHECKOUT, tool

SECRETS = ("POSTGRES_PASSWORD", "SECRET_KEY", "FLEETKEEPER_CREDENTIAL_KEYS")
LASTING = ("web", "worker-reads", "worker-applies", "beat")


def compose_config(folder, names=SECRETS, more=""):
    """Reads a copy of the file, away from any .env of the developer's."""
    shutil.copy(CHECKOUT / "docker" / "compose.yaml", folder)
    (folder / ".env").write_text("".join(f"{name}={secrets.token_hex(32)}\n" for name in names) + more)
    command = [tool("docker-compose"), "config", "--format=json"]
    return subprocess.run(
        command, cwd=folder, env={"HOME": folder}, capture_output=True, text=True, check=False
    )


@pytest.fixture
def services(tmp_path):
    done = compose_config(tmp_path, more="FLEETKEEPER_SESSION_HOURS=2\n")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(tmp_path, missing):
    done = compose_config(tmp_path, set(SECRETS) - {missing})
    assert done.returncode != 0
    assert re.search(f"{missing} .*docker/.env", done.stderr)


def test_only_the_dashboard_is_published_and_only_on_loopback(services):
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("web", "127.0.0.1")]


def test_every_process_waits_for_the_migration_and_gets_the_same_settings(services):
    assert set(services) == {*LASTING, "migrate", "postgres", "valkey"}
    assert services["migrate"]["environment"]["FLEETKEEPER_SESSION_HOURS"] == "2"
    for name in LASTING:
        assert services[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"
        assert services[name]["environment"] == services["migrate"]["environment"]


def test_the_services_run_a_plan_on_postgres_and_valkey(services, lab, namespace, postgres, valkey):
    servers = {"DATABASE_URL": postgres.create_database(), "BROKER_URL": valkey.url()}
    with Product(services["web"]["environment"] | servers) as product:
        product.cli(*services["migrate"]["command"])
        ports = ports_for(LASTING, product)
        started = {
            name: product.start(*on_loopback(services[name]["command"], ports[name])) for name in LASTING
        }
        product.add_user("admin")
        admin = product.client("admin")
        product.wait_until_serving(started["web"])
        add_cluster(admin, "prod", lab.user().kubeconfig)
        assert_a_plan_runs(admin, lab, namespace)

        for name in LASTING:
            _, _, *check = on_loopback(services[name]["healthcheck"]["test"], ports[name])
            subprocess.run([sys.executable, *check], env=product.env, check=True)
        # A container's home is its own and is lost with it, so nothing that matters may be kept there.
        assert [path.name for path in product.home.iterdir() if path.suffix != ".lock"] == []
        assert {name: child.stop(signal.SIGTERM) for name, child in started.items()} == dict.fromkeys(
            LASTING, 0
        )
