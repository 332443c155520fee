import pytest

from reconciler.model import kinds
from reconciler.planner.finding import Impact
from tests import builders as b
from tests.reconciler.planner.verdicts import effects, findings, fix, offers, steps

RULE = "leaked-podgroup"
OLD = b.workload("ReplicaSet", "api-1", replicas=0)
NAME = f"podgroup-{OLD['metadata']['uid']}"
JOINS = {"scheduling.k8s.io/group-name": NAME}
PLUGINS = "scheduling.x-k8s.io/v1alpha1"


def job(*conditions):
    status = {"conditions": [{"type": each, "status": "True"} for each in conditions]}
    return b.manifest("batch/v1", "Job", "once", status=status)


def volcano_job(phase):
    return b.manifest("batch.volcano.sh/v1alpha1", "Job", "train", status={"state": {"phase": phase}})


@pytest.mark.parametrize(
    ("owner", "leaked"),
    [
        (OLD, True),
        (b.stateful_set(replicas=0), True),
        (b.clone_set(replicas=0), True),
        (b.manifest("argoproj.io/v1alpha1", "Rollout", "api", replicas=0), True),
        (job("Complete"), True),
        (job("Failed"), True),
        (volcano_job("Completed"), True),
        (b.pod(phase="Succeeded"), True),
        (b.workload("ReplicaSet", "api-2"), False),
        (b.workload("DaemonSet", "agent", replicas=None), False),
        (
            b.manifest(
                "argoproj.io/v1alpha1", "Rollout", "api", replicas=2, status=job("Completed")["status"]
            ),
            False,
        ),
        (job(), False),
        (job("Suspended"), False),
        (volcano_job("Pending"), False),
        (volcano_job("Aborted"), False),
        (b.pod(node=None), False),
    ],
)
def test_its_owner_must_be_idle(owner, leaked):
    assert offers(RULE, owner, b.pod_group(owner, name="g")) == ({"g": ["delete"]} if leaked else {})


@pytest.mark.parametrize(
    ("pod", "member"),
    [
        (b.pod(annotations=JOINS), True),
        (b.pod(annotations=JOINS, deleted=5), True),
        (b.pod(owner=OLD, node=None), True),
        (b.pod(annotations={"scheduling.volcano.sh/group-name": NAME}), True),
        (b.pod(annotations=JOINS, phase="Failed"), False),
        (b.pod(annotations=JOINS, namespace="other"), False),
        (b.pod(labels={"scheduling.x-k8s.io/pod-group": NAME}), False),
    ],
)
def test_an_unfinished_member_keeps_it(pod, member):
    assert offers(RULE, OLD, b.pod_group(OLD), pod) == ({} if member else {NAME: ["delete"]})


def test_scheduler_plugins_links_by_label():
    group = b.pod_group(OLD, name="g", api_version=PLUGINS)
    assert offers(RULE, OLD, group) == {"g": ["delete"]}
    assert offers(RULE, OLD, group, b.pod(labels={"scheduling.x-k8s.io/pod-group": "g"})) == {}


def test_no_owner_an_absent_one_or_one_busy_among_several_is_no_grounds():
    busy, shared = b.workload("ReplicaSet", "api-2"), b.pod_group(OLD)
    shared["metadata"]["ownerReferences"].append(b.owner_reference(busy))
    assert offers(RULE, b.pod_group(name="by-hand"), b.pod_group(OLD)) == {"by-hand": [], NAME: []}
    assert offers(RULE, OLD, busy, shared) == {}


def test_young_or_with_pods_unread_it_is_left_alone():
    assert offers(RULE, OLD, b.pod_group(OLD, age=60)) == {}
    assert offers(RULE, OLD, b.pod_group(OLD), unread=[kinds.POD]) == {}


def test_a_group_that_is_marked_or_that_a_template_names_is_explained():
    paused = b.workload("Deployment", "api", replicas=0, template={"metadata": {"annotations": JOINS}})
    assert offers(RULE, OLD, b.pod_group(OLD), paused) == {NAME: []}
    assert offers(RULE, OLD, b.pod_group(OLD, labels={"fleetkeeper.io/keep": "true"})) == {NAME: []}


def test_it_counts_what_an_admitted_group_holds_once():
    resources = {"cpu": "1500m", "requests.cpu": "1500m", "limits.cpu": 9, "memory": "8Gi"}
    resources |= dict.fromkeys(("nvidia.com/gpu", "requests.nvidia.com/gpu", "limits.nvidia.com/gpu"), "2")
    finding = findings(RULE, OLD, b.pod_group(OLD, minResources=resources))[NAME]
    assert finding.impact == Impact(queue="default", cpu_millis=1500, memory_bytes=8 * b.GIB, gpus=2)
    assert finding.summary.endswith(
        "The group uses quota in queue default: 1.5 CPU, 8 GiB of memory, 2 GPUs."
    )
    assert findings(RULE, OLD, b.pod_group(OLD, phase="Pending"))[NAME].impact == Impact(queue="default")


def test_the_plan():
    plan = fix(b.pod_group(OLD), RULE, "delete", OLD, b.pod_group(OLD))
    assert (steps(plan), effects(plan)) == ([f"DeletePodGroup! {NAME}"], [f"podgroup-deleted {NAME}"])


@pytest.mark.parametrize(("phase", "cpu"), [("Inqueue", 4000), ("Completed", 0), ("Pending", 0), ("", 0)])
def test_only_an_admitted_group_that_has_not_completed_uses_quota(phase, cpu):
    assert findings(RULE, OLD, b.pod_group(OLD, phase=phase))[NAME].impact.cpu_millis == cpu


@pytest.mark.parametrize(
    ("owner", "clause"),
    [
        (None, "it has no owner"),
        (OLD, "its owner ReplicaSet api-1 is gone"),
        (b.manifest("example.com/v1", "Trainer", "t"), "is of a kind that is not read"),
    ],
)
def test_a_group_that_uses_quota_for_no_known_owner_is_explained(owner, clause):
    [finding] = findings(RULE, b.pod_group(owner, name=NAME)).values()
    assert (clause in finding.summary, finding.remedies, finding.impact.cpu_millis) == (True, (), 4000)
    assert offers(RULE, b.pod_group(owner, name=NAME), b.pod(annotations=JOINS, node=None)) == {}
    assert offers(RULE, b.pod_group(owner, name=NAME, phase="Pending")) == {}


@pytest.mark.parametrize(("phase", "expected"), [("Inqueue", {"g": []}), ("Pending", {})])
def test_an_empty_group_of_an_unknown_operator_is_explained_if_it_holds_quota(phase, expected):
    owner = b.manifest("example.com/v1", "Stream", "rollup", status={"state": "Stopped"})
    assert offers(RULE, owner, b.pod_group(owner, name="g", phase=phase)) == expected


@pytest.mark.parametrize("owners", [[OLD], []])
def test_a_deleted_group_is_reported_until_its_finalizer_lets_it_go(owners):
    group = b.pod_group(OLD, deleted=1, finalizers=["example.com/hold"])
    finding = findings(RULE, owners, group)[NAME]
    assert (finding.remedies, finding.impact.cpu_millis) == ((), 4000)
    assert "example.com/hold" in " ".join(finding.withheld)
