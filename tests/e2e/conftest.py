"""One product for all these tests: the real web, worker and beat, on the lab's real control plane."""

import sys

import pytest
import yaml

from tests.lab.processes import Child
from tests.lab.product import Product, add_cluster

REPEAT_MESSAGE = """
import sys, time
from fleet.celery import send
while send("apply_plan", int(sys.argv[1])):
    print("sent", flush=True)
    time.sleep(0.1)
"""


class Deployment(Product):
    """Each process by itself, so that a test can kill the worker alone."""

    def start_all(self):
        self.cli("migrate")
        self.web = self.start("web", "--port", self.port)
        self.beat = self.start("beat")
        self.worker = self.start("worker")
        self.add_user("admin")
        self.admin = self.client("admin")
        self.wait_until_serving(self.web)

    def wait_for_first_read(self, name):
        """Fails at once, with its output, if beat or the worker has exited."""
        self.beat.wait_until(
            lambda: self.worker.wait_until(lambda: [self.admin.get(f"clusters/{name}/")])[0][
                "last_attempt_at"
            ]
        )

    def crash_worker(self):
        self.worker.stop()

    def restart_worker(self):
        self.worker = self.start("worker")

    def repeating_message(self, plan):
        """A broker that delivers the plan's message over and over."""
        command = [sys.executable, "-c", REPEAT_MESSAGE, plan["id"]]
        child = Child(command, self.folder / "repeat.log", env=self.env)
        child.wait_until(lambda: "sent" in child.output())
        return child


@pytest.fixture(scope="session")
def product(own_servers):
    with Deployment() as running:
        running.start_all()
        yield running


@pytest.fixture(scope="module")
def printed_rules(product):
    [role] = yaml.safe_load_all(product.cli("rbac", "--writes").stdout)
    return role["rules"]


@pytest.fixture
def credentials(lab, printed_rules):
    """A user of the lab that holds exactly the ClusterRole that Fleetkeeper prints."""
    return lab.user(printed_rules)


@pytest.fixture
def kubeconfig(credentials):
    return credentials.kubeconfig


@pytest.fixture
def api(product, namespace, kubeconfig):
    """The administrator's client, with the lab registered as `lab`."""
    add_cluster(product.admin, "lab", kubeconfig)
    product.wait_for_first_read("lab")
    yield product.admin
    for plan in product.admin.rows("plans/"):
        product.admin.send("POST", f"plans/{plan['id']}/cancel/")
        product.admin.wait_for_end(plan)
    assert product.admin.send("DELETE", "clusters/lab/").ok
    log = product.output()
    assert "Traceback" not in log, log
