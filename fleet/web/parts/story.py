"""How a finding explains itself: the chain of objects around it, and what has happened to it."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from fleet.models import Finding, Plan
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


class Stage(NamedTuple):
    title: str
    icon: str
    links: list[Link]
    more: int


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
        (finding.seen_since if restarted else None, "Seen again after a gap in the reads"),
        (None if finding.resolved_at else finding.last_seen, "Last seen"),
        (finding.resolved_at, f"{finding.outcome.capitalize()}: a read no longer showed it"),
    ]
    events = [Event(at, text) for at, text in moments if at]
    for plan in plans:
        made = "proposed" if plan.queued else "previewed"
        events.append(Event(plan.created_at, f"{made} by {plan.requested_by or 'Fleetkeeper'}", plan))
        if plan.approved_at:
            events.append(Event(plan.approved_at, f"approved by {plan.approved_by or 'Fleetkeeper'}", plan))
        if plan.finished_at:
            events.append(Event(plan.finished_at, f"ended: {plan.state}", plan))
    return sorted(events, key=lambda event: event.at)
