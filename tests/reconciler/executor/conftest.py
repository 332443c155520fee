import pytest

from reconciler.sources.kubeconfig import from_file
from reconciler.sources.permissions import role_rules
from tests.lab.proxy import FaultProxy
from tests.reconciler.executor.harness import EAGER


@pytest.fixture
def proxy(lab):
    """Its user has exactly the ClusterRole that `fleetkeeper rbac --writes` prints."""
    with FaultProxy(lab, lab.user(role_rules(EAGER, writes=True))) as running:
        yield running


@pytest.fixture
def connection(proxy):
    with from_file(proxy.kubeconfig, None) as opened:
        yield opened
