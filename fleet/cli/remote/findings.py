"""`fleetkeeper findings` and `fix`."""

from typing import TYPE_CHECKING, Annotated

import typer

from fleet.cli import naming
from fleet.cli.options import Format as Detail
from fleet.cli.plan_report import print_section
from fleet.cli.remote import options
from fleet.cli.terminal import fail, print_json, say, table
from reconciler.model.quantity import format_bytes

if TYPE_CHECKING:
    from fleet.cli.remote.api import Row

Rule = Annotated[str, typer.Option(metavar="NAME", help="Only this rule's findings, such as orphan-claim.")]


def findings(
    target: Annotated[
        str,
        typer.Argument(metavar="[KIND/NAME]", help="Show only this object's findings, with their evidence."),
    ] = "",
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    labels: options.Labels = "",
    rule: Rule = "",
    owner: Annotated[str, typer.Option(metavar="NAME", help="Show only this owner's findings.")] = "",
    status: Annotated[
        str, typer.Option(metavar="STATUS", help="open, snoozed, dismissed, resolved or all.")
    ] = "open",
    output: Annotated[
        Detail, typer.Option("--output", "-o", help="wide adds the evidence. json prints the API's reply.")
    ] = Detail.TABLE,
) -> None:
    """List the findings of the fleet, the most urgent first."""
    from fleet.cli.remote import lookup
    from fleet.cli.remote.api import Server, as_list

    named = naming.parse(target, namespace) if target else None
    place = {"namespace": named.namespace, "q": named.name} if named else {"namespace": namespace}
    with Server.find() as server:
        incomplete = lookup.warn_of_unread(server, cluster, labels)
        rows = server.rows(
            "findings/",
            most=None,
            cluster=cluster,
            label=labels,
            rule=rule,
            owner=owner,
            status=status,
            **place,
        )
    rows = [row for row in rows if not named or named.matches(row["object"])]
    if output is Detail.JSON:
        print_json(as_list(rows))
    elif not rows:
        say("No findings in what could be read." if incomplete else "No findings.")
    elif named or output is Detail.WIDE:
        for row in rows:
            _print_in_full(row)
    else:
        table(("Cluster", "Namespace", "Object", "Rule", "Size", "Remedies", "Summary"), map(_cells, rows))


def fix(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[KIND/NAME]...", help="Such as pvc/scratch.")
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Every fixable finding of --rule in --cluster, in place of names.")
    ] = False,
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    rule: Rule = "",
    remedy: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The remedy to apply. Needed unless exactly one remedy keeps the data."
        ),
    ] = "",
    override: Annotated[
        str,
        typer.Option(
            metavar="REASON",
            help="Apply a remedy that is withheld because of a doubt. The reason goes into the audit log.",
        ),
    ] = "",
    yes: options.Yes = False,
    confirm: options.Confirm = None,
    dry_run: options.DryRun = False,
    propose: options.Propose = False,
    output: options.Output = options.Format.TABLE,
) -> None:
    """Plan a finding's remedy, approve it, and follow it to its end."""
    from fleet.cli.remote import deciding, lookup
    from fleet.cli.remote.api import Server

    if every and (targets or override or not (cluster and rule)):
        fail("--all needs --cluster and --rule, and takes no KIND/NAME and no --override.")
    if not (every or targets):
        fail("Name what to fix, such as pvc/scratch, or give --all with --cluster and --rule.")
    objects = [naming.parse(target, namespace) for target in targets or ()]
    with Server.find() as server:
        rows = [lookup.finding(server, each, cluster, rule) for each in objects]
        found = {row["id"]: row for row in rows or lookup.fixable(server, cluster, namespace, rule)}
        fixes = [
            {"finding": pk, "remedy": remedy or _only_remedy(row, override)} for pk, row in found.items()
        ]
        if override:
            plans = [server.post("plans/", each | {"override": override, "preview": True}) for each in fixes]
        else:
            plans = deciding.proposed_in(
                server, server.post("plans/bulk/", {"fixes": fixes, "preview": True})
            )
        deciding.carry_out(server, plans, deciding.Answers(yes, dry_run, propose, confirm or ()), output)


def _only_remedy(finding: "Row", override: str) -> str:
    """Return the only remedy that keeps the data, or exit. One that destroys data is never the default."""
    subject = naming.spelled(finding["object"])
    offered = finding["remedies"] or (finding["overridable"] if override else [])
    if not offered:
        advice = ["If you know better, add --override REASON."] if finding["overridable"] else []
        fail(" ".join([f"No remedy is offered for {subject}.", *finding["withheld"], *advice]))
    keeping: list[str] = [each["name"] for each in offered if not each["destroys_data"]]
    if len(keeping) != 1:
        choices = " ".join(f"`--remedy {each['name']}`: {each['summary']}" for each in offered)
        fail(f"Choose a remedy for {subject}. {choices}")
    return keeping[0]


def _cells(row: "Row") -> list[str]:
    size = format_bytes(row["impact"]["bytes"]) if row["impact"]["bytes"] else ""
    remedies = ",".join(each["name"] for each in row["remedies"])
    subject = naming.spelled(row["object"])
    return [row["cluster"], row["namespace"], subject, row["rule"], size, remedies, row["summary"]]


def _print_in_full(row: "Row") -> None:
    place = "/".join(filter(None, (row["cluster"], row["namespace"])))
    say((f"{naming.spelled(row['object'])} in {place}, {row['rule']}: ", "bold"), row["summary"])
    print_section("Evidence", row["evidence"])
    print_section("Remedies", [f"{each['name']}: {each['summary']}" for each in row["remedies"]])
    print_section("Withheld", row["withheld"])
    print_section("Not ready to be fixed", [row["waits_for"]] if row["waits_for"] else [])
    say()
