"""Real Argo CD heals a deleted namespace onto empty PVs, and goes on healing while it is restored."""

import pytest

from tests.lab import manifests as m
from tests.lab.neighbours.argo import SELF_HEAL, start_argo
from tests.lab.neighbours.repository import Repository
from tests.lab.nodes.cluster import mounted
from tests.lab.objects import uid_of
from tests.lab.starts import Starts
from tests.lab.waiting import eventually
from tests.nodes.restoring import contents, fill, fleetkeeper
from tests.reconciler.executor.restoring import TWO, Application, shop

pytestmark = pytest.mark.timeout(1200)


def test_a_namespace_comes_back_whole_under_self_heal(lab, namespace, real):
    manifests = shop(namespace)
    # Git does not say that reuse is off, which is this version's default.
    manifests[1] = m.cloneset(namespace, "web", 2, version="v1beta1", claim_templates=TWO)
    application = Application(lab, namespace, manifests)
    itself = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}
    with Repository() as repository, start_argo(lab, real) as argo:
        revision = repository.commit(itself, *map(mounted, manifests))
        app = lab.create(argo.application(repository, namespace, syncPolicy=SELF_HEAL))
        argo.wait_synced(app, revision)
        written = fill(lab, namespace)
        fleetkeeper(lab, "protect", namespace, "--yes")
        application.earlier, doomed = application.volumes(), lab.refresh(itself)

        lab.delete(doomed)
        eventually(lambda: (now := lab.refresh(itself)) and uid_of(now) != uid_of(doomed), 400)
        assert set(contents(lab, namespace).values()) == {""}
        starts = Starts(lab, namespace)
        fleetkeeper(lab, "restore", "-n", namespace, "--yes")

        argo.refresh(app)
        argo.wait_synced(app, revision)
        assert contents(lab, namespace) == written
        assert starts.mixtures(set(application.earlier.values())) == []
        argo.forget_all()
