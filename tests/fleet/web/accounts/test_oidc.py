import pytest
from django.contrib.auth import get_user
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from fleet import oidc_settings
from fleet.models import AuditEntry, Role, User
from fleet.services.admin.accounts import people, sign_in, tokens
from fleet.services.core.errors import Refused
from tests.fleet.web.accounts.provider import CLIENT_SECRET
from tests.fleet.web.accounts.signing_in import START, callback_url, come_in, roles

pytestmark = pytest.mark.django_db


@pytest.mark.postgres
def test_groups_become_roles_and_follow_the_provider(provider, cluster, other_cluster):
    provider.claims["groups"] = ["shop", "unmapped"]
    reply, kim = come_in(query="?next=/tokens/")
    assert (reply["Location"], kim.username) == ("/tokens/", "kim")
    assert roles(kim) == ["approver of prod/shop", "viewer of prod"]
    assert AuditEntry.objects.first().summary == "kim signed in by OIDC"

    people.grant(None, kim, Role.VIEWER, other_cluster)
    provider.claims |= {"groups": "sre", "preferred_username": "renamed"}
    assert come_in()[1] == kim
    assert roles(kim) == ["admin of the fleet", "viewer of staging"]


def test_leaving_every_group_shuts_the_person_and_their_tokens_out(provider):
    _, kim = come_in()
    _, secret = tokens.create(kim, kim)
    provider.claims["groups"] = []
    reply, user = come_in()
    assert (reply.status_code, user.is_authenticated) == (403, False)
    assert roles(tokens.authenticate(secret).user) == []


@pytest.mark.parametrize("groups", [[], ["unmapped"], ["SRE"], ["later"], None, {"sre": True}, [["sre"]]])
def test_there_is_no_open_sign_up(provider, groups):
    provider.claims["groups"] = groups
    reply, _ = come_in()
    assert reply.status_code == 403
    assert "None of your groups" in reply.text
    assert not User.objects.exists()


@pytest.mark.parametrize("name", ["ada", "ADA", "fleetkeeper"])
def test_a_claimed_name_or_address_takes_over_no_account(provider, admin, cluster, name):
    User.objects.update(email="ada@example.com")
    provider.claims |= {"preferred_username": name, "email": "ada@example.com", "email_verified": True}
    provider.claims["groups"] = ["shop"]
    _, user = come_in()
    assert user.username.startswith(f"{name}-")
    assert "admin of the fleet" not in roles(user)


def test_asking_to_connect_links_nothing_to_the_open_session(provider, admin, signed_in):
    _, user = come_in(signed_in(admin), "?process=connect")
    assert user.username == "kim"
    assert not sign_in.uses_oidc(admin)


@pytest.mark.parametrize(
    ("claim", "token"),
    [
        ("groups", {"groups": ["sre"]}),
        ("realm_access.roles", {"realm_access": {"roles": ["sre"]}}),
        ("https://example.com/groups", {"https://example.com/groups": ["sre"]}),
    ],
)
def test_groups_are_found_where_providers_put_them(provider, settings, claim, token):
    settings.OIDC_GROUPS_CLAIM, provider.only_in_token = claim, token
    del provider.claims["groups"]
    assert roles(come_in()[1]) == ["admin of the fleet"]


@pytest.mark.parametrize("fault", [{"aud": "another"}, {"iss": "another"}, {"exp": 1}, {"sub": "another"}])
def test_a_token_for_something_else_is_refused(provider, fault):
    provider.only_in_token = fault
    reply, _ = come_in()
    assert reply.status_code in (400, 403)
    assert not User.objects.exists()


def test_a_callback_works_only_in_the_browser_that_began_it(provider):
    stranger = Client()
    assert stranger.get(callback_url(Client())).status_code == 400
    assert not get_user(stranger).is_authenticated


def test_next_never_leaves_the_site(provider):
    assert come_in(query="?next=https://elsewhere.example/")[0]["Location"] == "/"


def test_a_deactivated_person_stays_out(provider, admin):
    people.deactivate(admin, come_in()[1])
    reply, user = come_in()
    assert "deactivated" in reply.text
    assert not user.is_authenticated


def test_no_link_or_password_gets_round_the_provider(provider):
    _, kim = come_in()
    for attempt in (
        lambda: sign_in.new_link(None, kim),
        lambda: sign_in.set_password(kim, "a long pass phrase"),
    ):
        with pytest.raises(Refused, match="bypass"):
            attempt()


def test_a_provider_that_is_down_gives_a_page_and_a_log_line(provider, client, caplog):
    url = callback_url(client)
    provider.__exit__()
    for reply in (client.get(url), client.get(START)):
        assert reply.status_code == 400
        assert "log has the cause" in reply.text
    assert "ConnectionError" in caplog.text
    assert CLIENT_SECRET not in caplog.text


def test_the_sign_in_page_offers_it_only_when_it_is_set_up(client, request):
    assert START not in client.get("/accounts/login/").text
    assert client.get(START).status_code == 404
    request.getfixturevalue("provider")
    assert START in client.get("/accounts/login/").text


@pytest.mark.parametrize(
    "text", ["sre=admin", "[]", '{"a": "root"}', '{"a": "admin:"}', '{"a": "admin:/shop"}']
)
def test_a_mapping_that_is_mistyped_is_refused_and_never_read_as_wider(text):
    with pytest.raises(ImproperlyConfigured, match="OIDC_GROUP_ROLES"):
        oidc_settings.group_roles(text)


def test_an_id_token_from_another_sign_in_is_refused(provider):
    provider.only_in_token = {"nonce": "of-another"}
    reply, user = come_in()
    assert (reply.status_code, user.is_authenticated) == (403, False)
