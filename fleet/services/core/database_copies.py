"""Detects that the database was restored from a backup, and so may have forgotten recent plans."""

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
            # pg_restore recreates each table, which changes its OID. A replica and pg_upgrade keep the OID.
            cursor.execute("SELECT %s::regclass::oid", [Cluster._meta.db_table])
        return str(cursor.fetchone()[0])


def mark_sqlite_copy(file: Path) -> None:
    with contextlib.closing(sqlite3.connect(file)) as copy:
        copy.execute(f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}")
