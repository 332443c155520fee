import pytest

from reconciler.model.autoscaler import Autoscaler
from reconciler.planner.claims.managers import replica_rivals
from tests import builders as b

DB = b.stateful_set(replicas=3)
RUNNING = b.scaled_object(DB)
ITS_HPA = b.autoscaler(DB, owner=RUNNING)


def test_a_scaled_object_has_kedas_defaults():
    bare = b.manifest("keda.sh/v1alpha1", "ScaledObject", "api", scaleTargetRef={"name": "api"})
    [scaler] = b.snapshot(bare).all(Autoscaler)
    assert (scaler.target.kind, scaler.min_replicas, scaler.max_replicas) == ("Deployment", 0, 100)
    assert (scaler.ref.kind, scaler.paused) == ("ScaledObject", False)


@pytest.mark.parametrize(
    ("scalers", "replicas", "advice"),
    [
        ([RUNNING, ITS_HPA], 2, "`spec.maxReplicaCount: 2`"),
        ([ITS_HPA], 2, "`spec.maxReplicaCount: 2`"),
        ([RUNNING, ITS_HPA], 0, 'paused-replicas: "0"'),
        ([b.scaled_object(DB, paused_at=3)], 2, 'paused-replicas: "2"'),
    ],
)
def test_keda_manages_what_it_scales_and_its_hpa_is_never_the_place_to_edit(scalers, replicas, advice):
    snapshot = b.snapshot(DB, scalers)
    [rival] = replica_rivals(snapshot, snapshot.workloads[DB["metadata"]["uid"]], replicas)
    assert "ScaledObject shop/db" in rival.why
    assert advice in rival.instead
