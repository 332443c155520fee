import pytest

from reconciler.model import kinds
from tests import builders as b
from tests.reconciler.planner.verdicts import offers

RULE = "missing-podgroup"
VOLCANO = {"annotations": {"scheduling.k8s.io/group-name": "g"}}
PLUGINS = {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}


@pytest.mark.parametrize(
    ("pod", "groups", "reported"),
    [
        (VOLCANO, [], True),
        (PLUGINS, [], True),
        (PLUGINS, [b.pod_group(name="g")], True),
        (VOLCANO, [b.pod_group(name="g", namespace="other")], True),
        (VOLCANO, [b.pod_group(name="g")], False),
        (PLUGINS, [b.pod_group(name="g", api_version="scheduling.x-k8s.io/v1alpha1")], False),
        (VOLCANO | {"node": "node-1"}, [], False),
        (VOLCANO | {"phase": "Failed"}, [], False),
        (VOLCANO | {"deleted": 1}, [], False),
        (VOLCANO | {"age": 5}, [], False),
        ({}, [], False),
    ],
)
def test_verdicts(pod, groups, reported):
    assert offers(RULE, b.pod(**{"node": None} | pod), groups) == ({"app": []} if reported else {})


def test_an_unread_group_is_not_a_missing_one():
    pods = [b.pod("a", node=None, **VOLCANO), b.pod("b", node=None, **PLUGINS)]
    assert offers(RULE, pods, unread=[kinds.VOLCANO_GROUP]) == {"b": []}


def volcano_job(phase="Pending", **rest):
    return b.manifest("batch.volcano.sh/v1alpha1", "Job", "train", status={"state": {"phase": phase}}, **rest)


JOB = volcano_job()


@pytest.mark.parametrize(
    ("scene", "reported"),
    [
        ([JOB], ["train"]),
        ([volcano_job(None)], ["train"]),
        ([JOB, b.pod_group(volcano_job(uid="earlier"), name="train")], ["train"]),
        ([JOB, b.pod(node=None, owner=JOB, **VOLCANO)], ["app"]),
        ([JOB, b.pod_group(JOB, phase="Pending")], []),
        ([JOB, b.pod_group(name="train")], []),
        ([volcano_job(age=60)], []),
        ([volcano_job("Aborted")], []),
        ([volcano_job("Completed")], []),
        ([volcano_job(deleted=1)], []),
    ],
)
def test_a_pending_volcano_job_needs_a_group_of_its_own(scene, reported):
    assert offers(RULE, scene) == {name: [] for name in reported}
    assert offers(RULE, scene, unread=[kinds.VOLCANO_GROUP]) == {}
