"""A page refreshes under a person's hands, and says when it no longer can."""

from django.conf import settings
from playwright.sync_api import expect

from fleet.models import Plan
from fleet.services.approvals import freezing
from tests import builders as b
from tests.browser.steps import refresh


def destroying_plan(stage, admin):
    stage.holds(b.left_by_a_run())
    return f"/plans/{stage.propose(admin, remedy='delete').pk}/"


def test_a_refresh_keeps_focus_caret_typed_text_and_open_sections(site, page, stage, admin):
    site(destroying_plan(stage, admin))
    page.get_by_text("As kubectl").first.click()
    confirm = page.get_by_label("To destroy this data for good")
    confirm.press_sequentially("scrch")
    confirm.press("ArrowLeft")
    confirm.press("ArrowLeft")

    freezing.freeze(admin, "Failover.")
    expect(page.locator("#obstacles")).to_contain_text("Failover.")
    expect(page.locator("#frozen")).to_be_visible()
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    freezing.unfreeze(admin)
    refresh(page)
    expect(page.locator("#obstacles")).to_be_hidden()

    page.keyboard.type("at")
    expect(confirm).to_have_value("scratch")
    expect(page.get_by_text("kubectl patch").first).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_have_text("Approved")


def test_a_refusal_shows_in_its_form_and_outlasts_a_refresh(site, page, stage, admin):
    site(destroying_plan(stage, admin))
    page.get_by_label("To destroy this data for good").fill("scrap")
    page.get_by_role("button", name="Approve").click()
    refusal = page.locator("#approve").get_by_role("alert")
    expect(refusal).to_contain_text("type the name scratch")
    refresh(page)
    expect(refusal).to_contain_text("type the name scratch")
    expect(page.get_by_label("To destroy this data for good")).to_have_value("scrap")
    assert all("400" in error for error in page.errors)
    page.errors.clear()


def test_a_list_keeps_focus_as_rows_come_and_holds_still_under_a_selection(site, page, stage):
    stage.holds(b.stored("middle", size="5Gi"))
    site("/findings/")
    box = page.get_by_label("Select middle")
    box.focus()
    stage.holds(b.stored("middle", size="5Gi"), b.stored("large", size="9Gi"), b.stored("small", size="1Gi"))
    refresh(page)
    expect(page.locator("tbody .title")).to_have_text(["large", "middle", "small"])
    expect(box).to_be_focused()

    page.keyboard.press("Space")
    stage.holds()
    refresh(page)
    expect(box).to_be_checked()
    expect(page.locator("#selection")).to_contain_text("1 selected")
    box.uncheck()
    refresh(page)
    expect(page.get_by_text("No open finding")).to_be_visible()


def test_a_search_is_in_the_address_and_survives_refresh_and_back(site, page, stage):
    stage.holds(b.stored("kafka"), b.stored("redis"))
    site("/findings/")
    page.keyboard.type("/kaf")
    expect(page.locator("tbody .title")).to_have_text(["kafka"])
    assert "q=kaf" in page.url
    refresh(page)
    expect(page.get_by_label("Search")).to_be_focused()
    page.get_by_role("link", name="kafka").click()
    expect(page.get_by_role("heading", name="Evidence")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Search")).to_have_value("kaf")
    expect(page.locator("tbody .title")).to_have_text(["kafka"])


def test_an_expired_sign_in_is_shown_and_nothing_typed_is_lost(site, page, stage, admin):
    path = destroying_plan(stage, admin)
    site(path)
    page.get_by_label("To destroy this data for good").fill("scratch")
    page.context.clear_cookies(name=settings.SESSION_COOKIE_NAME)
    refresh(page)
    expect(page.get_by_text("Your sign-in has expired.")).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("This was not done")).to_be_visible()
    expect(page.get_by_label("To destroy this data for good")).to_have_value("scratch")
    assert Plan.objects.get().state == "proposed"
    page.get_by_role("link", name="Sign in again").click()
    page.wait_for_url(f"**/login/?next={path}")
    page.errors.clear()


def test_a_lost_connection_is_shown_until_it_is_back(site, page, stage):
    stage.holds(b.stored())
    site(f"/findings/{stage.finding().pk}/")
    page.context.set_offline(True)
    page.get_by_role("button", name="Preview the plan to quarantine").click()
    expect(page.get_by_text("Fleetkeeper is not answering.")).to_be_visible()
    expect(page.get_by_text("No answer came")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("Fleetkeeper is not answering.")).to_be_hidden()
    page.errors.clear()


def test_the_theme_follows_the_system_until_it_is_chosen(site, page):
    page.emulate_media(color_scheme="dark")
    site("/")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="Light theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")
