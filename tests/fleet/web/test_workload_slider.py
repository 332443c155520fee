import re

import pytest
from django.urls import reverse
from playwright.sync_api import expect

from fleet.models import Plan, Workload
from tests.reconciler.planner.scaledown.sets import web


@pytest.fixture
def workload_page(live_server, page, stage, signed_in, operator):
    nodes = {f"{state}{n}": {"node": f"node-{n % 3}"} for state in ("old", "new") for n in range(5)}
    stage.holds(web(5, 5, 5, 5, partition=10, pods=nodes))
    cookies = signed_in(operator).cookies
    page.context.add_cookies(
        [{"name": k, "value": v.value, "url": live_server.url} for k, v in cookies.items()]
    )
    page.goto(live_server.url + reverse("workload", args=[Workload.objects.get().pk]))
    return page


def test_the_preview_follows_the_slider_and_the_plan_is_the_one_on_the_screen(workload_page):
    page = workload_page
    for _ in range(10):
        page.get_by_role("slider").press("ArrowLeft")

    expect(page.get_by_role("spinbutton")).to_have_value("10")
    expect(page.locator("#controller")).to_contain_text("stalls at 13, with 8 running and 5 unschedulable")
    expect(page.locator("#keep-healthy .chip", has_text="Removed")).to_have_count(10)
    expect(page.get_by_role("slider")).to_be_focused()
    expect(page).to_have_url(re.compile(r"\?replicas=10$"))
    page.get_by_role("button", name="Plan the scale-down to 10").click()

    expect(page).to_have_url(re.compile(r"/plans/\d+/$"))
    request = Plan.objects.get().detail.request
    assert (request.replicas, request.strategy, request.destroy_data) == (10, "keep-healthy", False)


def test_a_typed_size_moves_the_slider_and_fits_a_phone(workload_page):
    page = workload_page
    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_role("spinbutton").fill("4")

    expect(page.get_by_role("slider")).to_have_value("4")
    expect(page.locator("#keep-healthy")).to_contain_text("leaves 4 running pods")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
