"""Flux's source, kustomize and helm controllers."""

import contextlib
import secrets
import tempfile
from functools import partial

from tests.lab import manifests
from tests.lab.neighbours.programs import (
    Programs,
    accepts_connections,
    definitions_in,
    install_definitions,
    loopback_address,
    supplied,
)
from tests.lab.neighbours.repository import BRANCH
from tests.lab.objects import condition_of, name_of

FLUX_NAMESPACE = "flux-system"
CONTROLLERS = ("source-controller", "kustomize-controller", "helm-controller")
SOURCES = "source.toolkit.fluxcd.io/v1"
# Tests ask for each reconciliation, so none comes between their steps.
INTERVAL = {"interval": "1h"}


def flux_definitions(folder):
    directories = (supplied(folder, name) / "config/crd/bases" for name in CONTROLLERS)
    return [each for directory in directories for each in definitions_in(directory)]


@contextlib.contextmanager
def start_flux(lab, folder, *, helm=True):
    install_definitions(lab, flux_definitions(folder))
    lab.add_namespace(FLUX_NAMESPACE)
    with Programs(lab, folder) as programs:
        storage = loopback_address()
        own_flags = {
            "source-controller": (
                f"--storage-path={tempfile.mkdtemp(dir=programs.home)}",
                f"--storage-addr={storage}",
                f"--storage-adv-addr={storage}",
            )
        }
        for name in CONTROLLERS if helm else CONTROLLERS[:-1]:
            health = loopback_address()
            # A program's file name can become its field manager, so each runs under its usual name.
            controller = programs.run(
                f"flux/{name}",
                f"--metrics-addr={loopback_address()}",
                f"--health-addr={health}",
                "--requeue-dependency=1s",
                *own_flags.get(name, ()),
                log=name,
                RUNTIME_NAMESPACE=FLUX_NAMESPACE,
            )
            controller.wait_until(partial(accepts_connections, health))
        yield Flux(lab)


class Flux:
    """Each builder creates the source, and returns a manifest to create or to commit.

    The name is by default the namespace's. Other keywords go into the spec, as `force=True` does.
    """

    def __init__(self, lab):
        self.lab = lab

    def kustomization(self, repository, namespace, *, name=None, path="app", **fields):
        source = self._source("GitRepository", url=repository.url, ref={"branch": BRANCH})
        spec = INTERVAL | {"sourceRef": source, "path": path, "prune": True}
        version = "kustomize.toolkit.fluxcd.io/v1"
        return manifests.manifest(version, "Kustomization", FLUX_NAMESPACE, name or namespace, spec, **fields)

    def helm_release(self, repository, namespace, chart, *, name=None, **fields):
        """The release follows the newest version of the chart."""
        source = self._source("HelmRepository", url=repository.charts_url)
        name = name or namespace
        spec = INTERVAL | {
            "chart": {"spec": {"chart": chart, "sourceRef": source}},
            "releaseName": name,
            "targetNamespace": namespace,
            "storageNamespace": namespace,
        }
        version = "helm.toolkit.fluxcd.io/v2"
        return manifests.manifest(version, "HelmRelease", FLUX_NAMESPACE, name, spec, **fields)

    def reconcile(self, applier, *, ready=True):
        """Bring a Kustomization or a HelmRelease up to date, as `flux reconcile --with-source` does."""
        now = self.lab.refresh(applier)
        is_release = now["kind"] == "HelmRelease"
        source = (now["spec"]["chart"]["spec"] if is_release else now["spec"])["sourceRef"]
        self._request(self.lab.get(source["kind"], FLUX_NAMESPACE, source["name"]), ready=True)
        if is_release:
            made = self.lab.wait(applier, lambda now: now["status"].get("helmChart"))
            self._request(self.lab.get("HelmChart", *made["status"]["helmChart"].split("/")), ready=True)
        return self._request(applier, ready=ready)

    def forget_all(self):
        """Remove every Flux object and leave what it deployed, so that the next test starts afresh."""
        for kind in ("Kustomization", "HelmRelease"):
            for each in self.lab.list(kind):
                self.lab.patch(each, {"spec": {"suspend": True}})
            self.lab.sweep(kind)
        for kind in ("HelmChart", "HelmRepository", "GitRepository"):
            self.lab.sweep(kind)

    def _source(self, kind, **spec):
        name = f"source-{secrets.token_hex(4)}"
        created = self.lab.create(manifests.manifest(SOURCES, kind, FLUX_NAMESPACE, name, INTERVAL | spec))
        return {"kind": kind, "name": name_of(created)}

    def _request(self, manifest, *, ready):
        token = secrets.token_hex(4)
        self.lab.patch(manifest, {"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": token}}})

        def is_handled(now):
            handled = now.get("status", {}).get("lastHandledReconcileAt") == token
            return handled and condition_of(now, "Ready").get("status") == str(ready)

        return self.lab.wait(manifest, is_handled)
