"""What every route shares: tokens, bodies and errors."""

import pytest
from django.test import Client

from fleet.api.settings import MAX_BODY_BYTES
from fleet.models import ApiToken
from fleet.services.admin.accounts import tokens
from fleet.services.approvals import freezing


def post(client, body, content_type="application/json", **options):
    return client.post("/api/v1/freeze/", body, content_type=content_type, **options)


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer fk_wrong", "Basic YWRhOmFkYQ==", "Bearer \xff"])
def test_a_call_without_a_good_token_is_401(db, header):
    reply = Client(headers={"Authorization": header} if header else {}).get("/api/v1/clusters/")
    assert (reply.status_code, reply["WWW-Authenticate"]) == (401, "Bearer")
    assert "token" in reply.json()["detail"]


def test_a_session_is_no_token(signed_in, admin):
    assert post(signed_in(admin), {}).status_code == 401


def test_a_revoked_token_stops_at_once(api):
    api("GET", "clusters/")
    tokens.revoke(None, ApiToken.objects.get())
    api("GET", "clusters/", status=401)


def test_a_read_only_token_reads_but_does_not_write(as_user, admin):
    reader = as_user(admin, read_only=True)
    assert reader("GET", "freeze/")["frozen"] is False
    assert "read-only" in reader("POST", "freeze/", status=403)["detail"]


@pytest.mark.parametrize(
    ("body", "status", "says"),
    [
        ('{"reason": ', 400, "not valid JSON"),
        (b"\xff{}", 400, "not valid JSON"),
        ("[]", 400, "must be a JSON object"),
        ("null", 400, "must be a JSON object"),
        pytest.param("[" * 100_000, 400, "nested too deeply", id="deep"),
        pytest.param('{"reason": ' + "9" * 5000 + "}", 400, "not valid JSON", id="long number"),
        pytest.param(" " * MAX_BODY_BYTES + "{}", 413, "limit of 2 MiB", id="large"),
        ('{"raeson": "x"}', 400, "'raeson' is unknown. The fields are: reason."),
        ('{"\\ud800": 1}', 400, "is unknown"),
        ('{"reason": "\\ud800"}', 400, "reason: Surrogate"),
        ('{"reason": "\\u0000"}', 400, "reason: Null characters"),
        ('{"reason": []}', 400, "reason: Not a valid string"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(api, body, status, says):
    reply = post(api.client, body)
    assert reply.status_code == status
    assert says in reply.json()["detail"]
    assert freezing.current_freeze() is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_may_be_saved_as_windows_tools_save_it(api, encoding):
    reply = api.client.generic(
        "POST", "/api/v1/freeze/", '{"reason": "Störung"}'.encode(encoding), "application/json"
    )
    assert reply.json()["reason"] == "Störung"


def test_a_form_is_told_to_be_json(api):
    reply = post(api.client, "reason=x", "application/x-www-form-urlencoded")
    assert reply.status_code == 415
    assert "Content-Type: application/json" in reply.json()["detail"]


def test_a_chunked_body_is_not_taken_for_an_empty_one(api):
    assert (
        post(api.client, "", headers={"Transfer-Encoding": "chunked"}, CONTENT_LENGTH="").status_code == 411
    )


@pytest.mark.parametrize("path", ["nothing/", "plans", f"plans/{10**30}/", "plans/7/", "clusters/a%00b/"])
def test_what_does_not_exist_is_a_json_404(api, path):
    assert api("GET", path, status=404)["reasons"]


def test_a_browsers_accept_header_still_gets_json(api):
    assert api.client.get("/api/v1/plans/", headers={"Accept": "text/html"}).json()["results"] == []
