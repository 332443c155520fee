"""Sign-in and its end against Glewlwyd, a real OIDC provider that Debian packages: `make test-oidc`."""

import copy
import gzip
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
import requests
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.contrib.auth import get_user
from django.db.models import F
from django.test import Client

from fleet import oidc_settings
from fleet.models import RefreshToken, User
from fleet.services.admin.accounts import oidc_rechecks, tokens
from tests.lab.processes import Child, free_port

pytestmark = pytest.mark.django_db

KIM = {"username": "kim", "email": "kim@example.com", "scope": ["openid", "g_profile"], "enabled": True}
CONFIG = """
port={port}
bind_address="127.0.0.1"
external_url="http://127.0.0.1:{port}"
api_prefix="api"
login_url="login.html"
log_mode="console"
cookie_secure=0
admin_scope="g_admin"
profile_scope="g_profile"
hash_algorithm="SHA512"
user_module_path="{modules}/user"
client_module_path="{modules}/client"
user_auth_scheme_module_path="{modules}/scheme"
plugin_module_path="{modules}/plugin"
database={{type="sqlite3"; path="{database}";}}
"""


class Visitor(requests.Session):
    def __init__(self, api, name):
        super().__init__()
        self.api, self.trust_env = api, False
        self.call("POST", "auth/", {"username": name, "password": "password"})

    def call(self, method, path, body=None):
        reply = self.request(method, f"{self.api}/{path}", json=body, timeout=60)
        assert reply.ok, reply.text
        return reply


@pytest.fixture
def provider(own_servers, tmp_path, settings, monkeypatch):
    """Its administrator's session."""
    program = shutil.which("glewlwyd")
    assert program, "Install Debian's glewlwyd package."
    prefix, port, database = Path(program).parents[1], free_port(), tmp_path / "glewlwyd.sqlite3"
    with closing(sqlite3.connect(database)) as connection:
        schema = prefix / "share/doc/glewlwyd/database/init.sqlite3.sql.gz"
        connection.executescript(gzip.decompress(schema.read_bytes()).decode())
    config = tmp_path / "config"
    config.write_text(CONFIG.format(port=port, modules=prefix / "lib/glewlwyd", database=database))
    api = f"http://127.0.0.1:{port}/api"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    providers = copy.deepcopy(settings.SOCIALACCOUNT_PROVIDERS)
    app = providers["openid_connect"]["APPS"][0]
    app.update(client_id="fleetkeeper", secret="the-client-secret")
    app["settings"] |= {"server_url": f"{api}/oidc", "scope": ["openid"]}
    settings.SOCIALACCOUNT_PROVIDERS, settings.OIDC_ISSUER = providers, f"{api}/oidc"
    settings.OIDC_GROUP_ROLES = oidc_settings.group_roles('{"sre": "admin", "support": "viewer"}')
    with Child([program, f"--config-file={config}"], tmp_path / "log") as child:
        admin = child.wait_until(lambda: Visitor(api, "admin"))
        set_up(admin, settings.OIDC_ISSUER)
        yield admin


def set_up(admin, issuer):
    users = admin.call("GET", "mod/user/database").json()
    users["parameters"]["data-format"]["groups"] = {"multiple": True, "read": True, "write": True}
    admin.call("PUT", "mod/user/database", users)
    admin.call("PUT", "mod/user/database/reset")
    key, pem = rsa.generate_private_key(65537, 2048), serialization.Encoding.PEM
    parameters = {
        "iss": issuer,
        "jwt-type": "rsa",
        "jwt-key-size": "256",
        "key": key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode(),
        "cert": key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode(),
        "access-token-duration": 3600,
        "refresh-token-duration": 86400,
        "code-duration": 600,
        "refresh-token-one-use": "always",
        "auth-type-code-enabled": True,
        "auth-type-refresh-enabled": True,
        "pkce-allowed": True,
        "email-claim": "mandatory",
        "claims": [{"name": "groups", "user-property": "groups", "type": "string", "mandatory": True}],
    }
    admin.call("POST", "mod/plugin/", {"module": "oidc", "name": "oidc", "parameters": parameters})
    client = {
        "client_id": "fleetkeeper",
        "confidential": True,
        "password": "the-client-secret",
        "redirect_uri": ["http://127.0.0.1/accounts/oidc/sso/login/callback/"],
        "authorization_type": ["code", "refresh_token"],
        "token_endpoint_auth_method": ["client_secret_post", "client_secret_basic"],
        "scope": [],
    }
    admin.call("POST", "client/", client)
    admin.call("POST", "user/", KIM | {"password": "password", "groups": ["sre"]})


@pytest.fixture
def token(provider):
    """Kim signs in through the provider, and makes one."""
    kim, browser = Visitor(provider.api, "kim"), Client(headers={"Host": "127.0.0.1"})
    kim.call("PUT", "auth/grant/fleetkeeper", {"scope": "openid"})
    # What its sign-in page adds when the person presses Continue.
    there = browser.get("/accounts/oidc/sso/login/")["Location"] + "&g_continue"
    back = kim.get(there, allow_redirects=False, timeout=60).headers["Location"]
    assert browser.get(back).status_code == 302, back
    user = get_user(browser)
    assert (user.username, roles()) == ("kim@example.com", ["admin of the fleet"])
    return Client(headers={"Authorization": f"Bearer {tokens.create(user, user)[1]}"})


def roles():
    return [str(grant) for grant in User.objects.get().grants.all()]


def after_hours(hours):
    User.objects.update(vouched_at=F("vouched_at") - timedelta(hours=hours))
    RefreshToken.objects.update(asked_at=F("asked_at") - timedelta(hours=hours))
    oidc_rechecks.recheck_due()


def test_access_goes_on_for_days_and_follows_the_groups(provider, token):
    for _ in range(3):
        after_hours(23)
    assert token.get("/api/v1/clusters/").status_code == 200
    provider.call("PUT", "user/kim", KIM | {"groups": ["support"]})
    after_hours(1)
    assert roles() == ["viewer of the fleet"]


@pytest.mark.parametrize("removal", [("DELETE", "user/kim"), ("PUT", "user/kim", KIM | {"enabled": False})])
def test_it_ends_within_a_day_of_removal(provider, token, removal):
    provider.call(*removal)
    after_hours(12)
    after_hours(12)
    assert token.get("/api/v1/clusters/").status_code == 401
