"""Pages that once misled: each says what is so, and offers only what can work. They share one server."""

import re
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone
from playwright.sync_api import expect

from fleet.models import Cluster, Plan, Route, StandingApproval, Workload
from fleet.services.approvals import dated, snoozes, standing
from fleet.services.notices import routes
from fleet.services.plans import proposals
from reconciler.planner import differences
from reconciler.planner.make import make_plan
from reconciler.planner.plan import Change
from reconciler.planner.request import Unfence
from tests import builders as b
from tests.browser.accessibility import violations
from tests.browser.steps import forget_refusals, refresh
from tests.fleet import staging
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


def test_a_cancelled_rollout_offers_only_what_can_work_and_the_next_step_first(site, page, stage, admin):
    def stop_halfway(plan, progress, journal):
        for record in staging.fail(plan, progress, journal).steps:
            record.wrote = True
        progress.state, progress.left = "cancelled", ["Down: web-old0."]
        return progress

    def holds(**set_fields):
        manifests = web(old=2, **HELD, **set_fields)
        claims = [each for each in manifests if each["kind"] == "PersistentVolumeClaim"]
        rest = [each for each in manifests if each["kind"] != "PersistentVolume"]
        stage.holds(rest, [b.retained(claim, released=False) for claim in claims])

    holds()
    stage.executor = stop_halfway
    plan = stage.run(stage.approved(admin, "web", "keep-claims"))
    buttons = page.locator("#stopped button")

    holds(pods={"old0": {"deleted": 5}})
    site(f"/plans/{plan.pk}/")
    expect(page.locator("#stopped")).to_contain_text(re.compile(r"when it stopped, at .* UTC:\s*Down"))
    expect(page.locator("#not-again")).to_contain_text("Still terminating: web-old0.")
    expect(buttons).to_have_count(0)
    assert page.locator("#live").get_attribute("data-seconds") == "10"

    holds()
    refresh(page)
    expect(buttons).to_have_text(["Plan it again"])
    buttons.click()
    expect(page.locator("#decision")).to_be_visible()


def test_a_release_whose_pod_started_by_itself_tells_of_no_replacement(site, page, stage, admin):
    def leave_the_pod(plan, progress, journal):
        progress.needless = [effect for effect in plan.effects if effect.change is Change.POD_REPLACED]
        progress.left = ["Pod shop/db-0 started by itself."]
        return staging.succeed(plan, progress, journal)

    database = b.stateful_set()
    stage.holds(database, b.member(database, 0, on="gone", node=None))
    stage.has_seen_findings_for(600)
    stage.read()
    plan = stage.approved(admin, "pv-data-db-0", "release")
    site(f"/plans/{plan.pk}/")
    expect(page.locator("#effects")).to_contain_text("1 pod replaced")

    stage.executor = leave_the_pod
    stage.run(plan)
    refresh(page)

    expect(page.locator("#succeeded")).to_contain_text("db-0 started by itself")
    expect(page.locator("#effects")).not_to_contain_text("replaced")
    expect(page.locator("#irreversible")).to_have_count(0)


def test_lifting_a_fence_shows_its_own_step_first_and_why_it_retains_pvs(site, page, stage, admin):
    node = b.node("back", fenced=True, annotations={"fleetkeeper.io/fenced-by": "7"})
    stage.holds(node, web(old=12, new_pending=1))
    plan = proposals.propose(admin, stage.cluster, Unfence(b.ref(node)))
    site(f"/plans/{plan.pk}/")

    expect(page.locator("#effects li").first).to_contain_text("1 node returned to service")
    expect(page.locator(".step:visible")).to_have_text([re.compile("Remove the out-of-service taint")])
    precautions = page.locator("#precautions")
    expect(precautions).to_contain_text(
        "in the cluster, and CloneSet web may yet delete pods or PVCs. So the plan first sets"
    )
    precautions.get_by_text("Show these steps").click()
    expect(page.locator(".step:visible")).to_have_count(len(plan.detail.steps))
    assert violations(page) == []


def test_with_a_date_typed_the_button_and_the_answer_say_that_it_is_scheduled(site, page, stage, admin):
    stage.holds(staging.orphans(2))
    first, second = (stage.propose(admin, f"scratch-{index}").pk for index in range(2))
    day = f"{timezone.now() + timedelta(days=3):%Y-%m-%d}"

    site(f"/plans/{first}/")
    page.get_by_text("Approve for a date instead").click()
    page.get_by_label("Date and time, in UTC").fill(f"{day}T10:00")
    expect(page.locator("#approve button")).to_be_hidden()

    site(f"/plans/review/?plan={first}&plan={second}")
    button = page.locator("#approve button:visible")
    expect(button).to_have_text(["Approve 2 plans"])
    page.get_by_label("Run later").fill(f"{day}T10:00")
    refresh(page)
    expect(button).to_have_text([f"Schedule 2 plans for {day} 10:00 UTC"])
    button.click()

    expect(page.locator("main")).to_contain_text(f"Scheduled 2 plans for {day} 10:00 UTC. Nothing changes")
    expect(page.locator(f"#plan-{first}")).to_contain_text(f"Scheduled for {day} 10:00")
    assert Plan.objects.scheduled().count() == 2


def test_resolved_findings_say_how_each_ended(site, page, stage, admin):
    stage.holds(
        staging.orphans(2),
        web(new=2, pods={"new0": {"node": "dead", "deleted": b.DAY}}),
        b.node("dead", ready=False),
    )
    assert stage.finding("web-new0").blocked_replicas
    plan = stage.run(stage.approved(admin, "scratch-0"))
    snoozes.dismiss(admin, dismissed := stage.finding("scratch-1"), "The team wants it")
    stage.holds(staging.orphans(2), b.pod(claims=["scratch-0", "scratch-1"]), web(new=2), b.node("dead"))

    site("/findings/?status=resolved")
    expect(page.locator(f"#finding-{plan.finding_id}")).to_contain_text(f"Fixed by plan {plan.pk}")
    expect(page.locator(f"#finding-{dismissed.pk}")).to_contain_text("Dismissed, and later ended")
    expect(page.locator("tbody tr", has_text="web-new0").first).to_contain_text("Ended with no plan")
    expect(page.locator("tbody")).not_to_contain_text(re.compile(r"No remedy|\d blocked"))

    site(f"/findings/{dismissed.pk}/")
    expect(page.locator(".timeline")).to_contain_text("Dismissed by ada: The team wants it")


def test_a_mistyped_name_gets_the_one_that_was_meant(site, page, stage, admin):
    stage.holds(b.stored(labels={"team": "payments"}))
    stage.approved(admin)
    for path, meant in (
        ("/savings/?owner=paymnts", "Nothing here has the owner paymnts. Did you mean payments?"),
        ("/savings/?cluster=prd", "Did you mean prod?"),
        ("/savings/?storage_class=Fast", "Did you mean fast?"),
        ("/savings/?label=env%3Dprod", "No cluster has the label env=prod."),
        ("/audit/?action=plan.aproved", "Did you mean plan.approved?"),
        ("/findings/?namespace=shp", "Did you mean shop?"),
    ):
        site(path)
        expect(page.locator("main")).to_contain_text(meant)
        expect(page.locator("main")).not_to_contain_text("No PV was freed")

    site(reverse("route-list"))
    for label, text in (("Name", "team"), ("Apprise URL", "json://chat.invalid/"), ("Owners", "paymnts")):
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Add the route").click()
    expect(page.locator("main")).to_contain_text("the owner paymnts. Did you mean payments?")


@pytest.fixture
def dated_plan(stage, shop_admin):
    routes.add(None, "chat", "json://chat.invalid/", routes.Conditions())
    stage.holds(b.stored())
    plan = stage.propose(shop_admin)
    return dated.schedule(shop_admin, plan, plan.digest, timezone.now() + timedelta(days=3))


def test_taking_a_role_away_says_first_what_will_stop(site, page, stage, shop_admin, dated_plan):
    standing.save(shop_admin, stage.cluster, "orphan-claim", "shop")
    page.on("dialog", lambda dialog: dialog.accept())

    def lower_the_role():
        for label, text in (("Name", "sam"), ("Namespace", "shop")):
            page.get_by_label(label, exact=True).fill(text)
        page.get_by_label("Cluster").select_option("prod")
        page.get_by_role("button", name="Give the role").click()

    for act in (
        lower_the_role,
        *(page.get_by_label(name).click for name in ("Remove sam", "Deactivate sam")),
    ):
        site(reverse("people"))
        act()
        expect(page.locator("#stops")).to_contain_text(
            f"Plan {dated_plan.pk} (scratch in prod, scheduled for 20"
        )
        expect(page.locator("#stops")).to_contain_text(
            "“Orphan PVC” findings in shop in prod will end permanently"
        )
        assert StandingApproval.objects.get().state == "active"
    assert violations(page) == []

    page.get_by_role("button", name="Go ahead").click()
    expect(page.locator("main")).to_contain_text("Deactivated sam.")
    assert StandingApproval.objects.get().state == "void"


def test_removing_a_route_asks_and_says_first_what_will_stop(site, page, dated_plan):
    site(reverse("route-list"))
    for answer in ("dismiss", "accept"):
        page.once("dialog", lambda dialog, answer=answer: getattr(dialog, answer)())
        page.get_by_role("button", name="Remove chat").click()
    expect(page.locator("#stops")).to_contain_text(re.compile(f"Plan {dated_plan.pk} .* will not run"))
    assert Route.objects.exists()

    page.get_by_role("button", name="Go ahead").click()
    expect(page.locator("main")).to_contain_text("Removed the route chat.")


def test_a_tick_to_destroy_holds_only_for_the_data_that_it_was_given_for(site, page, stage):
    stage.holds(web(new=4))
    site(f"/workloads/{Workload.objects.get().pk}/?replicas=3")
    side = page.locator("#controller")
    tick = side.get_by_label("Destroy it instead")

    tick.check()
    refresh(page)
    expect(tick).to_be_checked()
    page.locator("#replicas").fill("1")
    expect(side).to_contain_text("Removes 3 running pods")
    expect(tick).not_to_be_checked()

    tick.check()
    stage.holds(web(new=5))
    refresh(page)
    expect(side).to_contain_text("Removes 4 running pods")
    expect(tick).not_to_be_checked()


def test_a_newcomer_s_first_cluster_is_told_of_in_plain_sentences(site, page, stage):
    stage.holds()
    Cluster.objects.update(left_out={"young": 14})
    site("/clusters/prod/")
    expect(page.locator("main")).to_contain_text("Too new to report yet: 14 objects.")
    expect(page.locator("main")).not_to_contain_text("min_age_seconds")

    site("/approvals/?cluster=prod&rule=rollout-risk")
    expect(page.locator("#trial")).to_contain_text(
        "“Keep PVCs” will be applied to these and to later findings without asking."
    )
    page.get_by_role("button", name="Save the standing approval").click()
    expect(page.locator("main")).to_contain_text("finding in every namespace of prod without asking.")


def test_a_plan_that_went_stale_as_its_pod_was_replaced_names_that_cause(site, page, stage, admin):
    def plan_again(plan, progress, journal):
        snapshot = stage.snapshot()
        fresh = make_plan(snapshot, stage.cluster.policy, timezone.now(), plan.request)
        progress.state, progress.message = "stale", differences.describe(snapshot, plan, fresh)
        return progress

    stage.holds(staging.dead_node(), b.pod("db-0", node="dead", uid="first"))
    plan = stage.approved(admin, "on-dead", "fence")
    stage.holds(staging.dead_node(), b.pod("db-0", node="dead", uid="second"))
    stage.executor = plan_again
    assert stage.run(plan).state == Plan.State.STALE

    site(f"/plans/{plan.pk}/")
    expect(page.locator("#stopped")).to_contain_text("Pod shop/db-0 was replaced")
    expect(page.locator("#stopped")).not_to_contain_text("No longer")


def test_a_pvc_deleted_some_reads_after_its_stateful_set_has_that_as_its_cause(site, page, stage):
    database = b.stateful_set()
    pod, *storage = b.member(database, 0)
    stage.holds(database, pod, storage)
    stage.holds(storage)
    stage.read()
    stage.holds()

    site("/losses/")
    expect(page.locator("#results")).to_contain_text("StatefulSet db was deleted.")
