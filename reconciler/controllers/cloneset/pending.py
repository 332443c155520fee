"""A CloneSet's pending update: which pods it has yet to reach, and what it will cost them."""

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
    # How many pods are on an old revision beyond the partition.
    due: int
    # What the controller does if nothing pauses it.
    unpaused: Forecast
    recreated: list[Member]
    # The claims that go with those pods.
    claims: list[Claim]
    reasons: list[str]

    @property
    def set_claims(self) -> list[Claim]:
        """Those that were made from the set's templates, and could outlive a pod."""
        return [claim for claim in self.claims if claim.owned_by(self.workload.uid)]


def forecast_with(snapshot: Snapshot, workload: Workload, now: datetime, *, paused: bool) -> Forecast:
    return outlook.forecast(snapshot, replace(workload, paused=paused), workload.replicas or 0, now)


def pending_update(snapshot: Snapshot, workload: Workload, now: datetime) -> PendingUpdate | None:
    newest = workload.status.update_revision
    if workload.kind != "CloneSet" or workload.deleting or workload.update_policy == "OnDelete" or not newest:
        return None
    # Asked of every CloneSet on every scan, and nearly always there is one revision.
    revisions = {pod.metadata.labels.get(REVISION_LABEL, "") for pod in snapshot.pods_of(workload.uid)}
    if all(short_hash(revision) == short_hash(newest) for revision in revisions):
        return None
    if workload.released_in_steps:
        # Its partition is only the step that the release is at.
        workload = replace(workload, partition=0)
    active = [pod for pod in own_pods(snapshot, workload) if pod.active]
    # A new pod that is condemned leaves room for one more update.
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
    # An old pod that a plain scale-down takes is no loss of the update's.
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
