import html
import re

import pytest

from fleet.models import AuditEntry, Cluster, Plan, StandingPurge
from fleet.services.admin import scopes
from fleet.services.approvals import authority, decisions, freezing, purging
from fleet.services.core.errors import Invalid
from tests import builders as b
from tests.fleet.staging import proven
from tests.fleet.web.pages import text_of

pytestmark = pytest.mark.usefixtures("owners_told")
ALL = {"namespaces": ["*"], "quarantine_seconds": 60}


def old(name="old", **rest):
    return proven(Cluster.objects.get(), b.claim(name, **rest), since=30 * b.DAY)


@pytest.fixture
def standing(stage, admin):
    stage.set_policy(protect=[ALL])
    return purging.save(admin, stage.cluster, scopes.checked(ALL), "prod")


def approved():
    return sorted(Plan.objects.filter(state="approved").values_list("name", flat=True))


def test_the_page_shows_what_a_scope_matches_and_costs_before_it_is_saved(stage, admin, signed_in):
    stage.set_policy(storage_prices={"fast": 0.3})
    stage.holds(b.stored("a", on="node-1"), b.stored("b"), b.stored("c", namespace="billing"))
    client = signed_in(admin)
    page = client.get("/clusters/prod/protection/", {"namespaces": "sh*", "days": "10"})
    assert all(text in text_of(page) for text in ("2 PVs with ", "would cost $2.00", "on node-1"))
    assert not AuditEntry.objects.filter(action="protection.approved").exists()

    scope = html.unescape(re.search(r'name="scope" value="(.*?)"', page.text)[1])
    client.post("/clusters/prod/protection/save/", {"scope": scope})
    stage.read()
    assert stage.cluster.policy_overrides["protect"] == [
        {"namespaces": ["sh*"], "quarantine_seconds": 864000}
    ]
    entry = AuditEntry.objects.get(action="protection.approved")
    assert entry.actor == "ada" and "matches 2 PVs (20 GiB)" in entry.summary
    assert "Not protected yet" in client.get("/clusters/prod/").text


def test_the_api_takes_the_same_way_and_names_what_is_wrong(stage, admin, with_token):
    def patch(*protect):
        body = {"policy": {"protect": protect}}
        return with_token(admin).patch("/api/v1/clusters/prod/", body, content_type="application/json")

    assert "protect[0]: 'app: db' is not valid" in patch({"namespaces": ["*"], "selector": "app: db"}).text
    assert [patch(bad).status_code for bad in ({}, {"namespaces": []}, ALL | {"purge": True})] == [400] * 3
    assert patch(ALL).json()["policy"]["protect"] == [ALL]
    patch()
    entries = AuditEntry.objects.filter(action__startswith="protection.").order_by("id")
    assert [each.action for each in entries] == ["protection.approved", "protection.removed"]


def test_without_a_typed_approval_a_purge_is_only_proposed(stage, admin):
    stage.set_policy(protect=[ALL])
    with pytest.raises(Invalid, match="type the name prod"):
        purging.save(admin, stage.cluster, scopes.checked(ALL), "yes")
    stage.holds(old(), old("declined"))
    assert set(Plan.objects.values_list("state", flat=True)) == {"proposed"}

    decisions.reject(admin, Plan.objects.get(name="pv-declined"))
    purging.save(admin, stage.cluster, scopes.checked(ALL), "prod")
    stage.read()
    assert approved() == ["pv-old"]


def test_it_purges_only_what_is_due_and_that_nothing_waits_for(stage, standing, admin):
    stage.set_policy(protect=[ALL, {"namespaces": ["billing"], "quarantine_seconds": 60}])
    recent = proven(stage.cluster, b.claim("recent"), since=-36500 * b.DAY)
    stage.holds(
        [
            old(),
            recent,
            old("overlap", namespace="billing"),
            old("marked", labels={"fleetkeeper.io/keep": "true"}),
        ],
        [old("named"), b.pod(claims=["named"], node=None), old("data-db-0"), b.stateful_set()],
    )
    assert approved() == ["pv-old"]
    assert Plan.objects.get(state="approved").approved_by == admin


@pytest.mark.parametrize("obstacle", ["freeze", "cap", "second person", "role lost"])
def test_it_passes_the_whole_gate(stage, standing, admin, cluster_admin, obstacle):
    match obstacle:
        case "freeze":
            freezing.freeze(None, "an incident")
        case "cap":
            stage.set_policy(max_bytes_per_hour=1)
        case "second person":
            stage.set_policy(second_person=True)
        case "role lost":
            admin.grants.all().delete()
    stage.holds(old())
    assert approved() == []
    if obstacle == "second person":
        authority.confirm(cluster_admin, standing)
        stage.read()
        assert approved() == ["pv-old"]


@pytest.mark.parametrize(
    ("before", "change", "lasts"),
    [
        ({}, {"protect": []}, False),
        ({}, {"protect": [{"namespaces": ["ci-*", "shop"]}]}, False),
        ({}, {"quarantine_seconds": 1}, False),
        ({}, {"quarantine_seconds": 30 * b.DAY}, True),
        ({"others": ["ci-gold"]}, {"protect": [{"namespaces": ["ci-*"]}]}, False),
        ({"others": ["shop-*"]}, {"protect": [{"namespaces": ["ci-*"]}]}, True),
        ({"excluded_namespaces": ["ci-gold"]}, {"excluded_namespaces": None}, False),
    ],
)
def test_no_change_of_the_policy_lets_it_destroy_more(stage, admin, before, change, lasts):
    own, others = {"namespaces": ["ci-*"]}, [{"namespaces": [each]} for each in before.get("others", ())]
    stage.set_policy(protect=[own, *others], excluded_namespaces=before.get("excluded_namespaces"))
    purging.save(admin, stage.cluster, scopes.checked(own), "prod")
    stage.holds(old(namespace="ci-1"))

    stage.set_policy(**change)
    assert StandingPurge.objects.exists() is lasts
    assert bool(Plan.objects.get(state="approved").stop_reason) is not lasts


def test_a_standing_purge_never_overrides_a_pvs_own_retain(stage, standing):
    provisioned = {"pv.kubernetes.io/provisioned-by": "ebs.csi.aws.com"}
    kept = proven(
        stage.cluster, b.claim("kept"), since=30 * b.DAY, former_policy="Retain", annotations=provisioned
    )
    stage.holds(old(), kept)
    assert approved() == ["pv-old"]
    assert Plan.objects.get(state="proposed").confirmation == "kept"
