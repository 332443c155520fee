"""Argo CD's application controller, ApplicationSet controller and repository server."""

import contextlib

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
from tests.lab.objects import annotations_of
from tests.lab.processes import free_port
from tests.lab.servers import Valkey

API_VERSION = "argoproj.io/v1alpha1"
ARGO_NAMESPACE = "argocd"
CASCADE = "resources-finalizer.argocd.argoproj.io"
SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
SELF_HEAL = {"automated": {"prune": True, "selfHeal": True}}
# Argo CD's name for the cluster that it runs in. It reaches that cluster by the lab's kubeconfig.
OWN_CLUSTER = "https://kubernetes.default.svc"
VERIFIER = "git-verify-wrapper.sh"
REFRESH = "argocd.argoproj.io/refresh"


def argo_definitions(folder):
    return definitions_in(supplied(folder, "argo-cd") / "manifests/crds")


@contextlib.contextmanager
def start_argo(lab, folder, *, settings=None, application_sets=False):
    """Run Argo CD. `settings` go into its ConfigMap `argocd-cm`."""
    install_definitions(lab, argo_definitions(folder))
    _configure(lab, settings or {})
    with Programs(lab, folder) as programs:
        cache = f"--redis=127.0.0.1:{programs.enter_context(Valkey()).port}"
        port = free_port()
        # The repository server runs this script for every commit, signed or not.
        (programs.home / VERIFIER).symlink_to(folder / "argo-cd/hack" / VERIFIER)

        def run(part, *flags):
            return programs.run(
                "argocd",
                *flags,
                log=f"argocd-{part}",
                ARGOCD_BINARY_NAME=f"argocd-{part}",
                ARGOCD_FAKE_IN_CLUSTER="true",
                ARGOCD_GPG_ENABLED="false",
                ARGOCD_ASK_PASS_SOCK=programs.home / "ask-pass.sock",
                ARGOCD_PLUGINSOCKFILEPATH=programs.home,
                ARGOCD_TLS_DATA_PATH=programs.home,
                ARGOCD_SSH_DATA_PATH=programs.home,
            )

        plain = ("--disable-tls", "--client-ca-path=")
        addresses = ("--address=127.0.0.1", f"--port={port}", "--metrics-address=127.0.0.1")
        server = run("repo-server", cache, *addresses, f"--metrics-port={free_port()}", *plain)
        server.wait_until(lambda: accepts_connections(f"127.0.0.1:{port}"))
        common = (f"--namespace={ARGO_NAMESPACE}", "--repo-server-plaintext")
        run(
            "application-controller",
            *common,
            cache,
            f"--repo-server=127.0.0.1:{port}",
            f"--metrics-port={free_port()}",
            # By default each self-heal waits three times as long as the last one.
            "--self-heal-timeout-seconds=1",
        )
        if application_sets:
            listeners = (f"--{name}-addr={loopback_address()}" for name in ("metrics", "probe", "webhook"))
            run("applicationset-controller", *common, f"--argocd-repo-server=127.0.0.1:{port}", *listeners)
        yield Argo(lab)


class Argo:
    def __init__(self, lab):
        self.lab = lab

    def application(self, repository, namespace, *, name=None, path="app", **fields):
        """Return the manifest of an Application that deploys `path` of the repository into a namespace.

        Its name is by default the namespace's. Keywords are those of `manifests.manifest`, such as
        `syncPolicy=SELF_HEAL` and `finalizers=[CASCADE]`.
        """
        spec = {
            "project": "default",
            "source": {"repoURL": repository.url, "path": path, "targetRevision": BRANCH},
            "destination": {"server": OWN_CLUSTER, "namespace": namespace},
        }
        name = name or namespace
        return manifests.manifest(API_VERSION, "Application", ARGO_NAMESPACE, name, spec, **fields)

    def refresh(self, application):
        """Have Argo CD compare the newest commit with the cluster, and return the Application."""
        self.lab.patch(application, {"metadata": {"annotations": {REFRESH: "hard"}}})
        return self.lab.wait(application, lambda now: REFRESH not in annotations_of(now))

    def sync(self, application, *, prune=True, expect="Succeeded"):
        """Run one full sync of the newest commit, as `argocd app sync` does, and return the Application."""
        self.start_sync(application, prune=prune)
        synced = self.lab.wait(application, lambda now: "operation" not in now)
        state = synced["status"]["operationState"]
        assert state["phase"] == expect, state
        return synced

    def start_sync(self, application, *, prune=True):
        """Ask for a full sync of the newest commit, and do not wait for it."""
        self.lab.wait(application, lambda now: "operation" not in now)
        now = self.refresh(application)
        assert "revision" in now["status"]["sync"], now["status"]
        options = now["spec"].get("syncPolicy", {}).get("syncOptions", [])
        sync = {"revision": now["status"]["sync"]["revision"], "prune": prune, "syncOptions": options}
        self.lab.patch(application, {"operation": {"sync": sync}})

    def wait_synced(self, application, revision):
        """Wait until an automated Application has brought the cluster to this commit."""

        def is_synced(now):
            sync = now["status"]["sync"]
            return "operation" not in now and (sync["status"], sync.get("revision")) == ("Synced", revision)

        self.refresh(application)
        return self.lab.wait(application, is_synced)

    def forget_all(self):
        """Remove every Application and leave what it deployed, so that the next test starts afresh."""
        for kind in ("ApplicationSet", "Application"):
            self.lab.sweep(kind, ARGO_NAMESPACE)


def _configure(lab, settings):
    lab.add_namespace(ARGO_NAMESPACE)
    labels = {"app.kubernetes.io/part-of": "argocd"}
    for kind, name, content in (
        ("ConfigMap", "argocd-cm", {"data": settings}),
        ("Secret", "argocd-secret", {"stringData": {"server.secretkey": "lab"}}),
    ):
        meta = {"namespace": ARGO_NAMESPACE, "name": name, "labels": labels}
        lab.create({"apiVersion": "v1", "kind": kind, "metadata": meta} | content)
    everything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": OWN_CLUSTER, "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    lab.create(manifests.manifest(API_VERSION, "AppProject", ARGO_NAMESPACE, "default", everything))
