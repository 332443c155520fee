"""Keeps a table in step with the objects that a read shows, writing only the rows that differ."""

from collections.abc import Iterable
from typing import Any

from fleet.models import CloneSet, Cluster
from fleet.services.core import rows
from fleet.services.inventory import row_cache
from reconciler.model import kinds
from reconciler.model.meta import group_of
from reconciler.model.snapshot import Snapshot

Columns = dict[str, Any]


def _rows_of(cluster: Cluster, model: Any) -> dict[str, Columns]:
    return {row["uid"]: row for row in model.objects.filter(cluster=cluster).values()}


def update(model: Any, cluster: Cluster, snapshot: Snapshot, seen: Iterable[Columns]) -> dict[str, int]:
    """Store the rows that are new or changed, and remove those that the read shows to be gone.

    The model is a `ClusterObject` with one row for each UID. Return the id of each row in `seen`, by UID.
    """

    def was_read(row: Columns) -> bool:
        if kind := kinds.kind_of(row["api_version"], row["kind"]):
            return not snapshot.gaps([kind])
        # An operator's resource is found through its PVCs and pods, so those must have been read too.
        group = group_of(row["api_version"])
        failed = (
            gap.kind.partition(".")[2] for gap in (*snapshot.coverage.failed, *snapshot.coverage.unread)
        )
        return group not in failed and not snapshot.gaps([kinds.CLAIM, kinds.POD])

    key = model._meta.pk.attname
    stored = row_cache.load(cluster, snapshot, model, _rows_of, model)
    current = {columns["uid"]: columns for columns in seen}
    changed = [each for uid, each in current.items() if not each.items() <= stored.get(uid, {}).items()]
    new = [model(cluster=cluster, **columns) for columns in changed]
    if new:
        rows.upsert(model, new, ["cluster", "uid"], [name for name in changed[0] if name not in ("uid", key)])
    gone = [row[key] for uid, row in stored.items() if uid not in current and was_read(row)]
    rows.delete(model, gone)
    if new or gone:
        # Deleting a workload's row deletes its CloneSet's row too.
        row_cache.changed(cluster, model, *([CloneSet] if gone else []))
    return {uid: row[key] for uid, row in stored.items() if uid in current} | {row.uid: row.pk for row in new}
