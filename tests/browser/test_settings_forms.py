"""The administrator's forms take what was meant, and say what is so afterwards."""

import csv

import pytest
from playwright.sync_api import expect

from fleet.models import Cluster, Role
from fleet.services.admin import clusters
from fleet.services.admin.accounts import sign_in
from fleet.services.core.errors import Invalid
from fleet.services.loop import reconcile
from tests import builders as b
from tests.browser.steps import forget_refusals

pytestmark = pytest.mark.slow
PASSWORD = "a long passphrase"


def save_policy(page, **fields):
    for name, text in fields.items():
        page.locator(f"#policy [name={name}]").fill(text)
    page.get_by_role("button", name="Save the policy").click()


def test_a_cap_of_500m_is_refused_and_a_mistyped_name_is_doubted(site, page, stage):
    stage.holds(b.stored())
    site("/clusters/prod/settings/")
    save_policy(page, max_bytes_per_hour="500m", excluded_namespaces="shpo", storage_prices="fats=0.1")
    expect(page.locator("#policy .refusal")).to_contain_text("A small m means thousandths.")
    save_policy(page, max_bytes_per_hour="500Mi")
    expect(page.get_by_text("no namespace shpo. Did you mean shop?")).to_be_visible()
    expect(page.get_by_text("storage class fats. Did you mean fast?")).to_be_visible()
    assert Cluster.objects.get().policy.max_bytes_per_hour == 500 * 2**20
    forget_refusals(page, 400)


def test_saving_an_upload_s_policy_starts_no_read(site, page, admin):
    upload = clusters.register_upload(admin, "copy")
    reconcile.store_upload(admin, upload, b.snapshot(b.stored(), from_file=True))
    site("/clusters/copy/settings/")
    save_policy(page, min_age_seconds="5")
    expect(page.get_by_text("Upload the dump again")).to_be_visible()
    site("/clusters/copy/")
    expect(page.locator("main")).not_to_contain_text("Reading")


def test_a_lower_role_says_that_the_higher_one_remains(site, page, approver):
    site("/people/")
    page.locator("[name=name]").fill("april")
    page.locator("[name=role]").select_option(str(Role.VIEWER.value))
    page.locator("[name=cluster]").select_option("prod")
    page.get_by_role("button", name="Give the role").click()
    expect(page.get_by_text("who stays approver there through their role as approver")).to_be_visible()


def test_the_link_that_a_password_lock_advises_lifts_it(site, page, live_server, make_user, settings):
    def sign_in_with_password():
        page.context.clear_cookies()
        site("/accounts/login/")
        page.locator("[name=username]").fill("kim")
        page.locator("[name=password]").fill(PASSWORD)
        page.locator("[name=password]").press("Enter")

    settings.ON_LOOPBACK = False
    kim = make_user("kim", Role.VIEWER)
    sign_in.set_password(kim, PASSWORD)
    for _ in range(sign_in.TRIES_FOR_NAME_AT_ADDRESS):
        with pytest.raises(Invalid):
            sign_in.check_password("kim", "wrong", "127.0.0.1")
    sign_in_with_password()
    expect(page.get_by_role("alert").filter(has_text="link")).to_be_visible()

    site(f"/accounts/link/?key={sign_in.new_link(None, kim).partition('key=')[2]}")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()
    sign_in_with_password()
    expect(page.get_by_role("heading", name="What needs you")).to_be_visible()
    forget_refusals(page, 429)


def test_the_clusters_search_matches_the_server_only_for_those_who_see_it(site, page, become, shop_admin):
    Cluster.objects.update(server="https://hidden.example")
    site("/clusters/?q=hidden")
    expect(page.locator("tbody .title")).to_have_text(["prod"])
    become(shop_admin)
    page.reload()
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_labels_are_exported_as_they_are_typed(site, page):
    site("/clusters/prod/settings/")
    page.get_by_label("Labels", exact=True).fill("env=prod,region=eu")
    page.get_by_role("button", name="Save the labels").click()
    expect(page.get_by_text("Saved the labels.")).to_be_visible()
    site("/clusters/")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert row["labels"] == "env=prod,region=eu"
