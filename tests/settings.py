import os
import tempfile

os.environ["FLEETKEEPER_HOME"] = tempfile.mkdtemp(prefix="fleetkeeper-test-")
os.environ["SECRET_KEY"] = "for-tests-only"

from fleet.settings import *  # noqa: F403
