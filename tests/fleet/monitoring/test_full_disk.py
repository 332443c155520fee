import shutil
from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection

pytestmark = [pytest.mark.postgres, pytest.mark.django_db]


@pytest.fixture
def fill_disk(monkeypatch):
    """Reads still work, as they do then."""

    def refuse_writes(execute, sql, *rest):
        if sql.startswith(("INSERT", "UPDATE")):
            raise OperationalError("database or disk is full")
        return execute(sql, *rest)

    def fill():
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        return connection.execute_wrapper(refuse_writes)

    return fill


def test_it_is_alive_but_not_ready_until_there_is_room_again(client, fill_disk, monkeypatch):
    with fill_disk():
        assert client.get("/healthz").status_code == 200
        reply = client.get("/readyz")
    assert reply.status_code == 503 and b"full" in reply.content
    monkeypatch.undo()
    assert client.get("/readyz").status_code == 200


def test_the_api_gives_its_json_error_and_a_page_its_html(admin, cluster, with_token, signed_in, fill_disk):
    api, browser = with_token(admin), signed_in(admin, raise_request_exception=False)
    api.raise_request_exception = False
    with fill_disk():
        reply = api.post("/api/v1/clusters/prod/reconcile/")
        page = browser.post("/clusters/prod/reconcile/")
    assert (reply.status_code, set(reply.json())) == (500, {"detail", "reasons", "codes"})
    assert ("disk is full" in reply.json()["detail"]) == (connection.vendor == "sqlite")
    assert page.status_code == 500 and b"<h1>" in page.content
