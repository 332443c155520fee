"""Checks whether the database can still store data."""

import shutil
from pathlib import Path

from django.db import DatabaseError, InterfaceError, connection

from fleet.services.core import health

# With less than this free, a sizeable read or plan no longer fits, though a single row may.
LEAST_FREE_BYTES = 4 * 1024**2


def lack_of_room() -> str:
    """Return a sentence if SQLite's disk is full, or else an empty string. This makes no query."""
    if connection.vendor != "sqlite":
        return ""
    free = shutil.disk_usage(Path(connection.settings_dict["NAME"]).parent).free
    return "The database's disk is full." if free < LEAST_FREE_BYTES else ""


def takes_writes() -> bool:
    """Return whether a test write succeeds, since a database server's disk cannot be inspected.

    SQLite is not tested, because the write would wait behind every other writer.
    """
    if connection.vendor == "sqlite":
        return True
    try:
        health.seen("web")
    except (DatabaseError, InterfaceError):
        return False
    return True
