"""Acts on a cluster's watch events without waiting for the next read."""

import msgspec
from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from fleet.models import Cluster, TrackedVolume, Watch
from fleet.services.core import rows
from fleet.services.core.leases import Lease, LeaseLost
from fleet.services.inventory import departures, schedule, watches
from fleet.services.loop import keeping
from fleet.services.loop.watching.streams import Batch
from reconciler.executor.notes import Binding
from reconciler.model import globs, kinds
from reconciler.model.history import Gap
from reconciler.model.namespace import Namespace
from reconciler.model.policy import Policy
from reconciler.model.storage import RETENTION_ANNOTATION, Claim, Volume
from reconciler.planner.claims.protection import looks_ephemeral
from reconciler.sources.following import Change

# How long to wait after a read before an event may start the next, as a multiple of that read's duration.
URGENT_REST, ORDINARY_REST = 1, 10


def react(lease: Lease, identity: str, batch: Batch) -> None:
    """Store the batch's deletions, protect its new PVs, and bring the next read forward if need be.

    Raise LeaseLost if this worker no longer watches the cluster.
    """
    with transaction.atomic():
        lease.hold()
        cluster = Cluster.objects.get(pk=lease.pk)
        if cluster.identity != identity:
            raise LeaseLost
        gone = (each.item for each in batch.changes if each.deleted)
        departures.store(cluster, [each for each in gone if isinstance(each, Claim | Volume)])
        if kinds.CLAIM in batch.gaps:
            departures.store_gap(cluster, Gap(*batch.gaps[kinds.CLAIM]))
    try:
        bindings = _bindings_to_protect(cluster.policy, batch.changes) if cluster.allow_writes else []
        urgent = bool(bindings) and not keeping.at_once(cluster, bindings, lease)
    except Exception:
        schedule.read_after_rest(cluster, URGENT_REST)
        _save(lease, batch)
        raise
    # Do this after the writes, because it may wait for a read that has the cluster's row locked.
    urgent = urgent or any(map(_is_urgent, batch.changes)) or _ends_a_namespace(cluster, batch.changes)
    if urgent or batch.gaps:
        schedule.read_after_rest(cluster, URGENT_REST)
    elif any(isinstance(each.item, Claim | Volume) for each in batch.changes):
        schedule.read_after_rest(cluster, ORDINARY_REST)
    # Save the positions last, so that if this worker dies before then, the next one gets these events again.
    _save(lease, batch)


def _save(lease: Lease, batch: Batch) -> None:
    fields: dict[str, object] = {
        "positions": msgspec.to_builtins(batch.positions),
        "working_since": batch.working_since,
        "error": rows.text(batch.error, 2000),
    }
    if batch.working_since:
        fields["failing_since"] = None
    elif batch.error:
        fields["failing_since"] = Coalesce("failing_since", Value(timezone.now()))
    if batch.gaps:
        fields["gaps"] = watches.with_gaps(Watch.objects.get(pk=lease.pk), list(batch.gaps.values()))
    lease.hold(**fields)


def _is_urgent(change: Change) -> bool:
    """Return whether the change calls for a read soon, to report a deletion or to update a PV's note."""
    item = change.item
    if isinstance(item, Claim):
        return (change.deleted or item.deleting) and not looks_ephemeral(item)
    if isinstance(item, Volume):
        if RETENTION_ANNOTATION not in item.metadata.annotations:
            return item.deleting and item.status.phase == "Bound"
        note = item.retention
        return note is None or note.provisional or item.deleting or item.status.phase != "Bound"
    return False


def _ends_a_namespace(cluster: Cluster, changes: list[Change]) -> bool:
    """Return whether a namespace that has a bound PV is terminating."""
    names = [item.name for item, deleted in changes if isinstance(item, Namespace) and not deleted]
    bound = TrackedVolume.objects.filter(cluster=cluster).exclude(cover="")
    return any(bound.filter(namespace__in=batch).exists() for batch in rows.batches(names))


def _bindings_to_protect(policy: Policy, changes: list[Change]) -> list[Binding]:
    """Return the bindings of the bound PVCs that changed in protected namespaces.

    A change to a PV alone is left to the next read, which notices if something keeps undoing the Retain.
    """
    namespaces = [glob for scope in policy.protect for glob in scope.namespaces]
    latest = {each.item.uid: each for each in changes}.values()
    return [
        Binding.of(claim)
        for claim, deleted in latest
        if isinstance(claim, Claim)
        and not deleted
        and claim.spec.volume_name
        and globs.matches(claim.namespace, namespaces)
        and not looks_ephemeral(claim)
    ]
