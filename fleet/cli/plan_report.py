"""Prints a plan and asks for confirmation, the same way whether it was made locally or by a server."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import typer

from fleet.cli.terminal import fail, say
from reconciler.model.phrases import printable

if TYPE_CHECKING:
    from reconciler.planner.plan import Plan

# A rollout can have thousands of steps, so those are cut short. The list of what cannot be undone never is.
MOST_LINES = 30


class PlanText(NamedTuple):
    summary: str
    steps: Sequence[str]
    effects: Sequence[str]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    irreversible: Sequence[str] = ()
    # A summary of the steps that only retain PVs as a precaution, which `steps` leaves out.
    precautions: Sequence[str] = ()

    @classmethod
    def of(cls, plan: "Plan") -> Self:
        from reconciler.planner import wording

        return cls(
            plan.summary,
            [step.describe() for step in plan.steps if not plan.is_precaution(step)],
            wording.describe_effects(plan, plan.effects),
            plan.notes,
            plan.warnings,
            wording.irreversible(plan),
            wording.describe_precautions(plan),
        )


def print_plan(plan: PlanText) -> None:
    """Print what a plan does. The most serious parts come last, next to the question."""
    say((plan.summary, "bold"))
    print_section("Steps", _shortened([f"{number}. {step}" for number, step in enumerate(plan.steps, 1)]))
    print_section("Precautions, which run first", _shortened(plan.precautions))
    print_section("Effects", _shortened(plan.effects))
    print_section("Notes", plan.notes)
    print_section("Warnings", plan.warnings, "yellow")
    print_section("Cannot be undone", plan.irreversible, "red")


def print_section(heading: str, lines: Sequence[str], style: str = "") -> None:
    if lines:
        say((f"{heading}:", style or "dim"), indent=2)
    for line in lines:
        say((line, style), indent=4)


def agreed(question: str, *, yes: bool) -> None:
    """Return if the person agrees or gave --yes, and otherwise exit. Without a terminal, --yes is needed."""
    if yes:
        return
    if not sys.stdin.isatty():
        fail("Nothing was changed. To go ahead without being asked, add --yes.")
    if not typer.confirm(printable(question), err=True):
        fail("Nothing was changed.")


def _shortened(lines: Sequence[str]) -> Sequence[str]:
    if len(lines) <= MOST_LINES:
        return lines
    return [*lines[:MOST_LINES], f"… and {len(lines) - MOST_LINES:,} more."]
