"""`fleetkeeper plans`, `approve`, `reject` and `cancel`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from fleet.cli import naming
from fleet.cli.plan_report import agreed
from fleet.cli.remote import options
from fleet.cli.terminal import fail, print_json, say, table

if TYPE_CHECKING:
    from fleet.cli.remote.api import Row, Server

_UNFINISHED = ("proposed", "scheduled", "approved", "applying")
_NAMED_AS = "A plan's number, or its object, such as pvc/scratch."

Plans = Annotated[list[str], typer.Argument(metavar="PLAN...", help=_NAMED_AS)]


def plans(
    plan: Annotated[str, typer.Argument(metavar="[PLAN]", help=_NAMED_AS)] = "",
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    labels: options.Labels = "",
    state: Annotated[
        str,
        typer.Option(
            "--state",
            metavar="STATE",
            help="Only plans in this state, such as proposed (waiting for approval) or failed.",
        ),
    ] = "",
    limit: Annotated[int, typer.Option(min=1, help="The maximum number of plans to list.")] = 100,
    follow: Annotated[
        bool, typer.Option("--follow", help="Wait for the plan to end, and exit 1 unless it succeeded.")
    ] = False,
    output: options.Output = options.Format.TABLE,
) -> None:
    """List plans, the newest first, or show one."""
    from fleet.cli.remote import deciding, lookup
    from fleet.cli.remote.api import Server, as_list

    if follow and not plan:
        fail("--follow needs a plan, as in `fleetkeeper plans 7 --follow`.")
    with Server.find() as server:
        if plan:
            found = lookup.plan(server, plan, cluster, namespace, _UNFINISHED)
            with deciding.reporting([found], output):
                deciding.show(found)
                deciding.follow(server, [found]) if follow else deciding.show_state(found)
            return
        if cluster:
            server.cluster(cluster)
        rows = server.rows(
            "plans/", most=limit, cluster=cluster, namespace=namespace, label=labels, state=state
        )
    if output is options.Format.JSON:
        print_json(as_list(rows))
    elif rows:
        table(("Plan", "State", "Cluster", "Namespace", "Object", "By", "Summary"), map(_cells, rows))
    else:
        say("No plans.")


def approve(
    named: Plans,
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    yes: options.Yes = False,
    confirm: options.Confirm = None,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Show a proposed plan, approve it, and follow it to its end."""
    from fleet.cli.remote import deciding
    from fleet.cli.remote.api import Server

    with Server.find() as server:
        found = _find(server, named, cluster, namespace, ("proposed",))
        with deciding.reporting(found, output):
            for plan in found:
                deciding.show(plan)
            deciding.approve_and_follow(server, found, deciding.Answers(yes, confirm=confirm or ()))


def reject(
    named: Plans,
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="The reason, for the proposer and the audit log.")
    ] = "",
    yes: options.Yes = False,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Reject a proposed plan."""
    from fleet.cli.remote.api import Server

    with Server.find() as server:
        found = _find(server, named, cluster, namespace, ("proposed",))
        _stop(server, found, "reject", {"reason": reason}, yes, output)


def cancel(
    named: Plans,
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    yes: options.Yes = False,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Cancel a plan. A running plan stops before its next step."""
    from fleet.cli.remote.api import Server

    with Server.find() as server:
        _stop(server, _find(server, named, cluster, namespace, _UNFINISHED), "cancel", {}, yes, output)


def _find(
    server: "Server", named: list[str], cluster: str, namespace: str, states: tuple[str, ...]
) -> list["Row"]:
    from fleet.cli.remote import lookup

    found = (lookup.plan(server, text, cluster, namespace, states) for text in named)
    return list({plan["id"]: plan for plan in found}.values())


def _stop(
    server: "Server", found: list["Row"], verb: str, body: "Row", yes: bool, output: options.Format
) -> None:
    from fleet.cli.remote import deciding

    with deciding.reporting(found, output):
        for plan in found:
            say(f"Plan {plan['id']} in cluster {plan['cluster']}: {plan['summary']}")
        # Rejecting or cancelling destroys nothing, so a script need not add --yes.
        agreed(
            f"{verb.capitalize()} {'it' if len(found) == 1 else 'them'}?", yes=yes or not sys.stdin.isatty()
        )
        for plan in found:
            plan.update(server.post(f"plans/{plan['id']}/{verb}/", body))
            deciding.show_state(plan)


def _cells(row: "Row") -> list[str]:
    state = row["state"]
    if state == "proposed" and (row["outdated"] or not row["queued"]):
        state = "outdated" if row["outdated"] else "preview"
    subject, asker = naming.spelled(row["object"]), row["requested_by"] or "Fleetkeeper"
    return [str(row["id"]), state, row["cluster"], row["namespace"], subject, asker, row["summary"]]
