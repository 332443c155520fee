"""Sets protected PVs to Retain and keeps their notes up to date, after each read and on watch events.

A PV's note is its `fleetkeeper.io/quarantine` annotation, which has a copy of its PVC.

This runs under the lease of the read or of the watch, so it takes no worker away from plans, and holds no
lock that a plan waits for. It saves no progress, because the next read shows what is left to do.
"""

import random
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

from django.db import transaction
from django.utils import timezone

from fleet.models import Cluster, ObjectLock, StandingPurge, TrackedVolume
from fleet.services.approvals import freezing, recorded_interest
from fleet.services.core import audit, connections, repeats, rows
from fleet.services.core.errors import Refused
from fleet.services.core.leases import Lease
from fleet.services.inventory import (
    departures,
    guards,
    row_cache,
    saved_volumes,
    schedule,
    snapshots,
    watches,
)
from reconciler.executor.amendments import Amendment, amending, amendments_due, without_claims
from reconciler.executor.lifting import lifting, lifts_due
from reconciler.executor.notes import Binding, Due, renewing, writes_due
from reconciler.executor.pacing import NoteWrite, Outcome, Prepare, write_notes
from reconciler.executor.progress import Entry
from reconciler.model import kinds
from reconciler.model.history import Gap
from reconciler.model.memo import recall
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot
from reconciler.model.storage import Claim, Retention, Volume
from reconciler.planner.claims.protection import Cover
from reconciler.sources.watch import claims_deleted_since

T = TypeVar("T")
# The PVs whose PVCs have gone, with their notes.
_Unclaimed = list[tuple[Volume, Retention]]

# How long to write after a read. The cluster is then read again, so that its findings stay current.
TURN_SECONDS = 45
# How long to write after watch events. This is short, because the cluster's next events wait meanwhile.
WATCH_TURN_SECONDS = 5
NEW_FOR = timedelta(minutes=10)
# If one of these fields of the cluster changes during a turn, the turn stops writing.
_TERMS = ("identity", "policy_overrides")


class _WritesStopped(Exception):
    """Writes must stop: the fleet was frozen, or the cluster became read-only or had its settings changed."""


def after_read(cluster: Cluster, snapshot: Snapshot, replies: dict[str, bytes]) -> None:
    """Make the writes that the read calls for, and add their replies to `replies`, by the PV's name."""
    cluster.history_lags = True
    try:
        _keep(cluster, snapshot, replies)
    except Refused as refusal:
        _note_error(cluster, str(refusal))
    except _WritesStopped:
        pass
    guards.check_if_due(cluster)


def at_once(cluster: Cluster, bindings: Sequence[Binding], lease: Lease) -> bool:
    """Protect the PVs of these PVCs now. Return False if a read is needed soon to finish the job."""
    if freezing.why_no_writes(cluster):
        return True
    try:
        namespaces = snapshots.load(cluster, only=kinds.NAMESPACE)
        outcome = _Turn(cluster, lease, WATCH_TURN_SECONDS).renew(namespaces, bindings)
    except (Refused, _WritesStopped):
        return False
    return not outcome.cut_short and not any(each.passing for each in outcome.errors.values())


def _keep(cluster: Cluster, snapshot: Snapshot, replies: dict[str, bytes]) -> None:
    policy, now = cluster.policy, snapshot.cluster_time(timezone.now())
    unclaimed = recall(snapshot, without_claims, policy)
    watches.after_read(cluster)
    history = _history(cluster, unclaimed)
    # Do this first, so that the signs of interest in this read are stored even if nothing can be written.
    amendments = _amendments(cluster, snapshot, unclaimed, history)
    if not cluster.allow_writes:
        return
    due = _in_order(list(recall(snapshot, _writes_due, policy)))
    # Most reads have nothing to lift, and are spared the queries.
    wider = saved_volumes.widened(cluster, snapshot) if recall(snapshot, lifts_due, policy, now) else None
    others = [each.policy for each in repeats.others(cluster)] if wider else []
    lifts = lifts_due(wider, policy, now, others) if wider else []
    if (due or lifts or unclaimed) and freezing.why_no_writes(cluster):
        return
    turn = _Turn(cluster, schedule.lease_on(cluster), TURN_SECONDS)
    # Set Retain before any other write, because a PV can still be lost until it has Retain.
    renewed = turn.renew(snapshot, [Binding.of(each.claim) for each in due])
    _mark_protected(cluster, [each.write.target.uid for each in renewed.written if each.protects])
    lifted = turn.write(lifts, lifting(wider or snapshot, policy, now))
    try:
        whole = _complete_history(cluster, unclaimed, history)
    except Refused:
        # A last state that the watch did store may hold a keep mark.
        turn.write([each for each in amendments if not each.missed], amending(policy))
        raise
    if whole is None:
        amendments = []
    elif whole != history:
        amendments = _amendments(cluster, snapshot, unclaimed, whole)
    cluster.history_lags = whole is None
    amended = turn.write(amendments, amending(policy))
    outcomes = (renewed, lifted, amended)
    replies.update(pair for each in outcomes for pair in each.replies.items())
    if any(each.cut_short and each.written for each in outcomes):
        schedule.read_next(cluster)
    # Leave the PV's name out, since people who may see only part of the cluster can read this error.
    errors = (str(error).replace(name, "…") for each in outcomes for name, error in each.errors.items())
    _note_error(cluster, next((f"A PV could not be written: {error}" for error in errors), ""))


def _writes_due(snapshot: Snapshot, policy: Policy) -> list[Due]:
    return list(writes_due(snapshot, policy))


def _mark_protected(cluster: Cluster, volume_uids: list[str]) -> None:
    for batch in rows.batches(volume_uids):
        with transaction.atomic():
            # First, so that the cluster's row is locked before the PVs', as it is when a read is stored.
            row_cache.changed(cluster, TrackedVolume)
            pending = TrackedVolume.objects.filter(cluster=cluster, uid__in=batch, cover=Cover.PENDING)
            pending.update(cover=Cover.PROTECTED)


def _in_order(due: list[Due]) -> list[Due]:
    """Return the writes in order of urgency: PVCs being deleted, then exposed PVs, then the newest PVCs.

    Ties are shuffled, so that a PV whose write is always refused does not keep delaying the same others.
    """
    recent = timezone.now() - NEW_FOR

    def urgency(each: Due) -> tuple[bool, bool, float]:
        created = each.claim.metadata.creation_timestamp
        return not each.claim.deleting, not each.exposed, -max(created or recent, recent).timestamp()

    random.shuffle(due)
    return sorted(due, key=urgency)


def _history(cluster: Cluster, unclaimed: _Unclaimed) -> list[Claim | Gap]:
    return departures.history(cluster, {note.former_claim.name for _, note in unclaimed})


def _complete_history(
    cluster: Cluster, unclaimed: _Unclaimed, history: list[Claim | Gap]
) -> list[Claim | Gap] | None:
    """Return the history of deleted PVCs, extended with the deletions that the watch has not stored yet.

    The watch may be behind or dead, so its silence does not prove that no PVC was deleted. Where that
    matters, the deletions are replayed from the API server. If the replay fails while the watch is working,
    return None, and a later read tries again. If no watch is working either, add a gap to the history.
    """
    seen = {each.uid for each in history if isinstance(each, Claim)}
    awaited = {note.claim_uid for _, note in unclaimed if not note.last_state} - seen
    # A new PVC with the former PVC's name may have been created and deleted since. Only a standing purge
    # needs to know that right away.
    unwanted = any(not note.interest for _, note in unclaimed)
    needs_all = unwanted and StandingPurge.objects.filter(cluster=cluster).exists()
    if not (awaited or needs_all):
        return history
    watched_to = watches.after_read(cluster)[kinds.CLAIM.key]
    with connections.reaching(cluster) as connection:
        deleted = claims_deleted_since(connection, watched_to.version, None if needs_all else awaited)
    if deleted is None:
        if (watch := watches.standing(cluster)) and watch.working_since:
            return None
        return [*_history(cluster, unclaimed), Gap(watched_to.heard_at, timezone.now())]
    departures.store(cluster, deleted)
    return _history(cluster, unclaimed)


def _amendments(
    cluster: Cluster, snapshot: Snapshot, unclaimed: _Unclaimed, history: list[Claim | Gap]
) -> list[Amendment]:
    """Return what must be added to these PVs' notes.

    Any interest among the additions is stored in the database at once, because the writes may not happen.
    """
    recorded = recorded_interest.by_volume(cluster, [volume for volume, _ in unclaimed])
    now = snapshot.cluster_time(timezone.now())
    found = list(amendments_due(snapshot, unclaimed, history, recorded, now))
    recorded_interest.remember(cluster, found)
    return found


class _Turn:
    """A time-limited run of writes to PVs under a lease. Each is audited before and after it is sent."""

    def __init__(self, cluster: Cluster, lease: Lease, seconds: float) -> None:
        self._cluster, self._lease, self._seconds = cluster, lease, seconds

    def renew(self, snapshot: Snapshot, bindings: Sequence[Binding]) -> Outcome:
        cluster = self._cluster
        # Skip the PVs whose Retain something else would keep undoing. The watch's snapshot lacks the
        # operators that do so, so go by the stored state.
        given_up = TrackedVolume.objects.filter(cluster=cluster, cover__in=(Cover.UNDONE, Cover.CONTESTED))
        skipped = set(given_up.values_list("name", flat=True)) if bindings else set()
        locks = ObjectLock.objects.filter(identity=cluster.identity, held=True)
        prepare = renewing(snapshot, cluster.policy, lambda: set(locks.values_list("uid", flat=True)))
        return self.write([each for each in bindings if each.volume not in skipped], prepare)

    def write(self, wanted: Sequence[T], prepare: Prepare[T]) -> Outcome:
        if not wanted:
            return Outcome()
        with connections.reaching(self._cluster) as connection:
            return write_notes(connection, wanted, prepare, self.save, self._seconds)

    @transaction.atomic
    def save(self, wave: list[tuple[NoteWrite, Entry]]) -> None:
        cluster = self._cluster
        if wave[0][1].action == "writing":
            self._lease.hold()
            now = Cluster.objects.get(pk=cluster.pk)
            if freezing.why_no_writes(now) or any(getattr(now, f) != getattr(cluster, f) for f in _TERMS):
                raise _WritesStopped
        audit.record_many(
            audit.entry(
                None,
                f"protection.{entry.action}",
                f"{write.purpose}. {entry.summary}",
                cluster=cluster,
                namespace=write.claim.namespace,
                target=str(entry.target),
                data={"call": entry.call, "claim": write.claim},
            )
            for write, entry in wave
        )


def _note_error(cluster: Cluster, error: str) -> None:
    """Store the cluster's protection error, and audit when protection starts to fail or works again."""
    error = rows.text(error, 2000)
    if error == cluster.protection_error:
        return
    with transaction.atomic():
        Cluster.objects.filter(pk=cluster.pk).update(protection_error=error)
        if bool(error) != bool(cluster.protection_error):
            event, said = ("failed", f"is failing. {error}") if error else ("resumed", "works again.")
            summary = f"Protection in cluster {cluster} {said}"
            audit.record(None, f"protection.{event}", summary, cluster=cluster, target=f"Cluster/{cluster}")
