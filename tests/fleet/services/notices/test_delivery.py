import io
import logging

import pytest

from fleet.models import Finding, Notification, Plan
from fleet.services.approvals import snoozes
from fleet.services.notices import delivery, news, outbox
from fleet.services.notices.notice import Notice, Topic
from tests import builders as b
from tests.fleet.staged_reads import Clock, read
from tests.lab.receiver import Receiver

pytestmark = pytest.mark.postgres


@pytest.fixture
def receiver(settings):
    with Receiver() as server:
        settings.NOTIFY_URLS = [f"{server.url}/chat"]
        settings.PUBLIC_URL = "https://fleet.example.com"
        yield server


def plan_row(cluster, **fields):
    names = {"kind": "PersistentVolumeClaim", "namespace": "shop", "name": "scratch", "action": "quarantine"}
    return Plan.objects.create(cluster=cluster, content={}, expires_at=b.NOW, **names | fields)


def test_changes_go_out_later_as_one_message_with_links_and_only_once(cluster, receiver):
    read(cluster, b.stored("scratch"))
    plan = plan_row(cluster, summary="Quarantines scratch.", message="A pod took it up.")
    news.plan_waiting(plan)
    news.plan_failed(plan)
    assert receiver.messages == {}

    delivery.deliver()
    read(cluster, b.stored("scratch", size="20Gi"))
    delivery.deliver()

    [message] = receiver.messages["/chat"]
    assert (
        message["title"]
        == "Fleetkeeper. Plans that failed: 1. Plans waiting for approval: 1. New findings: 1"
    )
    assert message["type"] == "failure"
    assert f"https://fleet.example.com/findings/{Finding.objects.get().pk}/" in message["message"]
    assert f"A pod took it up. https://fleet.example.com/plans/{plan.pk}/" in message["message"]


def test_a_flood_is_summed_up(cluster, receiver):
    read(cluster, [b.stored(f"scratch-{number}") for number in range(40)])
    for _ in range(25):
        news.plan_waiting(plan_row(cluster))
    delivery.deliver()
    [message] = receiver.messages["/chat"]
    link = "https://fleet.example.com/findings/?cluster=prod&namespace=shop"
    assert f"- prod: 40 orphan-claim in shop {link}" in message["message"]
    assert "- and 15 more: https://fleet.example.com/plans/" in message["message"]


def test_a_finding_that_flaps_or_was_dismissed_is_not_news_again(cluster, receiver, monkeypatch):
    clock = Clock(monkeypatch)

    def return_after(seconds):
        read(cluster)
        clock.skip(seconds)
        read(cluster, b.stored("scratch"))
        return Notification.objects.filter(topic=Topic.FINDING).count()

    assert [return_after(0), return_after(60), return_after(7200)] == [1, 1, 2]
    snoozes.dismiss(None, Finding.objects.get(), "Weekly export")
    assert return_after(7200) == 2


def test_a_destination_that_is_down_catches_up_without_repeating_to_the_others(
    cluster, receiver, settings, monkeypatch
):
    # pytest's caplog also hears the loggers that pass nothing on, so it would show more than the log does.
    log = io.StringIO()
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler(log)])
    settings.NOTIFY_URLS = ["not a URL s3cret", f"{receiver.url}/s3cret", f"{receiver.url}/chat"]
    receiver.down.add("/s3cret")
    read(cluster, b.stored("scratch"))
    delivery.deliver()
    assert list(receiver.messages) == ["/chat"]
    logged = log.getvalue()
    assert "destination 2 answered 503" in logged and "s3cret" not in logged
    receiver.down.clear()
    delivery.deliver()
    assert {path: len(messages) for path, messages in receiver.messages.items()} == {"/chat": 1, "/s3cret": 1}


def test_news_that_nobody_takes_is_dropped_after_a_day(cluster, receiver):
    read(cluster, b.stored("scratch"))
    Notification.objects.update(created_at=b.NOW.replace(year=2020))
    delivery.deliver()
    assert (Notification.objects.count(), receiver.messages) == (0, {})


def test_text_from_a_cluster_makes_no_link_mention_or_markup(cluster, receiver):
    hostile = "<!channel> @everyone [pay](https://evil.example) <b>&lt;`*\n- forged\0\u202e" + "x" * 5000
    news.plan_failed(plan_row(cluster, message=hostile.replace("\0", "")))
    outbox.send(Notice(Topic.FINDING, cluster, hostile, "/", owner="@here"))
    delivery.deliver()
    body = receiver.messages["/chat"][0]["message"]
    assert not set(body) & set("<>[]@`*&\0\u202e")
    assert "https://evil" not in body and "\n- forged" not in body and len(body) < 1100


def test_with_no_destination_nothing_is_kept(cluster):
    read(cluster, b.stored("scratch"))
    news.plan_waiting(plan_row(cluster))
    assert not Notification.objects.exists()
