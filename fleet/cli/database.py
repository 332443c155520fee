"""`fleetkeeper migrate` and `fleetkeeper backup`."""

from pathlib import Path
from typing import Annotated

import typer

from fleet.cli.server import django_loaded


def migrate() -> None:
    """Set up or upgrade the database. Safe to run from several containers at once."""
    with django_loaded("migrate"):
        typer.echo("The database is up to date.")


def backup(file: Annotated[Path, typer.Argument(help="The new file to write the backup to.")]) -> None:
    """Copy the database while Fleetkeeper runs: a SQLite file, or an archive for pg_restore."""
    with django_loaded("ignore"):
        from django.conf import settings

        from fleet.services.admin.operations import backups
        from fleet.services.core import credentials

        backups.write(file)
        keys = "FLEETKEEPER_CREDENTIAL_KEYS" if settings.CREDENTIAL_KEYS else credentials.key_file()
        typer.echo(
            f"Wrote {file}. The kubeconfigs in it can only be decrypted with {keys}, so keep a copy of that "
            "in a separate place."
        )
