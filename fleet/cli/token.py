"""`fleetkeeper token`, which manages API tokens."""

from typing import Annotated

import typer

from fleet.cli.server import django_loaded
from fleet.cli.terminal import fail

app = typer.Typer(name="token", help="Make, list and revoke API tokens.")


@app.command()
def add(
    user: Annotated[str, typer.Argument(help="The token acts as this person, with their roles.")],
    name: Annotated[str, typer.Option(help="A name that says what the token is for.")] = "command line",
    days: Annotated[
        int | None, typer.Option(help="Days until the token expires: 90 by default, 366 at most.")
    ] = None,
    read_only: Annotated[
        bool, typer.Option("--read-only", help="Make a token that cannot change anything.")
    ] = False,
) -> None:
    """Print a new API token, alone, on standard output. It cannot be shown again."""
    with django_loaded():
        from fleet.services.admin.accounts import people, tokens

        days = tokens.DEFAULT_DAYS if days is None else days
        _, secret = tokens.create(None, people.named(user), name, days=days, read_only=read_only)
        typer.echo(secret)


@app.command("list")
def list_tokens() -> None:
    """List tokens by their number."""
    with django_loaded():
        from fleet.models import ApiToken

        for token in ApiToken.objects.select_related("user"):
            mode = "read-only" if token.read_only else "read and write"
            typer.echo(f"{token.pk} {token.user}: {token}, {mode}, {token.state}, ends {token.expires_at:%F}")


@app.command()
def revoke(
    number: Annotated[int, typer.Argument(help="The token's number, as `fleetkeeper token list` shows it.")],
) -> None:
    """Revoke a token at once."""
    with django_loaded():
        from fleet.models import ApiToken
        from fleet.services.admin.accounts import tokens

        token = ApiToken.objects.filter(pk=number).first()
        if token is None:
            fail(f"There is no token {number}. See `fleetkeeper token list`.")
        tokens.revoke(None, token)
        typer.echo(f"Revoked {token} of {token.user}.")
