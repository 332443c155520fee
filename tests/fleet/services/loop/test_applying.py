import contextlib
from datetime import timedelta

import pytest
from django.db import IntegrityError, connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from fleet.models import AuditEntry, Breaker, Cluster, Grant, Heartbeat, ObjectLock, Plan
from fleet.services.admin import clusters
from fleet.services.approvals import decisions, freezing
from fleet.services.core import audit, connections
from fleet.services.core.errors import Refused
from fleet.services.core.leases import LeaseLost, Terms
from fleet.services.loop import applying, journal, waking
from fleet.services.loop.journal import Journal
from fleet.services.plans import tidying
from fleet.services.reports import reclaimed
from reconciler.executor.progress import Entry, Progress, StepProgress
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet import staging
from tests.lab.waiting import eventually

pytestmark = pytest.mark.postgres


class Killed(BaseException):
    pass


def killed(*_, **__):
    raise Killed


def run_out_leases():
    Plan.objects.exclude(lease_until=None).update(lease_until=timezone.now() - timedelta(seconds=1))


@pytest.fixture
def plan(stage, approver):
    stage.holds(b.left_by_a_run())
    return stage.approved(approver)


@pytest.fixture
def running(stage, plan):
    stage.executor = staging.write_and_wait
    plan = stage.run(plan)
    assert plan.state == "applying"
    return plan


@pytest.fixture
def sent(monkeypatch):
    messages = []
    monkeypatch.setattr(waking, "send", lambda _task, plan_id: messages.append(plan_id) or True)
    return messages


def test_an_ended_plan_frees_its_objects_asks_for_a_read_and_never_runs_again(stage, plan):
    assert stage.run(plan).state == "succeeded"
    stage.run(plan)
    assert stage.executed == [plan.pk]
    assert not ObjectLock.objects.exists()
    assert Cluster.objects.filter(next_read_at__lte=timezone.now(), read_requested=False).exists()


def test_a_message_for_a_plan_that_nobody_approved_does_nothing(stage, operator):
    stage.holds(b.stored())
    assert (stage.run(stage.propose(operator)).state, stage.executed) == ("proposed", [])
    applying.run(10**9)


def test_waiting_holds_no_worker_and_beat_wakes_it_when_due(running, sent):
    assert (running.lease_token, running.lease_until) == ("", None)
    waking.wake_due()
    assert sent == []
    Plan.objects.update(wake_at=timezone.now())
    waking.wake_due()
    waking.wake_due()
    assert sent == [running.pk]


def test_a_broker_that_is_down_or_drops_a_message_loses_nothing(plan, sent, monkeypatch):
    with monkeypatch.context() as down:
        down.setattr(waking, "send", lambda *_: False)
        waking.wake_due()
    waking.wake_due()
    assert sent == [plan.pk]
    Heartbeat.objects.create(name="applies", drained_to=timezone.now())
    waking.wake_due()
    assert sent == [plan.pk, plan.pk]


def test_beat_picks_up_what_a_killed_worker_left_once_its_lease_has_run_out(stage, running, sent):
    stage.executor = killed
    with pytest.raises(Killed):
        stage.run(running)
    stage.executor = staging.succeed
    waking.wake_due()
    assert (sent, stage.run(running).state) == ([], "applying")

    run_out_leases()
    waking.wake_due()
    assert (sent, stage.run(running).state) == ([running.pk], "succeeded")


def test_a_worker_that_lost_its_lease_can_record_nothing(plan):
    [slow] = Journal.claim(plan.pk)
    assert Journal.claim(plan.pk) == []
    run_out_leases()
    assert Journal.claim(plan.pk)
    with pytest.raises(LeaseLost):
        slow.save(Progress(message="late"), Entry("writing", "Late", plan.ref))
    assert not AuditEntry.objects.filter(action="plan.writing").exists()


def test_progress_is_not_stored_without_its_audit_entry(plan, monkeypatch):
    monkeypatch.setattr(audit, "record_many", killed)
    with pytest.raises(Killed):
        Journal.claim(plan.pk)[0].save(Progress(message="writing"), Entry("writing", "About to", plan.ref))
    assert Plan.objects.get().progress == Progress()


def test_a_save_writes_only_the_steps_that_changed(plan):
    progress = Progress(steps=[StepProgress(state="done", note=f"Step {n}.") for n in range(300)])
    [first] = Journal.claim(plan.pk)
    first.save(progress)
    first.hand_back(0)
    [second] = Journal.claim(plan.pk)
    second.save(progress)
    progress.steps[7] = StepProgress(state="put-back", note="With a \0 from the cluster.")
    progress.steps[8] = StepProgress()
    with CaptureQueriesContext(connection) as queries:
        second.save(progress)
    assert sum(len(query["sql"]) for query in queries) < 1000
    assert Plan.objects.get().progress == progress


def test_a_write_that_was_never_sent_leaves_the_plan_as_one_that_has_not_written(plan):
    [held] = Journal.claim(plan.pk)
    for action, wrote in (("writing", True), ("unsent", False)):
        held.save(Progress(steps=[StepProgress(wrote=wrote)]), Entry(action, "DELETE", plan.ref))
        assert Plan.objects.get().wrote == wrote


def test_a_save_of_one_step_looks_at_no_other(plan):
    progress = Progress(steps=[StepProgress() for _ in range(3)])
    [held] = Journal.claim(plan.pk)
    held.save(progress)
    progress.steps[:2] = [object(), StepProgress(state="done", wrote=True)]
    held.save(progress, steps={1})
    stored = Plan.objects.get()
    assert ([step.state for step in stored.progress.steps], stored.wrote) == (
        ["pending", "done", "pending"],
        True,
    )


@pytest.mark.django_db(transaction=True)
def test_the_lease_is_renewed_through_a_long_read(stage, plan, monkeypatch):
    def long_read(*arguments):
        first = Plan.objects.get().lease_until
        eventually(lambda: Plan.objects.get().lease_until > first, timeout=30)
        return staging.succeed(*arguments)

    monkeypatch.setattr(journal, "LEASE", Terms(seconds=15, renew_seconds=0.05))
    stage.executor = long_read
    assert stage.run(plan).state == "succeeded"


def test_after_several_broken_turns_the_executor_is_asked_to_stop_safely(stage, running):
    def broken_until_it_stops(plan, progress, journal):
        assert progress.ending
        return staging.write_and_wait(plan, progress, journal)

    stage.executor = broken_until_it_stops
    assert [stage.run(running).state for _ in range(5)] == [*["applying"] * 4, "failed"]


@pytest.mark.parametrize("executor", [lambda *_: 1 / 0, killed])
def test_a_plan_that_breaks_every_worker_still_ends_and_says_what_it_left(stage, running, executor):
    stage.executor = executor
    for _ in range(2 * applying.MOST_BROKEN_TURNS + 1):
        with contextlib.suppress(Killed):
            stage.run(running)
        run_out_leases()
    ended = Plan.objects.get()
    assert (ended.state, [ref.name for ref in tidying.candidates(ended)]) == ("failed", ["pv-scratch"])
    assert ended.progress.left == ["1 step wrote to the cluster, and nothing could be rolled back."]


def test_a_plan_that_cannot_be_decoded_still_ends(stage, plan):
    Plan.objects.update(content={"steps": "from another release"})
    assert [stage.run(plan).state for _ in range(9)][-1] == "failed"


def test_a_cluster_that_does_not_answer_is_waited_for_but_not_for_ever(stage, running, monkeypatch):
    def unreachable(_cluster):
        raise Unreachable("No route.")

    monkeypatch.setattr(connections, "connect", unreachable)
    assert {stage.run(running).message for _ in range(12)} == {"Waits for prod to answer: No route."}
    Plan.objects.update(unreachable_since=timezone.now() - timedelta(hours=1))
    assert stage.run(running).state == "failed"


def test_credentials_that_now_lead_elsewhere_end_a_plan_without_another_step(stage, running, monkeypatch):
    monkeypatch.setattr(connections.live, "cluster_identity", lambda _connection: "elsewhere")
    ended = stage.run(running)
    assert (ended.state, stage.executed) == ("failed", [running.pk])
    assert "different cluster" in ended.message


def test_an_approval_expires_while_no_worker_takes_it(stage, plan, operator, sent):
    stage.propose(operator)
    Plan.objects.update(expires_at=timezone.now())
    waking.wake_due()
    assert (list(Plan.objects.values_list("state", flat=True)), sent) == (["expired", "expired"], [])
    assert not ObjectLock.objects.exists()


def test_an_expired_approval_does_not_start_though_beat_is_down(stage, plan):
    Plan.objects.update(expires_at=timezone.now())
    assert (stage.run(plan).state, stage.executed) == ("expired", [])


GATE_CLOSES = {
    "approval has expired": lambda: Plan.objects.update(expires_at=timezone.now()),
    "breaker of prod has tripped": lambda: Breaker.objects.update(tripped_at=timezone.now()),
    "lost the role": lambda: Grant.objects.all().delete(),
}


@pytest.mark.parametrize("reason", GATE_CLOSES)
def test_a_plan_that_has_only_retained_is_still_bound_by_the_gate(stage, running, sent, reason):
    GATE_CLOSES[reason]()
    waking.wake_due()
    ended = stage.run(running)
    assert (ended.state, reason in ended.message) == ("cancelled", True)


def test_it_does_not_expire_while_it_goes_on_retaining(stage, plan):
    def retain_one_more(plan, progress, journal):
        staging.write_and_wait(plan, progress, journal).steps[0].finished_at = timezone.now()
        return progress

    stage.executor = retain_one_more
    stage.run(plan)
    Plan.objects.update(expires_at=timezone.now())
    assert stage.run(plan).state == "applying"


def test_a_plan_that_has_done_more_than_retain_is_past_the_gate(stage, running, sent):
    def delete_the_claim(_plan, progress, _journal):
        progress.steps[1].wrote = True
        return progress

    stage.executor = delete_the_claim
    stage.run(running)
    for close in GATE_CLOSES.values():
        close()
    waking.wake_due()
    stage.executor = staging.write_and_wait
    assert stage.run(running).state == "applying"


def test_an_approval_does_not_outlast_the_approvers_role(stage, plan):
    Grant.objects.all().delete()
    assert (stage.run(plan).state, stage.executed) == ("cancelled", [])


def test_cancelling_ends_an_unstarted_plan_at_once(stage, plan, approver):
    assert decisions.cancel(approver, plan).state == "cancelled"
    assert (stage.run(plan).state, stage.executed) == ("cancelled", [])
    with pytest.raises(Refused, match="already ended"):
        decisions.cancel(approver, plan)


def test_cancelling_a_running_plan_wakes_it_to_stop(stage, running, approver, sent):
    assert decisions.cancel(approver, running).state == "applying"
    waking.wake_due()
    ended = stage.run(running)
    assert (sent, ended.state, ended.message) == ([running.pk], "cancelled", "Cancelled by april.")


def test_even_a_short_freeze_stops_a_running_plan(stage, running, admin):
    freezing.freeze(admin, "Incident")
    freezing.unfreeze(admin)
    ended = stage.run(running)
    assert (ended.state, ended.message) == ("cancelled", "ada froze the fleet: Incident")


def test_turning_writes_off_stops_running_and_unstarted_plans(stage, running, approver):
    unstarted = stage.approved(approver)
    clusters.update(None, stage.cluster, allow_writes=False)
    assert [stage.run(plan).state for plan in (running, unstarted)] == ["cancelled", "cancelled"]
    assert unstarted.pk not in stage.executed


def test_a_second_plan_on_an_object_waits_for_the_first(stage, running, approver):
    second = stage.run(stage.approved(approver, remedy="delete"))
    assert second.state == "approved"
    assert second.message.startswith(f"Waits for plan {running.pk}, which is acting on")
    stage.executor = staging.succeed
    stage.run(running)
    assert stage.run(second).state == "succeeded"


def test_it_also_waits_when_the_cluster_is_registered_twice(stage, running, approver):
    stage.cluster = Cluster.objects.create(name="twin", allow_writes=True, policy_overrides=staging.NO_WAITS)
    stage.read()
    second = stage.run(stage.approved(approver))
    assert (second.cluster.name, second.state) == ("twin", "approved")
    with pytest.raises(IntegrityError):
        second.locks.update(held=True)


def test_a_failure_stops_the_plans_that_waited_behind_it(stage, running, approver):
    stage.holds(b.stored(), b.stored("unrelated"))
    behind, unrelated = stage.approved(approver), stage.approved(approver, "unrelated")
    stage.executor = staging.fail
    stage.run(running)
    assert [Plan.objects.get(pk=plan.pk).state for plan in (behind, unrelated)] == ["cancelled", "approved"]


def test_only_what_succeeded_counts_as_reclaimed(stage, approver):
    stage.holds(staging.deletable(3))
    stage.set_policy(storage_prices={"fast": 0.25})
    stage.run(stage.approved(approver, "scratch-0"))
    stage.run(stage.approved(approver, "scratch-1", "delete"))
    stage.executor = staging.fail
    stage.run(stage.approved(approver, "scratch-2", "delete"))
    totals = reclaimed.totals(approver, [Plan.objects.first().cluster], timezone.now() - timedelta(days=1))
    assert (totals.plans, totals.freed.bytes, totals.freed.monthly_cost) == (2, 10 * b.GIB, 2.5)


def test_a_pv_whose_pvc_came_through_does_not_count_as_freed(stage, approver):
    def find_the_claim_alive(plan, progress, journal):
        last = staging.succeed(plan, progress, journal).steps[-1]
        last.state, last.wrote = "done", False
        return progress

    stage.holds(b.left_by_a_run())
    stage.executor = find_the_claim_alive
    ended = stage.run(stage.approved(approver, remedy="delete"))
    assert (ended.state, ended.freed_bytes) == ("succeeded", 0)
