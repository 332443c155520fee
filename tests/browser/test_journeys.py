"""From sign-in to audit entry, on the real control plane with a real worker and beat.

The `page` fixture fails a test whose console shows an error.
"""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.browser.steps import approve
from tests.lab import incidents, scenes
from tests.lab.objects import is_deleted, is_ready, name_of, phase_of, uid_of


def go_to(page, section):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=section).click()
    expect(page.get_by_role("heading", name=section, level=1)).to_be_visible()


def audit_story(page):
    """Each of the open plan's entries as (action, who), oldest first."""
    page.get_by_role("link", name="All its entries").click()
    expect(page.get_by_role("heading", name="Audit log", level=1)).to_be_visible()
    # A scale-down has several entries for each PV, which fill more than one page.
    page.goto(f"{page.url}&rows=200")
    actions, people = page.locator("tbody a.title"), page.locator("td[data-label=Who]")
    return list(zip(actions.all_inner_texts(), people.all_inner_texts(), strict=True))


def assert_tells_of(story, person):
    assert story[:2] == [("plan.proposed", person), ("plan.approved", person)]
    assert {"plan.checked", "plan.call", "plan.succeeded"} <= {action for action, _ in story}


def test_an_orphan_appears_is_quarantined_and_comes_back(lab, namespace, page, sign_in):
    sign_in("olive")
    claim = lab.bound_claim(namespace, "scratch", size="5Gi")
    volume = lab.volume_of(claim)

    page.get_by_role("link", name="scratch", exact=True).click()
    page.get_by_role("button", name="Preview the plan to quarantine").click()
    approve(page)

    assert lab.get("PersistentVolumeClaim", namespace, "scratch") is None
    kept = lab.refresh(volume)
    assert (phase_of(kept), kept["spec"]["persistentVolumeReclaimPolicy"]) == ("Released", "Retain")
    assert_tells_of(audit_story(page), "olive")
    expect(page.locator("tbody")).to_contain_text(f"/namespaces/{namespace}/persistentvolumeclaims/scratch")

    go_to(page, "Quarantine")
    page.get_by_role("row").filter(has_text=namespace).get_by_role("link", name="scratch").click()
    page.get_by_role("button", name="Preview the restore").click()
    approve(page)

    restored = lab.get("PersistentVolumeClaim", namespace, "scratch")
    assert (phase_of(restored), restored["spec"]["volumeName"]) == ("Bound", name_of(volume))
    assert lab.refresh(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"


@pytest.mark.real
def test_the_night_page_takes_three_clicks_on_a_phone(lab, namespace, page, sign_in):
    cloneset, stuck = scenes.blocked_cloneset(lab, namespace, "checkout")
    old_claim = lab.get("PersistentVolumeClaim", namespace, f"data-{name_of(stuck)}")
    page.set_viewport_size({"width": 390, "height": 800})
    sign_in("nico")

    page.locator("#blocked").get_by_role("link", name=name_of(stuck)).click()
    page.get_by_role("button", name="Preview the plan to detach PVCs").click()
    approve(page)

    assert len([pod for pod in lab.pods_of(cloneset) if not is_deleted(pod)]) == 2
    assert uid_of(lab.refresh(old_claim)) == uid_of(old_claim)
    assert_tells_of(audit_story(page), "nico")


@pytest.mark.real
def test_the_weekly_clean_up(lab, namespace, page, sign_in):
    claims = [lab.bound_claim(namespace, f"old-{index}", size="100Gi") for index in range(3)]
    volumes = [lab.volume_of(claim) for claim in claims]
    held = lab.bound_claim(namespace, "legal-hold", annotations={"helm.sh/resource-policy": "keep"})
    incidents.leaked_podgroup(lab, namespace)
    sign_in("wanda")

    go_to(page, "Findings")
    page.get_by_label("Cluster labels").fill("env=prod")
    page.get_by_label("Namespace").fill(namespace)
    page.get_by_label("Has a remedy").select_option("Yes")
    expect(page).to_have_url(re.compile(rf"label=env%3Dprod&namespace={namespace}&fixable=true$"))
    expect(page.locator("tbody tr")).to_have_count(4)
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert sorted(row["rule"] for row in rows) == ["leaked-podgroup", *["orphan-claim"] * 3]

    page.get_by_label("Select all on this page").check()
    page.get_by_role("button", name="Preview their fixes").click()
    expect(page.get_by_text("Destroys no stored data, and puts 300 GiB in quarantine.")).to_be_visible()
    page.get_by_role("button", name="Approve 4 plans").click()
    expect(page.locator("#plans").get_by_text("Succeeded")).to_have_count(4)

    assert [name_of(claim) for claim in lab.list("PersistentVolumeClaim", namespace)] == [name_of(held)]
    assert [phase_of(lab.refresh(volume)) for volume in volumes] == ["Released"] * 3
    assert lab.list("PodGroup", namespace) == []
    page.get_by_role("link", name="Quarantine: old-0").click()
    assert_tells_of(audit_story(page), "wanda")


@pytest.mark.real
def test_a_scale_down_that_keeps_the_healthy_pods(lab, namespace, page, sign_in):
    cloneset = scenes.half_unschedulable_cloneset(lab, namespace, "catalog")
    running = {name_of(pod) for pod in lab.pods_of(cloneset) if is_ready(pod)}
    sign_in("sasha")

    go_to(page, "Workloads")
    page.get_by_role("row").filter(has_text="10 of 20").get_by_role("link", name="catalog").click()
    page.locator("#replicas").fill("10")
    expect(page.locator("#controller").get_by_text("Stalls", exact=True)).to_be_visible()
    page.locator("#keep-healthy").get_by_role("button", name="Plan the scale-down to 10").click()
    expect(page.locator("#effects")).to_contain_text("10 PVs kept in quarantine")
    approve(page)

    assert {name_of(pod) for pod in lab.pods_of(cloneset)} == running
    expect(page.locator("#comparisons")).to_contain_text("As predicted")
    expect(page.locator("#comparisons")).not_to_contain_text("Differs")
    assert_tells_of(audit_story(page), "sasha")
