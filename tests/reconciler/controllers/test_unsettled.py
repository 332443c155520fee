import pytest

from reconciler.controllers.reach import claims_at_risk
from tests import builders as b
from tests.reconciler.planner.scaledown.sets import HELD, MARKED, ids, revisions, web


def in_place(claims_hashes="11", **fields):
    manifests = web(1, 1, type="InPlaceIfPossible", **fields)
    return [*manifests, revisions(manifests[0], {"image": "app:2"}, claims_hashes=claims_hashes)]


def db(replicas, when_scaled):
    owner = b.stateful_set(
        replicas=replicas, persistentVolumeClaimRetentionPolicy={"whenScaled": when_scaled}
    )
    return [owner, b.member(owner, 0), b.member(owner, 1)]


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        (web(new=2), []),
        (web(1, 1), ["new0", "old0"]),
        (web(1, 1, partition=1), []),
        (web(1, 1, **HELD), []),
        (in_place(), ["new0", "old0"]),
        (web(1, 1, partition=1, labels={"rollouts.kruise.io/workload-type": "cloneset"}), ["new0", "old0"]),
        (in_place("12", partition=1), []),
        (web(new=2, generation=2), ["new0", "new1"]),
        (web(new=2, replicas=1, paused=True), ["new0", "new1"]),
        (web(new=2, replicas=1, scaleStrategy={"podsToDelete": ["web-new0"]}), ["new0"]),
        (web(new=2, paused=True, pods={"new1": MARKED}), ["new1"]),
        (web(new=2, pods={"new0": {"deleted": 1}}), []),
        (web(new=2, pods={"new0": {"deleted": 1}}, scaleStrategy={"disablePVCReuse": True}), ["new0"]),
        (web(new=1, deleted=1), ["new0"]),
        (db(1, "Delete"), ["1"]),
        (db(1, "Retain"), []),
        (db(2, "Delete"), []),
    ],
)
def test_the_claims_that_a_controller_may_yet_delete(manifests, expected):
    snapshot = b.snapshot(manifests)
    assert ids(claims_at_risk(snapshot, snapshot.workloads[manifests[0]["metadata"]["uid"]])) == expected
