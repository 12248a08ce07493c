"""Headless Chromium, logged in to the demo's Airflow."""

from contextlib import contextmanager

from demo.ui import PASSWORD
from tests.support.processes import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def logged_in(url):
    from playwright.sync_api import sync_playwright

    binary = program("chromium", package="Debian's chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=binary, args=QUIET) as browser:
        page = browser.new_page(viewport={"width": 1560, "height": 1000}, color_scheme="light", locale="en-US")
        page.set_default_timeout(60_000)
        page.goto(url)
        page.locator("input[name=username]").fill("admin")
        page.locator("input[name=password]").fill(PASSWORD)
        page.locator("button[type=submit]").click()
        page.get_by_role("link", name="Data readiness").wait_for()
        yield page
