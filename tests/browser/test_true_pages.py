"""A workload's page keeps up with its set, and a plan is asked for only when a person says so."""

import re

import pytest
from playwright.sync_api import expect

from fleet.models import Plan, Workload
from tests import builders as b
from tests.browser.accessibility import violations
from tests.browser.steps import refresh
from tests.reconciler.planner.scaledown.sets import HELD, web


def test_a_workloads_page_follows_the_set_and_says_when_it_cannot(site, page, stage):
    stage.holds(web(new=3))
    site(f"/workloads/{Workload.objects.get().pk}/")
    page.locator("#replicas").fill("1")
    expect(page).to_have_url(re.compile("replicas=1"))
    stage.holds(web(new=4))
    refresh(page)
    expect(page.locator("#controller")).to_contain_text("Removes 3 running pods")
    expect(page.locator("#replicas")).to_have_value("1")
    assert page.locator("#live").get_attribute("data-seconds") == "10"

    page.context.set_offline(True)
    page.evaluate("htmx.trigger('#live', 'refresh')")
    expect(page.locator("#connection-lost")).to_be_visible()
    expect(page.locator("#head")).to_contain_text(re.compile(r"Last read .*\d\d:\d\d"))
    page.context.set_offline(False)
    refresh(page)
    expect(page.locator("#head")).to_contain_text(re.compile("Last read (just now|.* ago)"))
    page.errors.clear()


def test_the_card_on_keeping_pvcs_refreshes_with_the_rest(site, page, stage):
    stage.holds(web(new=1))
    site(f"/workloads/{Workload.objects.get().pk}/")
    page.locator("#manifest").fill("kind: CloneSet")
    stage.holds(web(new=1, **HELD))
    refresh(page)
    expect(page.locator("#hold .badge")).to_have_text("On")
    expect(page.locator("#manifest")).to_have_value("kind: CloneSet")


@pytest.mark.slow
def test_the_pages_of_nodes_and_queues_keep_up_too(site, page, stage):
    for path, then in (
        ("nodes/", "Not Ready"),
        ("nodes/edge/", "Not Ready"),
        ("queues/", "64"),
        ("queues/default/", "64 CPU"),
    ):
        stage.holds(b.node("edge"), b.pod_group(name="idle"))
        site(f"/clusters/prod/{path}")
        expect(page.locator("main")).not_to_contain_text(then)
        stage.holds(b.node("edge", ready=False), b.pod_group(name="idle", minResources={"cpu": "64"}))
        refresh(page)
        expect(page.locator("main")).to_contain_text(then)


def test_a_plan_says_how_it_differs_from_the_preview(site, page, stage):
    stage.holds(web(new=3))
    site(f"/workloads/{Workload.objects.get().pk}/?replicas=2")
    # The cluster changes, and no read has seen it yet.
    stage.manifests = web(new=3, pods={"new0": {"ready": False}})
    page.locator("#propose-keep-healthy button").click()
    expect(page.locator("#differs")).to_contain_text(
        "The plan removes web-new0, which the preview did not remove. The plan no longer removes web-new2."
    )
    expect(page.locator("#state")).to_have_text("Preview")
    assert (violations(page), Plan.objects.waiting().count()) == ([], 0)
    page.get_by_role("button", name="Ask for approval").click()
    expect(page.locator("#state")).to_have_text("Awaits approval")


def test_a_batch_is_sent_to_the_approvers_and_rejected(site, page, stage):
    runs = {name: b.pod(f"run-{name}", phase="Succeeded", claims=[name]) for name in "ab"}
    stage.holds([[run, b.stored(name, owner=run)] for name, run in runs.items()])
    site("/findings/")
    page.locator("[data-pick-all]").check()
    page.locator("#selection button.primary").click()
    expect(page.locator("#plans")).to_contain_text("Cannot be undone")
    assert violations(page) == []
    page.get_by_role("button", name="Ask for approval of 2 plans").click()
    expect(page.locator("#head")).to_contain_text("2 Awaits approval")
    page.get_by_text("Reject instead").click()
    page.get_by_role("button", name="Reject 2 plans").click()
    expect(page.locator("#head")).to_contain_text("2 Rejected")
