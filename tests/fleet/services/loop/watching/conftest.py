"""A real watcher on the real API server. Nothing reads the cluster unless the test does."""

import pytest

from fleet.models import Departure
from fleet.services.admin import clusters
from fleet.services.inventory import watches
from fleet.services.loop import reconcile
from fleet.services.loop.watching import watcher
from reconciler.model.policy import Policy
from reconciler.sources.permissions import role_rules
from tests.lab.objects import uid_of
from tests.lab.product import SHORT_WAITS
from tests.lab.proxy import FaultProxy
from tests.lab.waiting import eventually


class Watched:
    def __init__(self, lab, namespace):
        self.lab, self.namespace, self.watcher = lab, namespace, None

    def register(self, kubeconfig, *, protect=True):
        """With `protect` false, the cluster is read-only and has no scope."""
        scopes = [{"namespaces": [self.namespace]}] if protect else []
        policy = SHORT_WAITS | {"interval_seconds": 3600, "protect": scopes}
        self.cluster = clusters.register_inline(
            None, "live", kubeconfig.read_text(), allow_writes=protect, policy=policy
        )
        self.read()

    def read(self):
        """By list, which by itself cannot tell what came and went."""
        reconcile.request_reconcile(None, self.cluster)
        assert reconcile.reconcile(self.cluster.pk)
        self.cluster.refresh_from_db()
        assert (self.cluster.error, self.cluster.protection_error) == ("", "")

    def start(self, *, working=True):
        self.watcher = watcher.Watcher()
        self.watcher.start()
        if working:
            eventually(lambda: self.standing.working_since)

    def stop(self):
        if self.watcher:
            self.watcher.stop()
        self.watcher = None

    @property
    def standing(self):
        return watches.standing(self.cluster)

    def wait_for_retain(self, claim):
        eventually(lambda: self.lab.volume_of(claim)["spec"]["persistentVolumeReclaimPolicy"] == "Retain")

    def wait_for_departure(self, manifest):
        eventually(Departure.objects.filter(uid=uid_of(manifest)).exists)


@pytest.fixture
def proxy(lab):
    with FaultProxy(lab, lab.user(role_rules(Policy(), writes=True))) as running:
        yield running


@pytest.fixture
def watched(transactional_db, lab, namespace, proxy, monkeypatch):
    crashes = []
    for module in (reconcile, watcher):
        monkeypatch.setattr(module.logger, "exception", lambda message, **_: crashes.append(message))
    monkeypatch.setattr(watcher, "TICK_SECONDS", 0.1)
    yield (running := Watched(lab, namespace))
    running.stop()
    assert crashes == []
