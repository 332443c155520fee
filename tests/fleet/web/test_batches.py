from fleet.models import Finding, Plan
from fleet.web.common import id_runs
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import MARKUP, follow, post, queries_for, stays_text, text_of


def every_finding():
    return list(Finding.objects.values_list("pk", flat=True))


def review_url(plans):
    return "/plans/review/?" + "&".join(f"plan={plan.pk}" for plan in plans)


def approve(client, plans, **more):
    ids = [plan.pk for plan in plans]
    digests = {f"digest-{plan.pk}": plan.digest for plan in plans}
    return post(client, "/plans/approve/", plan=ids, approve=ids, **digests | more)


def test_ticked_findings_become_plans_that_are_approved_together(stage, approver, signed_in):
    stage.holds(staging.orphans(3))
    client = signed_in(approver)
    text = text_of(follow(client, post(client, "/findings/batch/", finding=every_finding())))
    assert "Destroys no stored data, and puts 30 GiB in quarantine." in text
    assert list(Plan.objects.values_list("action", "state")) == [("quarantine", "proposed")] * 3
    assert "Approved 3 plans." in text_of(follow(client, approve(client, Plan.objects.all())))
    assert {plan.state for plan in Plan.objects.all()} == {"approved"}


def test_a_thousand_scattered_ids_make_a_short_address():
    session, ids = {}, list(range(10**8, 10**8 + 7000, 7))
    text = id_runs.write(session, ids)
    assert len(text) < 30 and id_runs.read(session, text) == ids


def test_a_long_selection_is_kept_in_the_session(stage, approver, signed_in, monkeypatch):
    monkeypatch.setattr(id_runs, "LONGEST_IN_URL", 0)
    stage.holds(staging.orphans(3))
    client = signed_in(approver)
    url = post(client, "/findings/batch/", finding=every_finding()).url
    assert "plans=kept-" in url and "puts 30 GiB in quarantine" in text_of(client.get(url))
    assert "puts 20 GiB in quarantine" in text_of(client.get(f"{url}&without={Plan.objects.first().pk}"))
    assert "Choose the plans again" in text_of(client.get("/plans/review/?plans=kept-0"), 400)


def test_a_batch_never_chooses_to_destroy_or_fence(stage, approver, signed_in):
    kept = b.stored("kept", annotations={"fleetkeeper.io/keep": "true"})
    stage.holds(b.stored(), kept, staging.dead_node(), staging.lost_volume())
    client = signed_in(approver)
    text = text_of(follow(client, post(client, "/findings/batch/", finding=every_finding())))
    assert list(Plan.objects.values_list("name", "action")) == [("scratch", "quarantine")]
    assert "No plan for Pod shop/on-dead: The remedy “" in text and "cannot be part of a batch" in text
    assert "No plan for PersistentVolume lost: The remedy “" in text
    assert "No plan for PersistentVolumeClaim shop/kept: No remedy is offered." in text


def test_each_plan_needs_its_own_digest_and_confirmation(stage, approver, signed_in):
    stage.holds(staging.deletable(3))
    safe, altered = (stage.propose(approver, f"scratch-{index}") for index in (0, 1))
    destroying = stage.propose(approver, "scratch-2", "delete")
    client, chosen = signed_in(approver), [safe, altered, destroying]
    page = client.get(review_url(chosen))
    assert "Destroys 10 GiB of data" in text_of(page)
    assert f'href="?plans={safe.pk}-{destroying.pk}&amp;without={destroying.pk}">Leave out' in page.text
    fewer = client.get(f"/plans/review/?plans={safe.pk}-{destroying.pk}&without={destroying.pk}")
    assert fewer.context["ready"] == {safe, altered}
    text = text_of(follow(client, approve(client, chosen, **{f"digest-{altered.pk}": "0" * 64})))
    assert list(Plan.objects.filter(state="approved")) == [safe]
    assert "type the name scratch-2" in text


def test_a_plan_that_cannot_pass_yet_says_why_and_is_left_out(stage, approver, signed_in):
    stage.set_policy(confirm_seconds=600)
    stage.holds(b.stored())
    text = text_of(signed_in(approver).get(review_url([stage.propose(approver)])))
    assert "must be seen for 10 minutes" in text
    assert "Approve 1 plan" not in text


def test_findings_are_dismissed_together_and_the_filter_stays(stage, operator, signed_in):
    stage.holds(staging.orphans(2))
    data = {"finding": every_finding(), "do": "dismiss", "reason": "Ours."}
    response = post(signed_in(operator), "/findings/batch/?rule=orphan-claim", **data)
    assert response["HX-Redirect"] == "/findings/?rule=orphan-claim"
    assert Finding.objects.dismissed().count() == 2


def test_another_team_gets_nothing_by_naming_ids(stage, admin, neighbour, signed_in):
    stage.holds(b.stored())
    plan, client = stage.propose(admin), signed_in(neighbour)
    assert "scratch" not in text_of(client.get(review_url([plan])))
    assert "scratch" not in text_of(approve(client, [plan]), 409)
    assert "scratch" not in text_of(post(client, "/findings/batch/", finding=every_finding()), 409)
    assert Plan.objects.get().state == "proposed"


def test_a_selection_that_makes_no_sense_is_refused(admin, signed_in):
    client = signed_in(admin)
    for ids in ([], ["x"], ["9" * 30]):
        assert "Tick at least one finding" in text_of(post(client, "/findings/batch/", finding=ids), 400)
    assert "at most 1,000" in text_of(post(client, "/findings/batch/", finding=list(range(1001))), 400)
    assert "at most 1,000" in text_of(client.get(f"/plans/review/?plans=1-{10**17}"), 400)
    assert "is damaged" in text_of(client.get("/plans/review/?plans=1-x"), 400)


def test_the_review_keeps_text_as_text_in_constant_queries(stage, approver, signed_in):
    stage.holds(b.left_by_a_run(MARKUP), staging.orphans(5))
    client, chosen = signed_in(approver), [stage.propose(approver, MARKUP, "delete")]
    assert stays_text(client.get(review_url(chosen)))
    few = queries_for(client, review_url(chosen))
    chosen += [stage.propose(approver, f"scratch-{index}") for index in range(5)]
    assert queries_for(client, review_url(chosen)) == few
