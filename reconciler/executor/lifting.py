"""Restores the reclaim policy of PVs that the admission policy retained needlessly (safety rule 4).

The admission policy sees only the PV, not its PVC. So it also retains the PVs of ephemeral PVCs, and of PVCs
that no scope's selector matches. To "lift" is to undo that Retain. Only bound PVs are lifted, so this never
destroys data by itself.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime

from reconciler.executor.client import Client, Write
from reconciler.executor.handlers.volumes import ending_retention
from reconciler.executor.notes import Binding, read_bound
from reconciler.executor.pacing import NoteWrite, Prepare
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.claims.managers import git_owns_policy
from reconciler.planner.claims.protection import protector
from reconciler.planner.retention import Reasons


def lifts_due(
    snapshot: Snapshot, policy: Policy, now: datetime, others: Sequence[Policy] = ()
) -> list[Binding]:
    """Return the PVCs whose PVs are to be taken off Retain.

    `others` are the policies of the cluster's other registrations. A PV that one of them protects stays.
    """
    reasons = Reasons(snapshot, policy, now)
    pairs = ((snapshot.claim_of(volume), volume) for volume in snapshot.all(Volume))
    due = [(claim, volume) for claim, volume in pairs if claim and reasons.to_lift_unasked(claim, volume)]
    return [Binding.of(c) for c, volume in due if not any(protector(snapshot, p, c, volume) for p in others)]


def lifting(snapshot: Snapshot, policy: Policy, now: datetime) -> Prepare[Binding]:
    """Return the function that prepares the writes that undo Retain, for `write_notes`.

    The snapshot must be of the whole cluster, since any PV may share a disk with one of these.
    """
    reasons = Reasons(snapshot, policy, now)

    def prepare(client: Client, bindings: Sequence[Binding]) -> Iterator[tuple[Binding, NoteWrite]]:
        for binding, claim, volume in read_bound(client, bindings):
            seen = claim.object.uid in snapshot.by_uid and volume.object.uid in snapshot.by_uid
            if seen and (reason := reasons.to_lift_unasked(claim.object, volume.object)):
                in_git = git_owns_policy(volume.object)
                does = "Removing the note from" if in_git else "Giving its reclaim policy back to"
                purpose = f"{does} the PV of {binding}, as {reason}"
                write = Write.patch(volume, ending_retention(volume.object))
                yield binding, NoteWrite(write, claim.object.ref, purpose)

    return prepare
