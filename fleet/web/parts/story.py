"""Arranges a finding for its page: the related objects, its timeline, and how it ended."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import QuerySet

from fleet.models import AuditEntry, Finding, Plan
from reconciler.planner.finding import Link

# Any other kind is a workload, and goes last.
STAGES = {
    "Node": ("Node", "node"),
    "Pod": ("Pod", "pod"),
    "PersistentVolumeClaim": ("PVC", "claim"),
    "PersistentVolume": ("PV", "volume"),
    "PodGroup": ("PodGroup", "queue"),
}
LINKS_SHOWN = 3
DECISIONS_SHOWN = 10
DECISIONS = {"finding.snoozed": "Snoozed", "finding.dismissed": "Dismissed", "finding.unhidden": "Reopened"}


class Stage(NamedTuple):
    title: str
    icon: str
    links: list[Link]
    more: int


class Ending(NamedTuple):
    text: str
    plan_id: int | None = None


class Event(NamedTuple):
    at: datetime
    text: str
    plan: Plan | None = None


def chain(links: Sequence[Link]) -> list[Stage]:
    by_kind: dict[str, list[Link]] = {kind: [] for kind in STAGES}
    for link in sorted(links, key=lambda link: not link.at_fault):
        by_kind.setdefault(link.object.kind, []).append(link)
    return [
        Stage(*STAGES.get(kind, (kind, "workload")), found[:LINKS_SHOWN], max(len(found) - LINKS_SHOWN, 0))
        for kind, found in by_kind.items()
        if found
    ]


def timeline(finding: Finding, plans: Sequence[Plan]) -> list[Event]:
    restarted = finding.seen_since not in (finding.first_seen, finding.reopened_at)
    moments = [
        (finding.last_used_at, f"Last in use, by {finding.last_used_by}"),
        (finding.first_seen, "First seen"),
        (finding.reopened_at, "Seen again after it had been resolved"),
        (
            finding.seen_since if restarted else None,
            "Seen again after an interruption in reading the cluster",
        ),
        (None if finding.resolved_at else finding.last_seen, "Last seen"),
        (
            finding.resolved_at,
            f"{finding.outcome.capitalize()}: the problem was no longer seen in the cluster",
        ),
    ]
    events = [*(Event(at, text) for at, text in moments if at), *_decisions(finding)]
    for plan in plans:
        made = "proposed" if plan.queued else "previewed"
        events.append(Event(plan.created_at, f"{made} by {plan.requested_by or 'Fleetkeeper'}", plan))
        if plan.approved_at:
            events.append(Event(plan.approved_at, f"approved by {plan.approved_by or 'Fleetkeeper'}", plan))
        if plan.finished_at:
            events.append(Event(plan.finished_at, f"ended: {plan.state}", plan))
    return sorted(events, key=lambda event: event.at)


def _decisions(finding: Finding) -> Iterator[Event]:
    entries = AuditEntry.objects.filter(action__in=DECISIONS, cluster_id=finding.cluster_id)
    for entry in entries.filter(target=str(finding.ref), data__finding=finding.pk)[:DECISIONS_SHOWN]:
        reason = f": {entry.data['reason']}" if entry.data.get("reason") else ""
        yield Event(entry.at, f"{DECISIONS[entry.action]} by {entry.actor}{reason}")


def endings(findings: Sequence[Finding], plans: QuerySet[Plan]) -> dict[int, Ending]:
    """Return how each resolved finding ended, by its id. Only a plan in `plans` is mentioned."""
    resolved = [each for each in findings if each.resolved_at]
    applied = plans.filter(finding__in=resolved, wrote=True).only("finding", "state", "finished_at")
    latest = {plan.finding_id: plan for plan in applied.order_by("pk")}
    return {each.pk: _ending(each, latest.get(each.pk)) for each in resolved}


def _ending(finding: Finding, plan: Plan | None) -> Ending:
    if finding.loss_id:
        return Ending("The data was destroyed outside Fleetkeeper")
    came_back = plan and plan.finished_at and finding.reopened_at and plan.finished_at < finding.reopened_at
    if plan is None or came_back:
        return Ending(
            f"{'Dismissed, and later ended' if finding.dismissed else 'Ended'} with no plan made for it"
        )
    if plan.state == Plan.State.SUCCEEDED:
        return Ending(f"Fixed by plan {plan.pk}", plan.pk)
    return Ending(f"Ended after plan {plan.pk} had made changes", plan.pk)
