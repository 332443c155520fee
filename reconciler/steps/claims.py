"""Steps on PVCs: delete, swap out, restore, detach."""

import json

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.permission import Permission
from reconciler.model.phrases import listed
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import claim_ref_fields
from reconciler.model.workload import NUDGE_ANNOTATION
from reconciler.steps import kubectl
from reconciler.steps.base import BaseStep, Disturbance


class DeleteClaim(BaseStep, frozen=True, tag="delete-claim"):
    """Delete a PVC and see it go. Its PV, if it has one, must be retained."""

    volume: Ref | None
    # Unscheduled pods that may name it. Any other pod stops the step.
    waiting_pods: tuple[Ref, ...] = ()

    needs = (Permission("delete", kinds.CLAIM, "quarantine or delete PVCs"),)

    def describe(self) -> str:
        return f"Delete {self.target}."

    def commands(self) -> list[str]:
        return [kubectl.command("delete", self.target)]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(removes=[self.target])


class VacateClaim(BaseStep, frozen=True, tag="vacate-claim"):
    """Reserve the target PV for a name, delete the PVC that has that name, and evict its pods."""

    claim: Ref
    # That PVC's own PV, which must be retained.
    volume: Ref | None
    pods: tuple[Ref, ...]

    needs = (*DeleteClaim.needs, Permission("create", kinds.POD, "restart pods on a restored PV", "eviction"))

    def describe(self) -> str:
        evictions = f", and evict {listed(self.pods)}" if self.pods else ""
        return f"Reserve {self.target} for the name {self.claim.name}, delete {self.claim}{evictions}."

    def commands(self) -> list[str]:
        name = Ref(self.claim.kind, self.claim.namespace, self.claim.name, "")
        # A StatefulSet makes the name again at once, so its PV tells better that it has gone.
        gone = (
            kubectl.command("wait", self.volume, "--for=jsonpath={.status.phase}=Released", "--timeout=30m")
            if self.volume
            else kubectl.command("wait", self.claim, "--for=delete")
        )
        return [
            kubectl.patch(self.target, {"spec": claim_ref_fields(name)}),
            kubectl.command("delete", self.claim, "--wait=false"),
            *(kubectl.evict(pod) for pod in self.pods),
            gone,
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(removes=[self.claim, *self.pods])


class RestoreClaim(BaseStep, frozen=True, tag="restore-claim"):
    """Make the saved PVC again, see it bind to the target PV, then return the former policy."""

    namespace: str
    claim_name: str
    # An unbound PVC that has the name already, and is given the PV instead.
    waiting: Ref | None = None
    # Why the PV keeps its Retain instead, as a clause.
    retained_as: str = ""

    needs = (Permission("create", kinds.CLAIM, "restore PVCs"),)

    @property
    def claim(self) -> Ref:
        return Ref("PersistentVolumeClaim", self.namespace, self.claim_name, "")

    def describe(self) -> str:
        claim = f"{self.namespace}/{self.claim_name}"
        action = f"Bind the PVC {claim} to" if self.waiting else f"Make the PVC {claim} again on"
        then = "which stays on Retain" if self.retained_as else "then return its former reclaim policy"
        return f"{action} {self.target}, {then}."

    def commands(self) -> list[str]:
        name, volume = json.dumps(self.claim_name), json.dumps(self.target.name)
        program = f".claim | .metadata.name = {name} | .spec.volumeName = {volume}"
        make = kubectl.from_note(self.target, program, "kubectl create --filename=-")
        if self.joined:
            # The step before has reserved it, and a StatefulSet may have made the PVC since.
            first = [f"{make} || {kubectl.command('get', self.claim)}"]
        else:
            first = [kubectl.patch(self.target, {"spec": claim_ref_fields(self.claim)})]
            first += [] if self.waiting else [make]
        return [
            *first,
            kubectl.command("wait", self.claim, "--for=jsonpath={.status.phase}=Bound"),
            *([] if self.retained_as else [kubectl.restore_policy(self.target)]),
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(
            unblocks=[pod.ref for pod in snapshot.pods_naming(self.namespace, self.claim_name)]
        )


class DetachClaims(BaseStep, frozen=True, tag="detach-claims"):
    """Take the CloneSet's owner reference off all of the target pod's PVCs, or off none."""

    workload: Ref
    claims: tuple[Ref, ...]

    needs = (Permission("patch", kinds.CLAIM, "detach PVCs from a CloneSet"),)

    def describe(self) -> str:
        return f"Detach {listed(self.claims)} from {self.workload}."

    def commands(self) -> list[str]:
        others = f"[.metadata.ownerReferences[] | select(.uid != {json.dumps(self.workload.uid)})]"
        return [
            *(
                kubectl.through_jq(claim, f"{{metadata: {{ownerReferences: {others}}}}}")
                for claim in self.claims
            ),
            kubectl.command(
                "annotate", self.workload, "--overwrite", f"{NUDGE_ANNOTATION}={self.target.uid}"
            ),
        ]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        # The set may be all that keeps a PVC with another owner from the garbage collector.
        shared = [ref for ref in self.claims if len(snapshot.by_uid[ref.uid].metadata.owner_references) > 1]
        return Disturbance(removes=shared, unblocks=[self.workload])
