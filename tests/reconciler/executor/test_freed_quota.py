"""A rollout that a real ResourceQuota holds up goes on once a plan has freed some."""

import pytest

from tests.lab import manifests as m
from tests.lab.control_plane import CONTROLLERS, start_lab
from tests.lab.scenes import change_template
from tests.lab.waiting import eventually
from tests.reconciler.executor import setups, states
from tests.reconciler.executor.harness import fix

pytestmark = pytest.mark.slow

SCRATCH = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": m.claim_spec()}}}


@pytest.fixture
def lab(own_servers):
    with start_lab(controllers=(*CONTROLLERS, "resourcequota")) as running:
        running.resources["ResourceQuota"] = ("v1", "resourcequotas", True)
        yield running


def test_a_quarantine_keeps_the_pv_of_the_pod_that_the_rollout_then_replaces(lab, namespace, connection):
    strategy = {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}
    api = m.deployment(namespace, "api", pod={"volumes": [SCRATCH]}, strategy=strategy)
    api = lab.wait_ready(lab.create(api))
    [serving] = map(lab.volume_of, lab.list("PersistentVolumeClaim", namespace))
    idle, _ = setups.orphan(lab, namespace, "idle")
    full = {"persistentvolumeclaims": "2"}
    quota = lab.create(m.manifest("v1", "ResourceQuota", namespace, "storage", {"hard": full}))
    lab.wait(quota, lambda now: now["status"].get("used") == full)
    change_template(lab, api)
    eventually(lambda: len(lab.list("Pod", namespace)) == 2)

    setups.carry_out(connection, fix(idle, "orphan-claim", "quarantine"))

    lab.wait(serving, lambda now: states.in_quarantine(lab, now))
    assert lab.destroyed_volumes == []
