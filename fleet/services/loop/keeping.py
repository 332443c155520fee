"""After each read, puts protected PVs on Retain and brings notes up to date, at a steady pace.

It runs under the read's lease, so it takes no worker from plans, and it holds no lock that a plan waits
for. It keeps no progress: the next read shows what is left.
"""

import random
import time
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, ObjectLock, TrackedVolume
from fleet.services.approvals import freezing
from fleet.services.core import audit, connections, rows
from fleet.services.core.errors import Refused
from fleet.services.inventory import schedule
from reconciler.executor.client import Client
from reconciler.executor.notes import Due, keep_note, writes_due
from reconciler.executor.progress import Entry, StepProgress
from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims.protection import Cover
from reconciler.sources.connection import Connection
from reconciler.sources.errors import ClusterError, Rejected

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


def after_read(cluster: Cluster, snapshot: Snapshot) -> None:
    if not cluster.allow_writes:
        return
    # Asked after the read, so that it holds every plan whose writes the read shows.
    in_plans = set(
        ObjectLock.objects.filter(identity=cluster.identity, held=True).values_list("uid", flat=True)
    )
    due = _in_order(list(writes_due(snapshot, cluster.policy, in_plans)))
    error = ""
    if due:
        if freezing.why_no_writes(cluster):
            return
        try:
            with connections.reaching(cluster) as connection:
                error = _take_turn(cluster, connection, snapshot, due)
        except Refused as refusal:
            error = str(refusal)
        except _Halted:
            return
    _note_error(cluster, rows.text(error, 2000))


def _in_order(due: list[Due]) -> list[Due]:
    """Otherwise at random, so that PVs which are refused every time cannot keep the others waiting."""
    recent = timezone.now() - NEW_FOR

    def urgency(each: Due) -> tuple[bool, bool, float]:
        created = each.claim.metadata.creation_timestamp
        return not each.claim.deleting, not each.exposed, -max(created or recent, recent).timestamp()

    random.shuffle(due)
    return sorted(due, key=urgency)


def _take_turn(cluster: Cluster, connection: Connection, snapshot: Snapshot, due: list[Due]) -> str:
    """Gives the first error. It names no PV, since anyone who sees part of the cluster may read it."""
    policy, end = cluster.policy, time.monotonic() + TURN_SECONDS
    error, failures, moved = "", 0, False
    for each in due:
        started = time.monotonic()
        if (started >= end and each is not due[0]) or failures >= MOST_FAILURES_IN_A_ROW:
            if moved:
                schedule.read_next(cluster)
            break
        client = Client(connection, StepProgress(), _Journal(cluster, each).save)
        try:
            written = keep_note(client, snapshot, policy, each, timezone.now() + connection.clock_skew)
        except ClusterError as failure:
            error = error or f"A PV could not be written: {str(failure).replace(each.volume.name, '…')}"
            if not isinstance(failure, Rejected) or failure.status == 429:
                break
            # PVs that a webhook refuses one by one say nothing of the rest.
            failures += not moved
        else:
            moved |= written is not None
            if written and written.reason:
                TrackedVolume.objects.filter(cluster=cluster, uid=each.volume.uid).update(
                    cover=Cover.PROTECTED
                )
        time.sleep(max(started + 1 / VOLUMES_PER_SECOND - time.monotonic(), 0))
    return error


class _Journal:
    """The audit entries of one PV's write: one before it is sent, and one with the answer."""

    def __init__(self, cluster: Cluster, due: Due) -> None:
        self._cluster, self._due = cluster, due

    def save(self, entry: Entry) -> None:
        cluster, due, sending = self._cluster, self._due, entry.action == "writing"
        # A refused dry run changes nothing, and comes again at every read.
        if not sending and entry.call and entry.call.dry_run:
            return
        claim = f"PVC {due.claim.namespace}/{due.claim.name}"
        protects = due.exposed and due.reason
        purpose = (
            f"Retaining the PV of {claim}, as {due.reason}" if protects else f"Noting a change to {claim}"
        )
        with transaction.atomic():
            if sending:
                schedule.lease_on(cluster).hold()
                now = Cluster.objects.get(pk=cluster.pk)
                if freezing.why_no_writes(now) or any(getattr(now, f) != getattr(cluster, f) for f in _TERMS):
                    raise _Halted
            audit.record(
                None,
                f"protection.{entry.action}",
                f"{purpose}. {entry.summary}",
                cluster=cluster,
                namespace=due.claim.namespace,
                target=str(entry.target),
                data={"call": entry.call, "claim": due.claim},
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
