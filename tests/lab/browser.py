"""Chromium under Playwright, kept to loopback."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 90_000
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, "
    "EXCLUDE fleetkeeper.localhost",
]


def system_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextlib.contextmanager
def start_browser():
    """The Chromium on PATH, or else Playwright's own."""
    expect.set_options(timeout=PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=system_chromium(), args=FLAGS) as browser,
    ):
        yield browser


@contextlib.contextmanager
def open_page(browser, **context_options):
    """A page that fails on exit unless `page.errors` is empty. A test that expects an error clears it."""
    with browser.new_context(**context_options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        yield page
    assert not page.errors, f"The browser's console shows errors: {page.errors}"
