"""Forms lose nothing and do nothing twice."""

from django.conf import settings
from playwright.sync_api import expect

from fleet.models import ApiToken, Cluster, Finding, Plan, Role, Workload
from fleet.services.admin import credential_check
from fleet.services.admin.accounts import sign_in
from fleet.services.approvals import freezing
from fleet.services.core.errors import Refused
from tests import builders as b
from tests.browser.steps import forget_refusals
from tests.fleet.staging import quarantined


def test_one_form_keeps_the_edits_of_the_others_on_its_page(site, page):
    Cluster.objects.update(allow_writes=False)
    site("/clusters/prod/settings/")
    page.get_by_label("Require a second person").check()
    page.get_by_label("Excluded namespaces").fill("kube-*")
    page.get_by_role("button", name="Allow writes").click()
    expect(page.get_by_text("Approved plans may now change prod.")).to_be_visible()
    page.get_by_role("button", name="Make it read-only").click()
    expect(page.get_by_text("prod is read-only.")).to_be_visible()
    page.get_by_label("Labels", exact=True).fill("env=prod")
    page.get_by_role("button", name="Save the policy").click()
    expect(page.get_by_text("Saved the policy.")).to_be_visible()
    expect(page.get_by_label("Require a second person")).to_be_checked()
    expect(page.get_by_label("Labels", exact=True)).to_have_value("env=prod")
    policy = Cluster.objects.get().policy
    assert (policy.second_person, policy.excluded_namespaces) == (True, ("kube-*",))


def test_a_double_click_and_a_reload_leave_one_token_and_the_copied_link(site, page, make_user):
    site("/tokens/")
    page.get_by_label("Name").fill("ci")
    page.get_by_role("button", name="Make the token").dblclick()
    expect(page.locator("#secret")).to_be_visible()
    page.wait_for_load_state()
    assert page.reload().request.method == "GET"
    assert ApiToken.objects.count() == 1

    kim = make_user("kim", Role.VIEWER)
    site("/people/")
    page.get_by_label("New sign-in link for kim").dblclick()
    link = page.locator("#secret pre").inner_text()
    page.wait_for_url("**/people/")
    assert page.reload().request.method == "GET"
    assert sign_in.use_link(link.partition("key=")[2]) == kim


def test_back_after_a_restore_says_where_the_pv_went(site, page, stage):
    stage.holds(quarantined(), b.pod())
    site("/quarantine/")
    page.get_by_role("link", name="old", exact=True).click()
    page.get_by_role("button", name="Preview the restore").click()
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#state")).to_have_text("Approved")
    plan = stage.run(Plan.objects.get())
    stage.holds(b.stored("old"))
    page.go_back()
    expect(page.get_by_role("heading", name="The PV of old has left quarantine")).to_be_visible()
    expect(page.get_by_role("link", name=f"plan {plan.pk}")).to_be_visible()
    page.get_by_role("link", name="See the history").click()
    expect(page.get_by_role("link", name="plan.approved")).to_be_visible()


def test_an_old_tab_lifts_no_newer_freeze_and_outlasts_a_new_sign_in(site, page, admin):
    freezing.freeze(admin, "Failover.")
    site("/approvals/")
    freezing.unfreeze(admin)
    freezing.freeze(admin, "Data loss.")
    page.get_by_role("button", name="Lift the freeze").click()
    expect(page.locator("#freeze .refusal")).to_contain_text("Data loss.")
    page.reload()
    page.get_by_role("button", name="Lift the freeze").click()

    page.get_by_label("Reason, which everyone sees").fill("Upgrade.")
    page.evaluate(f"document.cookie = '{settings.CSRF_COOKIE_NAME}={'n' * 32}; path=/'")
    page.get_by_role("button", name="Freeze the fleet").click()
    expect(page.locator("#freeze .refusal")).to_contain_text("You are now signed in as ada.")
    assert freezing.current_freeze() is None
    page.get_by_role("button", name="Freeze the fleet").click()
    expect(page.locator("#frozen")).to_contain_text("Upgrade.")
    forget_refusals(page, 403, 409)


def test_ticks_outlast_a_search_that_hides_their_rows(site, page, stage):
    stage.holds(*map(b.stored, ("kafka", "redis", "mongo")))
    site("/findings/")
    page.get_by_label("Select kafka").check()
    page.get_by_label("Search").fill("redis")
    expect(page.locator("#selection")).to_contain_text("1 not shown here: kafka")
    page.get_by_label("Select redis").check()
    page.get_by_role("link", name="Clear the filters").click()
    expect(page.locator("tbody .title")).to_have_count(3)
    expect(page.locator("tbody .pick :checked")).to_have_count(2)
    page.get_by_label("Search").fill("mongo")
    expect(page.locator("#selection")).to_contain_text("2 not shown here")
    page.get_by_label("Reason for snoozing").fill("Known.")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.get_by_text("Dismissed 2 findings.")).to_be_visible()
    assert Finding.objects.open().get().name == "mongo"
    expect(page.locator("#selection")).to_be_hidden()


def test_enter_in_a_reason_chooses_nothing_and_dismissing_needs_no_date(site, page, stage):
    stage.holds(b.stored())
    site(f"/findings/{stage.finding().pk}/")
    page.get_by_label("Reason").fill("Known.")
    page.get_by_label("Reason").press("Enter")
    page.get_by_label("Snooze until").fill("")
    page.get_by_role("button", name="Dismiss").click()
    expect(page.locator("#quiet")).to_contain_text("Dismissed. Known.")


def test_replicas_that_cannot_be_get_an_error_in_place_of_the_preview(site, page, stage):
    db = b.stateful_set()
    stage.holds(db, b.member(db, 0))
    site(f"/workloads/{Workload.objects.get().pk}/")
    for typed, error in (("-1", "greater than or equal to 0"), ("2.5", "whole number")):
        page.locator("#replicas").fill(typed)
        expect(page.locator("#preview")).to_contain_text(error)


def test_connected_does_not_stay_beside_a_later_refusal(site, page, monkeypatch):
    def refuse(_cluster):
        raise Refused("cluster-unreachable", "The cluster answered 401.")

    site("/clusters/prod/settings/")
    monkeypatch.setattr(credential_check, "check", lambda _: credential_check.Checked("It", "", [], []))
    page.get_by_role("button", name="Test the connection").click()
    expect(page.locator("#checked")).to_contain_text("Connected")
    monkeypatch.setattr(credential_check, "check", refuse)
    page.get_by_role("button", name="Test the connection").click()
    expect(page.get_by_text("The cluster answered 401.")).to_be_visible()
    expect(page.locator("#checked")).to_be_empty()
    forget_refusals(page, 409)
