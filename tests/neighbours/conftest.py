"""Tests that need Argo CD, Flux or another supplied program. They are collected only with `--real=DIR`."""

from pathlib import Path

import pytest

from reconciler.sources.kubeconfig import from_file
from reconciler.sources.permissions import role_rules
from tests.lab.neighbours.argo import start_argo
from tests.lab.neighbours.flux import start_flux
from tests.lab.neighbours.repository import Repository
from tests.lab.real_controllers import start_real_lab
from tests.reconciler.executor.harness import EAGER


def pytest_ignore_collect(config):
    return None if config.getoption("--real") else True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.real)


@pytest.fixture(scope="session")
def real(pytestconfig):
    return pytestconfig.getoption("--real").resolve()


@pytest.fixture(scope="session")
def lab(own_servers, real):
    """A lab of their own, because other tests count on a cluster that has no GitOps tool."""
    with start_real_lab(real, volcano=False) as running:
        yield running


@pytest.fixture
def connection(lab):
    """Its user has exactly the ClusterRole that `fleetkeeper rbac --writes` prints."""
    with from_file(lab.user(role_rules(EAGER, writes=True)).kubeconfig, None) as opened:
        yield opened


@pytest.fixture
def repository():
    with Repository() as served:
        yield served


@pytest.fixture(scope="session")
def running_argo(lab, real):
    with start_argo(lab, real, application_sets=True) as running:
        yield running


@pytest.fixture
def argo(running_argo, namespace, repository):
    yield running_argo
    running_argo.forget_all()


@pytest.fixture(scope="session")
def running_flux(lab, real):
    with start_flux(lab, real) as running:
        yield running


@pytest.fixture
def flux(running_flux, namespace, repository):
    yield running_flux
    running_flux.forget_all()
