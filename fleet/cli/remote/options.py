"""The options that the commands for a server share."""

from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


Output = Annotated[Format, typer.Option("--output", "-o", help="json prints the API's reply.")]
Cluster = Annotated[
    str, typer.Option("--cluster", metavar="NAME", help="The name of a cluster on the server.")
]
Namespace = Annotated[str, typer.Option("--namespace", "-n", metavar="NAME", help="Only this namespace.")]
Labels = Annotated[
    str,
    typer.Option(
        "--cluster-labels", metavar="SELECTOR", help="Only clusters with these labels, such as env=prod."
    ),
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan and stop.")]
Propose = Annotated[bool, typer.Option("--propose", help="Leave the plan for an approver to decide.")]
Confirm = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="The name to type for a plan that destroys data or fences a node."),
]
Moved = Annotated[
    bool,
    typer.Option(
        "--moved",
        help="Confirm that the server has moved to a new address, and that none runs at its old one.",
    ),
]
