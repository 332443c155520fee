"""Use this `product` in place of the shared one where the history of other files' tests would show."""

import pytest

from tests.e2e.conftest import Deployment


@pytest.fixture(scope="module")
def product(own_servers):
    with Deployment() as running:
        running.start_all()
        yield running
