"""Whatever stops reads or protection is announced once, and so is its end."""

import contextlib
from datetime import timedelta

import pytest

from fleet import beat, tasks
from fleet.models import Cluster, Notification, TrackedVolume, Watch
from fleet.services.admin import clusters
from fleet.services.approvals import freezing
from fleet.services.core.leases import Lease
from fleet.services.inventory import guards
from fleet.services.loop import keeping, reconcile
from fleet.services.loop.watching import reactions, watcher
from fleet.services.loop.watching.streams import Batch
from reconciler.model import kinds
from reconciler.model.admission import KEEP, Found
from reconciler.sources.errors import Unreachable
from tests import builders as b
from tests.fleet.staged_reads import Clock, read
from tests.lab.receiver import Receiver

SCOPES = {"protect": [{"namespaces": ["shop"]}]}


@pytest.fixture
def news(settings):
    """Runs the chore, and returns the messages that are new."""
    with Receiver() as receiver:
        settings.NOTIFY_URLS = [receiver.url]

        def run():
            tasks.notify()
            return receiver.messages.pop("/", [])

        yield run


@pytest.fixture
def protected(cluster):
    clusters.update(None, cluster, policy=SCOPES)
    cluster.refresh_from_db()
    read(cluster)
    return cluster


def change(cluster, **fields):
    Cluster.objects.filter(pk=cluster.pk).update(**fields)


def test_beat_starts_the_chore_though_nothing_waits_to_be_sent(db, monkeypatch):
    sent = []
    monkeypatch.setattr(beat, "send", lambda task, *_, **__: sent.append(task) or True)
    beat.tick()
    assert ("notify" in sent, Notification.objects.count()) == (True, 0)


STOPS = {
    "read-only": (lambda c: change(c, allow_writes=False), lambda c: change(c, allow_writes=True)),
    "froze": (lambda c: freezing.freeze(None), lambda c: freezing.unfreeze(None)),
    "webhook": (lambda c: change(c, protection_error="A webhook."), lambda c: change(c, protection_error="")),
    "could not be read": (lambda c: read(c, unread=[kinds.VOLUME]), read),
    "Token expired": (lambda c: [read(c, error=Unreachable("Token expired.")) for _ in range(2)], read),
}


@pytest.mark.parametrize("reason", STOPS)
def test_protection_that_stops_is_told_once_and_so_is_its_return(protected, news, reason):
    stop, mend = STOPS[reason]
    assert news() == []
    stop(protected)
    [began] = news()
    assert "Protection has stopped" in began["message"] and reason in began["message"]
    assert news() == []
    mend(protected)
    [ended] = news()
    assert (ended["title"], ended["type"]) == (began["title"], "success")


def test_a_retain_that_is_undone_is_told_once_and_so_is_its_return(protected, news):
    read(protected, b.stored("data"), b.pod(claims=["data"]))
    TrackedVolume.objects.update(cover="undone")
    [began] = news()
    assert "something else undoes their Retain" in began["message"] and news() == []
    TrackedVolume.objects.update(cover="protected")
    assert [each["type"] for each in news()] == ["success"]


def test_a_cluster_with_no_scope_is_news_only_when_two_reads_fail(cluster, news):
    change(cluster, allow_writes=False)
    read(cluster, error=Unreachable("No route."))
    assert news() == []
    read(cluster, error=Unreachable("No route."))
    [message] = news()
    assert (message["title"], message["type"]) == ("Fleetkeeper: prod: cannot be read", "warning")
    assert "Protection" not in message["message"]


def test_overdue_reads_are_one_incident_that_ends_with_the_last(cluster, other_cluster, news, monkeypatch):
    clock = Clock(monkeypatch)
    for each in (cluster, other_cluster):
        read(each)
    clock.skip(b.DAY)
    [message] = news()
    assert "prod: No read" in message["message"] and "staging: No read" in message["message"]
    read(cluster)
    read(other_cluster, error=Unreachable("No route."))
    assert news() == []
    read(other_cluster)
    assert [each["type"] for each in news()] == ["success"]


def test_removing_a_scope_or_its_cluster_is_told_and_a_new_quarantine_time_is_not(protected, news, admin):
    longer = {"namespaces": ["shop"], "quarantine_seconds": 30 * b.DAY}
    clusters.update(admin, protected, policy={"protect": [longer]})
    assert news() == []
    clusters.update(admin, protected, policy={"protect": [{"namespaces": ["billing"]}]})
    assert "ada removed the scope" in news()[0]["message"]
    clusters.remove(admin, protected)
    assert "ada removed the cluster" in news()[0]["message"]


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        ("shop", {"protect": [{"namespaces": ["*"]}]}, ""),
        ("shop-*", {"protect": [{"namespaces": ["sh*"]}]}, ""),
        ("shop-*", {"protect": [{"namespaces": ["shop-?"]}]}, "removed the scope"),
        ("shop", {"protect": [{"namespaces": ["*"], "storage_classes": ["fast"]}]}, "removed the scope"),
        ("shop", {"protect": [{"namespaces": ["*"], "selector": "tier=db"}]}, "removed the scope"),
        ("shop-*", {"excluded_namespaces": ["shop-eu"]}, "excluded shop-eu"),
        ("shop-*", {"excluded_namespaces": ["*-eu"]}, "excluded"),
        ("shop-*", {"excluded_namespaces": ["kube-*", "blog"]}, ""),
    ],
)
def test_a_change_of_policy_is_told_only_if_it_protects_less(cluster, news, before, after, told):
    scopes = {"protect": [{"namespaces": [before]}]}
    clusters.update(None, cluster, policy=scopes)
    clusters.update(None, cluster, policy=scopes | after)
    assert [told in each["message"] for each in news()] == [True] * bool(told)


def test_a_fault_in_protection_itself_is_told(protected, news, monkeypatch):
    monkeypatch.setattr(keeping, "after_read", lambda *_: 1 / 0)
    reconcile._follow_up(protected, b.snapshot())
    [message] = news()
    assert "Protection has stopped" in message["message"] and "ZeroDivisionError" in message["message"]


def test_a_watch_that_keeps_failing_is_told_once_and_so_is_its_return(cluster, news, monkeypatch):
    clock = Clock(monkeypatch)
    clusters.update(None, cluster, policy=SCOPES)
    Watch.objects.update_or_create(cluster=cluster, defaults={"lease_token": "ours"})

    def after_three_minutes(**state):
        reactions.react(Lease(Watch, cluster.pk, "ours", watcher.LEASE), cluster.identity, Batch(**state))
        clock.skip(180)
        read(cluster)
        return news()

    assert after_three_minutes(error="Forbidden.") == []
    [began] = after_three_minutes(error="Forbidden.")
    assert "The watch keeps failing" in began["message"] and after_three_minutes(error="Forbidden.") == []
    assert [each["type"] for each in after_three_minutes(working_since=b.NOW)] == ["success"]


def test_an_admission_policy_that_is_removed_is_told_once_and_so_is_its_return(protected, news, monkeypatch):
    whole, unbound = Found("v1", {"a": 1}, {"b": 2}), Found("v1", {"a": 1})
    monkeypatch.setattr(guards.connections, "reaching", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(guards, "CHECK_EVERY", timedelta(days=-1))

    def after_finding(found):
        monkeypatch.setattr(guards, "find_guards", lambda _: {KEEP.name: found})
        guards.check_if_due(Cluster.objects.get())
        return news()

    unread = Found(error="No reply.")
    assert [after_finding(each) for each in (Found("v1"), whole, unread)] == [[], [], []]
    [began] = after_finding(unbound)
    assert "fleetkeeper-keep-pvs was removed" in began["message"] and after_finding(unread) == []
    assert [each["type"] for each in after_finding(whole)] == ["success"]
