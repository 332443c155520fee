"""In this folder, `lab` has real nodes. It moves pytest into its network, so no other tests run with it."""

import pytest

from tests.e2e.conftest import api, credentials, kubeconfig, printed_rules  # noqa: F401
from tests.e2e.own_product import product  # noqa: F401
from tests.lab.nodes.building import Builder
from tests.lab.nodes.machine import UnfitMachine
from tests.lab.nodes.start import start_node_lab
from tests.nodes.installation import NODE, REPOSITORY, Installation


@pytest.fixture(scope="session")
def lab(pytestconfig, own_servers):
    real = pytestconfig.getoption("--real")
    try:
        with start_node_lab(real and real.resolve()) as running:
            yield running
    except UnfitMachine as error:
        pytest.exit(str(error), returncode=1)


@pytest.fixture(scope="session")
def builder(lab):
    return Builder(lab.folder, lab.outside)


@pytest.fixture(scope="session")
def image(lab, builder):
    lab.nodes[NODE].load_image(builder.product(f"{REPOSITORY}:today"))


@pytest.fixture
def installation(lab, image):
    """Nothing is installed until the test calls `install`."""
    with Installation(lab) as empty:
        yield empty
