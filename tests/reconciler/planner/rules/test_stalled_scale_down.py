import pytest

from tests import builders as b
from tests.reconciler.planner.verdicts import findings, fix, offers, withheld

RULE = "stalled-scale-down"


def stalled_clone_set():
    """From 20 to 10 under a partition of 10: it keeps five unschedulable old pods, and stops at 13."""
    status = {"replicas": 13, "readyReplicas": 8, "updateRevision": "web-r2"}
    web = b.clone_set(replicas=10, status=status, updateStrategy={"partition": 10})
    new = {"controller-revision-hash": "web-r2"}
    return web, [
        b.node(),
        web,
        *(b.member(web, f"old{i}") for i in range(5)),
        *(b.member(web, f"stuck{i}", node=None) for i in range(5)),
        *(b.member(web, f"new{i}", labels=new) for i in range(3)),
    ]


def test_a_clone_set_is_finished_by_naming_its_broken_pods():
    web, scene = stalled_clone_set()
    finding = findings(RULE, scene)["web"]
    assert finding.summary == "CloneSet web is set to 10 replicas, but stays at 13 pods, with 8 running."
    assert "maxUnavailable" in finding.evidence[0]

    plan = fix(web, RULE, "keep-healthy", scene)
    [patch] = [step for step in plan.steps if hasattr(step, "pods_to_delete")]
    assert (patch.former, patch.replicas) == (10, 10)
    assert [pod.name[:9] for pod in patch.pods_to_delete] == ["web-stuck"] * 3
    assert not plan.destroys_data


def test_a_stateful_set_names_the_pod_that_it_waits_for():
    db = b.stateful_set(replicas=1, status={"replicas": 2})
    finding = findings(RULE, b.node(), db, b.member(db, 0, ready=False), b.member(db, 1))["db"]
    assert "Not available: db-0" in finding.evidence[0]
    assert "no way to name the pods" in withheld(finding)


def replica_set(age=b.DAY, counted=2, **fields):
    owner = b.workload("ReplicaSet", "app", replicas=1, status={"replicas": counted}, **fields)
    return [b.node(), owner, *(b.member(owner, name, age=age) for name in "ab")]


@pytest.mark.parametrize(
    ("scene", "cause"),
    [(replica_set(), "should have removed 1 pod"), (replica_set(generation=2), "caught up")],
)
def test_a_controller_that_does_not_act_is_the_cause(scene, cause):
    assert cause in findings(RULE, scene)["app"].evidence[0]


def test_a_change_in_passing_is_no_stall():
    assert offers(RULE, replica_set(age=30)) == {}
    assert offers(RULE, replica_set(counted=1)) == {}


def test_a_deployment_whose_rollout_is_stuck_is_reported_once():
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    app = b.workload("Deployment", "app", status={"replicas": 2}, strategy=strategy)
    old, new = (
        b.workload("ReplicaSet", name, owner=app, annotations={"deployment.kubernetes.io/revision": number})
        for name, number in (("old", "1"), ("new", "2"))
    )
    found = findings(RULE, b.node(), app, old, new, b.member(old, "a"), b.member(new, "b", ready=False))
    assert list(found) == ["app"]
    assert "maxSurge keeps 1 extra pod" in found["app"].evidence[0]
