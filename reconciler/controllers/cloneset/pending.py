"""Finds a CloneSet's pending update: the pods that are still to be updated, and the PVCs they would lose."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from reconciler.controllers.cloneset import outlook
from reconciler.controllers.cloneset.method import update_method
from reconciler.controllers.forecast import (
    LEAVING,
    Forecast,
    Member,
    is_condemned,
    on_revision,
    own_pods,
    short_hash,
)
from reconciler.controllers.garbage import doomed_with
from reconciler.controllers.limits import cloneset_limits
from reconciler.model.pod import REVISION_LABEL
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.model.workload import Workload


@dataclass(frozen=True)
class PendingUpdate:
    workload: Workload
    # The number of pods still to update: those on an old revision, less those that the partition keeps.
    due: int
    # What the controller would do if the set were not paused.
    unpaused: Forecast
    recreated: list[Member]
    # The PVCs that are deleted with the recreated pods.
    claims: list[Claim]
    reasons: list[str]

    @property
    def set_claims(self) -> list[Claim]:
        """Return those of `claims` that come from the set's PVC templates, and so could outlive a pod."""
        return [claim for claim in self.claims if claim.owned_by(self.workload.uid)]


def forecast_with(snapshot: Snapshot, workload: Workload, now: datetime, *, paused: bool) -> Forecast:
    return outlook.forecast(snapshot, replace(workload, paused=paused), workload.replicas or 0, now)


def pending_update(snapshot: Snapshot, workload: Workload, now: datetime) -> PendingUpdate | None:
    newest = workload.status.update_revision
    if workload.kind != "CloneSet" or workload.deleting or workload.update_policy == "OnDelete" or not newest:
        return None
    # A shortcut, since this runs for every CloneSet in every scan, and nearly all have a single revision.
    revisions = {pod.metadata.labels.get(REVISION_LABEL, "") for pod in snapshot.pods_of(workload.uid)}
    if all(short_hash(revision) == short_hash(newest) for revision in revisions):
        return None
    if workload.released_in_steps:
        # In a staged release the partition is only the current stage, and all pods are updated in the end.
        workload = replace(workload, partition=0)
    active = [pod for pod in own_pods(snapshot, workload) if pod.active]
    # An updated pod that is marked for deletion leaves room for one more pod to be updated.
    staying = sum(on_revision(pod, newest) and not is_condemned(workload, pod) for pod in active)
    behind = sum(not on_revision(pod, newest) for pod in active)
    limits = cloneset_limits(replace(workload, paused=False), workload.replicas or 0)
    due = min(behind, limits.replicas - staying) - limits.partition
    if due <= 0:
        return None

    unpaused = forecast_with(snapshot, workload, now, paused=False)
    old = [member for member in unpaused.members if not member.updated]
    methods = {
        digest: update_method(snapshot, workload, digest) for digest in sorted({m.revision for m in old})
    }
    # An old pod that a plain scale-down removes is not counted as a loss caused by the update.
    recreated = [
        member
        for member in old
        if member.fate == "recreated"
        or (member.fate in (*LEAVING, "blocked") and (limits.surge or methods[member.revision].recreates))
    ]
    reasons = list(dict.fromkeys(method.why for method in methods.values()))
    if limits.surge and not any(method.recreates for method in methods.values()):
        reasons.append("But maxSurge makes new pods, and for each an old one is deleted with its PVCs.")
    claims = [claim for member in recreated for claim in doomed_with(snapshot, unpaused, member)]
    return PendingUpdate(workload, due, unpaused, recreated, claims, reasons)
