"""Tokens of the real control plane. Only the server's clock is moved, so no token really ends here."""

import json
import uuid
from datetime import timedelta

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Cluster, Notification
from fleet.services.admin import clusters
from fleet.services.core import connections, credentials
from fleet.services.loop import reconcile, renewing
from reconciler.executor import access, tokens
from reconciler.model.policy import Policy
from reconciler.sources import kubeconfig
from reconciler.sources.lifetimes import Account
from tests.lab import proxy as faults
from tests.lab.waiting import eventually

pytestmark = pytest.mark.django_db

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.fixture(autouse=True)
def listener(settings):
    """Notices are only queued here, and never sent."""
    settings.NOTIFY_URLS = ["json://listener.invalid/"]


@pytest.fixture
def wait(monkeypatch):
    """Moves the server's clock on, and has the credentials looked at if that is due."""
    real, passed = timezone.now, []
    monkeypatch.setattr(timezone, "now", lambda: real() + sum(passed, timedelta()))

    def move(span):
        passed.append(span)
        renewing.before_read(Cluster.objects.get())
        return Cluster.objects.get()

    return move


@pytest.fixture
def account(lab):
    account = Account(access.NAMESPACE, f"fleetkeeper-{uuid.uuid4().hex[:8]}")
    with kubeconfig.from_file(lab.kubeconfig) as admin:
        access.grant(admin, access.manifests(account, Policy(), writes=False), "a test")
    return account


@pytest.fixture
def register(lab, proxy):
    def register(account, life):
        with kubeconfig.from_file(lab.kubeconfig) as admin:
            token = tokens.request_token(admin, account, life)
        text = kubeconfig.with_token(proxy.kubeconfig.read_text(), "lab", token)
        return clusters.register_inline(None, "prod", text, policy={"interval_seconds": 86400})

    return register


@pytest.fixture
def cluster(register, account):
    """Read-only, with a week's token that may renew itself."""
    cluster = register(account, 7 * DAY)
    with connections.connect(cluster) as connection:
        eventually(lambda: tokens.may_renew_itself(connection, account))
    return cluster


def token():
    return json.loads(credentials.decrypt(Cluster.objects.get().encrypted_kubeconfig))["users"][0]["user"][
        "token"
    ]


def told():
    return [
        (each.urgency, each.ends) for each in Notification.objects.filter(topic="credentials").order_by("pk")
    ]


def test_a_week_s_token_is_renewed_within_a_day_and_after_a_weekend_of_silence(cluster, wait):
    first = token()
    assert (wait(16 * HOUR).credentials_renew, token()) == (True, first)
    wait(HOUR)
    second = token()
    renewed = wait(3 * DAY)

    assert len({first, second, token()}) == 3
    assert (renewed.credentials_problem, renewed.server, told()) == ("", cluster.server, [])
    entries = AuditEntry.objects.filter(action="cluster.token-renewed")
    assert entries.count() == 2 and token() not in str(entries.values())


def test_a_renewal_does_not_wait_for_a_long_interval(cluster, monkeypatch):
    assert reconcile.reconcile(cluster.pk, only_if_due=True)
    assert not reconcile.reconcile(cluster.pk, only_if_due=True)
    first, later = token(), timezone.now() + 18 * HOUR
    monkeypatch.setattr(timezone, "now", lambda: later)

    assert reconcile.reconcile(cluster.pk, only_if_due=True)

    assert (token() != first, Cluster.objects.get().error) == (True, "")
    assert not reconcile.reconcile(cluster.pk, only_if_due=True)


def test_a_lost_reply_keeps_the_old_token_and_is_announced_only_if_it_lasts(cluster, proxy, wait):
    first = token()
    wait(timedelta())
    proxy.on("POST", "/token", faults.lose_reply(), times=faults.ALWAYS)

    assert "could not be renewed" in wait(DAY).credentials_problem
    assert (token(), told()) == (first, [])
    assert "do not renew themselves" in wait(3 * DAY).credentials_warning

    proxy.clear()
    assert wait(HOUR).credentials_warning == ""
    assert token() != first
    assert [ends for _, ends in told()] == [False, True]


def test_a_limit_that_the_cluster_sets_for_a_while_does_not_shorten_the_token(cluster, wait, monkeypatch):
    first, request = token(), tokens.request_token
    with monkeypatch.context() as limited:
        limited.setattr(
            tokens, "request_token", lambda connection, account, _: request(connection, account, HOUR)
        )
        wait(DAY)
    assert token() == first
    assert wait(HOUR).credentials_life_seconds == 7 * 86400 and token() != first


def test_a_short_token_that_is_denied_its_right_once_is_looked_at_again_in_time(
    register, account, wait, monkeypatch
):
    register(account, tokens.SHORTEST_LIFE)
    with monkeypatch.context() as denied:
        denied.setattr(tokens, "may_renew_itself", lambda *_: False)
        assert wait(timedelta()).credentials_renew is False
    assert wait(timedelta(minutes=1)).credentials_renew is True


def test_credentials_that_someone_replaces_during_a_renewal_are_kept(cluster, lab, wait, monkeypatch):
    other, request = lab.user(), tokens.request_token

    def replace_meanwhile(*arguments):
        new = connections.inline_credentials(other.kubeconfig.read_text())
        clusters.replace_credentials(None, Cluster.objects.get(), new)
        return request(*arguments)

    monkeypatch.setattr(tokens, "request_token", replace_meanwhile)
    assert (wait(DAY).credentials_renew, token()) == (None, other.token)


def test_an_administrator_s_token_is_not_renewed_and_its_end_is_announced_and_shown(
    register, proxy, wait, admin, signed_in, with_token
):
    register(Account("default", proxy.user.name.rpartition(":")[2]), 10 * DAY)
    assert (wait(2 * DAY).credentials_renew, told()) == (False, [])

    for _ in range(2):
        ending = wait(2 * DAY)
    assert len(told()) == 1
    assert "do not renew themselves" in signed_in(admin).get("/clusters/prod/").content.decode()
    shown = with_token(admin).get("/api/v1/clusters/prod/").json()
    assert shown["credentials_end_at"][:19] == ending.credentials_end_at.isoformat()[:19]

    assert "ended at" in wait(5 * DAY).credentials_warning
    [(warning, _), (urgent, _)] = told()
    assert urgent > warning and proxy.user.writes() == []


def test_new_credentials_by_the_api_are_tried_first_and_keep_writes_and_scopes(
    cluster, lab, admin, cluster_admin, with_token
):
    def patch(user, **body):
        return with_token(user).patch("/api/v1/clusters/prod/", body, content_type="application/json")

    before = patch(admin, allow_writes=True, policy={"protect": [{"namespaces": ["nowhere"]}]}).json()
    renewing.before_read(cluster)
    first, new = token(), lab.user()
    text = new.kubeconfig.read_text()

    assert patch(cluster_admin, kubeconfig=text).status_code == 403
    assert patch(admin, token="wrong").status_code == 409
    assert patch(admin, kubeconfig=text, policy={"no_such_field": 1}).status_code == 400
    assert token() == first

    after = patch(admin, kubeconfig=text).json()
    assert (token(), after["allow_writes"], after["policy"]) == (new.token, True, before["policy"])

    Cluster.objects.update(identity="another")
    assert patch(admin, kubeconfig=text).json()["codes"] == ["different-cluster"]
