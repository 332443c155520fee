"""The handler that recreates deleted PV objects from their saved manifests."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from reconciler import steps
from reconciler.executor.client import Write
from reconciler.executor.handlers.restore.base import AGAIN, InWaves
from reconciler.executor.manifests import Manifest
from reconciler.executor.signals import Blocked, Waiting
from reconciler.model import kinds
from reconciler.model.deleted_volumes import Saved, with_outlines
from reconciler.model.phrases import count
from reconciler.model.snapshot import ALL_NAMESPACES
from reconciler.model.storage import REMADE_ANNOTATION, RETENTION_ANNOTATION, Origin, Retention, Volume
from reconciler.planner.requests.restore.earlier import created, released_at
from reconciler.planner.requests.restore.obstacles import against_remaking


class RemakeVolumes(InWaves[steps.RemakeVolumes]):
    """Recreates each PV as it was in quarantine: on Retain, and Released by its former PVC.

    So nothing can bind the PV before the later steps give it to a PVC, and it is safe if the plan stops.
    """

    def due(self) -> Sequence[Write] | str:
        found = self.client.each_named(self.step.volumes, Volume)
        saved = {each.outline.uid: each for each in self.context.unlisted.saved}
        missing, unsigned, pending = [], [], 0
        for ref in self.step.volumes:
            if (live := found.get(ref.name)) is None:
                if ref.uid not in saved:
                    raise Blocked(f"{ref} is no longer in quarantine.")
                missing.append(saved[ref.uid])
            elif not live.object.stands_for(ref):
                raise Blocked(f"Another PV has taken the name of {ref}.")
            elif note := _note_that_lacks_uid(live.object):
                annotations = _as_annotation(replace(note, volume_uid=live.object.uid))
                unsigned.append(Write.patch(live, {"metadata": {"annotations": annotations}}))
            else:
                pending += live.object.status.phase == "Pending"
        self.has_begun(len(missing) < len(self.step.volumes))
        if missing:
            self._require_unshared([each.outline for each in missing])
            return [Write.create(_manifest(each)) for each in missing]
        if pending and not unsigned:
            raise Waiting(f"{count(pending, 'PV')} not Released yet.")
        return unsigned or f"{count(len(found), 'PV')} made again."

    def left_behind(self) -> str | None:
        return f"The recreated PVs are on Retain. {AGAIN}" if self.record.accepted else None

    def _require_unshared(self, outlines: list[Volume]) -> None:
        snapshot = with_outlines(self.context.read(ALL_NAMESPACES, (kinds.VOLUME, kinds.NODE)), outlines)
        for outline in outlines:
            for reason in against_remaking(snapshot, outline):
                raise Blocked(str(reason))


def _note_that_lacks_uid(volume: Volume) -> Retention | None:
    """Return the PV's note if it lacks the PV's UID, or else None. The UID is known only after creation."""
    if volume.retention is None:
        raise Blocked(f"{volume.ref} is no longer retained.")
    # Decode it here. `Volume.retention` takes a note with no UID, on a PV with Velero's labels, for a copy.
    note = msgspec.json.decode(volume.metadata.annotations[RETENTION_ANNOTATION], type=Retention)
    return None if note.volume_uid else note


def _as_annotation(note: Retention) -> dict[str, str]:
    return {RETENTION_ANNOTATION: msgspec.json.encode(note).decode()}


def _manifest(saved: Saved) -> Manifest:
    outline, note = saved.outline, saved.outline.retention
    assert note is not None
    if saved.spec is None:
        raise Blocked(
            f"The saved manifest of {outline.ref} was encrypted with a key that this server lacks. "
            "Put that key back in FLEETKEEPER_CREDENTIAL_KEYS or the credential-keys file."
        )
    origin = Origin(outline.uid, note.claim_uid, created(outline), released_at(outline, note))
    annotations = outline.metadata.annotations | _as_annotation(replace(note, volume_uid=""))
    annotations[REMADE_ANNOTATION] = msgspec.json.encode(origin).decode()
    former = {"apiVersion": "v1", "kind": kinds.CLAIM.name} | msgspec.to_builtins(outline.spec.claim_ref)
    # It may have been resized since its manifest was saved.
    current = {
        "capacity": outline.spec.capacity,
        "persistentVolumeReclaimPolicy": "Retain",
        "claimRef": former,
    }
    return {
        "apiVersion": "v1",
        "kind": kinds.VOLUME.name,
        "metadata": {"name": outline.name, "labels": outline.metadata.labels, "annotations": annotations},
        "spec": saved.spec | current,
    }
