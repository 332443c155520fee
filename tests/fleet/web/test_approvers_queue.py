"""The queue holds what someone asked for and can still work, and a batch is judged as its plans are."""

import pytest
from django.utils import timezone

from fleet.models import AuditEntry, Breaker, Finding, Notification, Plan, QuarantinedVolume, Workload
from fleet.services.approvals import decisions, freezing
from fleet.services.core.errors import Refused
from fleet.services.notices import routes
from fleet.services.plans import proposals
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import follow, ids_in, post, text_of
from tests.fleet.web.test_batches import every_finding, review_url
from tests.lab.receiver import Receiver
from tests.reconciler.planner.scaledown.sets import web

TROUBLES = ("freeze", "breaker", "cap")


def look_at(client, stage):
    return follow(client, post(client, f"/findings/{stage.finding().pk}/propose/", remedy="quarantine"))


def queue_of(client):
    return ids_in(client.get("/plans/?state=proposed"), "plan")


@pytest.fixture
def told(stage):
    """How many notifications there have been since the finding's own."""
    stage.holds(b.stored())
    with Receiver() as receiver:
        routes.add(None, "all", receiver.url, routes.conditions_from({}))
        yield Notification.objects.count


def test_looking_at_a_plan_queues_nothing_and_tells_nobody(stage, told, operator, approver, signed_in):
    client, other = signed_in(operator), signed_in(approver)
    assert "No approver has been notified" in text_of(look_at(client, stage))
    look_at(client, stage)
    plan = Plan.objects.get()
    assert (told(), queue_of(other), ids_in(other.get("/plans/"), "plan")) == (0, [], [])
    assert "Plans waiting 0" in text_of(other.get("/"))
    assert "Someone else made plan" in text_of(post(other, "/plans/queue/", chosen=plan.pk), 409)

    for _ in range(2):
        assert "Awaits approval" in text_of(follow(client, post(client, "/plans/queue/", chosen=plan.pk)))
    assert (told(), queue_of(other)) == (1, [plan.pk])
    assert AuditEntry.objects.get(action="plan.proposed").actor == "otto"


def test_a_plan_that_is_posted_to_the_api_is_proposed(stage, told, operator, with_token, signed_in):
    look_at(signed_in(operator), stage)
    body = {"finding": stage.finding().pk, "remedy": "quarantine"}
    made = with_token(operator).post("/api/v1/plans/", body, content_type="application/json").json()
    assert (made["state"], told(), queue_of(signed_in(operator))) == ("proposed", 1, [made["id"]])


def test_approving_ones_own_preview_records_the_proposal_and_asks_nobody(stage, told, approver, signed_in):
    look_at(signed_in(approver), stage)
    plan = Plan.objects.get()
    decisions.approve(approver, plan, plan.digest)
    actions = AuditEntry.objects.filter(plan_id=plan.pk).order_by("pk").values_list("action", flat=True)
    assert (list(actions), told()) == (["plan.proposed", "plan.approved"], 0)


def test_a_look_does_not_count_as_the_first_of_two_people(stage, operator, approver, signed_in):
    stage.set_policy(second_person=True)
    stage.holds(b.stored())
    look_at(signed_in(operator), stage)
    plan = Plan.objects.get()
    with pytest.raises(Refused, match="has only previewed"):
        decisions.approve(approver, plan, plan.digest)


def test_plans_that_can_no_longer_work_leave_the_queue_and_name_the_cause(stage, admin, signed_in):
    stage.holds(staging.orphans(3), web(new=2), b.retained(b.claim("old")))
    used, gone, good = (stage.propose(admin, f"scratch-{index}") for index in range(3))
    scale = proposals.propose_scale(admin, Workload.objects.get(), 1)
    purge = proposals.propose_purge(admin, QuarantinedVolume.objects.get())
    user = b.pod("late", claims=["scratch-0"])
    changed = web(new=2, generation=2)
    stage.holds(b.stored("scratch-0"), user, b.stored("scratch-2"), changed, b.stored("old"))

    client = signed_in(admin)
    assert queue_of(client) == [good.pk]
    for plan, cause in (
        (used, "Pod late now uses this PVC."),
        (gone, "shop/scratch-1 is gone."),
        (scale, "The spec of CloneSet shop/web has changed"),
        (purge, "now bound to the PVC shop/old"),
    ):
        page = client.get(f"/plans/{plan.pk}/")
        assert cause in text_of(page)
        assert 'id="approve"' not in page.text
    ended = stage.run(decisions.approve(admin, used, used.digest))
    assert (ended.state, ended.message.startswith("Pod late now uses this PVC.")) == ("stale", True)


def test_a_batch_is_sent_on_and_rejected_together(stage, operator, approver, viewer, signed_in):
    stage.holds(staging.orphans(2))
    client, other = signed_in(operator), signed_in(approver)
    review = follow(client, post(client, "/findings/batch/", finding=every_finding()))
    ids = ids_in(review, "plan")
    assert ("Ask for approval of 2 plans" in text_of(review), queue_of(other)) == (True, [])
    post(client, "/plans/queue/", chosen=ids, plan=ids)
    assert sorted(queue_of(other)) == sorted(ids)
    assert post(signed_in(viewer), "/plans/reject/", chosen=ids, plan=ids).status_code == 409
    text = text_of(follow(other, post(other, "/plans/reject/", chosen=ids, plan=ids, reason="Ours.")))
    assert (text.count("Rejected by april: Ours."), queue_of(other)) == (2, [])


def troubled_batch(stage, admin, trouble):
    stage.holds(staging.deletable(2))
    plans = [stage.propose(admin, f"scratch-{n}", "delete") for n in range(2)]
    if trouble == "freeze":
        freezing.freeze(admin, "Failover.")
    elif trouble == "breaker":
        Breaker.objects.update_or_create(cluster=stage.cluster, defaults={"tripped_at": timezone.now()})
    else:
        stage.set_policy(max_bytes_per_hour=b.GIB)
    return plans


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_batch_has_the_warnings_and_the_gate_of_each_plans_page(stage, admin, signed_in, trouble):
    plans, client = troubled_batch(stage, admin, trouble), signed_in(admin)
    review = client.get(review_url(plans))
    for plan, obstacles, irreversible in review.context["rows"]:
        own = client.get(f"/plans/{plan.pk}/").context
        assert (obstacles, irreversible) == (own["obstacles"], own["irreversible"])
        assert obstacles[0] in text_of(review)
        assert irreversible[0] in text_of(review)
    assert 'id="approve"' not in review.text


def test_a_batch_offers_only_as_many_as_the_cap_lets_through(stage, admin, signed_in):
    stage.set_policy(max_bytes_per_hour=25 * b.GIB)
    stage.holds(staging.orphans(3))
    plans = [stage.propose(admin, finding.name) for finding in Finding.objects.all()]
    assert "Approve 2 plans" in text_of(signed_in(admin).get(review_url(plans)))
