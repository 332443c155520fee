"""Signs in a read that a PV's Retain will not keep its data."""

from reconciler.model import kinds
from reconciler.model.custom import CustomResource
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Volume

_TOPOLVM_DRIVERS = ("topolvm.io", "topolvm.cybozu.com")
_LONGHORN_DRIVER = "driver.longhorn.io"
_INSTANCE = "app.kubernetes.io/instance"


def operator_undoes_retain(snapshot: Snapshot, claim: Claim) -> bool:
    """Return whether the PVC is TiDB Operator's, for a resource that has it set PVs to Delete."""
    labels = claim.metadata.labels
    return labels.get("app.kubernetes.io/managed-by") == "tidb-operator" and any(
        each.undoes_retain and (each.namespace, each.name) == (claim.namespace, labels.get(_INSTANCE))
        for each in snapshot.all(CustomResource)
    )


def driver_destroys(snapshot: Snapshot, volume: Volume) -> bool:
    """Return whether the PV's TopoLVM node, or its Longhorn Volume, is being deleted or has gone."""
    csi = volume.spec.csi
    if csi and csi.driver in _TOPOLVM_DRIVERS and snapshot.nodes and not snapshot.gaps([kinds.NODE]):
        required = volume.spec.node_affinity.required if volume.spec.node_affinity else None
        terms = required.node_selector_terms if required else ()
        wanted = (each for term in terms for each in term.match_expressions)
        names = [name for each in wanted if each.key == f"topology.{csi.driver}/node" for name in each.values]
        return any((node := snapshot.nodes.get(name)) is None or node.deleting for name in names)
    if csi and csi.driver == _LONGHORN_DRIVER:
        return any(
            (each.ref.group, each.kind, each.name) == ("longhorn.io", "Volume", csi.volume_handle)
            for each in snapshot.deleting_resources
        )
    return False
