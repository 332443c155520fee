"""`fleetkeeper key`, which makes and rotates the key for stored credentials."""

import typer

from fleet.cli.server import django_loaded
from fleet.home import new_key

app = typer.Typer(name="key", help="Make and rotate the key that encrypts stored credentials.")


@app.command()
def new() -> None:
    """Print a random key for FLEETKEEPER_CREDENTIAL_KEYS or SECRET_KEY. Nothing is stored."""
    typer.echo(new_key())


@app.command()
def rotate() -> None:
    """Re-encrypt every stored kubeconfig with a new key.

    If FLEETKEEPER_CREDENTIAL_KEYS is set, its first key is used. Otherwise a key is made in FLEETKEEPER_HOME.
    """
    with django_loaded():
        from django.conf import settings

        from fleet.services.core import credentials

        typer.echo(f"Stored kubeconfigs encrypted again: {credentials.rotate()}.")
        if settings.CREDENTIAL_KEYS:
            typer.echo("Only the first key in FLEETKEEPER_CREDENTIAL_KEYS is needed from now on.")
        else:
            typer.echo(f"The new key is in {credentials.key_file()}. Earlier backups need the old one.")
