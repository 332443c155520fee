import json

import pytest

from fleet.models import Cluster, Role, Workload
from tests import builders as b
from tests.fleet.web.pages import post, text_of

WEB = b.clone_set(replicas=2)
SMALLER = json.dumps(b.clone_set(replicas=1, annotations={"token": "hush"}))


@pytest.fixture
def ci(shop, make_user, as_user):
    return as_user(make_user("ci", Role.VIEWER, shop.cluster, "shop"), read_only=True)


def test_a_read_only_token_of_one_namespace_gets_the_verdict_and_the_comment(ci):
    reply = ci("POST", "clusters/prod/check/", {"manifests": SMALLER})
    assert (reply["exit_code"], reply["deleted_claims"]) == (1, ["shop/data-web-b"])
    assert "destroys 10 GiB" in reply["markdown"]
    assert "hush" not in json.dumps(reply)


def test_a_large_chart_with_no_namespaces_is_taken_to_be_in_the_viewers_own(ci):
    text = json.dumps(b.clone_set(replicas=1, namespace="")) + "\n---\n#" + "-" * 1_500_000
    assert ci("POST", "clusters/prod/check/", {"manifests": text, "base": text})["exit_code"] == 1


@pytest.mark.parametrize(
    "removed", [b.clone_set(namespace="billing"), b.manifest("v1", "Namespace", "billing", namespace="")]
)
def test_another_namespace_is_refused_before_anything_is_read(ci, shop, removed):
    body = {"manifests": SMALLER, "base": json.dumps(removed)}
    assert "namespace billing" in ci("POST", "clusters/prod/check/", body, status=403)["detail"]
    assert shop.live_reads == 0


def test_the_pv_of_another_namespace_does_not_show(ci, shop):
    theirs = b.claim("ledger", namespace="billing")
    shop.holds(b.retained(theirs))
    freed = b.volume(name="pv-ledger")
    reply = ci("POST", "clusters/prod/check/", {"manifests": json.dumps(freed)})
    assert (reply["verdict"], "billing" in json.dumps(reply)) == ("unknown", False)


def test_what_a_hidden_namespace_loses_is_a_doubt_that_names_nothing(ci, shop, admin, as_user):
    release = b.manifest("helm.toolkit.fluxcd.io/v2", "HelmRelease", "db", targetNamespace="billing")
    marks = {"meta.helm.sh/release-name": "billing-db"}
    shop.holds(release, b.stored("ledger", namespace="billing", annotations=marks))
    body = {"manifests": "{kind: List, items: []}", "base": json.dumps(release)}
    assert as_user(admin)("POST", "clusters/prod/check/", body)["verdict"] == "destroys"
    reply = ci("POST", "clusters/prod/check/", body)
    assert (reply["verdict"], "ledger" in json.dumps(reply), "GiB" in json.dumps(reply)) == (
        "unknown",
        False,
        False,
    )


def test_only_an_admin_can_confirm_an_environment_value(ci, shop, viewer, admin, as_user):
    def web(password):
        manifest = b.clone_set(replicas=1)
        container = {"name": "app", "env": [{"name": "PASSWORD", "value": password}]}
        manifest["spec"]["template"]["spec"]["containers"] = [container]
        return manifest

    def guess(caller, password):
        text = json.dumps(web(password))
        return caller("POST", "clusters/prod/check/", {"manifests": text, "base": text})

    shop.holds(web("hush"), b.member(web("hush"), "a"))
    for caller in (ci, as_user(viewer)):
        assert guess(caller, "hush") == guess(caller, "wrong")
    assert [guess(as_user(admin), each)["verdict"] for each in ("hush", "wrong")] == ["safe", "destroys"]


def test_bad_text_is_a_400_that_quotes_none_of_it(ci):
    assert "hush" not in str(ci("POST", "clusters/prod/check/", {"manifests": "a: 'hush"}, status=400))


def test_an_uploaded_dump_shows_a_removal_and_cannot_tell_a_change(ci):
    Cluster.objects.update(source=Cluster.Source.UPLOAD)
    assert ci("POST", "clusters/prod/check/", {"manifests": SMALLER})["exit_code"] == 2
    assert (
        ci("POST", "clusters/prod/check/", {"manifests": "{kind: List, items: []}", "base": json.dumps(WEB)})[
            "exit_code"
        ]
        == 1
    )


def test_a_workloads_page_takes_a_pasted_manifest(shop, viewer, signed_in):
    client, url = signed_in(viewer), f"/workloads/{Workload.objects.get().pk}/check/"
    reply = post(client, url, manifest=SMALLER)
    assert "shop/data-web-b storage class fast 10 GiB Destroyed" in text_of(reply)
    assert "hush" not in reply.text
    other = json.dumps(b.clone_set("other"))
    assert "has no CloneSet shop/web" in text_of(post(client, url, manifest=other))
