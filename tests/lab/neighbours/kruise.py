"""OpenKruise's manager, with all its webhooks."""

import contextlib
import subprocess
import time
from functools import cache

from tests.lab import manifests
from tests.lab.api import ApiError
from tests.lab.neighbours.programs import (
    Programs,
    install_definitions,
    loopback_address,
    manifests_in,
    supplied,
)
from tests.lab.objects import name_of, namespace_of
from tests.lab.processes import free_port
from tests.lab.tools import tool
from tests.lab.waiting import eventually

KRUISE_NAMESPACE = "kruise-system"
HELD_OFF = "lab.fleetkeeper.io/no-kruise"
QUIET_SECONDS = 0.5


@cache
def kruise_definitions(folder):
    """Return Kruise's CRDs, with the conversion webhook that lets a CloneSet be read in both versions."""
    return _rendered(folder, "config/crd")


@contextlib.contextmanager
def start_kruise(lab, folder):
    """Run Kruise on a lab that has no stand-in for CloneSets. Its webhooks stay, so end the lab with it."""
    install_definitions(lab, kruise_definitions(folder))
    kruise = Kruise(lab)
    lab.add_namespace(KRUISE_NAMESPACE)
    secret = {"namespace": KRUISE_NAMESPACE, "name": "kruise-webhook-certs"}
    lab.create({"apiVersion": "v1", "kind": "Secret", "metadata": secret})
    # Kruise finds these by name, and points them at its own server.
    for hooks in _rendered(folder, "config/webhook"):
        if "webhooks" in hooks:
            meta = {"name": f"kruise-{name_of(hooks)}", "annotations": {"template": ""}}
            lab.create(hooks | {"metadata": meta})
    with Programs(lab, folder) as programs:
        manager = programs.run(
            "kruise-manager",
            "--enable-leader-election=false",
            "--enable-pprof=false",
            f"--metrics-addr={loopback_address()}",
            f"--health-probe-addr={loopback_address()}",
            "--rest-config-qps=500",
            "--rest-config-burst=1000",
            KUBECONFIG=kruise.user.kubeconfig,
            POD_NAMESPACE=KRUISE_NAMESPACE,
            WEBHOOK_HOST="127.0.0.1",
            WEBHOOK_PORT=free_port(),
            WEBHOOK_CERT_DIR=programs.home / "certificates",
        )

        def admitted():
            with contextlib.suppress(ApiError):
                return lab.create(manifests.cloneset(KRUISE_NAMESPACE, "first", 0))

        first = manager.wait_until(admitted)
        assert "maxSurge" in first["spec"]["updateStrategy"], "Kruise's webhook did not fill in the defaults."
        lab.delete(lab.wait_ready(first))
        lab.wait_gone(first)
        lab.kruise = kruise
        yield kruise


class Kruise:
    """Steers the real controller from outside: an admission policy refuses its writes in a labelled
    namespace. Its webhooks go on answering."""

    def __init__(self, lab):
        self.lab = lab
        self.user = lab.user()
        header = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "hold-off-kruise"}}
        writes = {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["*"]}
        policy = {
            "matchConstraints": {
                "namespaceSelector": {"matchLabels": {HELD_OFF: "true"}},
                "resourceRules": [writes | {"scope": "Namespaced"}],
            },
            "validations": [{"expression": f"request.userInfo.username != '{self.user.name}'"}],
        }
        binding = {"policyName": name_of(header), "validationActions": ["Deny"]}
        lab.create(header | {"kind": "ValidatingAdmissionPolicy", "spec": policy})
        lab.create(header | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding})

    def hold_off(self, namespace, held):
        labels = {HELD_OFF: "true" if held else None}
        self.lab.request(
            "PATCH", self.lab.path("Namespace", name=namespace), {"metadata": {"labels": labels}}
        )
        eventually(lambda: self._is_refused(namespace) == held, interval=0.02)

    def settle(self, quiet_seconds=QUIET_SECONDS):
        """It shows no sign of being idle but that nothing changes."""

        def versions():
            kinds = ("CloneSet", "Pod", "PersistentVolumeClaim")
            return {each["metadata"]["resourceVersion"] for kind in kinds for each in self.lab.list(kind)}

        def quiet():
            before = versions()
            time.sleep(quiet_seconds)
            return self._has_seen_every_spec() and versions() == before

        eventually(quiet, timeout=180 * quiet_seconds, interval=0)

    def _has_seen_every_spec(self):
        held = set(map(name_of, self.lab.list("Namespace", labelSelector=HELD_OFF)))
        return all(
            each.get("status", {}).get("observedGeneration") == each["metadata"]["generation"]
            for each in self.lab.list("CloneSet")
            if namespace_of(each) not in held
        )

    def _is_refused(self, namespace):
        probe = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": namespace, "name": "probe"},
        }
        try:
            self.user.api.create(probe, dryRun="All")
        except ApiError as error:
            return error.status in (403, 422)  # the namespace is being deleted, or the policy said no
        return False


def _rendered(folder, directory):
    command = [tool("kubectl"), "kustomize", supplied(folder, "kruise") / directory]
    return manifests_in(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
