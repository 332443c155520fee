"""Signing in through the stand-in provider."""

import copy
import json

import pytest
import requests
from django.contrib.auth import get_user
from django.test import Client

from fleet import oidc_settings
from tests.fleet.web.accounts.provider import CLIENT_ID, CLIENT_SECRET, Provider

START = "/accounts/oidc/sso/login/"
GROUP_ROLES = {"sre": "admin", "shop": ["viewer:prod", "approver:prod/shop"], "later": "admin:not-added-yet"}


@pytest.fixture
def provider(settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Provider() as running:
        providers = copy.deepcopy(settings.SOCIALACCOUNT_PROVIDERS)
        app = providers["openid_connect"]["APPS"][0]
        app.update(client_id=CLIENT_ID, secret=CLIENT_SECRET)
        app["settings"]["server_url"] = settings.OIDC_ISSUER = running.issuer
        settings.SOCIALACCOUNT_PROVIDERS = providers
        settings.OIDC_GROUP_ROLES = oidc_settings.group_roles(json.dumps(GROUP_ROLES))
        running.claims = {"sub": "1001", "preferred_username": "kim", "groups": ["sre"]}
        yield running


def callback_url(client, query=""):
    return requests.get(client.get(START + query)["Location"], allow_redirects=False).headers["Location"]


def come_in(client=None, query=""):
    """The reply to the provider's redirect, and who is then signed in."""
    client = client or Client()
    return client.get(callback_url(client, query)), get_user(client)


def roles(user):
    return sorted(map(str, user.grants.all()))
