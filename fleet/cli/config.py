"""`fleetkeeper config`, which exports and applies the fleet's file."""

import os
from typing import Annotated

import typer

from fleet.cli.server import django_loaded
from fleet.cli.terminal import fail, note
from reconciler.model.phrases import count, printable

app = typer.Typer(name="config", help="Keep the fleet's policies, standing approvals and routes in one file.")


@app.command()
def export() -> None:
    """Print the fleet's settings as YAML. It contains no secret."""
    with django_loaded():
        from fleet.services.admin.config import exporting

        typer.echo(exporting.export().encode(), nl=False)


@app.command()
def apply(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="YAML, or - for standard input.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the difference, and change nothing.")
    ] = False,
) -> None:
    """Apply the file's settings to every cluster. If there is any error, nothing is changed."""
    with django_loaded(may_create=not dry_run):
        from fleet.services.admin.config import applying, source
        from fleet.services.core.errors import ServiceError

        try:
            outcome = applying.apply(file.read(source.MOST_BYTES + 1), os.environ, dry_run=dry_run)
        except ServiceError as error:
            fail(f"{getattr(file, 'name', '<stdin>')}: {error} Nothing was changed.")
    for line in outcome.changes:
        typer.echo(printable(line))
    for line in outcome.notes:
        note(f"Note: {line}")
    changes = count(len(outcome.changes), "change")
    done = f"{changes} would be made. This was a dry run." if dry_run else f"Made {changes}."
    typer.echo(done if outcome.changes else "No changes.")
