"""Spares a read from loading again the rows that nobody has written since this worker last loaded them.

It serves the tables that mirror a cluster: its PVs, owners, workloads, CloneSets and unbound PVCs. The
cluster's row holds a random stamp for each of them. Whoever writes such a table calls `changed`, which sets a
new stamp in the same transaction. So a worker notices another worker's write, a rollback, and a database that
was restored from a backup.
"""

import secrets
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

from django.db.models import Model

from fleet.models import Cluster
from reconciler.model.memo import recall
from reconciler.model.snapshot import Snapshot

R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")


def load(
    cluster: Cluster,
    snapshot: Snapshot,
    model: type[Model],
    query: Callable[[Cluster, *Arguments], R],
    *arguments: *Arguments,
) -> R:
    """Return `query(cluster, *arguments)`, which must depend on that model's table alone.

    The result is kept with the snapshot's others, so nobody may change it. It is at least as recent as
    `cluster.stamps`.
    """
    stamp = cluster.stamps.get(model._meta.db_table)
    value: R = recall(snapshot, _run, query, (cluster, *arguments), stamp, subject=(model, query))
    return value


def _run(_: Snapshot, query: Callable[..., Any], arguments: tuple[object, ...], stamp: str | None) -> Any:
    return query(*arguments)


def changed(cluster: Cluster, *models: type[Model]) -> None:
    """Record that the cluster's rows of these models were written, in the transaction that wrote them."""
    row = Cluster.objects.filter(pk=cluster.pk)
    stamps = row.select_for_update(no_key=True).values_list("stamps", flat=True).first() or {}
    cluster.stamps = stamps | {model._meta.db_table: secrets.token_hex(8) for model in models}
    row.update(stamps=cluster.stamps)
