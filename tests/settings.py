"""Settings for tests. Nothing that a developer has configured for a real Fleetkeeper gets in."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("FLEETKEEPER_", "OIDC_")) or name in ("DATABASE_URL", "BROKER_URL", "SECRET_KEY"):
        del os.environ[name]

home = os.environ["FLEETKEEPER_HOME"] = tempfile.mkdtemp(prefix="fleetkeeper-test-")
atexit.register(shutil.rmtree, home, ignore_errors=True)

# Set by tests/on_postgres.py to the server that it started. Processes that tests start do not inherit it.
os.environ["DATABASE_URL"] = os.environ.pop("POSTGRES_STARTED_FOR_TESTS", "")

from fleet.settings import *  # noqa: E402, F403
from fleet.settings import DATABASES, INSTALLED_APPS  # noqa: E402

if not os.environ.pop("DATABASE_URL"):
    # A file, because the threads of a test cannot share a database in memory.
    DATABASES["default"]["TEST"] = {"NAME": f"{home}/test.sqlite3"}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    # SQLite takes longer to parse a query than to run it on a test's few rows, and keeps 128 by default.
    DATABASES["default"]["OPTIONS"]["cached_statements"] = 5000
DATABASES["default"]["CONN_MAX_AGE"] = 0
INSTALLED_APPS += ["tests.flush"]
CELERY_BROKER_URL = "memory://"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise each test client lists every static file before its first request.
WHITENOISE_AUTOREFRESH = True
