"""Gathers every reason to leave a PVC alone although nothing uses it."""

from collections.abc import Iterator

from reconciler.controllers.garbage import claims_going_with
from reconciler.model import kinds
from reconciler.model.phrases import listed, titled
from reconciler.model.restoring import RESTORE_FINALIZER
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.claims import marks, runs
from reconciler.planner.claims.declared import Declarations
from reconciler.planner.claims.disks import unretainable
from reconciler.planner.claims.mentions import Mentions
from reconciler.planner.claims.spares import Spares
from reconciler.planner.claims.use import ClaimUse, KeepReason

PROTECTION_FINALIZER = "kubernetes.io/pvc-protection"


class KeepReasons:
    """Finds the reasons to keep an unused PVC.

    Real relations count first. Operators' labels are consulted only for a PVC that has no set and no owner.
    """

    def __init__(self, snapshot: Snapshot, use: ClaimUse) -> None:
        self._snapshot = snapshot
        self._use = use
        self._declarations = Declarations(snapshot)
        self._mentions = Mentions(snapshot)
        self._spares = Spares(snapshot, use)

    def keep_reasons(self, claim: Claim) -> list[KeepReason]:
        sets, run = self._use.sets_of(claim), self._use.finished_run(claim)
        inherited = run.metadata.annotations if run else None
        if sets:
            inherited = self._spares.sibling_annotations(claim, sets[0])
        explained = sets or claim.metadata.owner_references
        firm = (
            *marks.keep_marks(claim),
            *volume_obstacles(self._snapshot.volume_of(claim)),
            *self._binding(claim),
            *foreign_finalizers(claim),
            *(self._run_obstacles(claim) if run else ()),
        )
        doubts = (
            *self._declarations.reasons(claim, inherited),
            *self._owners(claim, {each.uid for each in sets}, scratch=run is not None),
            *(() if explained else (*marks.operator_marks(claim), *marks.parking_marks(claim))),
            *(runs.doubts_about_scratch(self._snapshot, claim) if run else ()),
        )
        keep_reasons = (
            *(KeepReason(reason, firm=True) for reason in firm),
            *map(KeepReason, doubts),
            *self._mentions.keep_reasons(claim, scratch=run is not None),
            *(reason for each in sets for reason in self._spares.keep_reasons(claim, each)),
            *self._failed_lists(),
        )
        return list(dict.fromkeys(keep_reasons))

    def _failed_lists(self) -> Iterator[KeepReason]:
        """Yield a doubt if listing a custom kind failed, so that a failure never makes a PVC look unused."""
        if failed := [each.kind for each in self._snapshot.coverage.failed]:
            yield KeepReason(f"The cluster failed to list {listed(failed)}, and one of those may name it.")

    def _run_obstacles(self, claim: Claim) -> Iterator[str]:
        pods = self._snapshot.pods_using(claim)
        if pods:
            # If the namespace is being deleted, removing a pod lets its PVCs be deleted too.
            yield from (f"{gap}." for gap in self._snapshot.gaps([kinds.NAMESPACE], claim.namespace))
        if finalized := [pod.name for pod in pods if pod.metadata.finalizers]:
            yield (
                "Finalizers would keep the PVC's finished pods even if they were deleted: "
                f"{listed(finalized)}."
            )
        owners = (self._snapshot.by_uid[owner.uid] for owner in claim.metadata.owner_references)
        for item in (*owners, *pods):
            yield from marks.keep_marks(item)
        yield from marks.marks_against_destroying(self._snapshot, claims_going_with(self._snapshot, pods))

    def _owners(self, claim: Claim, sets: set[str], *, scratch: bool) -> Iterator[str]:
        for owner in claim.metadata.owner_references:
            present = self._snapshot.by_uid.get(owner.uid)
            if present is None:
                yield (
                    f"It is owned by {owner.kind} {owner.name}, which this read did not find. "
                    "If that is gone, the garbage collector removes the PVC."
                )
            elif present.deleting and owner.uid not in sets:
                yield f"It is owned by {titled(present)}, which is being deleted."
            elif scratch or owner.uid in sets:
                continue
            elif runs.has_finished(present):
                yield f"It is owned by {titled(present)}, which has finished and may keep its result there."
            else:
                yield f"It is owned by {titled(present)}, which may want it again."

    def _binding(self, claim: Claim) -> Iterator[str]:
        name = claim.spec.volume_name
        if not name and (claim.spec.data_source or claim.spec.data_source_ref):
            yield "The PVC is waiting to be filled from its data source."
        keys = (*claim.metadata.labels, *claim.metadata.annotations)
        if claim.status.phase != "Bound" and any(key.startswith("velero.io/") for key in keys):
            yield "The PVC is part of a Velero restore that has not bound it yet."
        if not name or claim.status.phase == "Lost" or self._snapshot.volume_of(claim):
            return
        # A dump file may simply omit the PV. That is safe, because a file never gives a plan.
        if name in self._snapshot.volumes or not self._snapshot.coverage.from_file:
            yield f"PV {name} was not found bound to this PVC, so the data cannot be retained."


def volume_obstacles(volume: Volume | None) -> list[str]:
    """Return the reasons, found on the PV, why its PVC must not be deleted."""
    if volume is None:
        return []
    doomed = [f"The PV {volume.name} is being deleted, so it cannot be kept in quarantine."]
    return marks.keep_marks(volume) + unretainable(volume) + (doomed if volume.deleting else [])


def foreign_finalizers(claim: Claim) -> list[str]:
    """Return a sentence for each finalizer that another controller has put on the PVC.

    Snapshot and clone controllers also put one on the PVC that they copy from.
    """
    return [
        f"The finalizer {name} shows that a controller still needs {claim.ref}."
        for name in claim.metadata.finalizers
        if name not in (PROTECTION_FINALIZER, RESTORE_FINALIZER)
    ]
