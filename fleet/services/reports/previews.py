"""Previews scale-downs and explains PVCs from the stored snapshot, without calling the cluster."""

from django.utils import timezone

from fleet.models import Cluster, Workload
from fleet.services.core import rows
from fleet.services.core.errors import Refused
from fleet.services.inventory import snapshots
from fleet.services.plans import proposals
from reconciler.model import kinds
from reconciler.model import workload as planned
from reconciler.model.custom import CustomResource
from reconciler.model.snapshot import Snapshot
from reconciler.planner import claim_lookup
from reconciler.planner.plan import Refusal
from reconciler.planner.previews import scale_down
from reconciler.planner.previews.shapes import Preview
from reconciler.planner.request import Strategy


def load_workload(row: Workload) -> tuple[Snapshot, planned.Workload | CustomResource]:
    """Return the stored snapshot of the workload's namespace, and the workload in it."""
    snapshot = snapshots.load(row.cluster, row.namespace)
    candidates: list[planned.Workload | CustomResource] = [
        *snapshot.all(planned.Workload),
        *snapshot.all(CustomResource),
    ]
    for workload in candidates:
        if rows.uid_of(workload.ref) == row.uid:
            return snapshot, workload
    kind = kinds.kind_of(row.api_version, row.kind)
    gaps = snapshot.gaps([kind] if kind else [], row.namespace)
    raise Refused(
        "object-gone", f"{gaps[0]}." if gaps else f"{row.ref} was not in the last read of {row.cluster}."
    )


def preview_workload(row: Workload, replicas: int, strategy: Strategy = "controller") -> Preview:
    snapshot, workload = load_workload(row)
    if isinstance(workload, CustomResource):
        raise proposals.left_to_its_operator(row)
    try:
        return scale_down.preview(
            snapshot, workload, replicas, strategy, snapshot.cluster_time(timezone.now())
        )
    except Refusal as refusal:
        raise Refused.like(refusal) from None


def explain_claim(cluster: Cluster, namespace: str, name: str) -> claim_lookup.ClaimVerdict:
    # Load every namespace, since a clone or a custom resource may refer to the PVC from anywhere. A pod
    # cannot.
    snapshot = snapshots.load(cluster, pods_in=namespace)
    try:
        return claim_lookup.explain_claim(
            snapshot, cluster.policy, snapshot.cluster_time(timezone.now()), namespace, name
        )
    except Refusal as refusal:
        raise Refused.like(refusal) from None
