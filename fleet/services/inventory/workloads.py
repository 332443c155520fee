"""Mirrors a snapshot's workloads, CloneSets and unbound PVCs into the rows that lists show."""

from fleet.models import CloneSet, Cluster, UnboundClaim, Workload
from fleet.services.core import rows
from fleet.services.inventory import mirrors
from fleet.services.inventory.mirrors import Columns
from reconciler.model import kinds
from reconciler.model import workload as planned
from reconciler.model.memo import recall
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim
from reconciler.planner.previews import anatomy, consequences

# Each rollout or run leaves one of these behind. They are not listed, because people act on the owner.
_MADE_BY_OWNER = {("ReplicaSet", "Deployment"), ("Job", "CronJob")}


def record(cluster: Cluster, snapshot: Snapshot) -> None:
    """Store the workloads that are new or changed, and remove those that the read shows to be gone."""
    ids = mirrors.update(Workload, cluster, snapshot, recall(snapshot, _workloads))
    sets = (each for each in snapshot.all(planned.Workload) if each.kind == "CloneSet")
    columns = (recall(snapshot, _clone_set, each, subject=each.uid) for each in sets)
    mirrors.update(
        CloneSet, cluster, snapshot, (each | {"workload_id": ids[each["uid"]]} for each in columns)
    )
    unbound = recall(snapshot, Snapshot.unbound_claims)
    mirrors.update(UnboundClaim, cluster, snapshot, map(_unbound_claim, unbound))


def _workloads(snapshot: Snapshot) -> list[Columns]:
    found = []
    for workload in snapshot.all(planned.Workload):
        owner = workload.controller
        if not (owner and (workload.kind, owner.kind) in _MADE_BY_OWNER):
            found.append(_workload(workload))
    for resource in anatomy.resources_with_claims(snapshot):
        # Each operator counts its replicas in its own way, so no count is stored.
        counts = {"replicas": None, "ready_replicas": 0, "paused": False, "held": False}
        found.append({**rows.object_columns(resource.ref, resource.namespace), **counts})
    return found


def _workload(workload: planned.Workload) -> Columns:
    return {
        **rows.object_columns(workload.ref, workload.namespace),
        "replicas": None if workload.replicas is None else _count(workload.replicas),
        "ready_replicas": _count(workload.status.ready_replicas),
        "paused": workload.paused,
        "held": workload.held,
    }


def _clone_set(snapshot: Snapshot, workload: planned.Workload) -> Columns:
    status, update = workload.status, consequences.of_clone_set_update(snapshot, workload)
    unread = update.verdict in CloneSet.LOSING and snapshot.gaps([kinds.CLAIM], workload.namespace)
    unavailable = "" if workload.max_unavailable is None else workload.max_unavailable
    return _workload(workload) | {
        "updated_replicas": _count(status.updated_replicas),
        "current_revision": rows.text(status.current_revision, 253),
        "update_revision": rows.text(status.update_revision, 253),
        "update_strategy": workload.update_policy,
        "partition": rows.text(str(workload.partition), 20),
        "max_surge": rows.text(str(workload.max_surge), 20),
        "max_unavailable": rows.text(str(unavailable), 20),
        "claim_templates": [
            {
                "name": rows.text(each.name, 253),
                "storage_class": rows.text(each.storage_class or "", 253),
                "bytes": rows.number(each.size),
            }
            for each in workload.claim_specs
        ],
        "reuses_claims": workload.reuses_claims,
        "next_update": update.verdict,
        "next_update_reason": update.why,
        "claims_at_risk": None if unread else len(update.claims),
        "bytes_at_risk": None if unread else rows.number(sum(c.bytes for c in update.claims if c.costs_data)),
    }


def _unbound_claim(claim: Claim) -> Columns:
    return {
        **rows.object_columns(claim.ref, claim.namespace),
        "phase": rows.text(claim.status.phase, 20),
        "bytes": rows.number(claim.size),
        "storage_class": rows.text(claim.spec.storage_class_name or "", 253),
    }


def _count(number: int) -> int:
    return rows.number(number, rows.LARGEST_COUNT)
