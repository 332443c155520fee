"""The `fleetkeeper` command."""

import contextlib
import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fleet.cli import check, preview, rbac, scan, server_commands
from fleet.cli.direct import commands as direct
from fleet.cli.remote import connect, disconnect, findings, login, plans, quarantine, reports
from fleet.cli.terminal import fail


class _Commands(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        """List the commands by family, as plain text, since loading Rich would double the time for --help."""
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        self.format_options(ctx, formatter)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        for family in dict.fromkeys(each.rich_help_panel for each in commands.values()):
            with formatter.section(family):
                formatter.write_dl(
                    [
                        (name, each.help.partition("\n\n")[0])
                        for name, each in commands.items()
                        if each.rich_help_panel == family
                    ]
                )

    def invoke(self, ctx: Any) -> Any:
        """Run the command, and keep a crash or a closed pipe from exiting 1, which means a finding."""
        try:
            return super().invoke(ctx)
        except (typer.Exit, typer.Abort, typer.TyperException):
            raise
        except BrokenPipeError:
            # Discard the remaining output, or Python would fail again when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(128 + signal.SIGPIPE) from None
        except Exception:
            traceback.print_exc()
            fail("Fleetkeeper crashed, so there is no result. Please report the lines above.")


app = typer.Typer(
    cls=_Commands,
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


@contextlib.contextmanager
def _without_collections() -> Iterator[None]:
    """Turn off garbage collection for a command that reads one cluster and exits.

    Nearly all of its objects stay in use, so collecting would only waste time.
    """
    gc.disable()
    try:
        yield
    finally:
        # Without this, Python would scan all remaining objects several times as it exits.
        gc.freeze()
        gc.enable()


for command in (scan.scan, preview.preview, check.check, rbac.rbac):
    app.command(rich_help_panel="With a kubeconfig alone")(_without_collections()(command))
for lasting in (direct.protect, direct.guard, direct.quarantine, direct.restore):
    app.command(rich_help_panel="With a kubeconfig alone")(lasting)
for calling in (
    *(login.login, login.logout, connect.connect, disconnect.disconnect, reports.clusters),
    *(findings.findings, findings.fix, quarantine.purge),
    *(plans.plans, plans.approve, plans.reject, plans.cancel, reports.savings),
):
    app.command(rich_help_panel="With a server to call (see login)")(calling)
server_commands.mount(app)
