"""`fleetkeeper check`, which shows the data that applying some manifests would destroy."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from fleet.cli import options, source
from fleet.cli.remote.options import Cluster
from fleet.cli.terminal import fail, print_json


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    MARKDOWN = "markdown"


def check(
    manifests: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="MANIFESTS...",
            help="Files, directories, or - for standard input. With --since, charts and overlays too.",
        ),
    ] = None,
    base: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="OLD",
            help="The manifests before the change. An object that is only there counts as deleted. "
            "Repeatable.",
        ),
    ] = None,
    since: Annotated[
        str,
        typer.Option(
            metavar="REVISION",
            help="Render this Git repository as it is now and where it branched from this revision, and "
            "check the difference.",
        ),
    ] = "",
    pull_charts: Annotated[
        bool,
        typer.Option("--pull-charts", help="With --since, let Helm fetch charts from their repositories."),
    ] = False,
    namespace: Annotated[
        str,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="The namespace for objects that do not specify one."
        ),
    ] = "",
    files: options.Files = None,
    at: options.At = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    cluster: Cluster = "",
    comment: Annotated[
        bool,
        typer.Option(
            "--comment",
            help="In GitHub Actions or GitLab CI, post the result as one comment on the pull request, and "
            "keep it updated.",
        ),
    ] = False,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="markdown prints the text for a pull-request comment.")
    ] = Format.TABLE,
) -> None:
    """Show which data a change would destroy. Exits 1 if any, and 2 if it cannot tell."""
    from fleet.cli.check_places import Places
    from fleet.cli.check_report import print_check
    from reconciler.planner.previews.check.markdown import as_markdown
    from reconciler.sources.repository.targets import Place

    if cluster and (files or kubeconfig or context):
        fail("Give either --cluster, to check through the server, or --file, --kubeconfig or --context.")
    now = source.moment(at, files, live_options=bool(kubeconfig or context))
    source.check_namespace(namespace)
    if sum(Path("-") in (paths or []) for paths in (manifests, base, files)) > 1:
        fail("Standard input can stand for only one of the manifests, --base and --file.")
    places = Places(Place(cluster, context or ""), files, kubeconfig, namespace, now)
    if since and base:
        fail("--since renders the base from Git. Leave out --base.")
    if since:
        from fleet.cli.check_repository import check_repository

        result = check_repository(since, manifests or [], places, pull_charts=pull_charts)
    elif manifests and not pull_charts:
        old = source.opened(base, lambda _: None) if base else None
        result = places.check_files(source.opened(manifests, lambda _: None), old, places.default)
    else:
        fail("--pull-charts needs --since." if manifests else "Give the manifests to check, or --since.")
    if output is Format.JSON:
        print_json(result)
    elif output is Format.MARKDOWN:
        typer.echo(as_markdown(result).encode(), nl=False)
    else:
        print_check(result)
    if comment:
        from fleet.cli.check_comment import post_comment

        post_comment(as_markdown(result))
    raise typer.Exit(result.exit_code)
