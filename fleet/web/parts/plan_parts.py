"""Arranges a plan for its page. A plan may have thousands of steps, so the full lists are downloads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from django.core.paginator import Page, Paginator

from fleet.services.core.spreadsheets import csv_heading, csv_text
from reconciler.executor.progress import Progress, StepProgress
from reconciler.model.phrases import count
from reconciler.planner.plan import Change, Effect, Plan
from reconciler.planner.wording import describe_effects

STEPS_PER_PAGE = 25
EFFECTS_SHOWN = 100
COMMANDS_SHOWN = 50
# The gravest first: the noun, what happens to it, the tone and the icon.
CHANGES = {
    Change.DATA_DESTROYED: ("PV", "deleted for good", "danger", "trash"),
    Change.SNAPSHOT_AT_RISK: ("snapshot", "at risk", "danger", "trash"),
    Change.NODE_FENCED: ("node", "declared out of service", "danger", "node"),
    Change.CLAIM_DELETED: ("PVC", "deleted", "warn", "claim"),
    Change.POD_REMOVED: ("pod", "removed", "warn", "pod"),
    Change.POD_REPLACED: ("pod", "replaced", "warn", "pod"),
    Change.PODGROUP_DELETED: ("PodGroup", "deleted", "warn", "queue"),
    Change.VOLUME_UNPROTECTED: ("PV", "given back the former reclaim policy", "info", "volume"),
    Change.VOLUME_QUARANTINED: ("PV", "kept in quarantine", "ok", "archive"),
    Change.CLAIM_DETACHED: ("PVC", "detached and kept", "ok", "claim"),
    Change.CLAIM_RESTORED: ("PVC", "restored", "ok", "undo"),
    Change.VOLUME_REMADE: ("PV", "recreated", "ok", "undo"),
    Change.NAMESPACE_MADE: ("namespace", "recreated", "ok", "undo"),
    Change.NODE_UNFENCED: ("node", "returned to service", "ok", "node"),
    Change.WORKLOAD_CHANGED: ("workload", "changed", "info", "workload"),
    Change.VOLUME_PROTECTED: ("PV", "protected", "ok", "shield"),
}


class EffectGroup(NamedTuple):
    title: str
    tone: str
    icon: str
    bytes: int
    sentences: list[str]
    more: int


class StepRow(NamedTuple):
    number: int
    text: str
    commands: str
    progress: StepProgress
    precaution: bool


@dataclass(frozen=True)
class Steps:
    page: "Page[int]"
    rows: list[StepRow]
    done: int


class Comparison(NamedTuple):
    subject: str
    predicted: int
    observed: int
    missing: list[str]
    unexpected: list[str]
    # Whether any difference is only among pods that the preview had called a tie.
    matches: bool


def effects(plan: Plan) -> list[EffectGroup]:
    by_change: dict[Change, list[Effect]] = {change: [] for change in CHANGES}
    for effect in plan.effects:
        by_change[effect.change].append(effect)
    groups = []
    for change, found in by_change.items():
        if found:
            noun, fate, tone, icon = CHANGES[change]
            sentences = describe_effects(plan, found[:EFFECTS_SHOWN])
            size = sum(effect.bytes for effect in found)
            title = f"{count(len(found), noun)} {fate}"
            groups.append(EffectGroup(title, tone, icon, size, sentences, len(found) - len(sentences)))
    return groups


def steps(plan: Plan, progress: Progress, page_number: int | None) -> Steps:
    """Return a page of steps, with precautions last. The default page has the first unfinished step."""
    states = progress.steps or [StepProgress()] * len(plan.steps)
    order = sorted(range(len(plan.steps)), key=lambda i: plan.is_precaution(plan.steps[i]))
    at_hand = next((place for place, i in enumerate(order) if states[i].state != "done"), 0)
    page = Paginator(order, STEPS_PER_PAGE).get_page(page_number or at_hand // STEPS_PER_PAGE + 1)
    rows = [
        StepRow(i + 1, step.describe(), _shown_commands(step.commands()), states[i], plan.is_precaution(step))
        for i, step in ((i, plan.steps[i]) for i in page)
    ]
    return Steps(page, rows, sum(step.state == "done" for step in states))


def comparisons(progress: Progress) -> list[Comparison]:
    return [
        Comparison(
            each.subject,
            len(each.predicted),
            len(each.observed),
            sorted(set(each.predicted) - set(each.observed)),
            sorted(set(each.observed) - set(each.predicted)),
            each.matches,
        )
        for each in progress.comparisons
    ]


def _shown_commands(lines: list[str]) -> str:
    """Return a step's first commands. A restore's step may have thousands, which the download lists."""
    more = [f"# And {len(lines) - COMMANDS_SHOWN:,} more."] if len(lines) > COMMANDS_SHOWN else []
    return "\n".join([*lines[:COMMANDS_SHOWN], *more])


def commands(plan: Plan) -> Iterator[str]:
    yield "# For illustration. These commands leave out the checks that Fleetkeeper makes before each step.\n"
    for number, step in enumerate(plan.steps, 1):
        # On one line, so that no part of a name can leave the comment.
        yield f"\n# {number}. {' '.join(step.describe().split())}\n"
        yield from (f"{command}\n" for command in step.commands())


def effect_lines(plan: Plan) -> Iterator[str]:
    yield csv_heading(("change", "kind", "namespace", "name", "uid", "bytes"))
    yield csv_text(
        (
            each.change.value,
            each.object.kind,
            each.object.namespace,
            each.object.name,
            each.object.uid,
            each.bytes,
        )
        for each in plan.effects
    )
