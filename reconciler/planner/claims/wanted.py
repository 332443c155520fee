"""Why a PVC that nothing uses must still be left alone."""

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
from reconciler.planner.claims.use import ClaimUse, Hold

PROTECTION_FINALIZER = "kubernetes.io/pvc-protection"


class ClaimProtection:
    """What the cluster shows comes first. The tables of labels speak only of a PVC with no set or owner."""

    def __init__(self, snapshot: Snapshot, use: ClaimUse) -> None:
        self._snapshot = snapshot
        self._use = use
        self._declarations = Declarations(snapshot)
        self._mentions = Mentions(snapshot)
        self._spares = Spares(snapshot, use)

    def holds(self, claim: Claim) -> list[Hold]:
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
        holds = (
            *(Hold(reason, firm=True) for reason in firm),
            *map(Hold, doubts),
            *self._mentions.holds(claim, scratch=run is not None),
            *(hold for each in sets for hold in self._spares.holds(claim, each)),
            *self._failed_lists(),
        )
        return list(dict.fromkeys(holds))

    def _failed_lists(self) -> Iterator[Hold]:
        """A kind that could be listed a minute ago must not free a PVC by failing."""
        if failed := [each.kind for each in self._snapshot.coverage.failed]:
            yield Hold(f"The cluster failed to list {listed(failed)}, and one of those may name it.")

    def _run_obstacles(self, claim: Claim) -> Iterator[str]:
        pods = self._snapshot.pods_using(claim)
        if pods:
            # Removing a pod lets a deleted namespace's PVCs go.
            yield from (f"{gap}." for gap in self._snapshot.gaps([kinds.NAMESPACE], claim.namespace))
        if finalized := [pod.name for pod in pods if pod.metadata.finalizers]:
            yield f"Finalizers would keep its finished pods even if they were deleted: {listed(finalized)}."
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
            yield "It is waiting to be filled from its data source."
        keys = (*claim.metadata.labels, *claim.metadata.annotations)
        if claim.status.phase != "Bound" and any(key.startswith("velero.io/") for key in keys):
            yield "It is part of a Velero restore that has not bound it yet."
        if not name or claim.status.phase == "Lost" or self._snapshot.volume_of(claim):
            return
        # A file need not hold the volume. Its remedies give no plan.
        if name in self._snapshot.volumes or not self._snapshot.coverage.from_file:
            yield f"Its PV {name} was not found bound to it, so it cannot be retained."


def volume_obstacles(volume: Volume | None) -> list[str]:
    """Why the claim of this volume must not be deleted."""
    if volume is None:
        return []
    doomed = [f"Its PV {volume.name} is being deleted, so it cannot be kept in quarantine."]
    return marks.keep_marks(volume) + unretainable(volume) + (doomed if volume.deleting else [])


def foreign_finalizers(claim: Claim) -> list[str]:
    """Snapshot and clone controllers put one on their source, too."""
    return [
        f"The finalizer {name} shows that a controller still needs {claim.ref}."
        for name in claim.metadata.finalizers
        if name not in (PROTECTION_FINALIZER, RESTORE_FINALIZER)
    ]
