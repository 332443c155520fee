"""A PV that no PVC has and that nothing will reclaim: Failed, or provisioned for a PVC and Available."""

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
                f"It has been {volume.status.phase} since {when(volume.status.last_phase_transition_time)}.",
                evidence,
                f"Its reclaim policy is {volume.policy}, and its disk is {disk_id(volume)}.",
            ),
            withheld=(*marks.keep_marks(volume), advice),
            impact=Impact(volume.size, volume.spec.storage_class_name),
            chain=(volume_link(volume, at_fault=True),),
            namespace=volume.claim_namespace,
        )


def _left_over(volume: Volume, policy: Policy, now: datetime) -> bool:
    """A provisioner makes a PV for one PVC, so it is Available only if its claimRef was cleared."""
    provisioner = volume.metadata.annotations.get(PROVISIONED_BY, "")
    since = volume.status.last_phase_transition_time
    lasting = since is None or (now - since).total_seconds() >= policy.min_age_seconds
    # A discovered one is made ahead of any PVC: Available is how it should be.
    return bool(provisioner) and not is_discovered(volume) and lasting


def _failed(volume: Volume) -> tuple[str, str, str]:
    message = volume.status.message
    return (
        "is Failed: it could not be reclaimed",
        f"Its status says {quoted(message)}." if message else "Its status gives no cause.",
        "Mend the cause, which its events give too. Or free its disk in the storage system, and then delete "
        "the PV. Deleting only the PV may leave the disk behind.",
    )


def _available(volume: Volume) -> tuple[str, str, str]:
    taker = (
        f"It is reserved for a PVC {volume.claim_namespace}/{volume.reserved_for}, which has not bound to it."
        if volume.reserved_for
        else "Any new PVC that fits may bind to it, and get whatever data is on it."
    )
    return (
        "was provisioned for a PVC, and stays Available",
        f"{volume.metadata.annotations[PROVISIONED_BY]} provisioned it. {taker}",
        "It may be kept for reuse: if so, dismiss this. If not, bind a PVC to it, set the policy Delete, and "
        "delete that PVC, so that its provisioner frees the disk.",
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
