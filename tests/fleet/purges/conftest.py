import pytest

from fleet.services.loop import applying, reconcile
from tests.fleet.purges.world import World


@pytest.fixture
def world(db, lab, namespace, admin, monkeypatch, owners_told):
    # Both only log a crash, which would pass for "the PV was kept".
    for module in (reconcile, applying):
        monkeypatch.setattr(module.logger, "exception", lambda message, *_, **__: pytest.fail(message))
    return World(lab, namespace, admin)
