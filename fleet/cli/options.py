"""The options that `scan` and `preview` share."""

import contextlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

_SOURCE = "Source"


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"


def complete_context(context: typer.Context, incomplete: str) -> list[str]:
    from reconciler.sources.errors import ClusterError
    from reconciler.sources.kubeconfig import context_names

    with contextlib.suppress(ClusterError):
        names = context_names(context.params.get("kubeconfig"))
        return [name for name in names if name.startswith(incomplete) and name.isprintable()]
    return []


Files = Annotated[
    list[Path] | None,
    typer.Option(
        "--file",
        "-f",
        metavar="PATH",
        help="A kubectl dump, a directory of them, or - for standard input. Repeatable.",
        rich_help_panel=_SOURCE,
    ),
]
At = Annotated[
    str | None,
    typer.Option(
        metavar="TIME",
        help="When the dump was taken, such as 2026-06-01T12:00:00Z.",
        show_default="now",
        rich_help_panel=_SOURCE,
    ),
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        help="The kubeconfig of a live cluster.",
        show_default="$KUBECONFIG or ~/.kube/config",
        rich_help_panel=_SOURCE,
    ),
]
Context = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="The kubeconfig's context.",
        show_default="the current one",
        autocompletion=complete_context,
        rich_help_panel=_SOURCE,
    ),
]
PolicyFile = Annotated[
    Path | None,
    typer.Option("--policy", help="A YAML or JSON file of policy fields, such as min_age_seconds."),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="wide shows every detail.")]
