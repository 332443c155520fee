"""The `Lab` of real nodes. It adds what only they allow: bytes in pods, and nodes that really stop."""

import copy

from tests.lab.cluster import Lab
from tests.lab.nodes import storage
from tests.lab.objects import claims_of, is_ready, name_of, namespace_of
from tests.lab.waiting import eventually


class NodeLab(Lab):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.resources["CSIDriver"] = ("storage.k8s.io/v1", "csidrivers", False)
        self.resources["CSINode"] = ("storage.k8s.io/v1", "csinodes", False)
        self.nodes = {}
        self.disks = self.folder / "disks"
        self.disks.mkdir()
        # A command that starts with these words runs in the machine's network, as an image build must.
        self.outside = ()

    @property
    def destroyed_volumes(self):
        raise NotImplementedError("Real provisioners keep no such list. Look at `lab.disk_of(volume)`.")

    def create(self, manifest, **query):
        return super().create(mounted(manifest), **query)

    def add_namespace(self, name, **meta):
        created = super().add_namespace(name, **meta)
        eventually(lambda: self.get("ServiceAccount", name, "default"))
        return created

    def exec(self, pod, *command, input=None):
        """Run a command in the pod's first container, and return its output."""
        where = (f"--namespace={namespace_of(pod)}", name_of(pod))
        return self.kubectl("exec", *where, *(["--stdin"] if input else []), "--", *command, input=input)

    def write(self, pod, text, volume=None):
        """Once the pod is Ready, have it write `text` to a file on its first PVC, or on the named volume."""
        pod = self.wait_ready(pod)
        self.exec(pod, "sh", "-c", 'printf %s "$1" > "$0"', _file_in(pod, volume), text)

    def read(self, pod, volume=None):
        """Once the pod is Ready, return what it reads from the file of `write`, or "" if there is none."""
        pod = self.wait_ready(pod)
        return self.exec(pod, "sh", "-c", '[ ! -e "$0" ] || cat "$0"', _file_in(pod, volume))

    def disk_of(self, volume):
        """Return the directory behind a PV. `write` makes the file `content` in it."""
        return storage.disk_of(self, volume)

    def volume_in(self, pod):
        """Return the PV of a pod's only PVC."""
        [name] = claims_of(pod)
        return self.volume_of(self.get("PersistentVolumeClaim", namespace_of(pod), name))

    def load_image(self, archive):
        for node in self.nodes.values():
            node.load_image(archive)

    def kill_node(self, name, *, power_off=False):
        """Kill a node's kubelet, or with `power_off` its containers too, and wait until it is not Ready."""
        if power_off:
            self.nodes[name].power_off()
        else:
            self.nodes[name].stop_kubelet()
        return self.wait(self.get("Node", "", name), lambda now: not is_ready(now) and _is_unfit(now))

    def revive_node(self, name):
        """Start what was killed, and wait until the node is Ready. An out-of-service taint stays."""

        def working():
            node = self.get("Node", "", name)
            return node and is_ready(node) and not _is_unfit(node) and node

        return self.nodes[name].power_on().wait_until(working)

    def _restore_nodes(self, before):
        for name in set(map(name_of, self.list("Node"))) - set(before):
            self.remove_node(name)
        for name, node in before.items():
            if now := self.get("Node", "", name):
                labels = dict.fromkeys(now["metadata"]["labels"]) | node["metadata"]["labels"]
                spec = {key: node["spec"].get(key) for key in ("taints", "unschedulable")}
                self.patch(now, {"metadata": {"labels": labels}, "spec": spec})
            else:
                self.nodes[name].power_off()  # a kubelet registers its node only when it starts
            self.revive_node(name)


def mounted(manifest):
    """Return a pod or a workload whose first container mounts each PVC at /data/<volume>, if it mounts none.

    A kubelet sets up only the volumes that a container mounts, and tests.lab.manifests mounts none. The
    containers also get a pull policy: Kruise's default is Always, and the lab has no registry.
    """
    manifest = copy.deepcopy(manifest)
    spec = manifest.get("spec", {})
    pod = spec.get("template", {}).get("spec", spec)
    names = [name_of(each) for each in spec.get("volumeClaimTemplates", [])]
    names += [
        each["name"] for each in pod.get("volumes", []) if {"persistentVolumeClaim", "ephemeral"} & {*each}
    ]
    if names and "containers" in pod:
        mounts = [{"name": name, "mountPath": f"/data/{name}"} for name in names]
        pod["containers"][0].setdefault("volumeMounts", mounts)
    for container in pod.get("containers", []):
        container.setdefault("imagePullPolicy", "IfNotPresent")
    return manifest


def _file_in(pod, volume):
    mounts = pod["spec"]["containers"][0]["volumeMounts"]
    return next(f"{each['mountPath']}/content" for each in mounts if volume in (None, each["name"]))


def _is_unfit(node):
    """Return whether the node lifecycle controller keeps pods off the node."""
    keys = {taint["key"].removeprefix("node.kubernetes.io/") for taint in node["spec"].get("taints", [])}
    return bool(keys & {"unreachable", "not-ready"})
