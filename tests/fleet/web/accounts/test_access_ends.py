from datetime import timedelta

import pytest
from allauth.socialaccount.models import SocialAccount
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.models import F
from django.test import Client

from fleet import beat, tasks
from fleet.models import AuditEntry, Plan, RefreshToken, Role, StandingApproval, User
from fleet.services.admin.accounts import oidc_rechecks, people, tokens
from fleet.services.approvals import authority, standing
from fleet.services.core import credentials
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.accounts.signing_in import come_in, roles
from tests.fleet.web.pages import text_of
from tests.lab.processes import free_port

pytestmark = [pytest.mark.django_db, pytest.mark.postgres]


def after_hours(hours):
    User.objects.update(vouched_at=F("vouched_at") - timedelta(hours=hours))
    RefreshToken.objects.update(asked_at=F("asked_at") - timedelta(hours=hours))
    tasks.recheck_people()


def signed_in_with_token(browser=None):
    _, kim = come_in(browser)
    script = Client(headers={"Authorization": f"Bearer {tokens.create(kim, kim)[1]}"})
    return kim, lambda path="/api/v1/clusters/": script.get(path)


@pytest.mark.parametrize("gives_refresh_tokens", [True, False])
def test_all_access_ends_within_a_day_of_removal(provider, stage, gives_refresh_tokens):
    provider.refresh_tokens = set() if gives_refresh_tokens else None
    browser = Client()
    kim, call = signed_in_with_token(browser)
    people.grant(None, kim, Role.ADMIN, stage.cluster)
    standing.save(kim, stage.cluster, "orphan-claim")
    provider.refresh_tokens = set()

    after_hours(23)
    stage.holds(staging.orphans(1))
    assert (call().status_code, Plan.objects.get().state) == (200, "approved")
    after_hours(1)
    stage.holds(staging.orphans(2))

    assert (call().status_code, call("/metrics").status_code) == (401, 401)
    assert "sign in again" in call().json()["detail"]
    assert stage.run(Plan.objects.get()).state == "cancelled"
    assert browser.get("/findings/").status_code == 302
    assert AuditEntry.objects.filter(action="user.unconfirmed").count() == gives_refresh_tokens


def test_signing_in_again_brings_it_back(provider, stage, admin, signed_in):
    provider.refresh_tokens = None
    kim, call = signed_in_with_token()
    standing.save(kim, stage.cluster, "orphan-claim")
    after_hours(72)
    stage.holds(b.stored())
    assert "Lapsed This approves nothing until kim signs in" in text_of(signed_in(admin).get("/approvals/"))
    come_in()
    stage.read()
    assert (call().status_code, Plan.objects.get().state) == (200, "approved")


def test_a_lapsed_second_admin_is_no_second_person(provider, stage, admin, cluster_admin):
    provider.refresh_tokens = None
    stage.set_policy(second_person=True)
    given = authority.confirm(come_in()[1], standing.save(admin, stage.cluster, "orphan-claim"))
    after_hours(24)
    assert authority.obstacle(given) and StandingApproval.objects.get().state == "unconfirmed"
    assert authority.confirm(cluster_admin, given).state == "active"


def test_while_the_provider_confirms_them_it_lasts_and_follows_their_groups(provider, cluster):
    kim, call = signed_in_with_token()
    standing.save(kim, cluster, "orphan-claim")
    assert not any(secret in RefreshToken.objects.get().encrypted for secret in provider.refresh_tokens)
    for _ in range(3):
        after_hours(23)
        credentials.rotate()
    assert (call().status_code, StandingApproval.objects.get().state) == (200, "active")
    del provider.claims["groups"]
    after_hours(1)
    assert (roles(kim), StandingApproval.objects.get().state) == ([], "void")


@pytest.mark.parametrize("doubt", ["no groups", "another person", "another audience"])
def test_a_doubtful_answer_neither_renews_nor_takes_a_role(provider, doubt):
    kim, call = signed_in_with_token()
    if doubt == "no groups":
        provider.id_token_on_refresh, provider.claims = False, {"sub": "1001"}
    elif doubt == "another person":
        provider.claims["sub"] = "1002"
    else:
        provider.only_in_token = {"aud": "another"}
    after_hours(24)
    assert (call().status_code, roles(kim)) == (401, ["admin of the fleet"])


def test_an_outage_of_the_provider_loses_nothing(provider, settings):
    _, call = signed_in_with_token()
    settings.OIDC_ISSUER = f"http://127.0.0.1:{free_port()}"
    RefreshToken.objects.update(issuer=settings.OIDC_ISSUER)
    after_hours(25)
    assert call().status_code == 401
    settings.OIDC_ISSUER = provider.issuer
    assert not oidc_rechecks.due().exists(), "It would go to an issuer that did not give it."
    RefreshToken.objects.update(issuer=provider.issuer)
    after_hours(0)
    assert call().status_code == 200


def test_local_accounts_never_lapse_and_zero_hours_turns_it_off(provider, settings, admin, with_token):
    provider.refresh_tokens = None
    _, call = signed_in_with_token()
    after_hours(1000)
    assert with_token(admin).get("/api/v1/clusters/").status_code == 200
    settings.OIDC_LAPSE_HOURS = 0
    assert call().status_code == 200


def test_beat_has_them_asked_about_when_it_is_due(provider, monkeypatch):
    sent = []
    monkeypatch.setattr(beat, "send", lambda task, *_, **__: sent.append(task) or True)
    come_in()
    beat.tick()
    assert "recheck_people" not in sent
    RefreshToken.objects.update(asked_at=F("asked_at") - oidc_rechecks.EVERY)
    beat.tick()
    assert "recheck_people" in sent


def test_the_upgrade_starts_the_clock_of_those_who_came_by_the_provider(admin, viewer):
    SocialAccount.objects.create(user=viewer, provider="sso", uid="1")
    loader = MigrationLoader(connection)
    loader.get_migration_by_prefix("fleet", "0009").operations[-1].code(loader.project_state().apps, None)
    assert list(User.objects.exclude(vouched_at=None)) == [viewer]
