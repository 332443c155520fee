"""Runs Django's tests on a PostgreSQL server of their own: `pytest -p tests.on_postgres -m postgres`."""

import os

import pytest

from tests.lab.servers import Postgres


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config):
    """Ahead of pytest-django, which loads the settings in the same hook."""
    server = Postgres().__enter__()
    early_config.add_cleanup(server.__exit__)
    os.environ["POSTGRES_STARTED_FOR_TESTS"] = server.url()
    return (yield)


@pytest.fixture(scope="session", autouse=True)
def _really_on_postgres():
    from django.db import connection

    assert connection.vendor == "postgresql"
