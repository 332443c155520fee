"""Verifies that the audit log has not been changed since it was written."""

from dataclasses import dataclass, field

from django.db import connection

from fleet import audit_triggers
from fleet.models import AuditEntry, AuditHead
from fleet.models.audit import GENESIS
from fleet.services.core.audit_export import oldest_first

MAX_PROBLEMS = 20


@dataclass
class Verdict:
    length: int = 0
    head: str = GENESIS
    problems: list[str] = field(default_factory=list)
    # True if the triggers that forbid changes are missing. That alone is no tampering, which the hashes show.
    unguarded: bool = False


def head() -> AuditHead:
    return AuditHead.objects.first() or AuditHead()


def verify(kept_head: str = "") -> Verdict:
    """Check every entry's hash and its link to the entry before, and return the problems found.

    `kept_head` is a hash that someone noted earlier. It catches a log that was truncated or rewritten
    together with its stored head.
    """
    # Read the head first. Entries that are added during the check come after it, and only lengthen the chain.
    recorded = head()
    verdict = Verdict(unguarded=not audit_triggers.installed(connection))
    unseen = {recorded.hash, kept_head} - {GENESIS, ""}
    for entry in oldest_first(AuditEntry.objects.all()):
        if problem := _problem(entry, verdict):
            verdict.problems.append(problem)
            if len(verdict.problems) == MAX_PROBLEMS:
                return verdict
        unseen.discard(entry.hash)
        verdict.length, verdict.head = entry.id, entry.hash
    if recorded.hash in unseen:
        verdict.problems.append(
            f"The log should reach entry {recorded.length}, which is missing or replaced."
        )
    elif verdict.length > head().length:
        verdict.problems.append(f"The entries after {head().length} were not written by Fleetkeeper.")
    if kept_head in unseen:
        verdict.problems.append(
            "No entry has the head hash that you gave, so the log was cut or rewritten after you noted it."
        )
    return verdict


def _problem(entry: AuditEntry, so_far: Verdict) -> str:
    if entry.id == so_far.length + 2:
        return f"Entry {entry.id - 1} is missing."
    if entry.id > so_far.length + 2:
        return f"Entries {so_far.length + 1} to {entry.id - 1} are missing."
    if entry.at is None or entry.hash != entry.expected_hash():
        return f"Entry {entry.id} was changed or moved."
    if entry.previous_hash != so_far.head:
        return f"Entry {entry.id} does not follow the one before it."
    return ""
