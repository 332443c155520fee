"""The CloudNativePG operator. It needs the lab with real nodes, where its pods run a real PostgreSQL.

The lab has no DNS and no kube-proxy, so a replica cannot find its primary. Use one instance.
"""

import base64
import contextlib
import io
import re
import shutil
import subprocess
import tarfile

from tests.lab import manifests
from tests.lab.api import ApiError
from tests.lab.credentials import write_certificate
from tests.lab.neighbours.programs import (
    Programs,
    definitions_in,
    install_definitions,
    loopback_address,
    manifests_in,
    supplied,
)
from tests.lab.nodes.images import ARCHITECTURE, write_images
from tests.lab.objects import is_ready, name_of, namespace_of
from tests.lab.processes import free_port
from tests.lab.tools import install_postgres_at
from tests.lab.waiting import eventually

CNPG_NAMESPACE = "cnpg-system"
# The operator reads PostgreSQL's major version from the tag.
IMAGE = "lab.invalid/postgresql:18"
ACCOUNTS = {"etc/passwd": "postgres:x:26:26::/var/lib/postgresql:/bin/sh\n", "etc/group": "postgres:x:26:\n"}


@contextlib.contextmanager
def start_cnpg(lab, folder):
    """Run the operator with its webhooks, and load one image that holds both it and PostgreSQL."""
    checkout, manager = supplied(folder, "cloudnative-pg"), supplied(folder, "cnpg-manager")
    install_definitions(lab, definitions_in(checkout / "config/crd/bases"))
    lab.add_namespace(CNPG_NAMESPACE)
    with Programs(lab, folder) as programs:
        home, port = programs.home, free_port()
        lab.load_image(write_images(home / "image.tar", _layer(manager, home / "postgres"), [IMAGE], ["sh"]))
        # The operator compares this file's hash with that of the manager in each pod.
        (home / "operator").mkdir()
        for architecture in ARCHITECTURE.values():
            (home / "operator" / f"manager_{architecture}").symlink_to(manager)
        certificate, key = write_certificate(home)
        shutil.copy(certificate, home / "apiserver.crt")
        shutil.copy(key, home / "apiserver.key")
        for hooks in manifests_in((checkout / "config/webhook/manifests.yaml").read_text()):
            programs.callback(lab.delete, lab.create(_served_at(hooks, port, certificate)))
        operator = programs.run(
            "cnpg-manager",
            "controller",
            f"--metrics-bind-address={loopback_address()}",
            f"--webhook-port={port}",
            WEBHOOK_CERT_DIR=home,
            PLUGIN_SOCKET_DIR=home / "plugins",
            OPERATOR_NAMESPACE=CNPG_NAMESPACE,
            OPERATOR_IMAGE_NAME=IMAGE,
            POSTGRES_IMAGE_NAME=IMAGE,
        )
        cnpg = CloudNativePG(lab)

        def admits():
            with contextlib.suppress(ApiError):
                return lab.create(cnpg.cluster(CNPG_NAMESPACE), dryRun="All")

        operator.wait_until(admits)
        yield cnpg


class CloudNativePG:
    def __init__(self, lab):
        self.lab = lab

    def cluster(self, namespace, name="db", *, storage_class="local", **fields):
        """Return the manifest of a Cluster. Its PVC is `<name>-1`, on a class that must heed fsGroup."""
        spec = {
            "instances": 1,
            "storage": {"size": "1Gi", "storageClass": storage_class},
            "smartShutdownTimeout": 1,
            "probes": {"startup": {"periodSeconds": 1}, "readiness": {"periodSeconds": 1}},
        }
        return manifests.manifest("postgresql.cnpg.io/v1", "Cluster", namespace, name, spec, **fields)

    def primary(self, cluster):
        """Return the pod of the Cluster's primary, once it is Ready."""
        selector = f"cnpg.io/cluster={name_of(cluster)},cnpg.io/instanceRole=primary"

        def ready():
            pods = self.lab.list("Pod", namespace_of(cluster), labelSelector=selector)
            return next(filter(is_ready, pods), None)

        return eventually(ready, timeout=280, interval=0.5)

    def sql(self, cluster, statement):
        """Run a statement on the primary, and return its rows as text."""
        command = ("psql", "--no-align", "--tuples-only", f"--command={statement}")
        return self.lab.exec(self.primary(cluster), *command).strip()


def _served_at(hooks, port, certificate):
    authority = base64.b64encode(certificate.read_bytes()).decode()
    for hook in hooks["webhooks"]:
        path = hook["clientConfig"]["service"]["path"]
        hook["clientConfig"] = {"url": f"https://127.0.0.1:{port}{path}", "caBundle": authority}
    return hooks | {"metadata": {"name": f"cnpg-{name_of(hooks)}"}}


def _layer(manager, prefix):
    """Return the image's files: the manager, a shell, PostgreSQL, and the machine's C library for it."""
    install_postgres_at(prefix)
    linked = subprocess.run(["ldd", prefix / "bin/postgres"], capture_output=True, text=True, check=True)
    libraries = re.findall(r"\s(/(?:usr/)?lib\S+)", linked.stdout)
    single_files = {"manager": manager, "bin/sh": shutil.which("busybox")} | {
        each: each for each in libraries
    }

    def open_to_all(entry):
        entry.mode = 0o755
        return entry

    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as files:
        # PostgreSQL has its prefix written into it, so it has the same path in the image.
        files.add(prefix, filter=open_to_all)
        programs = tarfile.TarInfo("usr/bin")
        programs.type, programs.linkname = tarfile.SYMTYPE, str(prefix / "bin")
        files.addfile(programs)
        files.dereference = True
        for name, source in single_files.items():
            files.add(source, name, filter=open_to_all)
        for name, text in ACCOUNTS.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            files.addfile(entry, io.BytesIO(text.encode()))
    return layer.getvalue()
