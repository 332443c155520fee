"""Remembers each PV's state between reads, to tell later why its PVC was deleted and if data was lost.

The API server keeps no record of who deleted what, so the cause is inferred from what changed around the PVC.
For example, one read shows PVC data-db-2 with StatefulSet db at 3 replicas. In the next, the PVC is gone and
db is at 2. The cause is then "StatefulSet db was scaled from 3 to 2."
"""

from datetime import datetime

import msgspec

from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.phrases import listed
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume
from reconciler.planner.claims.protection import is_ephemeral


class Sighting(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the last read showed of a PV and its workload. It is stored, so only add fields to it."""

    policy: str = "Delete"
    # Whether the PV had Fleetkeeper's note.
    noted: bool = False
    ephemeral: bool = False
    # The set that created the PVC, with its replicas and revision before any scale-down or update began.
    workload: Ref | None = None
    replicas: int = 0
    revision: str = ""
    # The time of the first read that showed the PV without its PVC.
    released_at: datetime | None = None
    # The ids of the findings that were about the PV when the deletion of its PVC began.
    findings: tuple[int, ...] = ()
    # When a read last found that something had undone protection's Retain, and the field managers of the
    # reclaim policy at that time.
    undone_at: datetime | None = None
    undone_by: tuple[str, ...] = ()

    @property
    def matters(self) -> bool:
        """Return whether the PV's deletion counts as a loss of data.

        It does not if the PVC was ephemeral, or if the PV's owner chose Retain, which leaves the disk behind.
        """
        return not self.ephemeral and (self.policy != "Retain" or self.noted)

    def of(self, volume: Volume) -> "Sighting":
        return msgspec.structs.replace(self, policy=volume.policy, noted=volume.retention is not None)


class Witness:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def sighting(self, claim: Claim, volume: Volume, earlier: Sighting) -> Sighting:
        """Return what to remember of a PV whose PVC is not being deleted."""
        ephemeral = is_ephemeral(self._snapshot, claim)
        sets = self._snapshot.sets_by_prefix(claim.namespace, claim.name)
        users = [pod for pod in self._snapshot.pods_using(claim) if pod.active]
        if not sets:
            # Keep remembering the set: the PVC may be deleted many reads after its set was.
            former = earlier.workload
            orphaned = former and (
                claim.owned_by(former.uid) or all(pod.owned_by(former.uid) for pod in users)
            )
            return (earlier if orphaned else Sighting(ephemeral=ephemeral)).of(volume)
        workload = sets[-1]
        status, replicas = workload.status, workload.replicas or 0
        behind = not workload.caught_up
        shrinking = (
            behind or status.replicas > replicas or (claim.controller and claim.controller.kind == "Pod")
        )
        rolling = behind or status.updated_replicas < status.replicas
        return Sighting(
            ephemeral=ephemeral,
            workload=workload.ref,
            # A StatefulSet leaves the PVCs of a scale-down, for someone to delete later.
            replicas=max(replicas, earlier.replicas if shrinking or not users else 0),
            revision=(rolling and earlier.revision) or status.update_revision,
        ).of(volume)

    def cause(self, namespace: str, last: Sighting) -> str:
        """Return why a PVC was deleted, judging by what has changed since `last` was recorded."""
        home = self._snapshot.namespaces.get(namespace)
        all_read = self._snapshot.namespaces and not self._snapshot.gaps([kinds.NAMESPACE])
        if home.deleting if home else all_read:
            return f"Namespace {namespace} was deleted."
        changes = self._changes(last, last.workload) if last.workload else []
        return " ".join(changes) or "The PVC was deleted, and no change that explains it was seen."

    def _changes(self, last: Sighting, ref: Ref) -> list[str]:
        title, workload = f"{ref.kind} {ref.name}", self._snapshot.workloads.get(ref.uid)
        if workload is None or workload.deleting:
            kind = kinds.kind_of(ref.api_version, ref.kind)
            return [] if kind is None or self._snapshot.gaps([kind]) else [f"{title} was deleted."]
        changes = []
        if (replicas := workload.replicas or 0) < last.replicas:
            managers = listed(workload.managers.replicas)
            by = f" According to managedFields, the replica count was set by {managers}." if managers else ""
            changes.append(f"{title} was scaled from {last.replicas:,} to {replicas:,}.{by}")
        revision = workload.status.update_revision
        # Only a CloneSet deletes PVCs in an update.
        if workload.kind == "CloneSet" and last.revision not in ("", revision):
            changes.append(f"The template of {title} was changed, to revision {revision}.")
        return changes
