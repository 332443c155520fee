"""Detects operators and storage drivers that destroy a PV's data even though it was set to Retain."""

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume

_TOPOLVM_DRIVERS = ("topolvm.io", "topolvm.cybozu.com")
_LONGHORN_DRIVER = "driver.longhorn.io"
_INSTANCE = "app.kubernetes.io/instance"


def operator_undoes_retain(snapshot: Snapshot, claim: Claim) -> bool:
    """Return whether the PVC belongs to a TiDB Operator resource that is set up to put PVs on Delete."""
    labels = claim.metadata.labels
    return labels.get("app.kubernetes.io/managed-by") == "tidb-operator" and any(
        isinstance(each, CustomResource)
        and each.undoes_retain
        and labels.get(_INSTANCE) in (each.name, each.metadata.labels.get(_INSTANCE, each.name))
        for each in snapshot.objects_in(claim.namespace)
    )


def driver_destroys(snapshot: Snapshot, volume: Volume) -> bool:
    """Return whether the PV's storage system may be destroying its disk, whatever the reclaim policy.

    TopoLVM removes the disks of a Node that is deleted. Longhorn deletes a PV when its own Volume is deleted,
    and no read shows that Volume, so a Longhorn PV that is being deleted is not known to have a disk.
    """
    driver = volume.spec.csi.driver if volume.spec.csi else ""
    if driver in _TOPOLVM_DRIVERS and snapshot.nodes and not snapshot.gaps([kinds.NODE]):
        required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
        terms = required.node_selector_terms if required else ()
        wanted = (each for term in terms for each in term.match_expressions)
        names = [name for each in wanted if each.key == f"topology.{driver}/node" for name in each.values]
        return any((node := snapshot.nodes.get(name)) is None or node.deleting for name in names)
    return driver == _LONGHORN_DRIVER and volume.deleting
