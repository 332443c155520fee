"""FLEETKEEPER_HOME: the private directory with the embedded database, the broker and generated keys."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def home_path() -> Path:
    return Path(os.environ.get("FLEETKEEPER_HOME") or "~/.local/share/fleetkeeper").expanduser().absolute()


def embedded_database() -> Path:
    return home_path() / "fleetkeeper.sqlite3"


def private_home() -> Path:
    home = home_path()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


@contextmanager
def file_lock(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    """Lock a file against this machine's other processes. The lock is released even if the process dies."""
    with path.open("w") as file:
        fcntl.flock(file, mode)
        yield


def new_key() -> str:
    return secrets.token_urlsafe(48)


def write_private(path: Path, text: str, *, replace: bool = True) -> None:
    """Write a file atomically, readable only by its owner."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}-")
    try:
        with os.fdopen(handle, "w") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def stored_keys(path: Path) -> list[str]:
    """Return the keys in a file, one per line, creating the file with a new key if it is missing.

    Processes that start together all get the same new key.
    """
    if not path.exists():
        with suppress(FileExistsError):
            write_private(path, new_key() + "\n", replace=False)
    return path.read_text().split()
