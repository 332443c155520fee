"""What an approver is shown, and what an auditor finds afterwards."""

import pytest
from playwright.sync_api import expect

from fleet.models import Finding, Plan
from tests import builders as b
from tests.browser.steps import PHONE, refresh
from tests.fleet import staging
from tests.fleet.web.test_approvers_queue import TROUBLES, told, troubled_batch  # noqa: F401
from tests.fleet.web.test_batches import review_url
from tests.fleet.web.test_history import scaled_down  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_batch_has_the_warnings_and_the_gate_of_each_plans_page(site, page, stage, admin, trouble):
    plans, said = troubled_batch(stage, admin, trouble), {}
    for plan in plans:
        site(f"/plans/{plan.pk}/")
        said[plan.pk] = page.locator("#irreversible p, #obstacles p").all_inner_texts()
        assert len(said[plan.pk]) >= 2
    site(review_url(plans))
    for pk, sentences in said.items():
        for sentence in sentences:
            expect(page.locator(f"#plan-{pk}")).to_contain_text(sentence)
    expect(page.locator("#approve")).to_have_count(0)


def test_a_set_with_no_peer_is_a_warning_on_the_plan_and_in_a_batch(site, page, stage, admin):
    db = b.stateful_set()
    stage.holds(b.node("dead", ready=False), db, b.member(db, 0, on="dead", node="dead"))
    plan = stage.propose(admin, "dead", "fence")
    for path in (f"/plans/{plan.pk}/", review_url([plan])):
        site(path)
        expect(page.locator(".danger", has_text="no peer to rebuild its data from")).to_be_visible()


def test_on_a_phone_the_approve_bar_covers_no_other_decision(site, page, stage):
    stage.holds(staging.orphans(4))
    page.set_viewport_size(PHONE)
    site("/findings/")
    for box in page.locator("tbody .pick input").all():
        box.check()
    page.locator("#selection button.primary").click()
    for control in ("#queue", "#rejecting"):
        page.locator(control).evaluate("control => control.scrollIntoView({block: 'end'})")
        box = page.locator(control).bounding_box()
        assert box["y"] + box["height"] <= page.locator("#approve").bounding_box()["y"]


def test_looking_at_a_plan_queues_nothing_and_tells_nobody(site, page, stage, told):  # noqa: F811
    site(f"/findings/{stage.finding().pk}/")
    page.locator("#propose-quarantine button").click()
    expect(page.locator("#state")).to_have_text("Preview")
    preview = page.url
    site("/plans/?state=proposed")
    assert (page.locator("tbody tr").count(), told()) == (0, 0)
    site(f"/findings/{stage.finding().pk}/")
    expect(page.locator("main")).to_contain_text("previewed by ada")
    expect(page.locator("main")).not_to_contain_text("awaits approval", ignore_case=True)
    page.goto(preview)
    page.get_by_role("button", name="Ask for approval").click()
    expect(page.locator("#state")).to_have_text("Awaits approval")
    site("/plans/?state=proposed")
    assert (page.locator("tbody tr").count(), told()) == (1, 1)


def test_a_plan_that_can_no_longer_work_leaves_the_queue_and_names_the_cause(site, page, stage, admin):
    stage.holds(staging.orphans(2))
    used, good = (stage.propose(admin, f"scratch-{index}") for index in range(2))
    site("/plans/?state=proposed")
    expect(page.locator("tbody tr")).to_have_count(2)
    stage.holds(staging.orphans(2), b.pod("late", claims=["scratch-0"]))
    refresh(page)
    expect(page.locator("tbody tr")).to_have_id(f"plan-{good.pk}")
    site(f"/plans/{used.pk}/")
    expect(page.locator("#outdated")).to_contain_text("Pod late now uses this PVC.")
    expect(page.locator("#approve")).to_have_count(0)


def test_a_plan_that_ends_stale_names_the_cause(site, page, stage, admin):
    stage.holds(b.stored())
    plan = stage.approved(admin)
    stage.holds(b.stored(), b.pod("late", claims=["scratch"]))
    assert stage.run(plan).state == Plan.State.STALE
    site(f"/plans/{plan.pk}/")
    expect(page.locator("#stopped")).to_contain_text("Pod late now uses this PVC.")


def test_a_search_for_a_destroyed_pvc_leads_to_its_whole_history(site, page, scaled_down):  # noqa: F811
    site("/audit/")
    page.get_by_label("Search").fill("data-db-2")
    page.get_by_role("link", name="See the whole history of data-db-2").click()
    expect(page.get_by_label("Object")).to_have_value("data-db-2")
    actions, people = page.locator("tbody a.title"), page.locator("td[data-label=Who]")
    story = list(zip(actions.all_inner_texts(), people.all_inner_texts(), strict=True))
    assert story[:2] == [("plan.proposed", "otto"), ("plan.approved", "april")]
    assert story[-1] == ("plan.succeeded", "fleetkeeper")
    [deletion] = [
        s
        for s in scaled_down.detail.steps
        if type(s).__name__ == "DropVolume" and s.claim.name == "data-db-2"
    ]
    expect(page.locator("tbody")).to_contain_text(deletion.describe())
    expect(page.locator("tbody")).not_to_contain_text("data-db-2b")


def test_a_finding_is_found_by_its_workload_its_pod_and_its_pvc_and_shows_no_uuid(site, page, stage):
    orders = b.stateful_set("orders", templates=("journal",))
    pod, claim, volume = b.member(orders, 0, on="gone", node=None)
    claim["spec"]["volumeName"] = volume["metadata"]["name"] = "pvc-fcfdbb4c"
    stage.holds(orders, pod, claim, volume, b.stored("other"))
    assert Finding.objects.count() == 2
    for name in ("orders", "orders-0", "journal-orders-0"):
        site("/findings/")
        page.get_by_label("Search").fill(name)
        expect(page.locator("tbody .title")).to_have_text(["PV of journal-orders-0"])
        expect(page.locator("tbody")).not_to_contain_text("fcfdbb4c")
