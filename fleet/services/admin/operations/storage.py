"""Whether the database can still store anything."""

import shutil
from pathlib import Path

from django.db import DatabaseError, InterfaceError, connection

from fleet.services.core import health

# A read or a plan of some size no longer fits, though a single row may.
LEAST_FREE_BYTES = 4 * 1024**2


def lack_of_room() -> str:
    """A sentence if SQLite's disk is full. It asks nothing of the database."""
    if connection.vendor != "sqlite":
        return ""
    free = shutil.disk_usage(Path(connection.settings_dict["NAME"]).parent).free
    return "The database's disk is full." if free < LEAST_FREE_BYTES else ""


def takes_writes() -> bool:
    """A server's disk cannot be seen, so a write is tried. On SQLite that would queue behind every other."""
    if connection.vendor == "sqlite":
        return True
    try:
        health.seen("web")
    except (DatabaseError, InterfaceError):
        return False
    return True
