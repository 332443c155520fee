"""After each read, puts protected PVs on Retain and brings their notes up to date, at a steady pace.

It runs under the read's lease, so it takes no worker from plans, and it holds no lock that a plan waits
for. It keeps no progress but one resourceVersion: the next read shows what is left.
"""

import random
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, ObjectLock, StandingPurge, TrackedVolume
from fleet.services.approvals import freezing, recorded_interest
from fleet.services.core import audit, connections, rows
from fleet.services.core.errors import Refused
from fleet.services.inventory import schedule, snapshots
from reconciler.executor.amendments import Amendment, amend_note, amendments_due, without_claims
from reconciler.executor.client import Client
from reconciler.executor.notes import Due, keep_note, writes_due
from reconciler.executor.progress import Entry, StepProgress
from reconciler.executor.signals import Changed
from reconciler.model.meta import Ref
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Retention, Volume
from reconciler.planner.claims.protection import Cover
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError, Rejected
from reconciler.sources.watch import claims_deleted_since

# Each takes two reads, a dry run and a patch.
VOLUMES_PER_SECOND = 20
# Then the cluster is read again, so that findings stay current and new PVs go ahead of the backlog.
TURN_SECONDS = 15
MOST_FAILURES_IN_A_ROW = 10
NEW_FOR = timedelta(minutes=10)
# What the turn was begun under.
_TERMS = ("identity", "policy_overrides")


class _Halted(Exception):
    """What allowed the turn no longer holds."""


class _Write(NamedTuple):
    volume: Ref
    claim: Ref
    # For the audit log.
    purpose: str
    # Given a client and the cluster's time, it returns whether it wrote.
    send: Callable[[Client, datetime], bool]


def after_read(cluster: Cluster, snapshot: Snapshot) -> None:
    policy = cluster.policy
    unclaimed = without_claims(snapshot, policy)
    # First of all, so that the signs of interest in this read are stored even if nothing can be written.
    amendments = _amendments(cluster, snapshot, unclaimed, [])
    # Asked after the read, so that it holds every plan whose writes the read shows.
    locks = ObjectLock.objects.filter(identity=cluster.identity, held=True).values_list("uid", flat=True)
    due = _in_order(list(writes_due(snapshot, policy, set(locks)))) if cluster.allow_writes else []
    if not cluster.allow_writes or ((due or unclaimed) and freezing.why_no_writes(cluster)):
        return
    try:
        # Protection goes first, as a PV that waits for it can still be lost.
        error, _ = _write_all(cluster, [_renewal(cluster, snapshot, each) for each in due])
        if deleted := _deleted_claims(cluster, unclaimed):
            amendments = _amendments(cluster, snapshot, unclaimed, deleted)
        later_error, complete = _write_all(cluster, [_amending(cluster, each) for each in amendments])
        error = error or later_error
        if complete and (policy.protect or due or unclaimed):
            _move_cursor(cluster)
    except Refused as refusal:
        error = str(refusal)
    except _Halted:
        return
    _note_error(cluster, rows.text(error, 2000))


def _in_order(due: list[Due]) -> list[Due]:
    """Return the most urgent first, and the rest at random, so that no refused PV delays the others."""
    recent = timezone.now() - NEW_FOR

    def urgency(each: Due) -> tuple[bool, bool, float]:
        created = each.claim.metadata.creation_timestamp
        return not each.claim.deleting, not each.exposed, -max(created or recent, recent).timestamp()

    random.shuffle(due)
    return sorted(due, key=urgency)


def _renewal(cluster: Cluster, snapshot: Snapshot, due: Due) -> _Write:
    def send(client: Client, now: datetime) -> bool:
        written = keep_note(client, snapshot, cluster.policy, due, now)
        if written and written.reason:
            TrackedVolume.objects.filter(cluster=cluster, uid=due.volume.uid).update(cover=Cover.PROTECTED)
        return written is not None

    claim, protects = f"PVC {due.claim.namespace}/{due.claim.name}", due.exposed and due.reason
    purpose = f"Retaining the PV of {claim}, as {due.reason}" if protects else f"Noting a change to {claim}"
    return _Write(due.volume.ref, due.claim.ref, purpose, send)


def _deleted_claims(cluster: Cluster, unclaimed: list[tuple[Volume, Retention]]) -> list[Claim]:
    """Return the PVCs that were deleted since the notes were last amended, if that may tell us anything."""
    awaited = {note.claim_uid for _, note in unclaimed if not note.last_state}
    # A PVC of a former name may have come and gone between two reads. Only a standing purge needs to know.
    unwanted = any(not note.interest for _, note in unclaimed)
    if not cluster.claims_cursor or not (
        awaited or (unwanted and StandingPurge.objects.filter(cluster=cluster))
    ):
        return []
    with connections.reaching(cluster) as connection:
        return claims_deleted_since(connection, cluster.claims_cursor, awaited)


def _amendments(
    cluster: Cluster, snapshot: Snapshot, unclaimed: list[tuple[Volume, Retention]], deleted: list[Claim]
) -> list[Amendment]:
    """Return what these PVs' notes lack. The interest in it is stored, as the writes may not happen."""
    recorded = recorded_interest.by_volume(cluster, [volume for volume, _ in unclaimed])
    found = list(
        amendments_due(snapshot, unclaimed, deleted, recorded, snapshot.cluster_time(timezone.now()))
    )
    recorded_interest.remember(cluster, found)
    return found


def _amending(cluster: Cluster, amendment: Amendment) -> _Write:
    claim = amendment.claim
    purpose = f"Noting the last state of, or interest in, the former PVC {claim.namespace}/{claim.name}"
    return _Write(
        amendment.volume, claim, purpose, lambda client, _: amend_note(client, cluster.policy, amendment)
    )


def _move_cursor(cluster: Cluster) -> None:
    """Record that the notes hold every deletion of a PVC up to the read that was just stored."""
    if (version := snapshots.claims_version(cluster)) and version != cluster.claims_cursor:
        Cluster.objects.filter(pk=cluster.pk).update(claims_cursor=version)


def _write_all(cluster: Cluster, writes: list[_Write]) -> tuple[str, bool]:
    if not writes:
        return "", True
    with connections.reaching(cluster) as connection:
        return _take_turn(cluster, connection, writes)


def _take_turn(cluster: Cluster, connection: Connection, writes: list[_Write]) -> tuple[str, bool]:
    """Send the writes for as long as a turn lasts. Return the first error, and whether all were sent.

    The error names no PV, since anyone who sees part of the cluster may read it.
    """
    end = time.monotonic() + TURN_SECONDS
    error, failures, moved, complete = "", 0, False, True
    for each in writes:
        started = time.monotonic()
        if (started >= end and each is not writes[0]) or failures >= MOST_FAILURES_IN_A_ROW:
            if moved:
                schedule.read_next(cluster)
            return error, False
        client = Client(connection, StepProgress(), _Journal(cluster, each).save)
        try:
            moved |= each.send(client, timezone.now() + connection.clock_skew)
        except Changed:
            complete = False
        except ClusterError as failure:
            error = error or f"A PV could not be written: {str(failure).replace(each.volume.name, '…')}"
            if not isinstance(failure, Rejected) or failure.status == 429:
                break
            # PVs that a webhook refuses one by one say nothing of the rest.
            failures += not moved
        time.sleep(max(started + 1 / VOLUMES_PER_SECOND - time.monotonic(), 0))
    return error, complete and not error


class _Journal:
    """Makes the audit entries of one PV's write: one before it is sent, and one with the answer."""

    def __init__(self, cluster: Cluster, write: _Write) -> None:
        self._cluster, self._write = cluster, write

    def save(self, entry: Entry) -> None:
        cluster, write, sending = self._cluster, self._write, entry.action == "writing"
        # A refused dry run changes nothing, and comes again at every read.
        if not sending and entry.call and entry.call.dry_run:
            return
        with transaction.atomic():
            if sending:
                schedule.lease_on(cluster).hold()
                now = Cluster.objects.get(pk=cluster.pk)
                if freezing.why_no_writes(now) or any(getattr(now, f) != getattr(cluster, f) for f in _TERMS):
                    raise _Halted
            audit.record(
                None,
                f"protection.{entry.action}",
                f"{write.purpose}. {entry.summary}",
                cluster=cluster,
                namespace=write.claim.namespace,
                target=str(entry.target),
                data={"call": entry.call, "claim": write.claim},
            )


@transaction.atomic
def _note_error(cluster: Cluster, error: str) -> None:
    if error == cluster.protection_error:
        return
    Cluster.objects.filter(pk=cluster.pk).update(protection_error=error)
    if bool(error) != bool(cluster.protection_error):
        event, said = ("failed", f"is failing. {error}") if error else ("resumed", "works again.")
        summary = f"Protection in cluster {cluster} {said}"
        audit.record(None, f"protection.{event}", summary, cluster=cluster, target=f"Cluster/{cluster}")
