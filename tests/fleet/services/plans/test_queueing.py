from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from fleet import tasks
from fleet.models import Heartbeat, Plan, QuarantinedVolume
from fleet.services.approvals import decisions
from fleet.services.core import health
from fleet.services.loop import batching, waking
from fleet.services.plans import restores
from reconciler.planner import catalog
from tests.fleet import staging
from tests.fleet.staged_reads import Clock

pytestmark = pytest.mark.postgres


@pytest.fixture
def clean_ups(stage, approver, monkeypatch):
    monkeypatch.setattr(waking, "send", lambda *_: True)
    monkeypatch.setattr(batching, "MOST_IN_A_BATCH", 1)
    stage.holds(*staging.orphans(3), *staging.in_use(30), staging.quarantined())
    return [stage.approved(approver, f"scratch-{number}").pk for number in range(3)]


def test_a_restore_starts_ahead_of_the_clean_up_whose_message_comes_first(stage, approver, clean_ups):
    restore = restores.propose_restore(approver, QuarantinedVolume.objects.get())
    decisions.approve(approver, restore, restore.digest)
    tasks.apply_plan(clean_ups[0])
    assert stage.executed == [restore.pk, clean_ups[0]]


def test_a_plan_under_way_goes_on_ahead_of_them_but_only_when_it_is_due(stage, clean_ups):
    first, second, third = clean_ups
    stage.executor = staging.write_and_wait
    tasks.apply_plan(first)
    tasks.apply_plan(second)
    Plan.objects.filter(pk=first).update(wake_at=timezone.now())
    tasks.apply_plan(third)
    assert stage.executed == [first, second, first, third]


def test_one_message_wakes_a_batch_and_a_worker_is_left_for_other_plans(stage, approver, monkeypatch):
    sent = []
    monkeypatch.setattr(waking, "send", lambda _task, pk: sent.append(pk) or True)
    monkeypatch.setattr(batching, "MOST_IN_A_BATCH", 2)
    monkeypatch.setattr(waking, "MOST_WITH_WORKERS", 2)
    stage.holds(*staging.orphans(4), *staging.in_use(30), staging.quarantined())
    plans = [stage.approved(approver, f"scratch-{number}").pk for number in range(4)]
    restore = restores.propose_restore(approver, QuarantinedVolume.objects.get())
    decisions.approve(approver, restore, restore.digest)
    waking.wake_due()
    waking.wake_due()
    assert sent == [plans[0], restore.pk]
    tasks.apply_plan(plans[0])
    assert sorted(stage.executed) == [*plans[:2], restore.pk]
    waking.wake_due()
    assert sent[2:] == [plans[2]]


def test_every_fix_of_a_stuck_pod_is_urgent_and_no_clean_up_is():
    urgent = set(catalog.urgent_actions())
    assert {("stuck-pod", name) for name in ("delete", "force-delete", "detach-claims", "fence")} <= urgent
    assert not {("orphan-claim", "quarantine"), ("orphan-claim", "delete"), ("", "purge")} & urgent


def test_a_plan_that_no_worker_has_taken_says_so_until_it_starts(stage, clean_ups):
    waking.wake_due()
    assert set(Plan.objects.values_list("message", flat=True)) == {""}
    Plan.objects.update(woken_at=F("woken_at") - timedelta(seconds=3))
    waking.wake_due()
    assert set(Plan.objects.values_list("message", flat=True)) == {waking.QUEUED}
    stage.executor = staging.write_and_wait
    assert stage.run(Plan.objects.get(pk=clean_ups[0])).message == ""


@pytest.mark.parametrize("behind", [82, 3600])
def test_a_queue_that_was_only_busy_is_probed_as_soon_as_it_is_free(db, monkeypatch, behind):
    clock, probes = Clock(monkeypatch), []

    def tick():
        health.pulse(lambda queue, now: probes.append((queue, now)) or True)
        clock.skip(1)

    tick()
    clock.skip(behind)
    # The broker loses this probe with everything else, and then the long task ends.
    tick()
    probes.clear()
    tasks.apply_plan(10**9)
    for _ in range(6):
        tick()
    assert [queue for queue, _ in probes].count(health.APPLIES) == 1
    assert Heartbeat.objects.get(name=health.APPLIES).drained_to is None
