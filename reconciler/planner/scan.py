"""Runs the rules over a snapshot to get findings, and applies the safety checks that all rules share.

A finding loses its remedies if a kind that its rule needs was not read. Findings in excluded namespaces are
dropped, and some rules' findings wait until the object is old enough.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from reconciler.model import kinds
from reconciler.model.discretion import in_full
from reconciler.model.memo import recall
from reconciler.model.meta import Ref
from reconciler.model.policy import Policy
from reconciler.model.snapshot import Snapshot, Unread
from reconciler.planner.catalog import RULES as RULES
from reconciler.planner.finding import Finding
from reconciler.planner.rule import Rule


class LeftOut(msgspec.Struct, frozen=True, order=True):
    """An object that would be a finding if it were known to be `min_age_seconds` old."""

    object: Ref
    namespace: str
    # True if it has no creation time, and so never counts as old enough.
    undated: bool


class Report(msgspec.Struct, frozen=True):
    findings: tuple[Finding, ...]
    unread: tuple[Unread, ...]
    # The rules that need a kind which was not read. A finding that is missing from them may not be resolved.
    undecided: tuple[str, ...]
    left_out: tuple[LeftOut, ...] = ()


def scan(snapshot: Snapshot, policy: Policy, now: datetime, rules: Iterable[str] | None = None) -> Report:
    chosen = [RULES[name] for name in sorted(RULES if rules is None else set(rules))]
    findings, left_out = [], set()
    for rule in chosen:
        for finding in recall(snapshot, _findings_of, rule, policy, now, subject=rule.name):
            item = snapshot.by_uid[finding.object.uid] if rule.waits_for_age else None
            if item and item.age_seconds(now) < policy.min_age_seconds:
                left_out.add(LeftOut(item.ref, finding.namespace, item.metadata.creation_timestamp is None))
            else:
                findings.append(finding)
    return Report(
        findings=tuple(findings),
        left_out=tuple(sorted(left_out)),
        unread=snapshot.coverage.unread,
        undecided=tuple(rule.name for rule in chosen if snapshot.gaps(rule.reads)),
    )


def _findings_of(snapshot: Snapshot, rule: Rule, policy: Policy, now: datetime) -> tuple[Finding, ...]:
    return tuple(_apply(rule, snapshot, policy, now))


def _apply(rule: Rule, snapshot: Snapshot, policy: Policy, now: datetime) -> Iterator[Finding]:
    @cache
    def gaps(namespace: str) -> tuple[bool, tuple[str, ...]]:
        reasons = tuple(f"{gap}." for gap in snapshot.gaps(rule.reads, namespace))
        return bool(snapshot.gaps(rule.blind_without, namespace)), reasons

    excluded = cache(policy.excludes)
    assumes = _assumptions(rule, snapshot)
    for finding in sorted(rule.find(snapshot, policy, now), key=attrgetter("object")):
        namespace = finding.namespace or finding.object.namespace
        blind, unread = gaps(namespace)
        if blind or excluded(namespace):
            continue
        if elsewhere := in_full((*finding.evidence, *finding.withheld)):
            evidence, withheld = tuple(map(str, finding.evidence)), tuple(map(str, finding.withheld))
            finding = replace(finding, evidence=evidence, withheld=withheld, elsewhere=elsewhere)
        if not finding.namespace:
            finding = replace(finding, namespace=namespace)
        if unread:
            finding = replace(finding, remedies=(), overridable=(), withheld=(*unread, *finding.withheld))
        elif assumes:
            remedies = tuple(replace(r, unverified=True, assumes=assumes) for r in finding.remedies)
            finding = replace(finding, remedies=remedies, overridable=())
        yield finding


def _assumptions(rule: Rule, snapshot: Snapshot) -> tuple[str, ...]:
    """Return sentences on what must be true for a remedy based on a file to be safe. A live read has none."""
    if not snapshot.coverage.from_file:
        return ()
    lacking = [kind.key for kind in rule.reads if kind.key in snapshot.coverage.assumed_empty]
    present = [kind.key for kind in rule.reads if kind.key not in lacking]
    lacking = [f"{key} that are being deleted" if key == kinds.NAMESPACE.key else key for key in lacking]
    return (
        f"The file contains all of the cluster's {', '.join(present)}, and they have not changed since.",
        *([f"The cluster has no {', '.join(lacking)}: the file contains none."] if lacking else []),
    )
