"""Steps on PVs. No controller waits for one, so a step disturbs only what the PV that it ends owns.

A step orphans that. It counts as disturbed all the same, since another deleter can override the orphaning.
"""

from typing import ClassVar

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.permission import Permission
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import (
    ORPHAN_FINALIZER,
    RETENTION_ANNOTATION,
    Awaited,
    claim_ref_fields,
    retainer_named,
)
from reconciler.steps import kubectl
from reconciler.steps.base import BaseStep, Disturbance, collecting


class _VolumeStep(BaseStep, frozen=True):
    needs: ClassVar[tuple[Permission, ...]] = (Permission("patch", kinds.VOLUME, "retain and restore PVs"),)

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance()


class RetainVolume(_VolumeStep, frozen=True, tag="retain-volume"):
    """Set Retain, and note the former policy and the PVC on the PV. Only the retention pass makes these."""

    claim: Ref
    former_policy: str
    awaits: Awaited | None = None

    def describe(self) -> str:
        return f"Set {self.target} to Retain, and note its PVC {self.claim.name} on it."

    def commands(self) -> list[str]:
        return [kubectl.patch(self.target, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})]


class AdoptVolume(_VolumeStep, frozen=True, tag="adopt-volume"):
    """Put a Released PV that is on Retain in quarantine. Its PVC is gone, so the note is made from the PV."""

    claim: Ref

    def describe(self) -> str:
        return f"Note on {self.target} a PVC {self.claim.name} that fits it, which puts it in quarantine."

    def commands(self) -> list[str]:
        held = "{name: .spec.claimRef.name, namespace: .spec.claimRef.namespace, labels: {}, annotations: {}}"
        spec = "(.spec | {accessModes, volumeMode, storageClassName, resources: {requests: .capacity}})"
        note = (
            '{version: 1, plan: "kubectl", retainedAt: (now | todate), formerPolicy: "Retain", '
            'claimUid: .spec.claimRef.uid, claim: {apiVersion: "v1", kind: "PersistentVolumeClaim", '
            f"metadata: {held}, spec: {spec}}}}}"
        )
        program = f'{{metadata: {{annotations: {{"{RETENTION_ANNOTATION}": ({note} | tojson)}}}}}}'
        return [kubectl.through_jq(self.target, program)]


class ReturnPolicy(_VolumeStep, frozen=True, tag="return-policy"):
    """Undo RetainVolume if the PVC lives on. A PV that lost its PVC stays in quarantine."""

    claim: Ref
    # The earlier plan whose Retain it lifts. A later plan that relies on that Retain makes it stale.
    retained_by: str = ""

    def describe(self) -> str:
        by = f" {retainer_named(self.retained_by).capitalize()} retained it." if self.retained_by else ""
        return f"Give {self.target} its former reclaim policy, if its PVC {self.claim.name} is safe.{by}"

    def commands(self) -> list[str]:
        return [kubectl.restore_policy(self.target)]


class DropVolume(_VolumeStep, frozen=True, tag="drop-volume"):
    """Give a Released PV its former policy, unless a pod names its PVC. This destroys data."""

    claim: Ref
    former_policy: str
    # The reservation of an abandoned restore, which the step ends first. Any other stops it.
    reserved_for: str = ""
    # Its own policy is Retain, and it gets Delete instead, so that its provisioner frees the disk.
    overrides_retain: bool = False

    @property
    def policy(self) -> str:
        return "Delete" if self.overrides_retain else self.former_policy

    def describe(self) -> str:
        what = (
            f"End the quarantine of {self.target}, which stays on Retain."
            if self.policy == "Retain"
            else f"Destroy the data of {self.target}, by setting its reclaim policy to {self.policy}."
        )
        return f"{what} This is skipped if a pod is waiting for PVC {self.claim.name}."

    def commands(self) -> list[str]:
        released = claim_ref_fields(self.claim) if self.reserved_for else {}
        policy = {"persistentVolumeReclaimPolicy": self.policy}
        unnoted = {"annotations": {RETENTION_ANNOTATION: None}}
        orphaning = f'{{metadata: {{finalizers: (.metadata.finalizers + ["{ORPHAN_FINALIZER}"] | unique)}}}}'
        first = [kubectl.through_jq(self.target, orphaning)] if self.policy == "Delete" else []
        return [*first, kubectl.patch(self.target, {"metadata": unnoted, "spec": released | policy})]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return collecting(snapshot, self.target)


class DeleteVolume(_VolumeStep, frozen=True, tag="delete-volume"):
    """Remove the object of an unbound or Released PV whose node is lost, or whose disk another PV keeps."""

    # As in DropVolume.
    reserved_for: str = ""
    # Its former PVC, if it is in quarantine.
    claim: Ref | None = None

    needs = (*_VolumeStep.needs, Permission("delete", kinds.VOLUME, "remove a PV whose node is gone"))

    def describe(self) -> str:
        former = f", the PV of the former PVC {self.claim.name}" if self.claim else ""
        return (
            f"Delete {self.target}{former}. If its provisioner's finalizer is on it, set it to Retain first."
        )

    def commands(self) -> list[str]:
        retain = kubectl.patch(self.target, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
        return [retain, kubectl.command("delete", self.target, "--cascade=orphan")]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return collecting(snapshot, self.target)
