"""Brings the database's schema to this release's, one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from fleet.home import file_lock
from fleet.services.core.errors import Refused

_ADVISORY_LOCK = int.from_bytes(b"fleetmig")


def prepare(*, upgrade: bool) -> None:
    # Take the lock even to look, so that a database that is being set up is not mistaken for an old one.
    with _one_at_a_time():
        loader = MigrationLoader(connection)
        applied, known = set(loader.applied_migrations), set(loader.disk_migrations)
        if any(app == "fleet" for app, _ in applied - known):
            raise Refused(
                "database-version",
                "The database belongs to a later release of Fleetkeeper. Upgrade, or restore a backup.",
            )
        if known <= applied:
            return
        if applied and not upgrade:
            raise Refused(
                "database-version",
                "The database belongs to an earlier release. Back it up, then run `fleetkeeper migrate`.",
            )
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    if connection.vendor == "sqlite":
        with file_lock(settings.HOME / "migrate.lock"):
            yield
        return
    # Keep the lock in a transaction on a separate connection, so that a pooler keeps it on one server
    # connection.
    holder = connection.copy()
    try:
        holder.set_autocommit(False)
        with holder.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
        yield
    finally:
        holder.close()
