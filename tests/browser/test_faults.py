"""Pages that once misled: each says what is so, and offers only what can work. They share one server."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from fleet.models import Plan, Route, StandingApproval, Workload
from fleet.services.approvals import dated, snoozes, standing
from fleet.services.notices import routes
from fleet.services.plans import proposals
from reconciler.planner.plan import Change
from reconciler.planner.request import Unfence
from tests import builders as b
from tests.browser.accessibility import violations
from tests.browser.steps import forget_refusals, refresh
from tests.fleet import staging
from tests.fleet.web.pages import csv_rows
from tests.reconciler.planner.scaledown.sets import HELD, web

pytestmark = pytest.mark.slow


def test_a_page_that_outlives_its_object_says_so(site, page, stage):
    for path, was, now in (
        ("/clusters/prod/queues/default/", "shop/idle", "This queue is empty"),
        ("/clusters/prod/nodes/edge/", "Node edge", "This node is gone"),
        ("/workloads/{}/", "3 of 3 replicas", "This workload is gone"),
    ):
        stage.holds(b.node("edge"), b.pod_group(name="idle"), web(new=3))
        site(path.format(Workload.objects.get().pk))
        expect(page.locator("main")).to_contain_text(was)
        stage.holds()
        refresh(page)
        expect(page.locator("main")).to_contain_text(now)
        expect(page.locator("main")).not_to_contain_text(was)
        expect(page.locator("#request-failed")).to_be_hidden()

    assert page.reload().status == 404
    expect(page.get_by_role("heading", name="This workload is gone")).to_be_visible()
    assert violations(page) == []
    forget_refusals(page, 404)
