import pytest
from django.contrib.auth import get_user
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from fleet.models import AuditEntry
from fleet.services.admin.accounts import sign_in
from fleet.web.accounts.sign_in import client_address

PAGE = "/accounts/login/"
PASSWORD = "correct horse battery"
RIGHT = {"username": "vera", "password": PASSWORD}


@pytest.fixture
def vera(viewer):
    sign_in.set_password(viewer, PASSWORD)
    return viewer


def test_signing_in_and_out_is_audited(client, vera):
    assert client.post(f"{PAGE}?next=/tokens/", RIGHT)["Location"] == "/tokens/"
    assert get_user(client) == vera
    client.post("/accounts/logout/")
    assert not get_user(client).is_authenticated
    out, into = AuditEntry.objects.all()[:2]
    assert (into.data, out.summary) == ({"method": "password", "address": "127.0.0.1"}, "vera signed out")


@pytest.mark.parametrize(
    "target", ["https://elsewhere.example/", "//elsewhere.example", "/\\elsewhere", "cluster"]
)
def test_next_is_a_path_on_this_site_or_is_ignored(client, vera, target):
    assert client.post(PAGE, RIGHT, query_params={"next": target})["Location"] == "/"


def test_wrong_passwords_are_not_echoed_and_then_throttled(client, vera):
    replies = [client.post(PAGE, RIGHT | {"password": "not-the-one"}) for _ in range(6)]
    assert [reply.status_code for reply in replies] == [400] * 5 + [429]
    assert "not-the-one" not in replies[0].text


@pytest.mark.parametrize(
    ("proxies", "header", "address"),
    [(0, "192.0.2.9", "127.0.0.1"), (1, "192.0.2.9, 192.0.2.1", "192.0.2.1"), (1, "", "127.0.0.1")],
)
def test_only_trusted_proxies_say_where_a_request_came_from(rf, settings, proxies, header, address):
    settings.TRUSTED_PROXIES = proxies
    assert client_address(rf.get("/", headers={"X-Forwarded-For": header})) == address


def test_a_link_signs_in_once_and_a_head_request_does_not_spend_it(client, viewer):
    link = sign_in.new_link(None, viewer)
    Client().head(link)
    assert client.get(link)["Location"] == "/"
    assert get_user(client) == viewer
    again = Client().get(link)
    assert again.status_code == 403
    assert "fleetkeeper user link" in again.text


def test_a_link_preview_neither_spends_a_shared_link_nor_is_signed_in(settings, viewer):
    settings.ON_LOOPBACK = False
    link, preview, person = sign_in.new_link(None, viewer), Client(), Client(enforce_csrf_checks=True)
    assert preview.get(link).status_code == 200
    assert not get_user(preview).is_authenticated
    token = person.get(link).context["csrf_token"]
    assert person.post(link).status_code == 403
    assert person.post(link, {"csrfmiddlewaretoken": token})["Location"] == "/"
    assert get_user(person) == viewer


def test_a_stranger_cannot_upload_a_large_file(client, db, settings):
    file = SimpleUploadedFile("big", bytes(settings.DATA_UPLOAD_MAX_MEMORY_SIZE))
    reply = client.post(PAGE, {"file": file})
    assert reply.status_code == 413
    assert "4 MiB" in reply.text
