"""Mirrors a snapshot's workloads into the rows that lists show."""

from collections.abc import Iterable
from typing import Any

from fleet.models import Cluster, Workload
from fleet.services.core import rows
from reconciler.model import kinds
from reconciler.model import workload as planned
from reconciler.model.snapshot import Snapshot

Columns = dict[str, Any]

# Each rollout or run leaves one of these behind, and people act on its owner.
_MADE_BY_OWNER = {("ReplicaSet", "Deployment"), ("Job", "CronJob")}


def record(cluster: Cluster, snapshot: Snapshot) -> None:
    """Store the workloads that are new or changed, and remove those that the read shows to be gone."""

    def was_read(row: Columns) -> bool:
        kind = kinds.kind_of(row["api_version"], row["kind"])
        return kind is None or not snapshot.gaps([kind])

    stored: dict[str, Any] = {row["uid"]: row for row in Workload.objects.filter(cluster=cluster).values()}
    current = {columns["uid"]: columns for columns in _workloads(snapshot)}
    changed = [each for uid, each in current.items() if not each.items() <= stored.pop(uid, {}).items()]
    if changed:
        new = [Workload(cluster=cluster, **columns) for columns in changed]
        rows.upsert(Workload, new, ["cluster", "uid"], [name for name in changed[0] if name != "uid"])
    rows.delete(Workload, [row["id"] for row in stored.values() if was_read(row)])


def _workloads(snapshot: Snapshot) -> Iterable[Columns]:
    for workload in snapshot.all(planned.Workload):
        owner = workload.controller
        if owner and (workload.kind, owner.kind) in _MADE_BY_OWNER:
            continue
        replicas = workload.replicas
        yield {
            **rows.object_columns(workload.ref, workload.namespace),
            "replicas": None if replicas is None else rows.number(replicas, rows.LARGEST_COUNT),
            "ready_replicas": rows.number(workload.status.ready_replicas, rows.LARGEST_COUNT),
            "paused": workload.paused,
            "held": workload.held,
        }
