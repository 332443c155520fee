import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fleet.models import Finding, Notification, Plan
from fleet.services.operations import notifications
from fleet.services.reads import findings
from tests import builders as b
from tests.fleet.staged_reads import Clock, read

pytestmark = pytest.mark.postgres


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path not in self.server.down:
            self.server.messages.setdefault(self.path, []).append(message)
        self.send_response(503 if self.path in self.server.down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.messages, server.down = {}, set()
        server.url = f"json://127.0.0.1:{server.server_port}"
        settings.NOTIFY_URLS = [f"{server.url}/chat"]
        settings.PUBLIC_URL = "https://fleet.example.com"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def plan_row(cluster, **fields):
    names = {"kind": "PersistentVolumeClaim", "namespace": "shop", "name": "scratch", "action": "quarantine"}
    return Plan.objects.create(cluster=cluster, content={}, expires_at=b.NOW, **names | fields)


def test_changes_go_out_later_as_one_message_with_links_and_only_once(cluster, receiver):
    read(cluster, b.stored("scratch"))
    plan = plan_row(cluster, summary="Quarantines scratch.", message="A pod took it up.")
    notifications.plan_waiting(plan)
    notifications.plan_failed(plan)
    assert receiver.messages == {}

    notifications.deliver()
    read(cluster, b.stored("scratch", size="20Gi"))
    notifications.deliver()

    [message] = receiver.messages["/chat"]
    assert (
        message["title"]
        == "Fleetkeeper. Plans that failed: 1. Plans that wait for approval: 1. New findings: 1"
    )
    assert message["type"] == "failure"
    assert f"https://fleet.example.com/findings/{Finding.objects.get().pk}/" in message["message"]
    assert f"A pod took it up. https://fleet.example.com/plans/{plan.pk}/" in message["message"]


def test_a_flood_is_summed_up(cluster, receiver):
    read(cluster, [b.stored(f"scratch-{number}") for number in range(40)])
    for _ in range(25):
        notifications.plan_waiting(plan_row(cluster))
    notifications.deliver()
    [message] = receiver.messages["/chat"]
    assert "- prod: 40 orphan-claim https://fleet.example.com/findings/?cluster=prod" in message["message"]
    assert "- and 15 more: https://fleet.example.com/plans/" in message["message"]


def test_a_finding_that_flaps_or_was_dismissed_is_not_news_again(cluster, receiver, monkeypatch):
    clock = Clock(monkeypatch)

    def return_after(seconds):
        read(cluster)
        clock.skip(seconds)
        read(cluster, b.stored("scratch"))
        return Notification.objects.count()

    assert [return_after(0), return_after(60), return_after(7200)] == [1, 1, 2]
    findings.dismiss(None, Finding.objects.get(), "Weekly export")
    assert return_after(7200) == 2


def test_a_destination_that_is_down_catches_up_without_repeating_to_the_others(
    cluster, receiver, settings, caplog
):
    settings.NOTIFY_URLS = ["not a URL s3cret", f"{receiver.url}/s3cret", f"{receiver.url}/chat"]
    receiver.down.add("/s3cret")
    read(cluster, b.stored("scratch"))
    notifications.deliver()
    assert list(receiver.messages) == ["/chat"]
    assert "destination 2" in caplog.text and "s3cret" not in caplog.text
    receiver.down.clear()
    notifications.deliver()
    assert {path: len(messages) for path, messages in receiver.messages.items()} == {"/chat": 1, "/s3cret": 1}


def test_news_that_nobody_takes_is_dropped_after_a_day(cluster, receiver):
    read(cluster, b.stored("scratch"))
    Notification.objects.update(created_at=b.NOW.replace(year=2020))
    notifications.deliver()
    assert (Notification.objects.count(), receiver.messages) == (0, {})


def test_text_from_a_cluster_makes_no_link_mention_or_markup(cluster, receiver):
    hostile = "<!channel> @everyone [pay](https://evil.example) <b>&lt;`*\n- forged\0\u202e" + "x" * 5000
    notifications.plan_failed(plan_row(cluster, message=hostile.replace("\0", "")))
    notifications.enqueue(Notification.Topic.FINDING, hostile, "/")
    notifications.deliver()
    body = receiver.messages["/chat"][0]["message"]
    assert not set(body) & set("<>[]@`*&\0\u202e")
    assert "https://evil" not in body and "\n- forged" not in body and len(body) < 1100


def test_with_no_destination_nothing_is_kept(cluster):
    read(cluster, b.stored("scratch"))
    notifications.plan_waiting(plan_row(cluster))
    assert not Notification.objects.exists()
