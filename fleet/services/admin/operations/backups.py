"""Backs up the database consistently while it is in use. The backup contains no encryption key."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from django.db import connection

from fleet.models import AuditEntry
from fleet.services.core import database_copies
from fleet.services.core.errors import Invalid, Refused


def write(file: Path) -> None:
    """Write a backup to a new file, which appears only once it is complete."""
    if file.exists():
        raise Invalid(f"{file} exists already. Name a new file.")
    if not file.parent.is_dir():
        raise Invalid(f"There is no directory {file.parent}.")
    if AuditEntry._meta.db_table not in connection.introspection.table_names():
        raise Refused("backup-failed", "The database is empty. Check FLEETKEEPER_HOME or DATABASE_URL.")
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".fleetkeeper-backup-") as directory:
        draft = Path(directory).absolute() / "draft"
        draft.touch(mode=0o600)
        if connection.vendor == "sqlite":
            with connection.cursor() as cursor:
                cursor.execute("VACUUM INTO %s", [str(draft)])
            database_copies.mark_sqlite_copy(draft)
        else:
            _pg_dump(draft)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.rename(file)


def _pg_dump(file: Path) -> None:
    from psycopg.conninfo import make_conninfo

    if not shutil.which("pg_dump"):
        raise Refused(
            "backup-failed",
            "pg_dump is not on PATH. Install the PostgreSQL client, no older than the server.",
        )
    connection.ensure_connection()
    info = connection.connection.info
    # The parameters omit the password, which keeps it out of the process list. They also include defaults of
    # psycopg's own libpq, such as sslcertmode, which an older pg_dump refuses. So pass only the configured
    # ones.
    configured = connection.get_connection_params()
    target = make_conninfo(
        **{key: value for key, value in info.get_parameters().items() if key in configured}
    )
    result = subprocess.run(
        ["pg_dump", "--format=custom", "--no-owner", "--no-password", f"--file={file}", f"--dbname={target}"],
        env={**os.environ, "PGPASSWORD": info.password},
        capture_output=True,
        text=True,
    )
    if result.returncode:
        raise Refused("backup-failed", f"pg_dump failed: {' '.join(result.stderr.split())}")
