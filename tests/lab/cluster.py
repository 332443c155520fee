"""The administrator's handle on a running control plane: staging, waiting and tidying."""

import contextlib
import secrets
import subprocess

from tests.lab import admission, manifests
from tests.lab.api import Api, ApiError
from tests.lab.credentials import write_kubeconfig
from tests.lab.objects import (
    HANDS_OFF,
    condition_of,
    hands_off,
    is_deleted,
    is_ready,
    name_of,
    namespace_of,
    phase_of,
    uid_of,
)
from tests.lab.standins.kubelet import renew_lease
from tests.lab.standins.mirror import losing_races
from tests.lab.tools import tool
from tests.lab.users import EVERYTHING, User
from tests.lab.waiting import eventually

UNREACHABLE = "node.kubernetes.io/unreachable"

# Owners come before what they would make again.
SWEPT_KINDS = (
    "CloneSet",
    "AdvancedStatefulSet",
    "CronJob",
    "Job",
    "Deployment",
    "ReplicaSet",
    "StatefulSet",
    "DaemonSet",
    "HorizontalPodAutoscaler",
    "PodDisruptionBudget",
    "PodGroup",
    "SchedulerPluginsPodGroup",
    "Pod",
    "PersistentVolumeClaim",
)


class Lab(Api):
    def __init__(self, folder, port, authority, token):
        super().__init__(port, authority, token)
        self.folder = folder
        self.kubeconfig = write_kubeconfig(folder / "kubeconfig", self.server, authority, token)
        self.stand_ins = None
        # These two change where the real Kruise and Volcano run.
        self.kruise = None
        self.group_scheduler = "default-scheduler"

    @property
    def destroyed_volumes(self):
        """The names of the volumes whose data the provisioner stand-in has destroyed."""
        return list(self.stand_ins.provisioner.destroyed)

    def settle(self):
        """Wait until the stand-ins have seen the cluster as it now is, and have nothing left to do."""
        if self.kruise:
            self.kruise.settle()
        self.stand_ins.settle()

    def user(self, rules=EVERYTHING):
        return User(self, f"user-{secrets.token_hex(4)}", rules)

    def kubectl(self, *arguments, input=None):
        command = [tool("kubectl"), f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}/kubectl"]
        done = subprocess.run(
            [*command, *arguments], input=input, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def define(self, *definitions):
        for created in [self.create(definition) for definition in definitions]:
            self.wait(created, lambda now: condition_of(now, "Established").get("status") == "True")

    def wait(self, manifest, check):
        """The object, once `check` holds for it."""

        def checked():
            now = self.refresh(manifest)
            assert now and check(now), now
            return now

        return eventually(checked)

    def wait_gone(self, manifest):
        eventually(lambda: (now := self.refresh(manifest)) is None or uid_of(now) != uid_of(manifest))

    def wait_ready(self, manifest):
        """A pod once it is Ready, or a workload once it has just its replicas, all Ready."""
        return self.wait(manifest, is_ready if manifest["kind"] == "Pod" else _has_all_pods_ready)

    def pods_of(self, workload):
        selector = ",".join(
            f"{key}={value}" for key, value in workload["spec"]["selector"]["matchLabels"].items()
        )
        return self.list("Pod", namespace_of(workload), labelSelector=selector)

    def bound_claim(self, namespace, name, *, node=None, **fields):
        """Create a claim and wait until it is Bound: to a local volume on `node`, or to a network one."""
        if node:
            annotations = {"volume.kubernetes.io/selected-node": node} | fields.get("annotations", {})
            fields |= {"storage_class": "local", "annotations": annotations}
        created = self.create(manifests.claim(namespace, name, **fields))
        return self.wait(created, lambda now: phase_of(now) == "Bound")

    def volume_of(self, claim):
        return self.get("PersistentVolume", "", claim["spec"]["volumeName"])

    def finish_pod(self, pod, phase="Succeeded"):
        conditions = [{"type": "Ready", "status": "False", "reason": "PodCompleted"}]
        return self.patch(pod, {"status": {"phase": phase, "conditions": conditions}}, "status")

    def keep_off(self, manifest, *stand_ins):
        """Keep these stand-ins (by default all) off an object, or off all in a namespace or on a node.

        The real Kruise heeds "cloneset" too, but for the object's whole namespace.
        """
        if not stand_ins or "cloneset" in stand_ins:
            self._hold_off_kruise(manifest, held=True)
        if self.kruise and manifest["kind"] == "CloneSet":
            # Even an annotation can raise the generation, if it is written in the older API version.
            return self.refresh(manifest)
        return self._seen(self.patch(manifest, {"metadata": {"annotations": hands_off(*stand_ins)}}))

    def hand_back(self, manifest):
        self._hold_off_kruise(manifest, held=False)
        return self.patch(manifest, {"metadata": {"annotations": {HANDS_OFF: None}}})

    def add_namespace(self, name, **meta):
        return self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name} | meta})

    def add_node(self, name=None, **fields):
        node = self.create(manifests.node(name or f"node-{secrets.token_hex(4)}", **fields))
        renew_lease(self, node)
        return self._seen(node)

    def kill_node(self, name):
        """Silence a node: not Ready, tainted unreachable, its Lease run out and its pods not Ready."""
        node = self._set_reachable(name, reachable=False)
        renew_lease(self, node, seconds_ago=600)
        for pod in self.list("Pod", fieldSelector=f"spec.nodeName={name}"):
            if is_ready(pod):
                others = [each for each in pod["status"]["conditions"] if each["type"] != "Ready"]
                lost = condition_of(pod, "Ready") | {"status": "False"}
                self.patch(pod, {"status": {"conditions": [*others, lost]}}, "status")
        return node

    def revive_node(self, name):
        """Bring a node back. An out-of-service taint stays, as it does on a real one."""
        node = self._set_reachable(name, reachable=True)
        renew_lease(self, node)
        return node

    def remove_node(self, name):
        node = self.get("Node", "", name)
        self.delete(node)
        self.wait_gone(node)
        if self.stand_ins:
            self.stand_ins.notice(node, gone=True)
        if lease := self.get("Lease", "kube-node-lease", name):
            self.delete(lease)

    @contextlib.contextmanager
    def scratch_namespace(self):
        """A new namespace. Afterwards it is emptied, and the cluster is as it was before."""
        name = f"test-{secrets.token_hex(4)}"
        known = {
            uid_of(each) for kind in ("PersistentVolume", "VolumeAttachment") for each in self.list(kind)
        }
        nodes = {name_of(node): node for node in self.list("Node")}
        namespace = self.add_namespace(name)
        try:
            yield name
        finally:
            admission.uninstall(self)
            with losing_races():  # a test may have deleted it
                self.keep_off(namespace)
            self.delete(namespace)
            for kind in SWEPT_KINDS:
                self.sweep(kind, name)
            self.sweep("PersistentVolume", spare=known)
            self.sweep("VolumeAttachment", spare=known)
            self._restore_nodes(nodes)
            if self.stand_ins:
                self.stand_ins.provisioner.destroyed.clear()
                self.stand_ins.raise_failure()

    def sweep(self, kind, namespace="", spare=()):
        """Delete every object of a kind, finalizers or not, except those whose UIDs are in `spare`."""

        def swept():
            try:
                left = [each for each in self.list(kind, namespace) if uid_of(each) not in spare]
                for each in left:
                    self.delete(each, grace=0)
                    if each["metadata"].get("finalizers") or is_deleted(each):
                        with contextlib.suppress(ApiError):
                            self.patch(each, {"metadata": {"finalizers": None}})
            except ApiError as error:
                if "Fleetkeeper keeps PV" in str(error):  # the API server still heeds a deleted policy
                    return False
                if error.status == 404:  # a lab without this kind
                    return True
                raise
            return not left

        eventually(swept, interval=0.01)

    def _hold_off_kruise(self, manifest, *, held):
        if self.kruise and manifest["kind"] in ("CloneSet", "Namespace"):
            self.kruise.hold_off(namespace_of(manifest) or name_of(manifest), held)

    def _seen(self, manifest):
        if self.stand_ins:
            self.stand_ins.notice(manifest)
        return manifest

    def _set_reachable(self, name, *, reachable):
        node = self.get("Node", "", name)
        taints = [taint for taint in node["spec"].get("taints", []) if taint["key"] != UNREACHABLE]
        if not reachable:
            taints += [{"key": UNREACHABLE, "effect": effect} for effect in ("NoSchedule", "NoExecute")]
        self.patch(node, {"spec": {"taints": taints}})
        status = {"conditions": [manifests.node_condition(ready=reachable)]}
        return self._seen(self.patch(node, {"status": status}, "status"))

    def _restore_nodes(self, before):
        def shape(node):
            return (
                node["spec"],
                node["metadata"].get("labels"),
                node["metadata"].get("annotations"),
                is_ready(node),
            )

        now = {name_of(node): node for node in self.list("Node")}
        for name, node in now.items():
            if name not in before or shape(node) != shape(before[name]):
                self.remove_node(name)
        for name, node in before.items():
            if name not in now or shape(node) != shape(now[name]):
                meta = {key: node["metadata"].get(key) for key in ("name", "labels", "annotations")}
                self._seen(self.create(node | {"metadata": meta}))


def _has_all_pods_ready(workload):
    status = workload.get("status", {})
    return (
        status.get("observedGeneration") == workload["metadata"]["generation"]
        and status.get("replicas", 0) == status.get("readyReplicas", 0) == workload["spec"]["replicas"]
    )
