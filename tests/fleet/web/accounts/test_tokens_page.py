import re

from fleet.services.admin.accounts import tokens


def test_a_token_shows_once_and_can_be_revoked(viewer, signed_in):
    page = signed_in(viewer)
    reply = page.post("/tokens/", {"name": "<b>ci</b>", "days": 7, "read_only": "on"})
    secret = re.search(r"<pre>(fk_.*?)</pre>", reply.text)[1]
    token = tokens.authenticate(secret)
    assert token.read_only
    assert "no-store" in reply["Cache-Control"]
    later = page.get("/tokens/").text
    assert secret not in later
    assert "&lt;b&gt;ci" in later
    page.post(f"/tokens/{token.pk}/revoke/")
    assert tokens.authenticate(secret) is None


def test_only_a_fleet_admin_sees_the_tokens_of_others(viewer, admin, cluster_admin, signed_in):
    tokens.create(viewer, viewer, "nightly-report")
    assert "nightly-report" in signed_in(admin).get("/tokens/").text
    assert "nightly-report" not in signed_in(cluster_admin).get("/tokens/").text
