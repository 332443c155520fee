"""A cluster may be removed at any moment of its read, and that is no error to log."""

import pytest

from fleet.models import Cluster
from fleet.services.admin import clusters
from fleet.services.inventory import saved_volumes
from fleet.services.loop import keeping, reading, reconcile, renewing, upkeep

PARTS_OF_A_READ = [
    (renewing, "before_read"),
    (reading, "read"),
    (keeping, "after_read"),
    (saved_volumes, "after_read"),
    (upkeep, "after_read"),
]


@pytest.mark.parametrize("removed", [True, False])
@pytest.mark.parametrize(("module", "name"), PARTS_OF_A_READ)
def test_a_failure_is_logged_only_if_the_cluster_is_still_there(stage, monkeypatch, module, name, removed):
    def fail(*_):
        if removed:
            clusters.remove(None, Cluster.objects.get())
        raise Cluster.DoesNotExist

    logged = []
    monkeypatch.setattr(reconcile.logger, "exception", lambda message, **_: logged.append(message))
    monkeypatch.setattr(module, name, fail)
    reconcile.reconcile(stage.cluster.pk)
    assert len(logged) == (0 if removed else 1)


def test_a_removal_just_after_a_failure_was_logged_does_not_crash_the_read(stage, monkeypatch):
    monkeypatch.setattr(keeping, "after_read", lambda *_: 1 / 0)
    monkeypatch.setattr(reconcile.logger, "exception", lambda *_, **__: clusters.remove(None, stage.cluster))
    assert reconcile.reconcile(stage.cluster.pk)
    assert not Cluster.objects.exists()
