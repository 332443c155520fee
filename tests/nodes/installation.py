"""The chart, installed with Helm on real nodes, and reached as docs/deployment.md says."""

import contextlib
import subprocess

from tests.lab import manifests
from tests.lab.objects import is_deleted, is_ready, name_of
from tests.lab.processes import Child
from tests.lab.product import SHORT_WAITS, Rest
from tests.lab.tools import CHECKOUT, tool
from tests.lab.waiting import eventually

CHART = CHECKOUT / "docker" / "chart"
REPOSITORY = "lab.invalid/fleetkeeper"
CLUSTER = "lab"
# Only this node is given the product's images, which take long to load.
NODE = "node-1"
TRIAL = {"trial.enabled": "true", "trial.storageClass": "local"}
USUAL = {
    "image.repository": REPOSITORY,
    "image.tag": "today",
    "localCluster.name": CLUSTER,
    "rbac.writes": "true",
    r"nodeSelector.kubernetes\.io/hostname": NODE,
}


class Installation(contextlib.ExitStack):
    """It has a namespace of its own, whose pods must meet the strictest Pod Security Standard."""

    url = "http://127.0.0.1:8000"

    def __init__(self, lab):
        super().__init__()
        self._lab = lab
        self.namespace = self.enter_context(lab.scratch_namespace())
        lab.kubectl("label", "namespace", self.namespace, "pod-security.kubernetes.io/enforce=restricted")
        self.callback(self.helm, "uninstall", "fleetkeeper", "--ignore-not-found")
        self._forwarding = self.enter_context(contextlib.ExitStack())
        self.admin = None

    def helm(self, *arguments):
        target = (f"--kubeconfig={self._lab.kubeconfig}", f"--namespace={self.namespace}")
        done = subprocess.run(
            [tool("helm"), *arguments, *target], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr + self._lab.kubectl(
            "-n", self.namespace, "get", "pods,events"
        )

    def install(self, values, chart=CHART):
        flags = [f"--set={name}={value}" for name, value in (USUAL | values).items()]
        self.helm("install", "fleetkeeper", chart, "--timeout=10m", *flags)
        self.connect()

    def pods(self):
        return self._lab.list("Pod", self.namespace, labelSelector="app.kubernetes.io/name=fleetkeeper")

    def connect(self):
        """Wait until only the newest pods are left, all Ready, and forward the Service's port."""
        self._lab.kubectl("-n", self.namespace, "rollout", "status", "deployments", "--timeout=10m")
        eventually(lambda: all(is_ready(pod) and not is_deleted(pod) for pod in self.pods()), interval=1)
        self._forwarding.close()
        target = (f"--kubeconfig={self._lab.kubeconfig}", f"--namespace={self.namespace}")
        log = self._lab.folder / "port-forward.log"
        log.write_text("")
        forwarder = Child([tool("kubectl"), *target, "port-forward", "service/fleetkeeper", "8000"], log)
        self._forwarding.enter_context(forwarder).wait_until(lambda: "Forwarding" in forwarder.output())

    def run(self, *command):
        """Run a command in the web server's container, and return its output."""
        container = (f"--namespace={self.namespace}", "deploy/fleetkeeper-web", "--container=web")
        return self._lab.kubectl("exec", *container, "--", *command)

    def set_up(self):
        """Add the first admin, and allow writes to the cluster, which the chart registers read-only."""
        self.run("fleetkeeper", "user", "add", "admin", "--role", "admin")
        self.admin = Rest(self.url, self.run("fleetkeeper", "token", "add", "admin").strip())
        assert self.admin.get(f"clusters/{CLUSTER}/")["allow_writes"] is False
        self.admin.patch(f"clusters/{CLUSTER}/", {"allow_writes": True, "policy": SHORT_WAITS})

    def protect(self, namespace):
        self.run("fleetkeeper", "cluster", "protect", CLUSTER, namespace, "--yes")


def protected_bytes(lab, namespace, name):
    """Write a PVC's name to a new PVC, and return the PV once some Fleetkeeper has put it on Retain."""
    volume = lab.volume_of(lab.bound_claim(namespace, name))
    writer = lab.create(manifests.pod(namespace, f"{name}-writer", claims=[name]))
    lab.write(writer, name)
    lab.kubectl("-n", namespace, "delete", "pod", name_of(writer))
    return lab.wait(volume, lambda now: now["spec"]["persistentVolumeReclaimPolicy"] == "Retain")


def bytes_in(lab, namespace, claim):
    return lab.read(lab.create(manifests.pod(namespace, f"{claim}-reader", claims=[claim])))
