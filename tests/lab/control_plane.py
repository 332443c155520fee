"""Start etcd, kube-apiserver, kube-controller-manager and kube-scheduler, with the stand-ins beside them."""

import contextlib
import json
import secrets
import tempfile
from pathlib import Path

import urllib3

from tests.lab import manifests
from tests.lab.api import ApiError
from tests.lab.cluster import Lab
from tests.lab.crds import definitions
from tests.lab.credentials import write_certificate
from tests.lab.processes import Child, free_port
from tests.lab.standins.runner import StandIns
from tests.lab.tools import tool
from tests.lab.users import AUDIT_POLICY
from tests.lab.waiting import eventually

CONTROLLERS = (
    "deployment",
    "replicaset",
    "statefulset",
    "job",
    "ttl-after-finished",
    "disruption",
    "namespace",
    "garbagecollector",
    "podgc",
    "taint-eviction-controller",
    # Taint eviction finds a node's pods by an index that only this and the node lifecycle controller add.
    # The lab cannot run that one: tests decide themselves when a node is dead.
    "daemonset",
    "persistentvolume-binder",
    "ephemeral-volume",
    "pvc-protection",
    "pv-protection",
)
# On by default from Kubernetes 1.36.
MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
# Since Kubernetes 1.31 the API server asks etcd how far it has come, so its bookmarks keep up with its lists.
# The lab's etcd is too old to be asked. With this it says so unasked.
REPORTING_PROGRESS = ("--experimental-watch-progress-notify-interval=250ms",)
ON_LOOPBACK = (
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    # Both wait for controllers that the lab does not run.
    "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
)


@contextlib.contextmanager
def start_lab(
    *,
    crds=True,
    cloneset_version="v1alpha1",
    controllers=CONTROLLERS,
    stand_ins=True,
    nodes=3,
    more_crds=(),
    etcd_flags=(),
):
    """A control plane of its own, with nodes `node-1`... and the storage classes `network` and `local`.

    With no `controllers` there is no scheduler either.
    """
    with (
        start_api_server(Lab, free_port(), *ON_LOOPBACK, etcd_flags=etcd_flags) as lab,
        contextlib.ExitStack() as stack,
    ):
        lab.resources["CloneSet"] = (f"apps.kruise.io/{cloneset_version}", "clonesets", True)
        # Before the controllers start: the garbage collector looks for new kinds only every 30 s.
        lab.define(*(definitions(cloneset_version) if crds else ()), *more_crds)
        if controllers:
            stack.enter_context(controller_manager(lab, controllers))
            stack.enter_context(scheduler(lab))
        lab.create(manifests.storage_class("network"))
        lab.create(manifests.storage_class("local", binding="WaitForFirstConsumer"))
        for number in range(1, nodes + 1):
            lab.add_node(f"node-{number}")
        if stand_ins:
            lab.stand_ins = stack.enter_context(StandIns(lab, clonesets=crds))
        yield lab


@contextlib.contextmanager
def start_api_server(lab_type, port, *flags, addresses=(), etcd_flags=()):
    """Start etcd and kube-apiserver, whose certificate also names `addresses`, and yield a `lab_type`."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fleetkeeper-lab-")))

        def run(program, *flags):
            return stack.enter_context(Child([tool(program), *flags], folder / f"{program}.log"))

        certificate, key = write_certificate(folder, *addresses)
        etcd = f"http://127.0.0.1:{free_port()}"
        etcd_server = run("etcd", *_etcd_flags(folder, etcd), *etcd_flags)
        lab = lab_type(folder, port, certificate, secrets.token_hex(16))
        stack.callback(lab.close)
        lab.etcd, lab.etcd_server = etcd, etcd_server
        flags = (*_api_server_flags(lab, etcd, key), *flags)

        def serve():
            lab.api_server = run("kube-apiserver", *flags)
            lab.api_server.wait_until(lambda: _is_serving(lab))

        # After `lab.api_server.stop()`, this starts another on the same port and the same etcd.
        lab.start_api_server = serve
        serve()
        yield lab


def controller_manager(lab, controllers, *flags, under=()):
    """Start kube-controller-manager, as an argument of the command `under` if there is one."""
    command = [*under, tool("kube-controller-manager"), *_controller_flags(lab, controllers), *flags]
    return Child(command, lab.folder / "kube-controller-manager.log")


def scheduler(lab):
    return Child([tool("kube-scheduler"), *_scheduler_flags(lab)], lab.folder / "kube-scheduler.log")


def _is_serving(lab):
    with contextlib.suppress(ApiError, urllib3.exceptions.HTTPError):
        lab.open("GET", "/readyz")
        return eventually(lambda: len(lab.list("Namespace")) >= 4)
    return False


def _etcd_flags(folder, url):
    return [
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={url}",
        f"--advertise-client-urls={url}",
        f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        "--quota-backend-bytes=8000000000",
        "--unsafe-no-fsync",
    ]


def _api_server_flags(lab, etcd, key):
    (lab.folder / "tokens.csv").write_text(f"{lab.token},admin,admin,system:masters\n")
    (lab.folder / "audit.json").write_text(json.dumps(AUDIT_POLICY))
    return [
        f"--etcd-servers={etcd}",
        f"--secure-port={lab.port}",
        "--service-cluster-ip-range=10.96.0.0/16",
        f"--tls-cert-file={lab.authority}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={lab.folder}/tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://lab.invalid",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        # As OpenShift has it, so that the printed role is tried against the stricter server.
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
        "--enable-priority-and-fairness=false",
        *MUTATING_POLICIES,
        f"--audit-policy-file={lab.folder}/audit.json",
        f"--audit-log-path={lab.folder}/audit.log",
        "--audit-log-maxsize=10000",
    ]


def _controller_flags(lab, controllers):
    return [
        f"--kubeconfig={lab.kubeconfig}",
        f"--controllers={','.join(controllers)}",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=1000",
        "--pvclaimbinder-sync-period=2s",
        f"--flex-volume-plugin-dir={lab.folder}/flex",
    ]


def _scheduler_flags(lab):
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(lab.kubeconfig), "qps": 500, "burst": 1000},
        "leaderElection": {"leaderElect": False},
        "podMaxBackoffSeconds": 1,
    }
    (lab.folder / "scheduler.json").write_text(json.dumps(config))
    return [
        f"--config={lab.folder}/scheduler.json",
        "--secure-port=0",
        # A pod that missed the event it waited for is otherwise tried again only after five minutes.
        "--pod-max-in-unschedulable-pods-duration=10s",
    ]
