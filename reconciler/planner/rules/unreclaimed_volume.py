"""Reports an unbound PV that nothing will reclaim: it is Failed, or was provisioned and is Available."""

from collections.abc import Iterator
from datetime import datetime

from reconciler.model import kinds
from reconciler.model.phrases import quoted, when
from reconciler.model.policy import Policy
from reconciler.model.quantity import format_bytes
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume
from reconciler.planner.claims import marks
from reconciler.planner.claims.disks import disk_id, is_discovered
from reconciler.planner.claims.local_volumes import Placements
from reconciler.planner.evidence import volume_link, volume_titled
from reconciler.planner.finding import Finding, Impact
from reconciler.planner.rule import Category, Rule

NAME = "unreclaimed-volume"
PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"


def find(snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    placements = Placements(snapshot, policy)
    for volume in snapshot.all(Volume):
        if volume.status.phase == "Failed":
            describe = _failed
        elif volume.status.phase == "Available" and _left_over(volume, policy, now):
            describe = _available
        else:
            continue
        if volume.deleting or volume.quarantined or placements.has_no_node(volume):
            continue
        state, evidence, advice = describe(volume)
        yield Finding(
            rule=NAME,
            object=volume.ref,
            summary=f"{volume_titled(volume)} ({format_bytes(volume.size)}) {state}.",
            evidence=(
                f"The PV has been {volume.status.phase} since "
                f"{when(volume.status.last_phase_transition_time)}.",
                evidence,
                f"The PV's reclaim policy is {volume.policy}, and its disk is {disk_id(volume)}.",
            ),
            withheld=(*marks.keep_marks(volume), advice),
            impact=Impact(volume.size, volume.spec.storage_class_name),
            chain=(volume_link(volume, at_fault=True),),
            namespace=volume.claim_namespace,
        )


def _left_over(volume: Volume, policy: Policy, now: datetime) -> bool:
    """Return whether an Available PV was dynamically provisioned, and has been Available for a while.

    A provisioner creates a PV for one PVC, so that PV is Available only if someone cleared its claimRef.
    """
    provisioner = volume.metadata.annotations.get(PROVISIONED_BY, "")
    since = volume.status.last_phase_transition_time
    lasting = since is None or (now - since).total_seconds() >= policy.min_age_seconds
    # The local static provisioner creates PVs before any PVC asks, so Available is normal for those.
    return bool(provisioner) and not is_discovered(volume) and lasting


def _failed(volume: Volume) -> tuple[str, str, str]:
    message = volume.status.message
    return (
        "is Failed: it could not be reclaimed",
        f"The PV's status says {quoted(message)}." if message else "The PV's status gives no cause.",
        "Fix the cause, which the PV's events show too. Or free the disk in the storage system, and then "
        "delete the PV. Deleting only the PV may leave the disk behind.",
    )


def _available(volume: Volume) -> tuple[str, str, str]:
    taker = (
        f"The PV is reserved for a PVC {volume.claim_namespace}/{volume.reserved_for}, which has not bound "
        "to it."
        if volume.reserved_for
        else "Any new PVC that fits may bind to this PV, and get whatever data is on it."
    )
    return (
        "was provisioned for a PVC, but is now unbound (Available)",
        f"{volume.metadata.annotations[PROVISIONED_BY]} provisioned this PV. {taker}",
        "If the PV is kept for reuse, dismiss this finding. If not, bind a PVC to the PV, set the reclaim "
        "policy to Delete, and delete that PVC, so that the provisioner frees the disk.",
    )


RULE = Rule(
    NAME,
    title="Unreclaimed PV",
    icon="volume",
    category=Category.LEFTOVER,
    reads=(kinds.VOLUME, kinds.NODE),
    find=find,
    waits_for_age=True,
)
