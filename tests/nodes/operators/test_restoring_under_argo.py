"""Real Argo CD heals a deleted namespace onto empty PVs, and goes on healing while it is restored."""

import pytest

from tests.lab import manifests as m
from tests.lab.neighbours.argo import SELF_HEAL, start_argo
from tests.lab.neighbours.repository import Repository
from tests.lab.nodes.cluster import mounted
from tests.nodes.restoring import ApplicationWithBytes, by_approval, by_command
from tests.reconciler.executor.restoring import TWO, shop

pytestmark = pytest.mark.timeout(1200)
# Its first tries fail while the namespace is still Terminating.
RETRIES = {"limit": 100, "backoff": {"duration": "2s", "factor": 1}}
HEALS_A_NAMESPACE = SELF_HEAL | {"syncOptions": ["CreateNamespace=true"], "retry": RETRIES}


@pytest.fixture(scope="module")
def argo(lab, real):
    with start_argo(lab, real) as running:
        yield running


@pytest.fixture
def repository(argo, namespace):
    with Repository() as served:
        yield served
        argo.forget_all()


@pytest.mark.parametrize("restore", [by_command, by_approval])
def test_a_namespace_comes_back_whole_under_self_heal(lab, namespace, argo, repository, restore):
    manifests = shop(namespace)
    # Git does not say that reuse is off, which is this version's default.
    manifests[1] = m.cloneset(namespace, "web", 2, version="v1beta1", claim_templates=TWO)
    application = ApplicationWithBytes(lab, namespace, manifests)
    revision = repository.commit(*map(mounted, manifests))
    app = lab.create(argo.application(repository, namespace, syncPolicy=HEALS_A_NAMESPACE))
    argo.wait_synced(app, revision)
    application.fill_and_protect()
    application.delete_namespace()
    application.see_it_run_empty()

    restore(lab, namespace)

    argo.wait_synced(app, revision)
    application.see_it_whole()
