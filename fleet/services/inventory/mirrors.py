"""Mirrors a snapshot's workloads and quarantined volumes into the rows that lists show."""

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any

import msgspec
from django.utils import timezone

from fleet.models import Cluster, LeftQuarantine, QuarantinedVolume, Workload
from fleet.services.core import rows
from fleet.services.inventory.owners import Directory
from fleet.services.inventory.volumes import Row
from reconciler.model import kinds
from reconciler.model import workload as planned
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.planner.requests.quarantine import quarantined_volumes

Columns = dict[str, Any]

# Each rollout or run leaves one of these behind, and people act on its owner.
_MADE_BY_OWNER = {("ReplicaSet", "Deployment"), ("Job", "CronJob")}


def record(cluster: Cluster, snapshot: Snapshot, owners: Directory, released: Mapping[str, Row]) -> None:
    def was_read(row: Columns) -> bool:
        kind = kinds.kind_of(row["api_version"], row["kind"])
        return kind is None or not snapshot.gaps([kind])

    _mirror(Workload, cluster, _workloads(snapshot), was_read)
    left = _mirror(
        QuarantinedVolume, cluster, _quarantined(snapshot, cluster.policy, owners, released), was_read
    )
    kept = ("cluster_id", "api_version", "kind", "namespace", "name", "uid", "claim_name")
    notes = [
        LeftQuarantine(id=row["id"], left_at=timezone.now(), **{k: row[k] for k in kept}) for row in left
    ]
    # SQLite may give an id again once a migration has rebuilt its table.
    rows.delete(LeftQuarantine, [note.pk for note in notes])
    LeftQuarantine.objects.bulk_create(notes, rows.BATCH)


def _mirror(
    model: type[Workload] | type[QuarantinedVolume],
    cluster: Cluster,
    current: Iterable[Columns],
    was_read: Callable[[Columns], bool],
) -> list[Columns]:
    """Gives the rows that it removed."""
    stored: dict[str, Any] = {row["uid"]: row for row in model.objects.filter(cluster=cluster).values()}
    changed = []
    for uid, columns in {columns["uid"]: columns for columns in current}.items():
        if not columns.items() <= stored.pop(uid, {}).items():
            changed.append(columns)
    if changed:
        new = [model(cluster=cluster, **columns) for columns in changed]
        rows.upsert(model, new, ["cluster", "uid"], [name for name in changed[0] if name != "uid"])
    gone = [row for row in stored.values() if was_read(row)]
    rows.delete(model, [row["id"] for row in gone])
    return gone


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


def _quarantined(
    snapshot: Snapshot, policy: Policy, owners: Directory, released: Mapping[str, Row]
) -> Iterable[Columns]:
    # Rows go by our clock. In whole minutes, since a second of jitter would rewrite them at every read.
    skew = timedelta(minutes=round(snapshot.coverage.clock_skew / timedelta(minutes=1)))
    for held in quarantined_volumes(snapshot, policy):
        seen, since = released.get(rows.uid_of(held.volume)), held.since - skew
        # Before Kubernetes 1.29 a PV does not say when it was Released, and its note may be years older.
        if seen and not snapshot.volumes[held.volume.name].status.last_phase_transition_time:
            since = max(since, seen.last.released_at or since)
        yield {
            **rows.object_columns(held.volume, held.claim.namespace),
            **owners.columns(held.volume),
            "claim_name": rows.text(held.claim.name, 253),
            "saved_claim": rows.plain(msgspec.json.encode(held.saved_claim)),
            "former_policy": rows.text(held.former_policy, 20),
            "bytes": rows.number(held.bytes),
            "storage_class": rows.text(held.storage_class, 253),
            "node": rows.text(held.node, 253),
            "node_gone": held.node_gone,
            "disk": rows.text(held.disk, 1000),
            "provisioned": held.provisioned,
            "quarantined_at": min(since, rows.LATEST_TIME),
            "cause": seen.cause if seen else "",
        }
