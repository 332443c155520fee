"""Stores each read's findings, and tracks them over time as they open, change, resolve and reopen."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from django.db.models import Q, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Finding
from fleet.services.core import audit, rows
from fleet.services.inventory import claim_uses, lingering
from fleet.services.inventory.owners import Directory
from fleet.services.notices import news
from reconciler.model.packing import digest_of
from reconciler.model.snapshot import Snapshot
from reconciler.planner import finding as planned
from reconciler.planner.scan import Report

UNDECIDED = "The last read could not confirm this finding, so no remedy is offered until a later read does."
# A finding that comes back sooner than this is flapping, and is not announced again.
FLAP_TIME = timedelta(hours=1)
# The most that one cluster's findings may add to a sum, so that a fleet's total fits in 64 bits.
LARGEST_TOTAL = 2**55

Key = tuple[str, str]
_UNIQUE = ("cluster", "rule", "uid")


class _Stored(NamedTuple):
    pk: int
    content_digest: str
    remedy_names: str
    seen_until: datetime | None


def key_of(found: planned.Finding) -> Key:
    return found.rule, rows.uid_of(found.object)


def offered(cluster: Cluster) -> dict[Key, list[str]]:
    """Return the names of the remedies that each stored finding offers now."""
    fixable = Finding.objects.unresolved().filter(cluster=cluster, fixable=True)
    return {
        (rule, uid): names.split() for rule, uid, names in fixable.values_list("rule", "uid", "remedy_names")
    }


def record(
    cluster: Cluster,
    snapshot: Snapshot,
    report: Report,
    now: datetime,
    used: Collection[str],
    owners: Directory,
    unsettled: Collection[int],
) -> list[AuditEntry]:
    """Store a read's findings, and return the audit entries, which the caller must record last.

    `cluster` must be as it was before this read. `used` has the UIDs of the PVCs that a pod has stopped using
    since the last read. The findings in `unsettled` stay open, as they may still turn out to have ended in a
    loss.
    """
    unresolved = Finding.objects.unresolved().filter(cluster=cluster)
    stored = {row[:2]: _Stored(*row[2:]) for row in unresolved.values_list("rule", "uid", *_Stored._fields)}
    run = {"seen_since": now, "seen_since_read": cluster.reads + 1, "seen_until": None}
    largest = _largest_amount(report.findings)
    continued = cluster.fresh
    opened: list[Finding] = []
    changed: list[Finding] = []
    restarted, columns = [], {}
    reported = {key_of(found): found for found in report.findings}
    unreported = {old.pk: key[1] for key, old in stored.items() if key not in reported}
    held = {key_of(found): found for found in lingering.among(cluster, snapshot, report, unreported)}
    for key, found in (reported | held).items():
        old = stored.pop(key, None)
        encoded = msgspec.json.encode(found)
        if key in reported and lingering.is_being_deleted(snapshot, found.object.uid):
            encoded = msgspec.json.encode(msgspec.structs.asdict(found) | {lingering.ABOUT_A_DELETION: True})
        whose: dict[str, Any] = owners.columns(found.object)
        whose |= owners.names(found, whose["workload"]) | {"node_gone": owners.node_gone(found.object.uid)}
        digest = digest_of(encoded + msgspec.json.encode(whose))
        if old is None or old.content_digest != digest:
            columns = _columns(found, encoded, largest) | whose | {"content_digest": digest}
            (changed if old else opened).append(Finding(cluster=cluster, first_seen=now, **run, **columns))
        # Restart the finding's confirmation time after a gap in the reads or a use of the PVC, or for a new
        # remedy. Only the time in which a remedy was on offer counts.
        if old and (
            not continued
            or old.seen_until
            or key[1] in used
            or any(remedy.name not in old.remedy_names.split() for remedy in found.remedies)
        ):
            restarted.append(old.pk)

    unhidden = _unhide_worse(cluster, [*opened, *changed])
    returning = _resolved_before(cluster, opened)
    content_columns = [name for name in columns if name not in _UNIQUE]
    rows.upsert(Finding, [*opened, *changed], _UNIQUE, content_columns or ["content"])
    rows.update(Finding, restarted, **run)
    rows.update(
        Finding, [row.pk for row in returning.values()], **run, resolved_at=None, reopened_at=now, loss=None
    )
    claim_uses.copy_to_findings(cluster, {*used, *(row.uid for row in opened)})

    undecided = {old.pk for key, old in stored.items() if key[0] in report.undecided or old.pk in unsettled}
    _withhold(cluster, [old.pk for old in stored.values() if old.pk in undecided and not old.seen_until])
    resolved = _resolve(cluster, [old.pk for old in stored.values() if old.pk not in undecided], now)
    if not cluster.uploaded:
        news.findings_read(
            cluster, [row for row in opened if _is_news(returning.get((row.rule, row.uid)), now)]
        )
    return [
        *(
            _entry(cluster, row, "reopened" if (row.rule, row.uid) in returning else "opened")
            for row in opened
        ),
        *(_entry(cluster, row, "unhidden") for row in unhidden),
        *(_entry(cluster, row, "resolved") for row in resolved),
    ]


def withhold_all(cluster: Cluster) -> None:
    """Withdraw every remedy but leave the findings open, because a failed read proves nothing either way."""
    running = Finding.objects.unresolved().filter(cluster=cluster, seen_until=None)
    _withhold(cluster, list(running.values_list("pk", flat=True)))


def _withhold(cluster: Cluster, ids: list[int]) -> None:
    for batch in rows.batches(ids):
        fixable = list(Finding.objects.filter(pk__in=batch, fixable=True))
        for row in fixable:
            row.pk, row.fixable, row.remedy_names, row.content_digest = None, False, "", ""
            row.content |= {"remedies": [], "withheld": [UNDECIDED]}
        rows.upsert(Finding, fixable, _UNIQUE, ["fixable", "remedy_names", "content_digest", "content"])
    rows.update(Finding, ids, seen_until=cluster.last_read_at)


def _unhide_worse(cluster: Cluster, fresh: list[Finding]) -> list[Finding]:
    """Reopen and return the hidden findings that now block more replicas or put more data at risk."""
    pressing = {(row.rule, row.uid): row for row in fresh if row.blocked_replicas or row.doomed_bytes}
    if not pressing:
        return []
    hidden = Finding.objects.filter(Q(dismissed=True) | Q(snoozed_until__gt=timezone.now()), cluster=cluster)
    worse = {
        pk: row
        for pk, rule, uid, blocked, doomed in hidden.values_list(
            "pk", "rule", "uid", "blocked_replicas", "doomed_bytes"
        )
        if (row := pressing.get((rule, uid)))
        and (row.blocked_replicas > blocked or row.doomed_bytes > doomed)
    }
    rows.update(Finding, list(worse), dismissed=False, snoozed_until=None, quiet_reason="")
    return list(worse.values())


def _resolve(cluster: Cluster, ids: list[int], now: datetime) -> list[Finding]:
    last_seen = Coalesce("seen_until", Value(cluster.last_read_at or now))
    rows.update(Finding, ids, resolved_at=now, seen_until=last_seen, fixable=False, remedy_names="")
    return [row for batch in rows.batches(ids) for row in Finding.objects.filter(pk__in=batch)]


def _resolved_before(cluster: Cluster, opened: list[Finding]) -> dict[Key, Finding]:
    keys = {(row.rule, row.uid) for row in opened}
    earlier = Finding.objects.resolved().filter(cluster=cluster, rule__in={rule for rule, _ in keys})
    return {
        (row.rule, row.uid): row
        for batch in rows.batches([uid for _, uid in keys])
        for row in earlier.filter(uid__in=batch).defer("content")
        if (row.rule, row.uid) in keys
    }


def _is_news(earlier: Finding | None, now: datetime) -> bool:
    """Return whether to announce a finding that has opened, given its earlier, resolved row if any."""
    if earlier is None or earlier.resolved_at is None:
        return True
    quiet = earlier.dismissed or (earlier.snoozed_until is not None and earlier.snoozed_until > now)
    return not quiet and now - earlier.resolved_at >= FLAP_TIME


def _largest_amount(findings: Collection[planned.Finding]) -> int:
    """Return the cap on each finding's amounts that keeps the cluster's total within LARGEST_TOTAL."""

    def amounts(impact: planned.Impact) -> Iterable[int]:
        return impact.bytes, impact.cpu_millis, impact.memory_bytes, impact.gpus

    total = sum(rows.number(max(amounts(found.impact))) for found in findings)
    return rows.LARGEST_AMOUNT if total <= LARGEST_TOTAL else LARGEST_TOTAL // len(findings)


def _columns(found: planned.Finding, encoded: bytes, largest: int) -> dict[str, Any]:
    impact = found.impact
    remedies = [remedy.name for remedy in found.remedies if not remedy.unverified]
    return {
        **rows.object_columns(found.object, found.namespace),
        "rule": found.rule,
        "summary": rows.text(found.summary, 2000),
        "fixable": bool(remedies),
        "remedy_names": " ".join(remedies),
        "node": rows.text(found.node, 253),
        "bytes": rows.number(impact.bytes, largest),
        "doomed_bytes": rows.number(impact.doomed_bytes, largest),
        "storage_class": rows.text(impact.storage_class, 253),
        "blocked_replicas": rows.number(impact.blocked_replicas, rows.LARGEST_COUNT),
        "queue": rows.text(impact.queue, 253),
        "cpu_millis": rows.number(impact.cpu_millis, largest),
        "memory_bytes": rows.number(impact.memory_bytes, largest),
        "gpus": rows.number(impact.gpus, largest),
        "content": rows.plain(encoded),
    }


def _entry(cluster: Cluster, row: Finding, event: str) -> AuditEntry:
    lead = {
        "opened": "Found",
        "reopened": "Found again",
        "unhidden": "Reopened, because it got worse",
        "resolved": "No longer found",
    }[event]
    lead = "Data destroyed" if row.loss_id else lead
    return audit.entry(
        None,
        f"finding.{event}",
        f"{lead}: {row.summary}",
        cluster=cluster,
        namespace=row.namespace,
        target=str(row.ref),
        data={
            "finding": row.pk,
            "rule": row.rule,
            "uid": row.uid,
            "evidence": row.content["evidence"],
            **row.former_claim,
        },
    )
