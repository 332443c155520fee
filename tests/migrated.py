"""Starts the tests' SQLite database from a copy of an earlier run's, since migrating takes several seconds.

The copy is named after all that the migrations depend on, so a change to any of that migrates afresh.
"""

import contextlib
import hashlib
import os
import shutil
import sqlite3
from pathlib import Path

import pytest
from django.db import connection

ROOT = Path(__file__).parents[1]
INPUTS = ("constraints.txt", "fleet/migrations/*.py", "fleet/audit_*.py", "fleet/search_index.py")


def _saved_copy():
    sources = b"".join(path.read_bytes() for pattern in INPUTS for path in sorted(ROOT.glob(pattern)))
    return ROOT / ".tools" / f"migrated-{hashlib.sha256(sources).hexdigest()[:16]}.sqlite3"


@pytest.fixture(scope="session")
def django_db_keepdb():
    return connection.vendor == "sqlite"


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings, django_db_keepdb):
    if django_db_keepdb and _saved_copy().exists():
        shutil.copy(_saved_copy(), connection.settings_dict["TEST"]["NAME"])


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_keepdb):
    saved = _saved_copy()
    if django_db_keepdb and not saved.exists():
        saved.parent.mkdir(exist_ok=True)
        # Another process may be reading the finished file, or making its own.
        unfinished = saved.with_suffix(f".{os.getpid()}")
        with contextlib.closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
            unfinished.unlink(missing_ok=True)
            database.execute("VACUUM INTO ?", [str(unfinished)])
        unfinished.replace(saved)
