"""The steps that retain a PV, give its reclaim policy back, or destroy it.

No controller waits for a PV, so removing one affects only the objects that the PV owns. The steps orphan
those objects, so that they stay. They still count as at risk, because another deleter can override that.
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
    """Set Retain, and save the former policy and the PVC in the PV's note.

    Only `planner/retention.py` creates this step.
    """

    claim: Ref
    former_policy: str
    awaits: Awaited | None = None

    def describe(self) -> str:
        return f"Set {self.target} to Retain, and save a copy of its PVC {self.claim.name} in an annotation."

    def commands(self) -> list[str]:
        return [kubectl.patch(self.target, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})]


class AdoptVolume(_VolumeStep, frozen=True, tag="adopt-volume"):
    """Quarantine a Released PV that is on Retain. The note is built from the PV, as the PVC is gone."""

    claim: Ref

    def describe(self) -> str:
        return (
            f"Put {self.target} in quarantine, by annotating it with a matching PVC named {self.claim.name}."
        )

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
    """Undo RetainVolume if the PVC still exists. A PV that lost its PVC stays in quarantine."""

    claim: Ref
    # The earlier plan that set the Retain. If a later plan takes that Retain over, this plan goes stale.
    retained_by: str = ""

    def describe(self) -> str:
        by = (
            f" {retainer_named(self.retained_by).capitalize()} set the PV to Retain."
            if self.retained_by
            else ""
        )
        return (
            f"Give {self.target} its former reclaim policy back, unless its PVC {self.claim.name} is gone "
            f"or at risk.{by}"
        )

    def commands(self) -> list[str]:
        return [kubectl.restore_policy(self.target)]


class DropVolume(_VolumeStep, frozen=True, tag="drop-volume"):
    """Give a Released PV its former policy, unless a pod names its PVC. This destroys data."""

    claim: Ref
    former_policy: str
    # The PVC name that an abandoned restore reserved the PV for. The step ends that reservation first, and
    # stops if it finds any other.
    reserved_for: str = ""
    # The PV's original policy is Retain, and it gets Delete instead, so that its provisioner frees the disk.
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

    # The same as `DropVolume.reserved_for`.
    reserved_for: str = ""
    # The PV's former PVC, if the PV is in quarantine.
    claim: Ref | None = None

    needs = (*_VolumeStep.needs, Permission("delete", kinds.VOLUME, "remove a PV whose node is gone"))

    def describe(self) -> str:
        former = f", the PV of the former PVC {self.claim.name}" if self.claim else ""
        return (
            f"Delete {self.target}{former}. If the PV has its provisioner's finalizer, set the PV to Retain "
            "first."
        )

    def commands(self) -> list[str]:
        retain = kubectl.patch(self.target, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
        return [retain, kubectl.command("delete", self.target, "--cascade=orphan")]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return collecting(snapshot, self.target)
