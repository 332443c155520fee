"""The `fleetkeeper` command."""

from typing import Annotated

import typer

from fleet.cli import preview, rbac, scan, server_commands

app = typer.Typer(
    name="fleetkeeper",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    # Typer's tracebacks can print local variables, and some of those are credentials.
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"fleetkeeper {version('fleetkeeper')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Find what Kubernetes workloads leave behind, preview what a change destroys, and fix it on approval."""


for command in (scan.scan, preview.preview, rbac.rbac):
    app.command(rich_help_panel="With no server or database")(command)
server_commands.mount(app)
