"""Reads one cluster, and stores either what was found or why the read failed."""

import logging
import time
from contextlib import suppress
from functools import partial

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Role, User
from fleet.services.core import access, audit, connections, repeats, rows
from fleet.services.core.errors import Invalid, Refused
from fleet.services.core.leases import LeaseLost
from fleet.services.inventory import (
    claim_uses,
    deleted_object_news,
    deletion_reports,
    findings,
    ledger,
    owners,
    pauses,
    rescues,
    restores,
    saved_volumes,
    schedule,
    snapshots,
    tracker,
    workloads,
)
from fleet.services.loop import keeping, reading, renewing, upkeep
from fleet.services.reports import trends
from reconciler.model.custom import CustomResource
from reconciler.model.packing import mirror_of
from reconciler.model.snapshot import Snapshot
from reconciler.sources.errors import ClusterError

MOST_SKIPPED_KEPT = 200

logger = logging.getLogger(__name__)


def reconcile(cluster_id: int, *, only_if_due: bool = False) -> bool:
    """Read the cluster now, in this process, and act on the result.

    Return False if another worker is reading the cluster, or if `only_if_due` is set and no read is due.
    """
    with schedule.lease(cluster_id, only_if_due=only_if_due) as cluster:
        if cluster is None:
            return False
        try:
            _renew_credentials(cluster)
            snapshot = _read_and_store(cluster)
        except LeaseLost:
            logger.warning("The read was dropped, as its lease was lost", extra={"cluster": cluster.name})
            return False
        if snapshot:
            # Stop if another worker has taken the cluster over, or if it has been removed.
            with suppress(LeaseLost):
                _follow_up(cluster, snapshot)
    return True


def _renew_credentials(cluster: Cluster) -> None:
    try:
        renewing.before_read(cluster)
    except Exception:
        _log_failure(cluster, "The cluster's credentials could not be checked")


def _follow_up(cluster: Cluster, snapshot: Snapshot) -> None:
    replies: dict[str, bytes] = {}
    protect = partial(keeping.after_read, cluster, snapshot, replies)
    save_manifests = partial(saved_volumes.after_read, cluster, snapshot, replies)
    for task in (protect, save_manifests, partial(upkeep.after_read, cluster, snapshot)):
        try:
            task()
        except LeaseLost:
            raise
        except Exception as error:
            _log_failure(cluster, "Upkeep failed after a good read")
            if task is protect and not isinstance(error, OperationalError | InterfaceError):
                cluster.protection_error = _internal_error(error)
                schedule.lease_on(cluster).hold(protection_error=cluster.protection_error)


def _log_failure(cluster: Cluster, message: str) -> None:
    """Log the exception that is being handled. Raise LeaseLost instead if the cluster has been removed.

    A removal does not wait for a read, whose next query may then fail in any of several ways.
    """
    with suppress(OperationalError, InterfaceError):
        if not Cluster.objects.filter(pk=cluster.pk).exists():
            raise LeaseLost
    logger.exception(message, extra={"cluster": cluster.name})


def _internal_error(error: Exception) -> str:
    return f"Fleetkeeper failed with {type(error).__name__}. The worker's log has more."


def request_reconcile(actor: User | None, cluster: Cluster) -> None:
    """Ask for the cluster to be read soon.

    A read changes nothing in the cluster, so an operator of any of its namespaces may ask for one.
    """
    if actor and not access.can_in_part(actor, Role.OPERATOR, cluster):
        access.require(actor, Role.OPERATOR, cluster)
    if cluster.uploaded:
        raise Refused(
            "cluster-is-dump", f"{cluster} is an uploaded dump. Upload a newer one to bring it up to date."
        )
    with transaction.atomic():
        schedule.read_soon(cluster)
        if actor:
            summary = f"Asked for a read of cluster {cluster}"
            audit.record(
                actor, "cluster.read-requested", summary, cluster=cluster, target=f"Cluster/{cluster}"
            )


@transaction.atomic
def store_upload(actor: User | None, cluster: Cluster, snapshot: Snapshot) -> None:
    access.require(actor, Role.ADMIN, cluster)
    if not cluster.uploaded:
        raise Refused("cluster-is-live", f"{cluster} is a live cluster. Upload the dump under another name.")
    if len(snapshot.objects) == len(snapshot.all(CustomResource)):
        raise Invalid(
            "The upload contains no pod, PVC, workload or the like, so nothing was stored. "
            "Check that kubectl printed no error, and that it was given -A."
        )
    cluster.refresh_from_db(from_queryset=Cluster.objects.select_for_update(no_key=True))
    now = timezone.now()
    found = reading.prepare(cluster, mirror_of(snapshot), now, now)
    summary = f"Uploaded a dump of {len(snapshot.objects):,} objects as cluster {cluster}"
    audit.record_many([_entry(actor, cluster, "uploaded", summary), *_store(cluster, found, seconds=0)])


def _read_and_store(cluster: Cluster) -> Snapshot | None:
    started = time.monotonic()
    try:
        with connections.connect(cluster) as connection:
            connections.check_identity(cluster, connection, required=False)
            found = reading.read(cluster, connection)
        with transaction.atomic():
            schedule.lease_on(cluster).hold()
            audit.record_many(_store(cluster, found, time.monotonic() - started))
    except (LeaseLost, OperationalError, InterfaceError):
        # Nothing can be stored while the database is down. The lease will expire, and the read is then
        # repeated.
        raise
    except ClusterError as error:
        _store_failure(cluster, str(error))
    except Exception as error:
        _log_failure(cluster, "The read failed unexpectedly")
        _store_failure(cluster, _internal_error(error))
    else:
        facts = {"seconds": round(cluster.read_seconds, 3), "bytes": connection.bytes_read}
        logger.debug("Read", extra={"cluster": cluster.name, **facts})
        return found.snapshot
    return None


def _store(cluster: Cluster, found: reading.Reading, seconds: float) -> list[AuditEntry]:
    now = timezone.now()
    # Someone may have written to the tables during the read, but now the row is locked.
    cluster.stamps = Cluster.objects.values_list("stamps", flat=True).get(pk=cluster.pk)
    snapshots.write(found.shards)
    snapshot = found.snapshot
    report, being_restored = restores.without_false_alarms(cluster, snapshot, found.report, now)
    tracked = tracker.track(cluster, snapshot, report, now, found.deleted_volumes)
    entries = ledger.record(cluster, tracked.events, now)
    entries += deleted_object_news.record(cluster, tracked.events)
    entries += deletion_reports.record(cluster, tracked.snapshot, tracked.events, now)
    rescues.record(cluster, snapshot, tracked.events, now)
    entries += restores.made_elsewhere(cluster, snapshot, tracked.events)
    owners.remember(cluster, snapshot, tracked.owners, (each.object for each in report.findings))
    entries += pauses.report_lifted(cluster, snapshot, tracked.owners)
    workloads.record(cluster, snapshot)
    claim_uses.remember(cluster, found.ended_uses, now)
    unsettled = tracked.undecided_findings | being_restored
    entries += findings.record(cluster, snapshot, report, now, found.ended_uses, tracked.owners, unsettled)
    if cluster.uploaded or not cluster.reads:
        repeats.link_dumps(cluster, snapshot)
    trends.record(cluster, now, snapshot)
    if cluster.error:
        entries.insert(0, _entry(None, cluster, "read-again", f"Cluster {cluster} can be read again"))
    _set(
        cluster,
        last_read_at=now,
        last_attempt_at=now,
        error="",
        failures=0,
        unread=[{"kind": gap.kind, "reason": rows.text(gap.reason, 2000)} for gap in found.report.unread],
        counts=found.counts,
        left_out=_left_out(found),
        reads=cluster.reads + 1,
        read_seconds=seconds,
    )
    return entries


def _left_out(found: reading.Reading) -> dict[str, object]:
    undated, skipped = sum(each.undated for each in found.report.left_out), found.snapshot.coverage.skipped
    return {
        "young": len(found.report.left_out) - undated,
        "undated": undated,
        "skipped": len(skipped),
        "files": [
            [rows.text(each.file, 500), rows.text(each.reason, 500)] for each in skipped[:MOST_SKIPPED_KEPT]
        ],
    }


@transaction.atomic
def _store_failure(cluster: Cluster, cause: str) -> None:
    schedule.lease_on(cluster).hold()
    # A transaction that was rolled back may have left its values on this instance.
    cluster.refresh_from_db(fields=["last_read_at", "error", "failures"])
    now, cause, first = timezone.now(), rows.text(cause, 2000), not cluster.error
    logger.warning("The cluster cannot be read: %s", cause, extra={"cluster": cluster.name})
    findings.withhold_all(cluster)
    if cluster.last_read_at:
        # The cluster's findings stay open, so the charts must not dip as if they had been fixed.
        trends.record(cluster, now)
    _set(cluster, last_attempt_at=now, error=cause, failures=cluster.failures + 1)
    schedule.back_off(cluster, cluster.failures)
    entries = deletion_reports.settle(cluster, now, at_once=True)
    if first:
        entries.append(_entry(None, cluster, "read-failed", f"Cluster {cluster} cannot be read: {cause}"))
    audit.record_many(entries)


def _set(cluster: Cluster, **values: object) -> None:
    for name, value in values.items():
        setattr(cluster, name, value)
    cluster.save(update_fields=values)


def _entry(actor: User | None, cluster: Cluster, event: str, summary: str) -> AuditEntry:
    return audit.entry(actor, f"cluster.{event}", summary, cluster=cluster, target=f"Cluster/{cluster}")
