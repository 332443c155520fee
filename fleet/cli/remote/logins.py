"""Decides which server a command calls, and with which token.

A saved token is looked up only by its server's address, so pointing FLEETKEEPER_SERVER somewhere else cannot
send the token there.
"""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from fleet.cli.terminal import fail
from fleet.home import write_private

_DEFAULT_PORTS = {"http": 80, "https": 443}


class Logins(msgspec.Struct):
    # The server of the latest login.
    current: str = ""
    tokens: dict[str, str] = {}


def file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser() / "fleetkeeper" / "logins.json"


def load() -> Logins:
    path = file()
    try:
        if path.stat().st_mode & 0o077:
            fail(f"Other users can open {path}. Run `chmod 600` on it, and revoke any token that they saw.")
        return msgspec.json.decode(path.read_bytes(), type=Logins)
    except FileNotFoundError:
        return Logins()
    except OSError as error:
        fail(f"Cannot read {path}: {error.strerror}.")
    except ValueError:
        fail(f"{path} is damaged. Delete it, and run `fleetkeeper login URL` again.")


def save(logins: Logins) -> None:
    path = file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(path, msgspec.json.encode(logins).decode() + "\n")
    except OSError as error:
        fail(f"Cannot write {path}: {error.strerror}.")


def configured() -> bool:
    """Return whether this machine is set up to call a server."""
    return bool(os.environ.get("FLEETKEEPER_SERVER") or load().current)


def chosen() -> tuple[str, str]:
    """Return the address and the token to use, or exit with advice."""
    server, token = (os.environ.get(f"FLEETKEEPER_{name}", "").strip() for name in ("SERVER", "TOKEN"))
    if token and not server:
        fail("FLEETKEEPER_TOKEN is set without FLEETKEEPER_SERVER. Set both, or neither.")
    if token:
        return checked_address(server), checked_token(token)
    logins = load()
    if not (server or logins.current):
        fail(
            "This command calls a Fleetkeeper server. Run `fleetkeeper login URL`, "
            "or set FLEETKEEPER_SERVER and FLEETKEEPER_TOKEN."
        )
    address = checked_address(server or logins.current)
    if address not in logins.tokens:
        fail(f"No token is saved for {address}. Run `fleetkeeper login {address}`, or set FLEETKEEPER_TOKEN.")
    return address, checked_token(logins.tokens[address])


def checked_address(text: str) -> str:
    """Return a server's address in normal form. The URL of any page works, as its path is dropped."""
    from reconciler.sources.transport import Endpoint

    text = text.strip()
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        host, port = url.hostname or "", url.port
        valid = url.scheme in _DEFAULT_PORTS and re.fullmatch(r"[\w.:-]+", host) and "@" not in url.netloc
    except ValueError:
        valid = False
    if not valid:
        fail("The server's address must look like https://fleetkeeper.example.com, with no password in it.")
    address = f"{url.scheme}://{f'[{host}]' if ':' in host else host}"
    if port not in (None, _DEFAULT_PORTS[url.scheme]):
        address += f":{port}"
    if not Endpoint(address).private and os.environ.get("FLEETKEEPER_PLAIN_HTTP") != "1":
        fail(
            f"A token sent to {address} could be read on the way. Use https://, or "
            "set FLEETKEEPER_PLAIN_HTTP=1 if you trust that network."
        )
    return address


def checked_token(text: str) -> str:
    # http.client would refuse a malformed token too, but would print the token in its message.
    if not re.fullmatch(r"[!-~]{1,1000}", token := text.strip().removeprefix("\ufeff")):
        fail("That is not a token. Copy one whole from the server's Tokens page.")
    return token
