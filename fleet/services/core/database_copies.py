"""Tells a database that was restored from a backup from the one that the backup was taken of."""

import contextlib
import secrets
import sqlite3
from pathlib import Path

from django.db import connection

from fleet.models import Cluster


def current() -> str:
    """Return a value that stays the same for this database's life, and differs in a restored backup."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA user_version")
        else:
            # pg_restore makes each table anew. A replica and pg_upgrade keep this number.
            cursor.execute("SELECT %s::regclass::oid", [Cluster._meta.db_table])
        return str(cursor.fetchone()[0])


def mark_sqlite_copy(file: Path) -> None:
    with contextlib.closing(sqlite3.connect(file)) as copy:
        copy.execute(f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}")
