from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import Cluster, Finding
from fleet.services.approvals import confirming, decisions
from fleet.services.core.errors import Refused
from reconciler.model import kinds
from tests import builders as b
from tests.fleet import staging

USER = b.pod(claims=["scratch"])


def approve(actor, plan):
    return decisions.approve(actor, plan, plan.digest, plan.confirmation)


@pytest.fixture
def plan(stage, operator):
    stage.set_policy(confirm_seconds=600)
    stage.holds(b.stored())
    return stage.propose(operator)


def test_a_finding_must_have_been_seen_for_confirm_seconds(stage, plan, approver):
    stage.has_seen_findings_for(590)
    with pytest.raises(Refused, match="must be seen for 10 minutes"):
        approve(approver, plan)
    stage.has_seen_findings_for(10)
    assert stage.run(approve(approver, plan)).state == "succeeded"


def test_time_in_which_nobody_looked_does_not_count(stage, plan, approver):
    long_ago = timezone.now() - timedelta(hours=2)
    Finding.objects.update(seen_since=long_ago - timedelta(hours=1))
    Cluster.objects.update(last_read_at=long_ago)
    with pytest.raises(Refused, match="No recent read of"):
        approve(approver, plan)


def test_no_policy_lowers_the_wait_for_a_lost_volume(stage):
    stage.set_policy(confirm_seconds=0, interval_seconds=1)
    stage.holds(staging.lost_volume())
    assert "for 1 minute" in confirming.remaining(stage.finding("lost"))
    stage.has_seen_findings_for(60)
    assert "in 2 reads" in confirming.remaining(stage.finding("lost"))
    stage.read()
    assert confirming.remaining(stage.finding("lost")) == ""


def test_a_stuck_pod_does_not_wait(stage):
    stage.set_policy(confirm_seconds=600)
    stage.holds(staging.dead_node())
    assert confirming.remaining(stage.finding("on-dead")) == ""


def test_a_finding_that_has_gone_is_approved_and_ends_stale(stage, plan, approver):
    stage.holds(b.stored(), USER)
    assert approve(approver, plan).state == "approved"
    ended = stage.run(plan)
    assert (ended.state, ended.wrote, stage.executed) == ("stale", False, [])
    assert "now uses this PVC. The finding on" in ended.message


@pytest.mark.parametrize("returns", ["before the approval", "after it", "after it, and is confirmed"])
def test_a_finding_that_comes_back_is_no_way_round_the_wait(stage, plan, approver, returns):
    stage.holds(b.stored(), USER)
    if returns == "before the approval":
        stage.holds(b.stored())
    approve(approver, plan)
    stage.holds(b.stored())
    if returns.endswith("confirmed"):
        stage.has_seen_findings_for(600)
    assert (stage.run(plan).state, stage.executed) == ("stale", [])


def test_a_read_that_withholds_the_remedy_is_no_way_round_the_wait(stage, plan, approver):
    stage.unread = [kinds.POD]
    stage.read()
    approve(approver, plan)
    stage.unread = []
    stage.read()
    assert (stage.run(plan).state, stage.executed) == ("stale", [])


def test_a_use_between_approval_and_start_ends_the_plan_though_it_is_over(stage, plan, approver):
    stage.has_seen_findings_for(600)
    approve(approver, plan)
    stage.holds(b.stored(), USER)
    stage.holds(b.stored())
    assert (stage.run(plan).state, stage.executed) == ("stale", [])


@pytest.fixture
def retained(stage, plan, approver):
    """It has set Retain, and its turn ended before it deleted the claim."""
    stage.has_seen_findings_for(600)
    stage.executor = staging.write_and_wait
    assert stage.run(approve(approver, plan)).wrote
    return plan


def go_unread():
    Cluster.objects.update(last_read_at=timezone.now() - timedelta(minutes=30))


def test_a_use_after_the_retain_ends_the_plan_though_it_is_over(stage, retained):
    stage.holds(b.stored(), USER)
    stage.holds(b.stored())
    assert stage.run(retained).state == "stale"


def test_time_in_which_nobody_looked_ends_a_plan_that_has_only_retained(stage, retained):
    go_unread()
    assert stage.run(retained).state == "stale"


def test_time_in_which_nobody_looked_ends_a_plan_that_has_not_started(stage, plan, approver):
    stage.has_seen_findings_for(600)
    approve(approver, plan)
    go_unread()
    assert (stage.run(plan).state, stage.executed) == ("stale", [])


def test_a_plan_goes_on_once_its_own_deletion_has_resolved_the_finding(stage, retained):
    def delete_the_claim(_plan, progress, _journal):
        progress.steps[1].wrote = True
        return progress

    stage.executor = delete_the_claim
    stage.run(retained)
    stage.holds()
    stage.executor = staging.write_and_wait
    assert stage.run(retained).state == "applying"
