"""`fleetkeeper check`: the data that some manifests would destroy, with no database."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fleet.cli import options, source
from fleet.cli.terminal import fail, print_json, progress
from reconciler.sources.errors import BadFile, ClusterError

if TYPE_CHECKING:
    from reconciler.model.manifest import ChangeSet, Originals
    from reconciler.model.snapshot import Snapshot


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"


def check(
    manifests: Annotated[
        list[Path],
        typer.Argument(metavar="MANIFESTS...", help="Files, directories, or - for standard input."),
    ],
    base: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="OLD", help="The manifests before the change: what only they have is deleted. Repeatable."
        ),
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="For objects that name no namespace.")
    ] = "",
    files: options.Files = None,
    at: options.At = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="markdown is a pull-request comment.")
    ] = Format.TABLE,
) -> None:
    """Show which data applying some manifests would destroy. Exits 1 if any, and 2 if it cannot tell."""
    from fleet.cli.check_report import print_check
    from reconciler.planner.previews.check import report
    from reconciler.planner.previews.check.markdown import as_markdown

    now = source.moment(at, files, live_options=bool(kubeconfig or context))
    source.check_namespace(namespace)
    if sum(Path("-") in paths for paths in (manifests, base or [], files or [])) > 1:
        fail("Standard input can stand for only one of the manifests, --base and --file.")

    def read_change(fallback: str) -> "ChangeSet":
        return _read_change(manifests, base, namespace, fallback)

    change, snapshot, originals = _read(read_change, files, kubeconfig, context)
    source.leave_to_exit(snapshot)
    result = report.check(snapshot, originals, change, snapshot.cluster_time(now))
    if output is Format.JSON:
        print_json(result)
    elif output is Format.MARKDOWN:
        typer.echo(as_markdown(result).encode(), nl=False)
    else:
        print_check(result)
    raise typer.Exit(result.exit_code)


def _read_change(
    manifests: list[Path], base: list[Path] | None, namespace: str, fallback: str
) -> "ChangeSet":
    from reconciler.sources.manifests import read_change

    try:
        with progress() as show:
            old = source.opened(base, show) if base else None
            return read_change(source.opened(manifests, show), old, namespace=namespace, fallback=fallback)
    except BadFile as error:
        fail(str(error))
    except OSError as error:
        fail(f"Cannot read {error.filename or 'the file'}: {error.strerror}.")


def _read(
    read_change: Callable[[str], "ChangeSet"],
    files: list[Path] | None,
    kubeconfig: Path | None,
    context: str | None,
) -> tuple["ChangeSet", "Snapshot", "Originals"]:
    from reconciler.model.manifest import Originals

    if files:
        originals = Originals()
        return read_change("default"), source.read_files(files, originals), originals
    from reconciler.sources.concerned import read_concerned

    try:
        with source.connect(kubeconfig, context) as connection:
            change = read_change(connection.namespace or "default")
            return change, *read_concerned(connection, change)
    except ClusterError as error:
        fail(str(error))
