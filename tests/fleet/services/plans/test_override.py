"""Quarantining past a doubt, through the API and the page."""

import pytest

from fleet.models import AuditEntry, Plan
from fleet.services.approvals import decisions, gate, standing
from fleet.services.core.errors import Refused
from fleet.services.plans import proposals
from tests import builders as b

REASON = "The <b>cluster</b> was retired in May."
DOUBTED = b.stored(labels={"cnpg.io/cluster": "pg"})


@pytest.fixture
def propose(stage, operator, with_token):
    def post(**body):
        body = {"finding": stage.finding().pk, "remedy": "quarantine", "override": REASON} | body
        sent = {key: value for key, value in body.items() if value is not None}
        return with_token(operator).post("/api/v1/plans/", sent, content_type="application/json")

    return post


def test_it_is_proposed_audited_approved_and_applied(stage, propose, approver):
    stage.holds(DOUBTED)
    reply = propose()
    assert (reply.status_code, reply.json()["override"]) == (201, REASON)
    entry = AuditEntry.objects.get(action="plan.overridden")
    assert (entry.actor, entry.data["reason"]) == ("otto", REASON)
    assert "CloudNativePG" in entry.data["doubts"][0]
    plan = Plan.objects.get()
    assert stage.run(decisions.approve(approver, plan, plan.digest)).state == "succeeded"


@pytest.mark.parametrize(
    ("manifests", "body", "status"),
    [
        (DOUBTED, {"override": None}, 409),
        (DOUBTED, {"override": " "}, 400),
        (DOUBTED, {"override": "x" * 1001}, 400),
        (DOUBTED, {"remedy": "delete"}, 400),
        (b.stored(), {"remedy": "delete"}, 409),
        (b.stored(labels={"cnpg.io/cluster": "pg", "fleetkeeper.io/keep": "true"}), {}, 409),
    ],
)
def test_it_takes_a_reason_and_never_deletes_or_passes_a_keep_mark(stage, propose, manifests, body, status):
    stage.holds(manifests)
    assert propose(**body).status_code == status
    assert not Plan.objects.exists()


def test_it_waits_as_any_fix_does(stage, operator, approver):
    stage.set_policy(confirm_seconds=600)
    stage.holds(DOUBTED)
    plan = proposals.propose_fix(operator, stage.finding(), "quarantine", REASON)
    with pytest.raises(Refused, match="must be seen for"):
        decisions.approve(approver, plan, plan.digest)


def test_a_keep_mark_after_the_approval_stops_it(stage, operator, approver):
    stage.holds(DOUBTED)
    plan = proposals.propose_fix(operator, stage.finding(), "quarantine", REASON)
    decisions.approve(approver, plan, plan.digest)
    stage.holds(b.stored(labels={"fleetkeeper.io/keep": "true"}))
    assert stage.run(plan).state == "stale"


def test_no_standing_approval_makes_or_covers_one(stage, admin):
    approval = standing.save(admin, stage.cluster, "orphan-claim")
    stage.holds(DOUBTED)
    assert not Plan.objects.exists()
    plan = proposals.propose_fix(admin, stage.finding(), "quarantine", REASON)
    found = gate.why_not(plan, gate.Stage.APPROVING, admin, standing=approval)
    assert found.reasons == ["A standing approval never covers an override."]


def test_the_page_offers_it_to_an_operator_and_the_plan_shows_the_reason(stage, operator, viewer, signed_in):
    stage.holds(DOUBTED)
    url, client = f"/findings/{stage.finding().pk}/", signed_in(operator)
    text = client.get(url).text
    assert "Quarantine anyway" in text and "No remedy is offered" not in text
    assert "Quarantine anyway" not in signed_in(viewer).get(url).text
    assert client.post(f"{url}propose/", {"remedy": "quarantine", "override": ""}).status_code == 400
    page = client.post(f"{url}propose/", {"remedy": "quarantine", "override": REASON}, follow=True)
    assert "The &lt;b&gt;cluster&lt;/b&gt; was retired in May." in page.text
