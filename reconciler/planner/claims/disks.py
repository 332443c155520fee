"""What lies behind a PV, where that changes what retaining or destroying it does."""

from reconciler.model.disks import is_understood, places_of
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Volume

PLACEHOLDER_LABEL = "vcluster.loft.sh/fake-pv"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"

_UNKNOWN_DISK = "the one that its spec names"


def disk_id(volume: Volume) -> str:
    """What to look for in the storage system."""
    if (csi := volume.spec.csi) and csi.volume_handle:
        return f"{csi.volume_handle} ({csi.driver})"
    for (kind, *path), (_, where) in places_of(volume.spec):
        if kind == "node":
            return f"/{'/'.join(path)} on {where or 'its node'}"
        return f"{'/'.join(path)} ({kind})"
    return _UNKNOWN_DISK


def names_one_disk(disk: str) -> bool:
    """Return whether a `disk_id` means the same disk in every cluster, which a path on a node does not."""
    return disk not in ("", _UNKNOWN_DISK) and not (disk.startswith("/") and " on " in disk)


def disk_is_understood(volume: Volume) -> bool:
    """Return whether the PV's spec shows what its driver deletes. If not, another PV may share it unseen."""
    return is_understood(volume.spec)


def is_provisioned(volume: Volume) -> bool:
    """Whether a provisioner takes it for its own, and so deletes its disk under the Delete policy."""
    provisioner = volume.metadata.annotations.get(_PROVISIONED_BY)
    return bool(provisioner) and (volume.spec.csi is None or volume.spec.csi.driver == provisioner)


def is_discovered(volume: Volume) -> bool:
    """The static provisioner makes a PV for each disk that it finds without one, with whatever is on it."""
    return volume.metadata.annotations.get(_PROVISIONED_BY, "").startswith("local-volume-provisioner")


def unretainable(volume: Volume | None) -> list[str]:
    """Why Retain on it would keep nothing."""
    if volume is None or volume.metadata.labels.get(PLACEHOLDER_LABEL, "false") == "false":
        return []
    return [
        f"PV {volume.name} is a vCluster's placeholder, so Retain on it keeps nothing. "
        "The real PV is in the host cluster: retain it there."
    ]


def snapshots_of(snapshot: Snapshot, claim: Ref) -> list[Ref]:
    """The ready VolumeSnapshots of a PVC of this name. Some drivers destroy them with its PV."""
    return [each.ref for each in snapshot.volume_snapshots_of(claim.namespace, claim.name)]


def shared_disk(snapshot: Snapshot, volume: Volume, policy: str = "") -> list[str]:
    """Why it must not be let go. A provisioner deletes a disk or directory, whatever else names it.
    `policy` is the one that it would be left to, if not its own."""
    others = snapshot.others_on_disk(volume) if (policy or volume.former_policy) != "Retain" else []
    # Whoever reads this may see only the one namespace.
    names = (
        f"PV {other.name}" if other.claim_namespace == volume.claim_namespace else "A PV elsewhere"
        for other in others
    )
    return [
        f"{name} names the same disk or directory as {volume.name}, or a part of it, and would lose data too."
        for name in dict.fromkeys(names)
    ]


def sharing(snapshot: Snapshot, volume: Volume) -> str:
    """Why its own policy must not come back, as a clause: deleting its PVC would wipe another PV's data."""
    return "another PV names its disk or directory" if shared_disk(snapshot, volume) else ""


def hold_same_data(snapshot: Snapshot, one: Volume, other: Volume) -> bool:
    return one in snapshot.others_on_disk(other) and other in snapshot.others_on_disk(one)
