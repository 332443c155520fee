"""What tests do on a page, and where they look."""

import re

from playwright.sync_api import expect

PHONE = {"width": 360, "height": 800}


def refresh(page):
    """Do now what the page's timer does every few seconds."""
    page.evaluate("htmx.ajax('GET', location.href, {source: '#live'})")


def approve(page):
    page.get_by_role("button", name="Approve").click()
    expect(page.locator("#state")).to_have_text("Succeeded")


def forget_refusals(page, *statuses):
    assert all(any(str(status) in error for status in statuses) for error in page.errors)
    page.errors.clear()


def fact(within, term):
    return within.locator("dt", has_text=re.compile(f"^{term}$")).locator("+ dd")


def stat(page, label):
    return page.locator(".stat", has_text=label).locator(".stat-value")
