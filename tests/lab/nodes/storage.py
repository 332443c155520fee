"""The storage classes of the node lab. The disk of every PV is a directory in the lab's folder.

| Class     | A pod can mount its PVs on  | Provisioner                                                     |
|-----------|-----------------------------|-----------------------------------------------------------------|
| `network` | any node                    | Kubernetes' own host-path provisioner                           |
| `local`   | the node of their first pod | the hostpath CSI driver if it is supplied, otherwise a stand-in |
"""

import shutil

from tests.lab import manifests
from tests.lab.nodes.node import LOCAL_DISKS
from tests.lab.objects import annotations_of, name_of, uid_of
from tests.lab.standins.provisioner import SELECTED_NODE, ProvisionerStandIn

CSI_DRIVER = "hostpath.csi.k8s.io"
CSI_SOCKET = "/run/csi.sock"


def add_storage_classes(lab, *, csi):
    network = manifests.storage_class("network") | {"provisioner": "kubernetes.io/host-path"}
    network["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    lab.create(network)
    local = manifests.storage_class("local", binding="WaitForFirstConsumer")
    lab.create(local | {"provisioner": CSI_DRIVER} if csi else local)
    if csi:
        spec = {"attachRequired": False, "fsGroupPolicy": "File"}
        lab.create(manifests.manifest("storage.k8s.io/v1", "CSIDriver", "", CSI_DRIVER, spec))


def start_csi_driver(real, node):
    """Run the hostpath CSI driver on a node, with its registrar and an external-provisioner of its own."""
    node.start(
        real / "hostpathplugin",
        f"--endpoint=unix://{CSI_SOCKET}",
        f"--nodeid={node.name}",
        f"--statedir={LOCAL_DISKS}",
    ).wait_until(lambda: node.run("ls", CSI_SOCKET))
    registry = "/var/lib/kubelet/plugins_registry"
    node.run("mkdir", "-p", registry)
    node.start(
        real / "csi-node-driver-registrar",
        f"--csi-address={CSI_SOCKET}",
        f"--kubelet-registration-path={CSI_SOCKET}",
        f"--plugin-registration-path={registry}",
        "--timeout=60s",
    )
    node.start(
        real / "csi-provisioner",
        f"--csi-address={CSI_SOCKET}",
        f"--kubeconfig={node.kubeconfig}",
        "--node-deployment",
        "--strict-topology",
        NODE_NAME=node.name,
    )


class DirectoryStandIn(ProvisionerStandIn):
    """The provisioner stand-in, which here also makes and removes the directory of each `local` PV."""

    def run(self):
        before = len(self.destroyed)
        super().run()
        for name in self.destroyed[before:]:
            for node in self.api.nodes.values():
                shutil.rmtree(node.disks / name, ignore_errors=True)

    def _provision(self, claim):
        node = self.api.nodes.get(annotations_of(claim).get(SELECTED_NODE))
        if (
            node
            and annotations_of(claim)["volume.kubernetes.io/storage-provisioner"] == manifests.PROVISIONER
        ):
            (node.disks / f"pvc-{uid_of(claim)}").mkdir(exist_ok=True)
            super()._provision(claim)


def disk_of(lab, volume):
    spec = volume["spec"]
    if "hostPath" in spec:
        return lab.disks / spec["hostPath"]["path"].rpartition("/")[2]
    [term] = spec["nodeAffinity"]["required"]["nodeSelectorTerms"]
    [node] = term["matchExpressions"][0]["values"]
    return lab.nodes[node].disks / (spec["csi"]["volumeHandle"] if "csi" in spec else name_of(volume))
