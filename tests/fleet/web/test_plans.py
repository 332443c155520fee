from datetime import timedelta

import msgspec
import pytest
from django.utils import timezone

from fleet.models import Plan, QuarantinedVolume
from fleet.services.approvals import freezing
from fleet.services.plans import proposals
from fleet.web.parts import plan_parts
from reconciler.executor.progress import Comparison, Progress, StepProgress
from reconciler.planner.plan import Change
from tests import builders as b
from tests.fleet import staging
from tests.fleet.web.pages import MARKUP, csv_rows, follow, ids_in, post, queries_for, stays_text, text_of


@pytest.fixture
def plan(stage, operator):
    stage.holds(b.left_by_a_run())
    return stage.propose(operator, remedy="delete")


def state_of(plan):
    return Plan.objects.get(pk=plan.pk).state


def test_a_plan_shows_effects_steps_commands_and_what_cannot_be_undone(plan, approver, signed_in):
    text = text_of(signed_in(approver).get(f"/plans/{plan.pk}/"))
    assert "1 PV deleted for good 10 GiB" in text
    assert "What cannot be undone10 GiB of data on 1 PV is lost for good: that of the PVC scratch." in text
    assert "kubectl delete persistentvolumeclaims/scratch --namespace=shop" in text
    assert "To destroy this data for good, type scratch" in text
    assert "plan.proposed otto" in text


def test_destroying_data_takes_the_typed_name(plan, approver, signed_in):
    client, url = signed_in(approver), f"/plans/{plan.pk}/approve/"
    assert "type the name scratch" in text_of(post(client, url, digest=plan.digest, confirm="scrat"), 400)
    assert state_of(plan) == "proposed"
    page = follow(client, post(client, url, digest=plan.digest, confirm="scratch"))
    assert "Waiting for a worker" in text_of(page)
    assert state_of(plan) == "approved"


def test_what_the_gate_would_refuse_shows_beforehand(plan, admin, operator, signed_in):
    freezing.freeze(admin, "Failover.")
    page = signed_in(admin).get(f"/plans/{plan.pk}/")
    assert "You cannot approve this nowada froze the fleet: Failover." in text_of(page)
    assert " disabled>" in page.text
    assert "need the approver role for prod/shop" in text_of(signed_in(operator).get(f"/plans/{plan.pk}/"))


def test_a_rejected_plan_can_be_planned_again(plan, approver, signed_in):
    client = signed_in(approver)
    text = text_of(follow(client, post(client, f"/plans/{plan.pk}/reject/", reason="Still needed.")))
    assert "Rejected by april: Still needed." in text and "Nothing was written to the cluster" in text
    assert "Ask for approval" in text_of(follow(client, post(client, f"/plans/{plan.pk}/again/")))


def test_a_running_plan_refreshes_until_it_is_cancelled(stage, approver, signed_in):
    stage.holds(b.stored())
    stage.executor = staging.write_and_wait
    plan, client = stage.run(stage.approved(approver)), signed_in(approver)
    page = client.get(f"/plans/{plan.pk}/")
    assert "1 of 2 steps done" in text_of(page)
    assert 'data-seconds="1"' in page.text
    assert "Stopping. Cancelled by april." in text_of(
        follow(client, post(client, f"/plans/{plan.pk}/cancel/"))
    )
    stage.run(plan)
    Plan.objects.update(finished_at=timezone.now() - timedelta(days=2))
    assert 'data-seconds="0"' in client.get(f"/plans/{plan.pk}/").text


def test_a_failed_plan_says_what_it_left_and_offers_the_tidying(stage, approver, signed_in):
    def fail(plan, progress, journal):
        progress.left = ["pv-scratch stays at Retain."]
        return staging.fail(plan, progress, journal)

    stage.holds(b.stored())
    stage.executor = fail
    plan, client = stage.run(stage.approved(approver)), signed_in(approver)
    text = text_of(client.get(f"/plans/{plan.pk}/"))
    assert "The step was refused. What the plan left when it stopped, at 20" in text
    assert "UTC: pv-scratch stays at Retain. Plan it again Restore reclaim policies" in text
    assert "Nothing was written" not in text
    stage.holds(b.claim(), b.retained(b.claim(), released=False))
    assert "Restore reclaim policies: scratch" in text_of(
        follow(client, post(client, f"/plans/{plan.pk}/tidy/"))
    )


def test_predicted_stands_against_observed(plan, viewer, signed_in):
    compared = [Comparison("pods", ["a", "b"], ["a", "c"]), Comparison("claims", ["x"], ["y"], ["x", "y"])]
    Plan.objects.update(state="succeeded", saved_progress=msgspec.to_builtins(Progress(comparisons=compared)))
    text = text_of(signed_in(viewer).get(f"/plans/{plan.pk}/"))
    assert "Pods 2 2 Differs Predicted, but not observed: b Observed, but not predicted: c" in text
    assert "Claims 1 1 One of the predicted outcomes" in text


def test_a_plan_of_thousands_of_steps_opens_at_the_step_at_hand(plan, viewer, signed_in):
    content = plan.content | {
        "steps": plan.content["steps"] * 1000,
        "effects": plan.content["effects"] * 1000,
    }
    progress = Progress(steps=[StepProgress("done")] * 2010 + [StepProgress()] * 990)
    Plan.objects.update(content=content, state="applying", saved_progress=msgspec.to_builtins(progress))
    client, url = signed_in(viewer), f"/plans/{plan.pk}/"
    page = client.get(url)
    assert ids_in(page, "step") == list(range(2001, 2026))
    assert len(page.content) < 100_000
    assert ids_in(client.get(f"{url}?steps=999"), "step")[-1] == 3000
    assert len(csv_rows(client.get(f"{url}?export=effects"))) == len(content["effects"])
    assert "\n# 3000. " in client.get(f"{url}?export=commands").getvalue().decode()


def test_every_kind_of_effect_has_words():
    assert set(plan_parts.CHANGES) == set(Change)


def test_the_list_filters_and_exports(plan, stage, admin, signed_in):
    approved, client = stage.approved(admin), signed_in(admin)
    assert ids_in(client.get("/plans/"), "plan") == [approved.pk, plan.pk]
    [row] = csv_rows(client.get("/plans/?state=proposed&export=csv"))
    assert (row["action"], row["requested_by"], row["approved_by"]) == ("delete", "otto", "")


def test_the_list_names_a_purge_by_its_pvc_without_more_queries(stage, admin, signed_in):
    stage.holds(staging.quarantined("old"), staging.quarantined("older"))
    client, queries = signed_in(admin), []
    for volume in QuarantinedVolume.objects.all():
        proposals.propose_purge(admin, volume)
        assert f"Purge: PV of {volume.claim_name} #" in text_of(client.get("/plans/"))
        queries.append(queries_for(client, "/plans/"))
    first, second = queries
    assert first == second


def test_cluster_text_stays_text(stage, approver, signed_in):
    stage.holds(b.left_by_a_run(MARKUP))
    plan, client = stage.propose(approver, MARKUP, "delete"), signed_in(approver)
    assert stays_text(client.get("/plans/"))
    assert stays_text(client.get(f"/plans/{plan.pk}/"))
    assert "<img" not in post(client, f"/plans/{plan.pk}/approve/", digest=plan.digest).text


def test_queries_do_not_grow_with_plans(plan, stage, admin, signed_in):
    client, urls = signed_in(admin), ("/plans/", f"/plans/{plan.pk}/")
    few = [queries_for(client, url) for url in urls]
    for _ in range(5):
        stage.run(stage.approved(admin))
    assert [queries_for(client, url) for url in urls] == few
