"""In this folder, `lab` has real nodes. It moves pytest into its network, so no other tests run with it."""

import pytest

from tests.lab.nodes.machine import UnfitMachine
from tests.lab.nodes.start import start_node_lab


@pytest.fixture(scope="session")
def lab(pytestconfig, own_servers):
    real = pytestconfig.getoption("--real")
    try:
        with start_node_lab(real and real.resolve()) as running:
            yield running
    except UnfitMachine as error:
        pytest.exit(str(error), returncode=1)
