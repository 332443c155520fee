"""What every command that needs the database does first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from fleet.cli.terminal import fail


@contextmanager
def django_loaded(schema: Literal["require", "migrate", "ignore"] = "require") -> Iterator[None]:
    """An empty database is set up. One of an earlier release is upgraded only when that is asked for."""
    import django
    from django.core.exceptions import ImproperlyConfigured
    from django.db import DatabaseError

    from fleet.services.core.errors import ServiceError

    # The database holds sessions and every cluster's inventory, whatever the mode of its directory.
    os.umask(0o077)
    os.environ["DJANGO_SETTINGS_MODULE"] = "fleet.settings"
    try:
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
