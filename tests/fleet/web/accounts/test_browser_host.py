"""Browsers are moved off the host that every local server shares. tests/browser has the proof in Chromium."""

from urllib.parse import urlsplit

import pytest
from django.contrib.auth import get_user
from django.test import Client

from tests.fleet.web.accounts.signing_in import callback_url, provider  # noqa: F401

OWN, SHARED = "fleetkeeper.localhost:8000", "127.0.0.1:8000"


@pytest.fixture(autouse=True)
def under_up(settings, db):
    settings.BROWSER_HOST, settings.PUBLIC_URL = "fleetkeeper.localhost", f"http://{SHARED}"
    settings.ALLOWED_HOSTS = ["127.0.0.1", settings.BROWSER_HOST]


def test_a_script_stays_at_the_address_that_it_asked(client):
    assert client.get("/api/v1/findings/", headers={"Host": SHARED}).status_code == 401


def test_single_sign_on_keeps_the_callback_address_that_the_provider_knows(provider):  # noqa: F811
    browser = Client(headers={"Host": OWN, "Sec-Fetch-Mode": "navigate"})
    callback = urlsplit(callback_url(browser))
    assert callback.netloc == SHARED
    path = f"{callback.path}?{callback.query}"
    moved = Client().get(path, headers={"Host": SHARED, "Sec-Fetch-Mode": "navigate"})
    assert moved["Location"] == f"http://{OWN}{path}"
    browser.get(path)
    assert get_user(browser).username == "kim"
