"""What the server does with a form that is old, sent twice or mistyped."""

import re

import pytest
from django.utils import timezone

from fleet.models import ApiToken, Breaker, Cluster, Grant, QuarantinedVolume, Role, StandingPurge
from fleet.services.admin import clusters
from fleet.services.admin.accounts import sign_in
from fleet.services.approvals import freezing
from fleet.services.core.errors import Invalid
from fleet.services.loop import reconcile
from tests import builders as b
from tests.fleet.staging import quarantined
from tests.fleet.web.pages import csv_rows, follow, post, text_of

POLICY = "/clusters/prod/settings/policy/"


def opened(client, path):
    return {"shown_at": re.search(r'name="shown_at" value="(.*?)"', client.get(path).text)[1]}


@pytest.mark.postgres
def test_one_token_form_makes_one_token(viewer, signed_in):
    client = signed_in(viewer)
    form = {"name": "ci", "days": 7, **opened(client, "/tokens/")}
    assert client.post("/tokens/", form).status_code == 200
    assert "has already made the token ci" in text_of(client.post("/tokens/", form), 400)
    assert ApiToken.objects.count() == 1
    assert client.post("/tokens/", form | opened(client, "/tokens/")).status_code == 200


@pytest.mark.postgres
def test_a_form_sent_again_does_not_void_its_link(admin, viewer, signed_in):
    client, path = signed_in(admin), f"/people/{viewer.pk}/link/"
    form = opened(client, "/people/")
    key = re.search(r"key=(.*?)</pre>", client.post(path, form).text)[1]
    assert "it still works" in text_of(client.post(path, form), 409)
    assert sign_in.use_link(key) == viewer


def test_an_old_page_does_not_reset_a_newer_trip_of_the_breaker(cluster, admin, signed_in):
    client, path = signed_in(admin), "/clusters/prod/reset-breaker/"
    Breaker(cluster=cluster, tripped_at=timezone.now(), reason="Claims went.").save()
    old = opened(client, "/clusters/prod/")
    Breaker(cluster=cluster, tripped_at=timezone.now(), reason="Nodes went.").save()
    assert "Nodes went." in text_of(post(client, path, **old), 409)
    follow(client, post(client, path, **opened(client, "/clusters/prod/")))
    assert Breaker.objects.get().tripped_at is None


def test_an_old_page_gives_no_standing_purge_for_a_time_that_it_never_showed(stage, admin, signed_in):
    stage.set_policy(protect=[{"namespaces": ["shop"]}], quarantine_seconds=86400)
    client, path = signed_in(admin), "/clusters/prod/protection/"
    seconds = re.search(r'name="seconds" value="(.*?)"', client.get(path).text)[1]
    form = {"scope": '{"namespaces": ["shop"]}', "confirm": "prod"}
    stage.set_policy(quarantine_seconds=3600)
    assert "time has changed" in text_of(post(client, f"{path}purge/", **form, seconds=seconds), 409)
    follow(client, post(client, f"{path}purge/", **form, seconds=3600))
    assert StandingPurge.objects.get().quarantine_seconds == 3600


def test_a_plain_form_with_an_old_csrf_token_is_explained(admin, signed_in):
    client = signed_in(admin, enforce_csrf_checks=True)
    reply = client.post("/tokens/", {"name": "ci", "days": 7, "csrfmiddlewaretoken": "a" * 64})
    assert "Nothing was done" in text_of(reply, 403)
    assert not ApiToken.objects.exists()
    assert post(client, "/approvals/freeze/", reason="x").status_code == 403
    assert freezing.current_freeze() is None


def test_a_pv_s_page_outlasts_its_quarantine(stage, operator, neighbour, signed_in):
    stage.holds(quarantined())
    client, path = signed_in(operator), f"/quarantine/{QuarantinedVolume.objects.get().pk}/"
    stage.holds(b.stored("old"))
    assert "The PV of old has left quarantine" in text_of(client.get(path))
    assert "has left quarantine" in text_of(post(client, f"{path}purge/"), 409)
    assert signed_in(neighbour).get(path).status_code == 404
    stage.holds(quarantined())
    assert "has left quarantine" not in text_of(client.get(path))
    stage.holds()
    assert "The PV of old has left quarantine" in text_of(client.get(path))
    stage.holds(quarantined())
    assert client.get(path)["Location"] == f"/quarantine/{QuarantinedVolume.objects.get().pk}/"


@pytest.mark.parametrize(
    ("typed", "size"),
    [("500Mi", 500 * 2**20), ("1.5 TB", 15 * 10**11), ("4096", 4096)]
    + [(bad, None) for bad in ("500m", "2000m", "500mB", "5u", "0.5", "-1Gi", "500gb")],
)
def test_a_storage_cap_is_what_was_meant_or_is_refused(cluster, admin, signed_in, typed, size):
    before = cluster.policy.max_bytes_per_hour
    reply = post(signed_in(admin), POLICY, max_bytes_per_hour=typed)
    assert reply.status_code == (200 if size else 400)
    assert Cluster.objects.get().policy.max_bytes_per_hour == (size or before)


def test_every_form_doubts_a_namespace_or_storage_class_that_no_read_showed(stage, admin, viewer, signed_in):
    claim, volume = b.stored()
    volume["spec"]["storageClassName"] = "network"
    stage.holds(claim, volume)
    client = signed_in(admin)

    def pages(namespace, storage_class):
        grant = {"name": "vera", "role": Role.OPERATOR.value, "cluster": "prod", "namespace": namespace}
        route = {"name": namespace, "url": "json://127.0.0.1/", "urgency": "info", "namespaces": namespace}
        policy = {"excluded_namespaces": namespace, "storage_prices": f"{storage_class}=0.1"}
        scope = {"namespaces": namespace, "storage_classes": storage_class}
        return [
            text_of(follow(client, post(client, POLICY, **policy))),
            text_of(client.get("/clusters/prod/protection/", scope)),
            text_of(client.post("/people/", grant, follow=True)),
            text_of(client.post("/notifications/", route, follow=True)),
            text_of(client.get("/approvals/", grant | {"rule": "orphan-claim"})),
        ]

    mistyped = pages("shpo", "netwrok")
    assert all("no namespace shpo. Did you mean shop?" in text for text in mistyped)
    assert all("storage class netwrok. Did you mean network?" in text for text in mistyped[:2])
    assert not any(re.search("no namespace|has the storage class", text) for text in pages("shop", "network"))


def test_saving_an_upload_s_policy_starts_no_read(admin, signed_in):
    upload = clusters.register_upload(admin, "prod")
    reconcile.store_upload(admin, upload, b.snapshot(b.stored(), from_file=True))
    client = signed_in(admin)
    follow(client, post(client, POLICY, min_age_seconds=5))
    assert "Reading" not in text_of(client.get("/clusters/prod/"))


def test_a_lower_role_says_that_the_higher_one_remains(cluster, admin, approver, shop_admin, signed_in):
    form = {"name": "april", "role": Role.VIEWER.value, "cluster": "prod", "namespace": "shop"}
    client = signed_in(admin)
    stays = "who stays approver there through their role as approver of the fleet"
    assert stays in text_of(client.post("/people/", form, follow=True))
    told = text_of(signed_in(shop_admin).post("/people/", form, follow=True))
    assert "who stays approver there" in told and "of the fleet" not in told
    lower = Grant.objects.get(user=approver, namespace="shop")
    assert stays in text_of(client.post(f"/grants/{lower.pk}/revoke/", follow=True))
    wide = form | {"cluster": "", "namespace": ""}
    assert "april is now viewer of the fleet." in text_of(client.post("/people/", wide, follow=True))


def test_a_link_lifts_its_own_person_s_password_lock(viewer, operator):
    for person in (viewer, operator):
        sign_in.set_password(person, "a long passphrase")
        for _ in range(sign_in.TRIES_FOR_NAME_AT_ADDRESS):
            with pytest.raises(Invalid):
                sign_in.check_password(person.username, "wrong", "home")
    sign_in.use_link(sign_in.new_link(None, viewer).partition("key=")[2], "office")
    assert sign_in.check_password("vera", "a long passphrase", "home") == viewer
    with pytest.raises(sign_in.Throttled):
        sign_in.check_password("otto", "a long passphrase", "home")


def test_a_search_matches_the_server_only_for_those_who_see_it(
    viewer, cluster_admin, shop_admin, signed_in, with_token
):
    Cluster.objects.update(server="https://hidden.example")
    for user, found in ((viewer, 1), (cluster_admin, 1), (shop_admin, 0)):
        assert len(csv_rows(signed_in(user).get("/clusters/?q=hidden&export=csv"))) == found
        assert with_token(user).get("/api/v1/clusters/?q=hidden").json()["count"] == found
        assert with_token(user).get("/api/v1/clusters/?q=pro").json()["count"] == 1


def test_labels_are_exported_as_they_are_typed(cluster, admin, signed_in):
    clusters.update(admin, cluster, labels={"region": "eu", "env": "prod"})
    assert csv_rows(signed_in(admin).get("/clusters/?export=csv"))[0]["labels"] == "env=prod,region=eu"
