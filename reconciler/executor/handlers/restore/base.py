"""What the restore handlers share: one read of all their PVCs and PVs, and writes that are sent together.

A restore gives a PVC name its earlier PV back. Suppose that PVC data-0 was deleted, and a StatefulSet has
recreated it on an empty PV:

    Seat      the name data-0, the earlier PV, and whichever PVC has that name at the moment
    Leaver    the recreated PVC with its empty PV, which is "swapped out" to free the name

A Leaver is "barred" while it has the restore's finalizer. The finalizer keeps the name taken, and so keeps
pods from starting, until every earlier PV is reserved for its name.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from reconciler import steps
from reconciler.executor.client import Write
from reconciler.executor.handler import Handler
from reconciler.executor.manifests import Manifest, fitting_spec
from reconciler.executor.reader import Live
from reconciler.executor.signals import Blocked, Changed
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.restoring import (
    AWAITS_POD_ANNOTATION,
    GIVES_WAY_ANNOTATION,
    RESTORE_FINALIZER,
    is_barred,
)
from reconciler.model.storage import RESTORED_ANNOTATION, Claim, Volume

S = TypeVar("S", bound=steps.Step)

AGAIN = "Restore again to carry on."


@dataclass(frozen=True)
class Seat:
    """The live state of one PVC name that is being restored: its earlier PV, and any PVC with that name."""

    planned: steps.Restoration
    volume: Live[Volume]
    claim: Live[Claim] | None

    @property
    def name(self) -> Ref:
        return Ref(kinds.CLAIM.name, self.planned.claim.namespace, self.planned.claim.name, "")

    @property
    def reserved(self) -> bool:
        volume = self.volume.object
        return (volume.claim_namespace, volume.reserved_for) == (self.name.namespace, self.name.name)

    @property
    def is_outgoing(self) -> bool:
        """Return whether the name still belongs to the PVC that is to be swapped out."""
        return self.claim is not None and self.claim.object.uid == self.planned.replaces

    @property
    def given(self) -> bool:
        """Return whether the PV's claimRef has the UID of this PVC."""
        return self.claim is not None and self.volume.object.bound_to(self.claim.object.uid)

    @property
    def bound(self) -> bool:
        phases = self.claim and (self.claim.object.status.phase, self.volume.object.status.phase)
        return self.given and phases == ("Bound", "Bound")

    def require_ours(self) -> Live[Claim]:
        """Return the PVC.

        Raise Blocked if it is deleted, or could bind to a PV other than the planned one.
        """
        if self.claim is None or self.claim.object.deleting:
            raise Blocked(f"Something has deleted {self.name} again, so its PV stays retained.")
        if not (self.given or self.volume.object.awaited_by(self.claim.object)):
            raise Blocked(f"Another PVC has taken the name of {self.name}. {AGAIN}")
        return self.claim

    def require_giving_way(self) -> None:
        """Raise Blocked if another restore is swapping out this PVC in favour of a different PV."""
        assert self.claim is not None
        meant = self.claim.object.metadata.annotations.get(GIVES_WAY_ANNOTATION)
        if is_barred(self.claim.object) and meant != self.planned.volume.name:
            raise Blocked(f"Another restore is giving {self.name} another PV.")

    def require_retained(self) -> None:
        volume = self.volume.object
        if volume.deleting or volume.retention is None:
            raise Blocked(f"{volume.ref} is no longer retained.")
        held = volume.spec.claim_ref
        ours = held is not None and (held.namespace, held.name) == (self.name.namespace, self.name.name)
        if not (volume.quarantined or ours):
            raise Blocked(f"{volume.ref} is no longer in quarantine.")
        if not (volume.quarantined or self.given):
            if volume.status.phase == "Released":
                raise Blocked(f"Something has deleted {self.name} again. Its PV is Released, and on Retain.")
            raise Changed(f"{volume.ref} has been bound to a PVC that is newer than this read.")

    def require_fit(self, claim: Live[Claim]) -> None:
        """Raise Blocked unless the PVC can bind to the PV, going by fields that a snapshot does not keep.

        A PVC that does not fit would be given a new PV, or none.
        """
        asked, offered = claim.manifest["spec"], self.volume.manifest["spec"]
        for key in ("volumeMode", "volumeAttributesClassName"):
            if asked.get(key) != offered.get(key):
                raise Blocked(f"{claim.object.ref} and {self.planned.volume} differ in {key}.")
        if lacking := set(asked["accessModes"]) - set(offered["accessModes"]):
            raise Blocked(f"{claim.object.ref} asks for {min(lacking)}, which {self.planned.volume} lacks.")

    def manifest(self, plan_id: str) -> Manifest:
        """Return the manifest of the PVC that the restore creates."""
        note = self.volume.object.retention
        assert note is not None
        saved, drops = note.claim_metadata, self.planned.drops
        metadata: Manifest = {
            "name": self.name.name,
            "namespace": self.name.namespace,
            "labels": {key: value for key, value in saved.labels.items() if key not in drops},
            "annotations": {key: value for key, value in saved.annotations.items() if key not in drops},
        }
        metadata["labels"].update(self.planned.adds)
        metadata["annotations"][RESTORED_ANNOTATION] = plan_id
        if owners := self.planned.owners:
            metadata["ownerReferences"] = [
                {"apiVersion": o.api_version, "kind": o.kind, "name": o.name, "uid": o.uid}
                | {"controller": o.controller}
                for o in owners
            ]
        # The spec comes from the PV, which may have been resized since the note was written.
        spec = fitting_spec(self.volume.manifest) | {"volumeName": self.planned.volume.name}
        return {"apiVersion": "v1", "kind": kinds.CLAIM.name, "metadata": metadata, "spec": spec}


@dataclass(frozen=True)
class Leaver:
    """The live state of a PVC that is swapped out, and of its PV."""

    planned: steps.Outgoing
    claim: Live[Claim]
    volume: Live[Volume] | None

    def require_retained(self) -> None:
        claim = self.claim.object
        if self.planned.volume is None:
            if claim.status.phase == "Bound":
                raise Blocked(f"{claim.ref} has been bound to a PV that is not retained.")
        elif (
            self.volume is None
            or self.volume.object.deleting
            or not self.volume.object.retained_for(claim.uid)
        ):
            raise Blocked(f"{self.planned.volume} is no longer retained, so the swap goes no further.")

    def barring(self, *, barred: bool, gives_way_to: str | None = None, awaits_pod: bool = False) -> Write:
        others = [each for each in self.claim.object.metadata.finalizers if each != RESTORE_FINALIZER]
        finalizers = others + [RESTORE_FINALIZER] * barred
        marks = {GIVES_WAY_ANNOTATION: gives_way_to, AWAITS_POD_ANNOTATION: "true" if awaits_pod else None}
        return Write.patch(self.claim, {"metadata": {"finalizers": finalizers, "annotations": marks}})


class InWaves(Handler[S]):
    """A handler that reads the cluster, sends all the writes that are due at once, and then reads again."""

    def due(self) -> Sequence[Write] | str:
        """Check the guards on a live read, and return the next writes, or a sentence on how the step ended.

        It may raise Waiting.
        """
        raise NotImplementedError

    def observe(self) -> str | None:
        self._due = self.due()
        return self._due if isinstance(self._due, str) else None

    def act(self) -> None:
        # If the plan was rechecked since `observe`, read again: that takes seconds on a large cluster.
        due = self.due() if self.rechecks and not self.record.accepted else self._due
        if not isinstance(due, str):
            self.client.write_all(due)

    @cached_property
    def awaiting_pods(self) -> set[str]:
        """Return the names of the PVCs for which the plan waits until an operator's pod mounts them."""
        waits = (step for step in self.context.plan.steps if isinstance(step, steps.AwaitPods))
        return {name for step in waits for name in step.mounted_before}

    def has_begun(self, shown: bool) -> None:
        """Mark the step as accepted if the cluster shows one of its writes, whose reply may have been lost.

        The remaining writes must then follow.
        """
        self.record.accepted |= self.record.wrote and shown

    def look(
        self, restorations: Iterable[steps.Restoration] = (), outgoing: Iterable[steps.Outgoing] = ()
    ) -> tuple[list[Seat], list[Leaver]]:
        """Return the live state of the restorations, and of the outgoing PVCs that still exist."""
        restorations, outgoing = list(restorations), list(outgoing)
        # Read the PVCs first. Kubernetes binds the PV before the PVC, so no PVC then looks further along than
        # its PV.
        claims = self.client.each_named([e.claim for e in restorations] + [e.claim for e in outgoing], Claim)
        outgoing = [
            e for e in outgoing if (live := claims.get(e.claim.name)) and live.object.uid == e.claim.uid
        ]
        refs = [each.volume for each in restorations] + [each.volume for each in outgoing if each.volume]
        volumes = self.client.each_named(refs, Volume)

        def volume(ref: Ref | None) -> Live[Volume] | None:
            live = volumes.get(ref.name) if ref else None
            return live if live and ref and live.object.stands_for(ref) else None

        seats = []
        for each in restorations:
            if (live_volume := volume(each.volume)) is None:
                raise Blocked(f"{each.volume} is gone, or has been made again under the same name.")
            seats.append(Seat(each, live_volume, claims.get(each.claim.name)))
        return seats, [Leaver(each, claims[each.claim.name], volume(each.volume)) for each in outgoing]
