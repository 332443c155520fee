"""Fixtures for every test. Each server starts when a test first asks for it."""

import os
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tests.lab.browser import open_page, start_browser
from tests.lab.control_plane import start_lab
from tests.lab.proxy import FaultProxy
from tests.lab.real_controllers import start_real_lab
from tests.lab.servers import Postgres, Valkey
from tests.migrated import django_db_keepdb, django_db_modify_db_settings, django_db_setup  # noqa: F401

pytest_plugins = ["tests.tiers"]

# These tests need root and a process to themselves, so they run only when their path is given.
collect_ignore = ["nodes"]


def pytest_addoption(parser):
    parser.addoption(
        "--real", type=Path, metavar="DIR", help="run the lab with the Kruise and Volcano in DIR"
    )


def pytest_configure(config):
    """Put the developer's own clusters out of reach of the tests and of every process that they start."""
    home = tempfile.TemporaryDirectory(prefix="fleetkeeper-home-")
    config.add_cleanup(home.cleanup)
    if (browsers := Path.home() / ".cache" / "ms-playwright").exists():
        os.environ.setdefault("PLAYWRIGHT_BROWSERS_PATH", str(browsers))
    os.environ["HOME"] = home.name
    os.environ["KUBECONFIG"] = str(Path(home.name) / "no-kubeconfig")
    for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def start_cluster(pytestconfig, own_servers):
    """Return the function that starts a lab: with the real Kruise and Volcano if `--real` is given."""
    real = pytestconfig.getoption("--real")
    return partial(start_real_lab, real.resolve()) if real else start_lab


@pytest.fixture(scope="session")
def lab(start_cluster):
    with start_cluster() as running:
        yield running


@pytest.fixture
def namespace(lab):
    with lab.scratch_namespace() as name:
        yield name


@pytest.fixture
def proxy(lab):
    with FaultProxy(lab) as running:
        yield running


@pytest.fixture(scope="session")
def postgres(own_servers):
    with Postgres() as running:
        yield running


@pytest.fixture
def valkey(own_servers):
    with Valkey() as running:
        yield running


@pytest.fixture(scope="module")
def browser(own_servers):
    # Playwright leaves an event loop on this thread while it runs, which Django mistakes for async code.
    with pytest.MonkeyPatch.context() as patch, start_browser() as running:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield running


@pytest.fixture
def page(browser):
    with open_page(browser) as opened:
        yield opened
