"""Appends to the audit log. Each entry includes the hash of the one before, so tampering shows.

Appending locks the log until the caller's transaction ends. Always append last, after taking any row locks,
so that two transactions cannot deadlock. A transaction that makes several changes does so with `gathered`.
"""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypedDict, Unpack

import msgspec
from django.db import transaction
from django.utils import timezone

from fleet.audit_mentions import mentions_in
from fleet.models import AuditEntry, AuditHead, AuditMention, Cluster, User

# The actors that are not people. No person can take these names.
SYSTEM = "fleetkeeper"
ANONYMOUS = "anonymous"

# PostgreSQL stores neither NUL nor half of a surrogate pair.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")

# Inside `gathered`, the entries that wait for the end of its block.
_waiting: ContextVar[list[AuditEntry] | None] = ContextVar("waiting audit entries", default=None)


class About(TypedDict, total=False):
    # These two decide who may read the entry.
    cluster: Cluster | None
    namespace: str
    target: str
    plan_id: int
    data: Any


def entry(actor: User | str | None, action: str, summary: str, **about: Unpack[About]) -> AuditEntry:
    """Return an unsaved audit entry, to pass to `record_many`."""
    cluster = about.get("cluster")
    return AuditEntry(
        actor=storable(str(actor or SYSTEM))[:200],
        action=action,
        summary=storable(summary),
        cluster_id=cluster.pk if cluster else None,
        cluster_name=cluster.name if cluster else "",
        namespace=storable(about.get("namespace", ""))[:63],
        target=storable(str(about.get("target", ""))),
        plan_id=about.get("plan_id"),
        data=storable(msgspec.to_builtins(about.get("data") or {}, str_keys=True, enc_hook=str)),
    )


def record(actor: User | str | None, action: str, summary: str, **about: Unpack[About]) -> AuditEntry:
    new = entry(actor, action, summary, **about)
    record_many([new])
    return new


def record_many(entries: Iterable[AuditEntry]) -> None:
    batch = list(entries)
    if (waiting := _waiting.get()) is not None:
        waiting += batch
    elif batch:
        _append(batch)


@contextmanager
def gathered() -> Iterator[list[AuditEntry]]:
    """Hold back the entries that the block records, and append them together at its end.

    Use this inside a transaction. It yields the waiting entries, so that a caller who rolls back part of the
    transaction can remove that part's.
    """
    waiting: list[AuditEntry] = []
    outer = _waiting.set(waiting)
    try:
        yield waiting
    finally:
        _waiting.reset(outer)
    record_many(waiting)


def _append(batch: list[AuditEntry]) -> None:
    # SQLite has no row locks, but its immediate transaction shuts out every other writer.
    with transaction.atomic():
        head, _ = AuditHead.objects.select_for_update().get_or_create(pk=1)
        now = timezone.now()
        for new in batch:
            new.id, new.at, new.previous_hash = head.length + 1, now, head.hash
            new.hash = new.expected_hash()
            head.length, head.hash = new.id, new.hash
        AuditEntry.objects.bulk_create(batch, batch_size=500)
        mentions = (
            AuditMention(entry_id=new.id, plan_id=new.plan_id, **mention._asdict())
            for new in batch
            for mention in mentions_in(new.target, new.data)
        )
        AuditMention.objects.bulk_create(mentions, batch_size=500)
        head.save()


def storable(value: Any) -> Any:
    """Return the value as either database will give it back, so that its hash survives being stored."""
    match value:
        case str():
            return _UNSTORABLE.sub("\ufffd", value)
        case dict():
            return {storable(key): storable(item) for key, item in value.items()}
        case list() | tuple():
            return [storable(item) for item in value]
        case float() if not math.isfinite(value):
            return str(value)
        case float() if value.is_integer():
            # jsonb returns 1e22 as an integer, and -0.0 without its sign.
            return int(value)
    return value
