import pytest

from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, steps

RULE = "stuck-claim"
OFFERED = {"work": ["delete-finished-pods"]}
ONLY_RETAIN = {"work": ["retain-volumes"]}


def holder(name="step", **options):
    return b.pod(name, claims=["work"], **{"phase": "Succeeded"} | options)


@pytest.mark.parametrize(
    ("claim", "pods", "expected"),
    [
        ({}, [holder()], OFFERED),
        ({}, [holder(), holder("b", phase="Failed"), holder("c", phase="Pending", node=None)], OFFERED),
        ({}, [holder(), holder("b", phase="Running")], ONLY_RETAIN),
        ({}, [holder(phase="Pending")], ONLY_RETAIN),
        ({}, [holder(finalizers=["batch.kubernetes.io/job-tracking"])], ONLY_RETAIN),
        ({"annotations": {"fleetkeeper.io/keep": "true"}}, [holder()], ONLY_RETAIN),
        ({}, [holder(node=None)], {}),
        ({"deleted": 299}, [holder()], {}),
        ({"deleted": None}, [holder()], {}),
    ],
)
def test_verdicts(claim, pods, expected):
    assert offers(RULE, b.node(), b.stored("work", **{"deleted": 300} | claim), pods) == expected


def test_a_holder_on_a_dead_node_joins_its_incident():
    scene = [b.node(ready=False), b.stored("work", deleted=900), holder(phase="Running")]
    assert findings(RULE, scene)["work"].node == "node-1"


def test_the_plan_retains_the_claim_and_what_the_pods_own():
    work, pods = b.stored("work", deleted=900), [holder("a"), holder("b")]
    plan = fix(work[0], RULE, "delete-finished-pods", work, pods, b.stored("b-tmp", owner=pods[1]))
    assert steps(plan) == ["RetainVolume pv-b-tmp", "RetainVolume pv-work", "DeletePod! a", "DeletePod b"]
    assert "volume-quarantined pv-work" in effects(plan)


def test_a_volume_that_would_go_with_the_claim_withholds_the_remedy():
    claim = b.claim("work", deleted=900)
    assert offers(RULE, claim, b.volume(claim, deleted=900), holder()) == ONLY_RETAIN
