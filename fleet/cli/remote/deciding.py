"""Shows a server's plans, asks for approval, follows them to their end, and sets the exit code."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from time import monotonic, sleep

import typer

from fleet.cli.plan_report import PlanText, agreed, print_plan, print_section
from fleet.cli.remote.api import ApiError, Row, Server
from fleet.cli.remote.options import Format
from fleet.cli.terminal import BAD_INPUT, fail, note, print_json, progress, prose_aside, say
from reconciler.model.phrases import count, printable

NOT_SUCCEEDED = 1
LEFT_FOR_APPROVER = 4
INTERRUPTED = 130

POLL_SECONDS = 0.5
# How long to keep following a plan while the server does not answer, as during a restart.
SILENCE_SECONDS = 120
# The server finishes a request even after Ctrl-C or a proxy's timeout, so each approves only this many.
APPROVED_AT_ONCE = 50
# These codes mean only that someone else must approve, and not that anything is wrong with the plan.
_FOR_ANOTHER_PERSON = {"denied", "second-person"}


@dataclass(frozen=True)
class Answers:
    """The answers that command-line options give in advance, in place of prompts."""

    yes: bool = False
    dry_run: bool = False
    propose: bool = False
    confirm: Sequence[str] = ()


@contextlib.contextmanager
def reporting(plans: list[Row], output: Format) -> Iterator[None]:
    """For `-o json`, send the prose to standard error, and print the plans once the block has ended."""
    try:
        with prose_aside(output is Format.JSON):
            yield
    finally:
        if output is Format.JSON:
            print_json(plans[0] if len(plans) == 1 else {"results": plans})


def proposed_in(server: Server, reply: Row) -> list[Row]:
    """Return the full plans of a bulk reply. Exit if any item was refused, so that nothing is half done."""
    if reasons := dict.fromkeys(reason for result in reply["results"] for reason in result["reasons"]):
        fail(f"Nothing was changed. {' '.join(reasons)}")
    return [
        server.get(f"plans/{pk}/") for pk in dict.fromkeys(each["plan"]["id"] for each in reply["results"])
    ]


def carry_out(server: Server, plans: list[Row], answers: Answers, output: Format) -> None:
    """Show the caller's previewed plans, and then approve them, send them to the approvers, or stop."""
    with reporting(plans, output):
        for plan in plans:
            show(plan)
        if answers.dry_run:
            say("This is a preview. Nothing was changed.")
            return
        codes = {code for plan in plans for code in plan["codes"]}
        if not answers.propose and not (codes and codes <= _FOR_ANOTHER_PERSON):
            approve_and_follow(server, plans, answers)
            return
        agreed(f"Send {_counted(plans)} to the approvers?", yes=answers.yes or answers.propose)
        for plan in plans:
            plan.update(server.post(f"plans/{plan['id']}/queue/"))
            say(f"Plan {plan['id']} waits for an approver, who can run `fleetkeeper approve {plan['id']}`.")
        raise typer.Exit(0 if answers.propose else LEFT_FOR_APPROVER)


def show(plan: Row) -> None:
    asker = plan["requested_by"] or "Fleetkeeper"
    say((f"Plan {plan['id']} in cluster {plan['cluster']}, proposed by {asker}", "dim"))
    steps = [step["description"] for step in plan["steps"] if not step["precaution"]]
    overridden = (
        [f"This plan overrides a doubt about the finding, for this reason: {plan['override']}"]
        if plan["override"]
        else []
    )
    warnings = [*plan["warnings"], *overridden, *filter(None, [plan["outdated"]])]
    print_plan(
        PlanText(
            plan["summary"],
            steps,
            plan["described_effects"],
            plan["notes"],
            warnings,
            plan["irreversible"],
            plan["precautions"],
        )
    )
    print_section("You cannot approve it now", plan["obstacles"], "yellow")
    say()


def approve_and_follow(server: Server, plans: list[Row], answers: Answers) -> None:
    """Approve the plans by the digests that were shown, follow them, and exit non-zero if any fails."""
    for plan in plans:
        if plan["state"] != "proposed":
            fail(f"Plan {plan['id']} cannot be approved, because its state is {plan['state']}.")
        if plan["obstacles"]:
            fail(f"Nothing was changed. {' '.join(plan['obstacles'])}")
    typed = [_typed_name(plan, answers) for plan in plans]
    if any(not plan["confirmation"] or plan["confirmation"] in answers.confirm for plan in plans):
        agreed(f"Approve {_counted(plans)}?", yes=answers.yes)
    in_doubt = _approve(server, plans, typed)
    started = [plan for plan in plans if plan["approved_at"]]
    follow(server, started)
    if len(started) < len(plans):
        raise typer.Exit(NOT_SUCCEEDED if started or in_doubt else BAD_INPUT)


def follow(server: Server, plans: list[Row]) -> None:
    """Report progress until all the plans have ended, and exit 1 unless all succeeded."""
    try:
        for plan in plans:
            _follow(server, plan)
    except KeyboardInterrupt:
        ids = " ".join(str(plan["id"]) for plan in plans if not plan["finished_at"])
        note(
            "No longer following. The plans keep running on the server, unless you run `fleetkeeper cancel "
            f"{ids}`."
        )
        raise typer.Exit(INTERRUPTED) from None
    if any(plan["state"] != "succeeded" for plan in plans):
        raise typer.Exit(NOT_SUCCEEDED)


def show_state(plan: Row) -> None:
    style = "green" if plan["state"] == "succeeded" else "red" if plan["finished_at"] else ""
    say((f"Plan {plan['id']}: {plan['state']}.", style), f" {plan['message']}".rstrip())
    print_section("Left in the cluster", plan["left"])


def _typed_name(plan: Row, answers: Answers) -> str:
    """Return the name that the person typed to confirm the plan, if it needs one. --yes is not enough."""
    name: str = plan["confirmation"]
    if not name or name in answers.confirm:
        return name
    why = "destroys data" if plan["destroys_data"] else "is safe only if the machine is off"
    if answers.yes or answers.confirm or not sys.stdin.isatty():
        fail(f"Plan {plan['id']} {why}, so it needs `--confirm {name}` beside --yes. Nothing was changed.")
    question = printable(f"Plan {plan['id']} {why}. To approve it, type {name}")
    if typer.prompt(question, default="", show_default=False, err=True).strip() != name:
        fail("That is not the name. Nothing was changed.")
    return name


def _approve(server: Server, plans: list[Row], typed: list[str]) -> bool:
    """Approve the plans, some at a time, until a request fails. Return whether any is left in doubt."""
    for start in range(0, len(plans), APPROVED_AT_ONCE):
        end = start + APPROVED_AT_ONCE
        try:
            _approve_together(server, plans[start:end], typed[start:end])
        except (ApiError, KeyboardInterrupt) as error:
            refused = isinstance(error, ApiError) and not error.outcome_unknown
            if isinstance(error, ApiError):
                note(f"Error: {error}")
            unanswered = [] if refused else [plan for plan in plans[start:end] if not plan["approved_at"]]
            for plan in plans[start if refused else end :]:
                note(f"Error: Plan {plan['id']} is not approved.")
            for plan in unanswered:
                note(f"Plan {plan['id']} may be approved, as the server may still be at work on the request.")
            if may_run := [plan for plan in plans if plan["approved_at"]] + unanswered:
                ids = " ".join(str(plan["id"]) for plan in may_run)
                note(f"To stop the plans that are or may be approved, run `fleetkeeper cancel {ids}`.")
            if isinstance(error, KeyboardInterrupt):
                raise typer.Exit(INTERRUPTED) from None
            return bool(unanswered)
    return False


def _approve_together(server: Server, plans: list[Row], typed: list[str]) -> None:
    """Approve the plans in one request. A lost reply is no error if their states show them all approved."""
    approvals = [
        {"plan": plan["id"], "digest": plan["digest"], "confirm": name}
        for plan, name in zip(plans, typed, strict=True)
    ]
    try:
        results = server.post("plans/bulk-approve/", {"approvals": approvals})["results"]
    except ApiError as error:
        # If the states cannot be read either, the plans stay in doubt.
        with contextlib.suppress(ApiError):
            for plan in plans if error.outcome_unknown else ():
                _refresh(server, plan)
        if all(plan["approved_at"] for plan in plans):
            return
        raise
    for plan, result in zip(plans, results, strict=True):
        plan.update(result["plan"] or {})
        if not plan["approved_at"]:
            note(f"Error: Plan {plan['id']} is not approved. {' '.join(result['reasons'])}")


def _follow(server: Server, plan: Row) -> None:
    reported: set[int] = set()
    # It may have ended while the plans before it were followed.
    _refresh(server, plan)
    while True:
        for index in sorted(_steps_done(plan) - reported):
            reported.add(index)
            say((f"[{index + 1}/{len(plan['steps'])}] done: ", "dim"), plan["steps"][index]["description"])
        if plan["finished_at"]:
            return show_state(plan)
        # Stop the spinner before printing each line, or the two would share a line.
        with progress() as status:
            while not plan["finished_at"] and _steps_done(plan) <= reported:
                running = (step for step in plan["steps"] if step["state"] == "running")
                waiting = plan["message"] or f"Plan {plan['id']} is {plan['state']}"
                status(next((step["note"] or step["description"] for step in running), waiting))
                sleep(POLL_SECONDS)
                _refresh(server, plan)


def _steps_done(plan: Row) -> set[int]:
    return {index for index, step in enumerate(plan["steps"]) if step["state"] == "done"}


def _refresh(server: Server, plan: Row) -> None:
    deadline = monotonic() + SILENCE_SECONDS
    while True:
        try:
            return plan.update(server.get(f"plans/{plan['id']}/"))
        except ApiError as error:
            if not error.outcome_unknown or monotonic() > deadline:
                advice = f"Plan {plan['id']} may still run: see `fleetkeeper plans {plan['id']} --follow`."
                raise ApiError(f"{error} {advice}", error.status) from None
        sleep(POLL_SECONDS)


def _counted(plans: Sequence[Row]) -> str:
    return "this plan" if len(plans) == 1 else f"these {count(len(plans), 'plan')}"
