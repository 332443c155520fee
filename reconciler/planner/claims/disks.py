"""Looks at the disk behind a PV, where that changes what retaining or destroying the PV does."""

from reconciler.model.disks import is_understood, places_of
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume

PLACEHOLDER_LABEL = "vcluster.loft.sh/fake-pv"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"

UNKNOWN_DISK = "the one that its spec names"
SHARED_ELSEWHERE = (
    "Another cluster has a PV on the same disk, and would lose its data too. If that cluster no longer "
    "exists, remove it from the fleet. If its PV was deleted and is not wanted, press Forget on that "
    "PV's page."
)


def disk_id(volume: Volume) -> str:
    """Return the ID or path by which a person can find the PV's disk in the storage system."""
    if (csi := volume.spec.csi) and csi.volume_handle:
        return f"{csi.volume_handle} ({csi.driver})"
    for (kind, *path), (_, where) in places_of(volume.spec):
        if kind == "node":
            return f"/{'/'.join(path)} on {where or 'its node'}"
        return f"{'/'.join(path)} ({kind})"
    return UNKNOWN_DISK


def names_one_disk(disk: str) -> bool:
    """Return whether a `disk_id` means the same disk in every cluster, which a path on a node does not."""
    return disk not in ("", UNKNOWN_DISK) and not (disk.startswith("/") and " on " in disk)


def disk_is_understood(volume: Volume) -> bool:
    """Return whether the PV's spec shows what its driver deletes. If not, another PV may share it unseen."""
    return is_understood(volume.spec)


def is_provisioned(volume: Volume) -> bool:
    """Return whether a provisioner owns the PV, and so deletes its disk under the Delete policy."""
    provisioner = volume.metadata.annotations.get(_PROVISIONED_BY)
    return bool(provisioner) and (volume.spec.csi is None or volume.spec.csi.driver == provisioner)


def is_discovered(volume: Volume) -> bool:
    """Return whether the local static provisioner created the PV.

    That provisioner creates a PV for each disk that has none, whatever data is on the disk.
    """
    return volume.metadata.annotations.get(_PROVISIONED_BY, "").startswith("local-volume-provisioner")


def unretainable(volume: Volume | None) -> list[str]:
    """Return why setting this PV to Retain would keep no data, or an empty list."""
    if volume is None or volume.metadata.labels.get(PLACEHOLDER_LABEL, "false") == "false":
        return []
    return [
        f"PV {volume.name} is a vCluster's placeholder, so Retain on it keeps nothing. Set the real PV, in "
        "the host cluster, to Retain."
    ]


def snapshots_of(snapshot: Snapshot, claim: Ref) -> list[Ref]:
    """Return the ready VolumeSnapshots of a PVC of this name. Some drivers destroy them with the PV."""
    return [each.ref for each in snapshot.volume_snapshots_of(claim.namespace, claim.name)]


def shared_disk(snapshot: Snapshot, volume: Volume, policy: str = "") -> list[str]:
    """Return a sentence for each other PV that would lose data if this PV's disk were deleted.

    A provisioner deletes a disk or directory even if another PV points to it. `policy` is the reclaim policy
    that this PV would be given, if that is not its original one. Under Retain, the list is empty.
    """
    if (policy or volume.former_policy) == "Retain":
        return []
    if volume.uid in snapshot.shared_elsewhere:
        return [SHARED_ELSEWHERE]
    others = snapshot.others_on_disk(volume)
    # The reader may have access to one namespace only, so PVs of other namespaces are not named.
    names = (
        f"PV {other.name}" if other.claim_namespace == volume.claim_namespace else "A PV elsewhere"
        for other in others
    )
    return [
        f"{name} names the same disk or directory as {volume.name}, or a part of it, and would lose data too."
        for name in dict.fromkeys(names)
    ]


def sharing(snapshot: Snapshot, volume: Volume) -> str:
    """Return a clause if the PV must stay on Retain because it shares its disk, or an empty string.

    Under its original policy, deleting its PVC would wipe the other PV's data too.
    """
    return "another PV names its disk or directory" if shared_disk(snapshot, volume) else ""


def hold_same_data(snapshot: Snapshot, one: Volume, other: Volume) -> bool:
    return one in snapshot.others_on_disk(other) and other in snapshot.others_on_disk(one)
