"""A standing approval of `rollout-risk`."""

import pytest

from fleet.models import Cooldown, Plan
from fleet.services.approvals import standing
from reconciler.steps import DropVolume, SetHold
from tests import builders as b
from tests.fleet import staging


def deployed(revision, *, paused_by="argocd-controller", running="r1", **fields):
    status = {"updateRevision": f"web-{revision}"}
    web = b.clone_set(status=status, updateStrategy={"paused": bool(paused_by)}, **fields)
    owned = {"f:spec": {"f:updateStrategy": {"f:paused": {}}}}
    web["metadata"]["managedFields"] = [{"manager": paused_by, "operation": "Apply", "fieldsV1": owned}]
    return [web, b.member(web, "a", labels={"controller-revision-hash": f"web-{running}"})]


@pytest.fixture(autouse=True)
def approval(stage, admin):
    standing.save(admin, stage.cluster, "rollout-risk")


def test_each_deploy_is_approved_at_once_and_leaves_the_pause_and_the_data(stage):
    for number, (running, revision) in enumerate([("r1", "r2"), ("r2", "r1"), ("r1", "r2")], 1):
        stage.holds(deployed(revision, running=running))
        plan = stage.run(Plan.objects.get(state="approved"))
        assert (plan.action, Plan.objects.count()) == ("keep-claims", number)
        assert not any(isinstance(step, SetHold | DropVolume) for step in plan.detail.steps)
        stage.holds(deployed(revision, running=revision))


def test_a_rollout_that_failed_waits_and_the_deploy_that_mends_it_does_not(stage):
    stage.executor = staging.fail
    stage.holds(deployed("r2"))
    stage.run(Plan.objects.get())
    Cooldown.objects.all().delete()
    stage.read()
    assert Plan.objects.count() == 1

    stage.holds(deployed("r3"))
    assert Plan.objects.get(state="approved").detail.revisions == {"web-r3"}


@pytest.mark.parametrize("paused_by", ["kubectl-patch", ""], ids=["paused by hand", "not paused"])
def test_it_covers_no_other_set(stage, paused_by):
    stage.holds(deployed("r2", paused_by=paused_by))
    assert stage.finding("web").remedy_names == "keep-claims"
    assert not Plan.objects.exists()
