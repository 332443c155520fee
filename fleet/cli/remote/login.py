"""`fleetkeeper login` and `logout`."""

import os
import sys
from typing import Annotated

import typer

from fleet.cli.remote import logins
from fleet.cli.terminal import fail, note, say


def login(
    url: Annotated[str, typer.Argument(metavar="URL", help="The dashboard's address.")],
) -> None:
    """Save a token for a server, and use that server from now on.

    It asks for the token, or reads it from standard input or FLEETKEEPER_TOKEN.
    """
    from fleet.cli.remote.api import Server

    address, saved = logins.checked_address(url), logins.load()
    token = logins.checked_token(_token_for(address))
    with Server(address, token) as server:
        me = server.get("me/")
    logins.save(logins.Logins(address, saved.tokens | {address: token}))
    say(f"Logged in to {address} as {me['username']}: {', '.join(me['roles']) or 'no role yet'}.")
    limit = " is read-only, and" if me["token_read_only"] else ""
    say(f"The token{limit} ends on {me['token_expires_at'][:10]}. It is saved in {logins.file()}.")


def logout(
    url: Annotated[
        str, typer.Argument(metavar="[URL]", help="The server's address. By default, that of the last login.")
    ] = "",
) -> None:
    """Forget the token that is saved for a server."""
    saved = logins.load()
    address = logins.checked_address(url) if url else saved.current
    if saved.tokens.pop(address, None) is None:
        fail(f"No token is saved{f' for {address}' if address else ''}.")
    logins.save(logins.Logins("" if saved.current == address else saved.current, saved.tokens))
    say(f"Forgot the token for {address}. It stays valid until it is revoked on the Tokens page.")


def _token_for(address: str) -> str:
    """Return the token from the environment, standard input or a prompt.

    It is never taken as an argument, which other users and the shell's history would see.
    """
    token, its_server = os.environ.get("FLEETKEEPER_TOKEN"), os.environ.get("FLEETKEEPER_SERVER")
    if token and (not its_server or logins.checked_address(its_server) == address):
        return token
    if not sys.stdin.isatty():
        return sys.stdin.readline(2000)
    note(f"Make a token at {address}/tokens/")
    return str(typer.prompt("Token", hide_input=True, err=True))
