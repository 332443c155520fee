"""Reports each deletion that puts data in quarantine once: one message, audit entry and dashboard item.

The PVs of one deletion are released over several reads, as their pods terminate. A report collects them until
no more arrive. It is then announced with the PVs that it has, and those whose PVCs are still being deleted.
For example, when a namespace with 1,000 protected PVs is deleted:

| The read shows                          | The report                                        |
|-----------------------------------------|---------------------------------------------------|
| 300 PVs Released                        | is created, and shows on the first page           |
| 900 Released                            | has 900                                           |
| Still 900, as some pods are slow to end | is announced: 1,000 PVs, 100 still to follow      |
| All 1,000 Released                      | has 1,000, and nobody is notified again           |
| None of them in quarantine any more     | ends, and so does the pager's incident            |

PVCs that a plan or a restore deleted are not reported, since a person approved that.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from fleet.models import (
    AuditEntry,
    Cluster,
    DeletionReport,
    QuarantinedVolume,
    Role,
    TrackedVolume,
    Urgency,
    User,
)
from fleet.services.core import access, audit, rows
from fleet.services.inventory.tracker import Event, Kind
from fleet.services.inventory.volume_state import VolumeState
from fleet.services.notices import outbox
from fleet.services.notices.notice import Notice, Topic
from reconciler.model import kinds
from reconciler.model.meta import Ref
from reconciler.model.phrases import count, listed, when
from reconciler.model.quantity import format_bytes
from reconciler.model.restoring import SWAPPED_OUT_ANNOTATION
from reconciler.model.snapshot import Snapshot
from reconciler.planner.claims.protection import Cover

Departure = TrackedVolume.Departure

# A report is announced once no PV has joined it for this long, and at the latest after LONGEST_WAIT.
QUIET = timedelta(seconds=20)
LONGEST_WAIT = timedelta(minutes=5)
# An ended report is kept this long, so that PVs which it announced as still to follow can join it.
KEPT_AFTER_END = timedelta(days=1)
MOST_CAUSES = 3


def record(cluster: Cluster, snapshot: Snapshot, events: Iterable[Event], now: datetime) -> list[AuditEntry]:
    """Add newly released PVs to their reports, and announce or end the reports that are due.

    Return the audit entries, which the caller must record last. `cluster` must be as it was before the read.
    """
    if cluster.uploaded:
        return []
    released, restored = defaultdict(list), []
    for event in events:
        if event.kind is Kind.RESTORED and event.volume.id:
            restored.append(event.volume.id)
        elif event.kind is Kind.RELEASED and _is_news(cluster, snapshot, event):
            released[event.volume.namespace].append(event.volume)
    rows.update(TrackedVolume, restored, report=None)
    for namespace, volumes in released.items():
        if not cluster.policy.excludes(namespace):
            _gather(cluster, snapshot, namespace, volumes, now)
    return settle(cluster, now)


def settle(cluster: Cluster, now: datetime, *, at_once: bool = False) -> list[AuditEntry]:
    """Announce the reports that have stopped growing, and end those with nothing left in quarantine.

    Return the audit entries. `at_once` is for a failed read: reports are then announced without waiting for
    more PVs.
    """
    unended = DeletionReport.objects.filter(cluster=cluster, ended_at=None)
    # Every read asks, there is seldom a report, and the query below takes four times as long to build.
    if not unended.exists():
        return []
    kept = Exists(QuarantinedVolume.objects.filter(report=OuterRef("pk")))
    entries = []
    for report in unended.annotate(kept=kept).filter(Q(announced_at=None) | Q(kept=False)):
        report.cluster = cluster
        settled = at_once or now >= min(report.last_seen_at + QUIET, report.first_seen_at + LONGEST_WAIT)
        if not (report.announced_at or settled):
            later = Cluster.objects.filter(pk=cluster.pk, next_read_at__gt=now + QUIET)
            later.update(next_read_at=now + QUIET)
        elif report.kept:
            entries.append(_announce(report, now))
        elif report.announced_at or not at_once:
            _end(report, now, "None of these PVs is in quarantine any more")
    return entries


@transaction.atomic
def acknowledge(actor: User | None, report: DeletionReport) -> None:
    """Take the report off the first page, and end its incident. Its PVs stay in quarantine."""
    access.require(actor, Role.OPERATOR, report.cluster, report.namespace)
    unended = DeletionReport.objects.select_for_update(of=["self"]).filter(pk=report.pk, ended_at=None)
    if (current := unended.select_related("cluster").first()) is None:
        return
    now = timezone.now()
    # Notify the owner and audit the deletion even if someone acknowledges it before it was announced.
    unannounced = not current.announced_at and QuarantinedVolume.objects.filter(report=current).exists()
    entries = [_announce(current, now)] if unannounced else []
    _end(current, now, f"{actor or 'Someone'} marked it as intended")
    summary = f"Marked a deletion in namespace {current.namespace} as intended. {current.cause}"
    audit.record_many([*entries, _entry(actor, current, "acknowledged", summary, {"report": current.pk})])


def _is_news(cluster: Cluster, snapshot: Snapshot, event: Event) -> bool:
    """Return whether this released PV belongs in a deletion report."""
    state, volume = event.volume, snapshot.volumes.get(event.volume.name)
    # Go by the note, not by quarantine: Kubernetes may mark the PV Released only after this read.
    if not state.last.noted or state.departure == Departure.PLAN:
        return False
    if volume is None or SWAPPED_OUT_ANNOTATION in volume.metadata.annotations:
        return False
    if volume.object_deleted and state.claim_uid in snapshot.by_uid:
        return False
    # A PV that no read showed with its PVC may have been in quarantine for years, so it counts only if its
    # quarantine began since the last read.
    since = state.quarantined_at
    fresh = cluster.last_read_at and since and since >= cluster.last_read_at - timedelta(minutes=1)
    return event.before is not None or bool(fresh)


def _gather(
    cluster: Cluster, snapshot: Snapshot, namespace: str, volumes: list[VolumeState], now: datetime
) -> None:
    DeletionReport.objects.filter(cluster=cluster, ended_at__lt=now - KEPT_AFTER_END).delete()
    reports = list(DeletionReport.objects.filter(cluster=cluster, namespace=namespace).order_by("-pk")[:50])
    joining: dict[DeletionReport, list[VolumeState]] = defaultdict(list)
    for state in volumes:
        made = snapshot.volumes[state.name].metadata.creation_timestamp
        report = next((each for each in reports if _belongs_to(each, state, made)), None)
        if report is None:
            report = DeletionReport.objects.create(
                cluster=cluster,
                namespace=namespace,
                routine=state.departure == Departure.SCALE_DOWN,
                **dict.fromkeys(("began_after", "first_seen_at", "last_seen_at"), now),
                purge_after=rows.LATEST_TIME,
            )
            reports.append(report)
        joining[report].append(state)
    for report, states in joining.items():
        rows.update(TrackedVolume, [state.id for state in states if state.id], report=report)
        if not report.announced_at:
            _grow(cluster, report, states, now)


def _belongs_to(report: DeletionReport, state: VolumeState, made: datetime | None) -> bool:
    """Return whether the PV belongs to the report. An announced report takes only the PVs that it counted."""
    if report.announced_at and report.namespace_deleted and state.departure == Departure.NAMESPACE:
        return made is not None and made < report.announced_at
    if report.routine != (state.departure == Departure.SCALE_DOWN):
        return False
    if report.announced_at is None:
        return report.ended_at is None
    return state.going_after is not None and report.began_after <= state.going_after < report.announced_at


def _grow(cluster: Cluster, report: DeletionReport, states: list[VolumeState], now: datetime) -> None:
    policy = cluster.policy
    for state in states:
        row = QuarantinedVolume(
            namespace=state.namespace,
            storage_class=state.storage_class,
            saved_claim=state.saved_claim or {},
            quarantined_at=state.quarantined_at or now,
        )
        report.purge_after = min(report.purge_after, row.due_under(policy))
        report.began_after = min(report.began_after, state.going_after or cluster.last_read_at or now)
    if with_namespace := [state for state in states if state.departure == Departure.NAMESPACE]:
        report.namespace_deleted, report.cause = True, with_namespace[0].cause
    elif not report.namespace_deleted:
        causes = dict.fromkeys([*report.cause.splitlines(), *(state.cause for state in states)])
        report.cause = "\n".join(list(filter(None, causes))[:MOST_CAUSES])
    report.last_seen_at = now
    report.save()


def _announce(report: DeletionReport, now: datetime) -> AuditEntry:
    going = Q(cover=Cover.PROTECTED) & ~Q(departure="")
    if not report.namespace_deleted:
        scaled = Q(departure=Departure.SCALE_DOWN)
        alike = scaled if report.routine else ~scaled & ~Q(departure=Departure.PLAN)
        going &= alike & Q(going_after__gte=report.began_after)
    here = TrackedVolume.objects.filter(cluster=report.cluster, namespace=report.namespace)
    volumes = list(here.filter(Q(report=report) | going).defer("saved_claim").order_by("claim_name"))
    report.announced_at = now
    report.ended_at = now if report.routine else None
    report.save(update_fields=["announced_at", "ended_at"])
    outbox.send(*_notices(report, volumes))
    data = {
        "report": report.pk,
        "bytes": sum(each.bytes for each in volumes),
        "after": report.began_after,
        "before": report.last_seen_at,
        "purge_after": report.purge_after,
        "audit_filter": report.audit_filter,
        "claims": [Ref(kinds.CLAIM.name, e.namespace, e.claim_name, e.claim_uid) for e in volumes],
    }
    summary = f"{_text(report, volumes)} To restore: {_restore_command(report)}"
    return _entry(None, report, "scale-down" if report.routine else "quarantined", summary, data)


def _notices(report: DeletionReport, volumes: Sequence[TrackedVolume]) -> Iterator[Notice]:
    """Yield a notice for each owner. They share a title, so each destination gets them in one message."""
    by_owner = defaultdict(list)
    for volume in volumes:
        by_owner[volume.owner].append(volume)
    for owner, theirs in by_owner.items():
        about = (report.cluster, _text(report, theirs), report.path, report.namespace, owner)
        if report.routine:
            yield Notice(Topic.SCALE_DOWN, *about)
            continue
        details = (
            f"To restore: {_restore_command(report)}\n"
            f"Search the cluster's audit log to see who did it: {report.audit_filter}"
        )
        yield Notice(
            Topic.DELETION,
            *about,
            urgency=Urgency.URGENT,
            key=f"{report.pk} {owner}",
            incident=f"{report.cluster}/{report.namespace}: deletion {report.pk} put data in quarantine",
            details=details if report.audit_filter else "",
        )


def _text(report: DeletionReport, volumes: Sequence[TrackedVolume]) -> str:
    size, following = format_bytes(sum(e.bytes for e in volumes)), sum(bool(e.cover) for e in volumes)
    more = f", {following:,} of them still to follow" if following else ""
    # The names go last, because a long line gets truncated.
    return (
        f"{count(len(volumes), 'PV')} ({size}) went into quarantine{more}. The PVCs were deleted between "
        f"{when(report.began_after)} and {when(report.last_seen_at)}. A purge is due from "
        f"{when(report.purge_after)}. {' '.join(report.cause.splitlines())} The PVCs are "
        f"{listed((each.claim_name for each in volumes), 3)}."
    )


def _restore_command(report: DeletionReport) -> str:
    return f"fleetkeeper restore --cluster {report.cluster} -n {report.namespace}"


def _end(report: DeletionReport, now: datetime, how: str) -> None:
    cluster = report.cluster
    DeletionReport.objects.filter(pk=report.pk).update(ended_at=now)
    keys = (key for key in outbox.open_keys(cluster, Topic.DELETION) if key.startswith(f"{report.pk} "))
    outbox.end(cluster, Topic.DELETION, keys, how)


def _entry(
    actor: User | None, report: DeletionReport, event: str, summary: str, data: dict[str, object]
) -> AuditEntry:
    return audit.entry(
        actor,
        f"deletion.{event}",
        summary,
        cluster=report.cluster,
        namespace=report.namespace,
        target=f"Namespace {report.namespace}",
        data=data,
    )
