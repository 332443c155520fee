"""A plan's page tells of an effect as done only once it was seen."""

import pytest

from reconciler.planner.plan import Change
from tests import builders as b
from tests.fleet import staging

pytestmark = pytest.mark.postgres


def test_the_page_says_what_it_did_only_once_a_read_shows_it(stage, approver, signed_in):
    def leave_it_to_the_cluster(plan, progress, journal):
        progress.unseen = [effect for effect in plan.effects if effect.change is Change.CLAIM_DELETED]
        return staging.succeed(plan, progress, journal)

    def says_so():
        page = signed_in(approver).get(f"/plans/{plan.pk}/").content.decode()
        return {"What this plan did" in page, "confirmed in the cluster" in page}

    stage.holds(b.stored())
    stage.executor = leave_it_to_the_cluster
    plan = stage.run(stage.approved(approver))
    stage.read()
    assert says_so() == {False}

    stage.holds()
    assert says_so() == {True}
