"""`fleetkeeper clusters` and `savings`."""

from typing import TYPE_CHECKING, Annotated

import typer

from fleet.cli.remote import options
from fleet.cli.terminal import print_json, say, table
from reconciler.model.quantity import format_bytes

if TYPE_CHECKING:
    from fleet.cli.remote.api import Row

# The most that the API allows.
_GROUPS_IN_A_PAGE = 20_000
_MEASURES = {
    "freed": "Freed by plans",
    "by_hand": "Freed by hand",
    "to_reclaim": "Left over now",
    "in_quarantine": "In quarantine now",
}

Day = Annotated[str, typer.Option(metavar="DATE", help="Such as 2026-06-01.")]


def clusters(labels: options.Labels = "", output: options.Output = options.Format.TABLE) -> None:
    """List the server's clusters, and how the last read of each went."""
    from fleet.cli.remote.api import Server, as_list

    with Server.find() as server:
        rows = server.rows("clusters/", label=labels)
    if output is options.Format.JSON:
        print_json(as_list(rows))
    elif rows:
        table(("Name", "Health", "Writes", "Credentials", "Labels", "Problems"), map(_cells, rows))
    else:
        say("No clusters. Add one with `fleetkeeper connect NAME`.")


def savings(
    cluster: options.Cluster = "",
    namespace: options.Namespace = "",
    labels: options.Labels = "",
    since: Day = "",
    until: Day = "",
    output: options.Output = options.Format.TABLE,
) -> None:
    """Show how much storage was freed, and how much is left over or in quarantine."""
    from fleet.cli.remote import lookup
    from fleet.cli.remote.api import Server

    with Server.find() as server:
        lookup.warn_of_unread(server, cluster, labels)
        # The table shows only the total, which every page has.
        size = _GROUPS_IN_A_PAGE if output is options.Format.JSON else 1
        pages = server.pages(
            "savings/", size, cluster=cluster, namespace=namespace, label=labels, since=since, until=until
        )
        report = next(pages)
        if output is options.Format.JSON:
            groups = [*report["groups"], *(group for page in pages for group in page["groups"])]
            print_json(report | {"next": None, "groups": groups})
            return
    say(f"From {report['since']} to {report['until']}:")
    amounts = {title: report["total"][measure] for measure, title in _MEASURES.items()}
    table(
        ("Storage", "Size", "Monthly cost"),
        ([title, format_bytes(amount["bytes"]), _cost(amount)] for title, amount in amounts.items()),
    )


def _cost(amount: "Row") -> str:
    priced = [f"{amount['monthly_cost']:,.2f}"] if amount["unpriced_bytes"] < amount["bytes"] else []
    unpriced = [f"no price for {format_bytes(amount['unpriced_bytes'])}"] if amount["unpriced_bytes"] else []
    return ", and ".join(priced + unpriced)


def _cells(row: "Row") -> list[str]:
    labels = ",".join(f"{key}={value}" for key, value in row["labels"].items())
    writes = "allowed" if row["allow_writes"] else "off"
    ends = f"end {row['credentials_end_at'][:10]}" if row["credentials_end_at"] else ""
    credentials = "renewing" if row["credentials_renew"] and not row["credentials_problem"] else ends
    problem = row["credentials_warning"] or next(iter(row["problems"]), row["credentials_problem"])
    return [row["name"], row["health"], writes, credentials, labels, problem]
