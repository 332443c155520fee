"""Loads Django for the commands that need the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from fleet import home
from fleet.cli.remote import logins
from fleet.cli.terminal import fail, note


@contextmanager
def django_loaded(
    schema: Literal["require", "migrate", "ignore"] = "require", *, may_create: bool = False
) -> Iterator[None]:
    """Load Django for the block, set up an empty database, and turn errors into messages.

    Only "migrate" upgrades the database of an earlier release. `may_create` is for a command that makes sense
    on a server that has never been started.
    """
    import django
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError

    from fleet.services.core.errors import ServiceError

    # The database has sessions and every cluster's inventory, so keep it private whatever its directory's
    # mode.
    os.umask(0o077)
    os.environ["DJANGO_SETTINGS_MODULE"] = "fleet.settings"
    try:
        if schema != "migrate" and not settings.configured:
            _refuse_accidental_database(may_create)
        django.setup()
        from fleet import schema as schemas

        if schema != "ignore":
            schemas.prepare(upgrade=schema == "migrate")
        yield
    except (ImproperlyConfigured, ServiceError) as error:
        fail(str(error))
    except DatabaseError as error:
        fail(
            f"The database failed: {' '.join(str(error).split())}. Check DATABASE_URL or FLEETKEEPER_HOME.", 1
        )
    except OSError as error:
        if error.filename is None:
            raise
        fail(f"Cannot use {error.filename}: {error.strerror}.")


def _refuse_accidental_database(may_create: bool) -> None:
    """Exit if this would make a new database on what is more likely a laptop than a server."""
    database = home.embedded_database()
    if os.environ.get("DATABASE_URL", "").strip() or database.exists():
        return
    if may_create and not (os.environ.get("FLEETKEEPER_SERVER") or logins.file().exists()):
        note(f"Starting a new server's database in {database.parent}.")
        return
    fail(
        f"This command runs on the server, and there is no database in {database.parent}. To work with a "
        "server elsewhere, use `fleetkeeper connect NAME`, `fleetkeeper protect NAMESPACE --cluster NAME` "
        "or the like. To make this machine a server, run `fleetkeeper up` or `fleetkeeper migrate` first."
    )
