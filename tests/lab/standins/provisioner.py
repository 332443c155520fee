"""A stand-in for a CSI provisioner. It remembers each volume whose data it destroys."""

from tests.lab import manifests
from tests.lab.objects import annotations_of, is_deleted, labels_of, name_of, namespace_of, phase_of, uid_of
from tests.lab.standins.mirror import losing_races

SELECTED_NODE = "volume.kubernetes.io/selected-node"
# The binder sets it once it has found no PV for a claim. A real provisioner waits for that too.
ASKED_OF = "volume.kubernetes.io/storage-provisioner"


class ProvisionerStandIn:
    def __init__(self, api, mirror):
        self.api = api
        self.mirror = mirror
        self.destroyed = []
        self.provisioned = set()

    def run(self):
        for claim in self.mirror.all("PersistentVolumeClaim"):
            wanted = not (
                claim["spec"].get("volumeName") or is_deleted(claim) or uid_of(claim) in self.provisioned
            )
            if wanted and ASKED_OF in annotations_of(claim) and self.mirror.may_touch("provisioner", claim):
                self._provision(claim)
        for volume in self.mirror.all("PersistentVolume"):
            if self._is_doomed(volume):
                # Like a real one it does not look again: a Retain that comes after the release is too late.
                self.destroyed.append(name_of(volume))
                # Nor does it name a propagation policy, so the PV's finalizers decide.
                self.api.delete(volume, propagation=None)

    def _is_doomed(self, volume):
        if phase_of(volume) != "Released" or volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete":
            return False
        namespace = self.mirror.get("Namespace", "", volume["spec"].get("claimRef", {}).get("namespace"))
        return (
            name_of(volume) not in self.destroyed
            and annotations_of(volume).get("pv.kubernetes.io/provisioned-by") == manifests.PROVISIONER
            and self.mirror.may_touch("provisioner", volume, namespace)
        )

    def _provision(self, claim):
        storage_class = self.mirror.get("StorageClass", "", claim["spec"].get("storageClassName"))
        if not storage_class or storage_class["provisioner"] != manifests.PROVISIONER:
            return
        hostname = None
        if storage_class["volumeBindingMode"] == "WaitForFirstConsumer":
            node = self.mirror.get("Node", "", annotations_of(claim).get(SELECTED_NODE))
            if not node or not self.mirror.may_touch("provisioner", node):
                return
            hostname = labels_of(node)[manifests.HOSTNAME]
        reference = {"namespace": namespace_of(claim), "name": name_of(claim), "uid": uid_of(claim)}
        volume = manifests.volume(
            f"pvc-{uid_of(claim)}",
            size=claim["spec"]["resources"]["requests"]["storage"],
            storage_class=name_of(storage_class),
            policy=storage_class["reclaimPolicy"],
            hostname=hostname,
            accessModes=claim["spec"]["accessModes"],
            volumeMode=claim["spec"]["volumeMode"],
            claimRef={"apiVersion": "v1", "kind": "PersistentVolumeClaim"} | reference,
        )
        with losing_races():
            self.api.create(volume)
        self.provisioned.add(uid_of(claim))
