"""The steps that delete a PVC, or detach PVCs from a CloneSet."""

import json

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.permission import Permission
from reconciler.model.phrases import listed
from reconciler.model.snapshot import Snapshot
from reconciler.model.workload import NUDGE_ANNOTATION
from reconciler.steps import kubectl
from reconciler.steps.base import BaseStep, Disturbance


class DeleteClaim(BaseStep, frozen=True, tag="delete-claim"):
    """Delete a PVC and wait until it is gone. Its PV, if it has one, must already be retained."""

    volume: Ref | None
    # Unscheduled pods that are allowed to name the PVC. Any other pod that names it stops the step.
    waiting_pods: tuple[Ref, ...] = ()

    needs = (Permission("delete", kinds.CLAIM, "quarantine or delete PVCs"),)

    def describe(self) -> str:
        return f"Delete {self.target}."

    def commands(self) -> list[str]:
        return [kubectl.command("delete", self.target)]

    def disturbs(self, snapshot: Snapshot) -> Disturbance:
        return Disturbance(removes=[self.target])


class DetachClaims(BaseStep, frozen=True, tag="detach-claims"):
    """Remove the CloneSet's owner reference from all of the target pod's PVCs, or from none."""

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
        # If a PVC's other owners are gone, removing this one lets the garbage collector delete the PVC.
        shared = [ref for ref in self.claims if len(snapshot.by_uid[ref.uid].metadata.owner_references) > 1]
        return Disturbance(removes=shared, unblocks=[self.workload])
