"""The lab with the real Kruise, webhooks included, and the real Volcano. See CONTRIBUTING.md."""

import contextlib
import os
import time

import yaml

from tests.lab import manifests
from tests.lab.api import ApiError
from tests.lab.control_plane import start_lab
from tests.lab.crds import SCHEDULER_PLUGINS_GROUP
from tests.lab.objects import name_of, namespace_of
from tests.lab.processes import Child, free_port
from tests.lab.standins.runner import StandIns
from tests.lab.waiting import eventually

PARTS = ("kruise", "volcano", "kruise-manager", "vc-controller", "vc-scheduler")
KRUISE_NAMESPACE = "kruise-system"
HELD_OFF = "lab.fleetkeeper.io/no-kruise"
QUIET_SECONDS = 0.5


@contextlib.contextmanager
def start_real_lab(folder):
    if missing := [part for part in PARTS if not (folder / part).exists()]:
        raise FileNotFoundError(f"{folder} lacks {', '.join(missing)}. See CONTRIBUTING.md.")
    definitions = [
        each
        for checkout in ("kruise", "volcano")
        for path in sorted((folder / checkout / "config/crd/bases").glob("*.yaml"))
        for each in _manifests_in(path)
    ]
    with (
        start_lab(crds=False, stand_ins=False, more_crds=[*definitions, SCHEDULER_PLUGINS_GROUP]) as lab,
        contextlib.ExitStack() as stack,
    ):

        def run(program, *flags, **env):
            child = Child([folder / program, *flags], lab.folder / f"{program}.log", env=os.environ | env)
            return stack.enter_context(child)

        lab.stand_ins = stack.enter_context(StandIns(lab, clonesets=False))
        _start_volcano(lab, run)
        lab.kruise = _start_kruise(lab, run, folder / "kruise")
        lab.group_scheduler = "volcano"
        yield lab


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

    def settle(self):
        """It shows no sign of being idle but that nothing changes."""

        def versions():
            kinds = ("CloneSet", "Pod", "PersistentVolumeClaim")
            return {each["metadata"]["resourceVersion"] for kind in kinds for each in self.lab.list(kind)}

        def quiet():
            before = versions()
            time.sleep(QUIET_SECONDS)
            return self._has_seen_every_spec() and versions() == before

        eventually(quiet, interval=0)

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


def _start_kruise(lab, run, checkout):
    kruise = Kruise(lab)
    lab.add_namespace(KRUISE_NAMESPACE)
    secret = {"namespace": KRUISE_NAMESPACE, "name": "kruise-webhook-certs"}
    lab.create({"apiVersion": "v1", "kind": "Secret", "metadata": secret})
    # Kruise finds these by name, and points them at its own server.
    for hooks in _manifests_in(checkout / "config/webhook/manifests.yaml"):
        lab.create(
            hooks | {"metadata": {"name": f"kruise-{name_of(hooks)}", "annotations": {"template": ""}}}
        )
    manager = run(
        "kruise-manager",
        "--enable-leader-election=false",
        "--enable-pprof=false",
        f"--metrics-addr=127.0.0.1:{free_port()}",
        f"--health-probe-addr=127.0.0.1:{free_port()}",
        "--rest-config-qps=500",
        "--rest-config-burst=1000",
        "--feature-gates=PodUnavailableBudgetDeleteGate=true,StatefulSetAutoDeletePVC=true",
        KUBECONFIG=str(kruise.user.kubeconfig),
        POD_NAMESPACE=KRUISE_NAMESPACE,
        WEBHOOK_HOST="127.0.0.1",
        WEBHOOK_PORT=str(free_port()),
        WEBHOOK_CERT_DIR=str(lab.folder / "kruise-certificates"),
    )

    def admitted():
        with contextlib.suppress(ApiError):
            return lab.create(manifests.cloneset(KRUISE_NAMESPACE, "first", 0))

    first = manager.wait_until(admitted)
    assert "updateStrategy" in first["spec"], "Kruise's webhook did not fill in the defaults."
    lab.delete(lab.wait_ready(first))
    lab.wait_gone(first)
    return kruise


def _start_volcano(lab, run):
    lab.create(manifests.manifest("scheduling.volcano.sh/v1beta1", "Queue", "", "default", {"weight": 1}))
    common = (f"--kubeconfig={lab.kubeconfig}", "--leader-elect=false")
    run("vc-controller", *common)
    run("vc-scheduler", *common, f"--listen-address=127.0.0.1:{free_port()}")


def _manifests_in(path):
    """Without the empty status of a generated file."""
    documents = filter(None, yaml.load_all(path.read_text(), yaml.CSafeLoader))
    return [{key: value for key, value in each.items() if key != "status"} for each in documents]
