from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Finding, ObjectLock, Plan
from fleet.services.approvals import decisions, snoozes
from fleet.services.core.errors import Refused
from fleet.services.plans import drafts
from reconciler.executor.progress import StepProgress
from tests import builders as b
from tests.fleet import staging
from tests.fleet.at_once import at_once
from tests.fleet.web.pages import text_of

pytestmark = pytest.mark.postgres


def dismiss(actor, finding):
    snoozes.dismiss(actor, finding, "Needed in March")


def snooze(actor, finding):
    snoozes.snooze(actor, finding, timezone.now() + timedelta(days=1), "Needed in March")


@pytest.fixture(autouse=True)
def orphans(stage):
    stage.holds(b.stored(), b.stored("other"))


@pytest.mark.parametrize("quiet", [dismiss, snooze])
def test_waiting_plans_are_withdrawn_and_stay_so(stage, operator, approver, signed_in, quiet):
    proposed, approved = stage.propose(operator), stage.approved(approver)
    other = stage.propose(operator, "other")
    quiet(operator, stage.finding())
    snoozes.reopen(operator, stage.finding())

    states = dict(Plan.objects.values_list("pk", "state"))
    assert states == {proposed.pk: "cancelled", approved.pk: "cancelled", other.pk: "proposed"}
    with pytest.raises(Refused, match="is cancelled"):
        decisions.approve(approver, proposed, proposed.digest, proposed.confirmation)
    stage.run(approved)
    assert not stage.executed and not ObjectLock.objects.exists()
    assert 'by otto: "Needed in March"' in text_of(signed_in(approver).get(f"/plans/{proposed.pk}/"))
    assert AuditEntry.objects.filter(action="plan.cancelled", actor="otto").count() == 2


def test_a_plan_that_has_only_retained_is_stopped_between_its_steps(stage, operator, approver):
    def dismissed_within_the_turn(plan, progress, journal):
        staging.write_and_wait(plan, progress, journal)
        dismiss(operator, stage.finding())
        return staging.write_and_wait(plan, progress, journal)

    stage.executor = dismissed_within_the_turn
    plan = stage.run(stage.approved(approver))
    assert (plan.state, plan.wrote) == ("cancelled", True)
    assert "dismissed by otto" in plan.message


def test_a_plan_that_has_deleted_goes_on(stage, operator, approver):
    def write_all_and_wait(plan, progress, journal):
        progress.steps = [StepProgress(state="running", wrote=True) for _ in plan.steps]
        return staging.write_and_wait(plan, progress, journal)

    stage.executor = write_all_and_wait
    plan = stage.run(stage.approved(approver))
    dismiss(operator, stage.finding())
    assert (stage.run(plan).state, Plan.objects.get().stop_reason) == ("applying", "")


def test_a_quiet_finding_gets_no_plan_until_its_snooze_ends(stage, operator):
    snooze(operator, stage.finding())
    with pytest.raises(Refused, match='is snoozed: "Needed in March"'):
        stage.propose(operator)
    assert stage.live_reads == 0
    Finding.objects.update(snoozed_until=timezone.now())
    assert stage.propose(operator).state == "proposed"


def test_a_dismissal_during_the_live_read_refuses_the_proposal(stage, operator, monkeypatch):
    store = drafts.store
    monkeypatch.setattr(drafts, "store", lambda p, **kw: dismiss(operator, stage.finding()) or store(p, **kw))
    with pytest.raises(Refused, match="is dismissed"):
        stage.propose(operator)
    assert not Plan.objects.exists()


def test_plans_that_an_earlier_release_left_behind_a_dismissal_go_no_further(stage, approver):
    stage.executor = staging.write_and_wait
    proposed, approved = stage.propose(approver), stage.approved(approver)
    retaining = stage.run(stage.approved(approver, "other"))
    Finding.objects.update(dismissed=True, quiet_reason="Ours")
    with pytest.raises(Refused, match="is dismissed"):
        decisions.approve(approver, proposed, proposed.digest)
    assert [stage.run(plan).state for plan in (approved, retaining)] == ["cancelled", "cancelled"]


@pytest.mark.django_db(transaction=True)
def test_no_plan_outlives_a_dismissal_that_races_it(stage, operator, approver):
    for _ in range(5):
        finding, plan = stage.finding(), stage.propose(operator)
        at_once(
            [
                lambda plan=plan: decisions.approve(approver, plan, plan.digest),
                lambda: stage.propose(operator),
                lambda finding=finding: dismiss(operator, finding),
            ]
        )
        assert not Plan.objects.unfinished().exists()
        snoozes.reopen(operator, finding)
