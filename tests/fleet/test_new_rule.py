"""A rule that the rest of the project has never heard of is treated as its traits say."""

import sys

import pytest

from fleet.models import Breaker, Finding, Plan
from fleet.services.approvals import decisions, standing
from fleet.services.core.errors import Invalid, Refused
from reconciler.planner import catalog, rules
from tests import builders as b
from tests.fleet.web.pages import follow, ids_in, post, text_of

SOURCE = """
from reconciler.model import kinds
from reconciler.model.storage import Claim
from reconciler.planner.finding import Finding, Impact, Remedy
from reconciler.planner.plan import Intent
from reconciler.planner.rule import Category, Rule
from reconciler.planner.traits import Traits
from reconciler.steps import DeleteClaim

def find(snapshot, policy, now):
    for claim in snapshot.all(Claim):
        impact = Impact(7 * 1024**3, "dusty-class", queue="dusty-queue", gpus=3)
        remedy = Remedy("dust", "Dust it.", "All.", "Nothing.")
        yield Finding("dusty", claim.ref, "It gathers dust.", (), (remedy,), impact=impact)

def plan(snapshot, policy, now, request):
    return Intent("Dusts it.", (DeleteClaim(target=request.target, volume=None),))

RULE = Rule("dusty", title="Dusty PVC", icon="moon", reads=(kinds.CLAIM,), find=find, plan=plan, {traits})
"""


@pytest.fixture
def declare(stage, tmp_path, monkeypatch):
    def add_rule(traits="", **policy):
        (tmp_path / "dusty.py").write_text(SOURCE.format(traits=traits))
        monkeypatch.setattr(rules, "__path__", [*rules.__path__, str(tmp_path)])
        monkeypatch.setitem(catalog.RULES, "dusty", catalog.load_rules()["dusty"])
        del sys.modules[f"{rules.__name__}.dusty"]
        stage.set_policy(**policy)
        stage.holds(b.stored(), b.pod("user", claims=["scratch"]))
        return Finding.objects.get()

    return add_rule


def test_it_reaches_the_pages_under_its_title_and_icon(declare, signed_in, admin):
    traits = 'category=Category.PRESSING, remedies={"dust": Traits("Dust it off")}'
    finding, client = declare(traits), signed_in(admin)
    assert "#moon" in client.get("/findings/?rule=dusty").text.split(f'id="finding-{finding.pk}"')[1]
    for url in ("/", "/findings/", f"/findings/{finding.pk}/", "/clusters/prod/"):
        assert "Dusty PVC" in text_of(client.get(url)), url
    review = follow(client, post(client, "/findings/batch/", finding=finding.pk))
    assert "Dust it off: scratch" in text_of(review)


@pytest.mark.parametrize("category", ["LEFTOVER", "PRESSING", "QUOTA", None])
def test_its_category_decides_where_it_counts(declare, signed_in, admin, category):
    finding, client = declare(f"category=Category.{category}" if category else ""), signed_in(admin)
    overview = text_of(client.get("/"))
    for shown_for, text in {
        "LEFTOVER": "dusty-class",
        "PRESSING": "gathers dust",
        "QUOTA": "dusty-queue",
    }.items():
        assert (text in overview) == (category == shown_for), text
    for name in ("leftover", "quota"):
        listed = ids_in(client.get(f"/findings/?{name}=true"), "finding")
        assert listed == ([finding.pk] if category == name.upper() else [])


def test_by_default_it_trips_no_breaker_and_cannot_stand_approved(declare, stage, admin):
    declare(breaker_claims=0)
    assert Breaker.objects.get().tripped_at is None
    with pytest.raises(Invalid, match="can only cover a remedy that loses no data"):
        standing.save(admin, stage.cluster, "dusty")


def test_the_breaker_that_it_trips_holds_its_remedy(declare, stage, admin):
    declare("trips_breaker=True", breaker_claims=0)
    plan = stage.propose(admin, remedy="dust")
    with pytest.raises(Refused, match="breaker of prod has tripped"):
        decisions.approve(admin, plan, plan.digest)


def test_a_remedy_may_pass_the_breaker(declare, stage, admin):
    declare('trips_breaker=True, remedies={"dust": Traits(passes_breaker=True)}', breaker_claims=0)
    assert Breaker.objects.get().tripped_at
    assert stage.approved(admin, remedy="dust").state == "approved"


def test_a_remedy_may_stand_approved(declare, stage, signed_in, admin):
    declare('remedies={"dust": Traits(may_stand=True)}')
    assert "Dusty PVC: Dust" in text_of(signed_in(admin).get("/approvals/"))
    standing.save(admin, stage.cluster, "dusty")
    stage.read()
    assert list(Plan.objects.values_list("action", "state")) == [("dust", "approved")]


def test_a_batch_passes_over_what_takes_an_attestation(declare, signed_in, admin):
    finding, client = declare('remedies={"dust": Traits(attestation="nobody sneezes")}'), signed_in(admin)
    assert "Only if nobody sneezes" in text_of(client.get(f"/findings/{finding.pk}/"))
    assert "cannot be part of a batch" in post(client, "/findings/batch/", finding=finding.pk).text


def test_a_finding_still_opens_once_its_rule_has_gone(declare, signed_in, admin, monkeypatch):
    finding = declare()
    monkeypatch.delitem(catalog.RULES, "dusty")
    assert "dusty: scratch" in text_of(signed_in(admin).get(f"/findings/{finding.pk}/"))
