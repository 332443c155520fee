"""Sorts the tests into the tiers that the Makefile runs.

The fixtures of a test decide whether it is quick: one that uses any of SERVER_FIXTURES gets the marker
`server`. A test or fixture that starts a server by itself asks for `own_servers`. If it forgets to, starting
the server fails, so that `make test-quick` cannot become slow unnoticed.
"""

import gc

import pytest

from tests.lab import processes

SERVER_FIXTURES = {"own_servers", "live_server"}


@pytest.fixture(scope="session")
def own_servers():
    """Allows a test, or the tests of a fixture, to start servers, a browser or the product's processes."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker("server")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from walking the test modules and their cases again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(100_000)
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    processes.servers_allowed = item.get_closest_marker("server") is not None
