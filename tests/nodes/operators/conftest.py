"""Tests that need a database operator on real nodes. They are collected only with `--real=DIR`."""

import pytest

from tests.lab.neighbours.cnpg import start_cnpg
from tests.neighbours.conftest import connection, pytest_ignore_collect, real  # noqa: F401


@pytest.fixture(scope="session")
def cnpg(lab, real):  # noqa: F811
    with start_cnpg(lab, real) as running:
        yield running
