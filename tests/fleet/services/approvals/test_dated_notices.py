"""Silence counts as consent only from those who were told."""

from datetime import timedelta

import pytest

from fleet.models import Notification, Route
from fleet.services.approvals import dated, decisions
from fleet.services.notices import delivery, routes
from tests import builders as b
from tests.fleet.staged_reads import Clock
from tests.lab.receiver import Receiver


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def chat(stage):
    with Receiver() as receiver:
        for name in ("shop", "all"):
            routes.add(None, name, f"{receiver.url}/{name}", routes.Conditions())
        yield receiver


@pytest.fixture
def plan(clock, stage, chat, approver):
    stage.holds(b.stored())
    proposed = stage.propose(approver)
    return dated.schedule(approver, proposed, proposed.digest, clock.now + timedelta(days=3))


@pytest.fixture
def after(clock, stage, plan):
    def wait(seconds):
        # Rows are stamped by the real clock.
        Notification.objects.update(created_at=b.NOW)
        delivery.deliver()
        clock.skip(seconds)
        stage.read()
        plan.refresh_from_db()
        return plan.state

    return wait


def test_a_notice_that_arrives_in_time_delays_nothing(after):
    assert after(3 * b.DAY) == "approved"


def test_it_waits_for_a_destination_that_is_down_and_then_leaves_a_day_to_object(
    chat, plan, after, viewer, signed_in
):
    chat.down = {"/shop"}
    assert after(60) == "scheduled"
    assert "has not reached" in signed_in(viewer).get(f"/plans/{plan.pk}/").text
    assert (after(3 * b.DAY), after(b.DAY)) == ("scheduled", "scheduled")
    assert "has not reached" in plan.message

    chat.down = set()
    assert after(b.DAY - 1) == "scheduled" and "time to object" in plan.message
    assert "unless someone objects" in chat.heard("/shop")
    assert after(1) == "approved"


def test_removing_the_route_does_not_count_as_telling(plan, after, approver):
    Route.objects.all().delete()
    assert after(3 * b.DAY) == "scheduled"

    decisions.cancel(approver, plan)
    delivery.deliver()
    assert not Notification.objects.exists()


def test_a_route_that_is_added_later_is_told_once_and_gets_a_day_to_object(chat, plan, after):
    assert after(3 * b.DAY - 60) == "scheduled"
    routes.add(None, "late", f"{chat.url}/late", routes.Conditions())
    assert after(60) == "scheduled" and "has not reached" in plan.message
    assert after(b.DAY - 1) == "scheduled" and "time to object" in plan.message
    assert after(1) == "approved"
    assert [chat.heard(path).count("unless someone objects") for path in ("/late", "/shop")] == [1, 1]
