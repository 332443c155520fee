from datetime import timedelta

import pytest

from fleet.models import Grant, Plan, Role
from fleet.services.approvals import dated, decisions, freezing, snoozes, standing
from fleet.services.core.errors import Denied, Invalid, Refused
from fleet.services.loop import waking
from tests import builders as b
from tests.fleet import staging
from tests.fleet.staged_reads import Clock

pytestmark = pytest.mark.postgres


@pytest.fixture
def clock(monkeypatch):
    """It begins on a Monday at noon."""
    return Clock(monkeypatch)


@pytest.fixture
def plan(clock, stage, approver):
    """The quarantine of `scratch`, approved for three days from now."""
    stage.holds(b.stored())
    proposed = stage.propose(approver)
    return dated.schedule(approver, proposed, proposed.digest, clock.now + timedelta(days=3))


@pytest.fixture
def after(clock, stage, plan):
    def wait(seconds):
        clock.skip(seconds)
        waking.expire_due()
        stage.read()
        plan.refresh_from_db()
        return plan.state

    return wait


def test_it_waits_for_its_date_and_then_runs_in_its_approvers_name(stage, plan, after, approver):
    assert after(3 * b.DAY - 1) == "scheduled"
    assert (stage.run(plan).state, stage.executed) == ("scheduled", [])
    assert after(1) == "approved"
    assert (stage.run(plan).state, plan.approved_by) == ("succeeded", approver)


def test_any_role_there_can_object_and_no_standing_approval_overrules_it(
    stage, plan, after, make_user, neighbour, admin
):
    standing.save(admin, stage.cluster, "orphan-claim")
    assert after(60) == "scheduled"
    with pytest.raises(Denied):
        dated.object_to(neighbour, plan)
    dated.object_to(make_user("val", Role.VIEWER, stage.cluster, "shop"), plan, "We need it in May")
    assert after(4 * b.DAY) == "rejected"
    assert plan.message == "val objected: We need it in May. Nothing was written."
    assert Plan.objects.count() == 1


def test_an_objection_on_the_day_still_stops_it(stage, plan, after, viewer):
    after(3 * b.DAY)
    stage.executor = staging.write_and_wait
    stage.run(plan)
    dated.object_to(viewer, plan)
    assert stage.run(plan).state == "cancelled"
    with pytest.raises(Refused, match="already ended"):
        dated.object_to(viewer, plan)


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ({"max_objects_per_hour": 0}, "max_objects_per_hour"),
        ({"confirm_seconds": 600}, "without a break"),
        ({"second_person": True}, "requires a second person"),
        ({"maintenance_windows": ["Sat 02:00-04:00"]}, "opens at 2026-06-06 02:00 UTC"),
    ],
)
def test_on_the_day_it_meets_the_gate_as_that_is_then(stage, plan, after, policy, said):
    stage.set_policy(**policy)
    assert after(3 * b.DAY) == "scheduled" and said in plan.message
    stage.set_policy(**dict.fromkeys(policy) | staging.NO_WAITS)
    assert (after(60), plan.message) == ("approved", "")


def test_a_freeze_holds_it_until_it_expires(plan, after):
    freezing.freeze(None, "Audit")
    assert after(3 * b.DAY) == "scheduled" and "froze" in plan.message
    assert after(14 * b.DAY) == "expired"


def test_a_pvc_that_was_used_meanwhile_is_left_alone(clock, stage, plan, after):
    clock.skip(60)
    stage.holds(b.stored(), b.pod(claims=["scratch"]))
    stage.holds(b.stored())
    assert after(3 * b.DAY) == "stale"


def test_it_ends_with_its_approvers_role(plan, after, approver):
    Grant.objects.filter(user=approver).delete()
    assert after(60) == "cancelled"


def test_dismissing_its_finding_ends_it(plan, after):
    snoozes.dismiss(None, plan.finding, "Wanted")
    assert after(3 * b.DAY) == "cancelled"


def test_what_cannot_be_given_a_date(clock, stage, plan, approver, operator):
    def schedule(actor, proposed, days=1):
        dated.schedule(actor, proposed, proposed.digest, clock.now + timedelta(days=days))

    with pytest.raises(Refused, match=f"Plan {plan.pk} already cleans this up"):
        schedule(approver, stage.propose(approver))
    with pytest.raises(Refused, match="is scheduled"):
        decisions.approve(approver, plan, plan.digest)
    decisions.cancel(approver, plan)
    stage.holds(b.left_by_a_run())
    with pytest.raises(Refused, match="destroys no data"):
        schedule(approver, stage.propose(approver, remedy="delete"))
    with pytest.raises(Denied):
        schedule(operator, stage.propose(operator))
    for days in (-1, 91):
        with pytest.raises(Invalid, match="within the next 90 days"):
            schedule(approver, stage.propose(approver), days)
    stage.set_policy(second_person=True)
    with pytest.raises(Refused, match="second person"):
        schedule(approver, stage.propose(approver))


def test_a_window_bounds_standing_approvals_and_not_people(clock, stage, admin):
    stage.set_policy(maintenance_windows=["Mon 13:00-13:30"])
    standing.save(admin, stage.cluster, "orphan-claim", "preview-*")
    stage.holds(b.stored("auto", namespace="preview-1"), b.stored("scratch"))
    assert (Plan.objects.count(), stage.live_reads) == (0, 0)
    assert stage.run(stage.approved(admin)).state == "succeeded"

    clock.skip(3600)
    stage.read()
    plan = Plan.objects.get(standing__isnull=False)
    assert (plan.name, plan.state) == ("auto", "approved")
    # No worker takes it up until the window has closed.
    clock.skip(1800)
    assert (stage.run(plan).state, plan.pk in stage.executed) == ("expired", False)


def test_the_pages_and_the_api_give_a_date_and_take_an_objection(
    clock, stage, approver, viewer, signed_in, with_token
):
    stage.holds(staging.orphans(3))
    one, two, three = (stage.propose(approver, f"scratch-{n}") for n in range(3))
    browser = signed_in(approver)
    browser.post(f"/plans/{one.pk}/schedule/", {"digest": one.digest, "due_at": "2026-06-05T09:00"})
    batch = {"plan": two.pk, "approve": two.pk, f"digest-{two.pk}": two.digest, "due_at": "2026-06-05T09:00"}
    browser.post("/plans/approve/", batch | {"do": "schedule"})
    body = {"digest": three.digest, "due_at": "2026-06-05T11:00+02:00"}
    with_token(approver).post(f"/api/v1/plans/{three.pk}/schedule/", body, "application/json")
    assert {(p.state, p.due_at.isoformat()) for p in Plan.objects.all()} == {
        ("scheduled", "2026-06-05T09:00:00+00:00")
    }

    page = signed_in(viewer).get(f"/plans/{one.pk}/").text
    assert "Object, and stop it" in page and "nothing is sent to its owner" in page
    signed_in(viewer).post(f"/plans/{one.pk}/object/")
    with_token(viewer).post(f"/api/v1/plans/{two.pk}/object/", {"reason": "Mine"}, "application/json")
    assert [p.state for p in Plan.objects.order_by("pk")] == ["rejected", "rejected", "scheduled"]
