"""Headless Chromium, logged in to an Airflow."""

import re
from contextlib import contextmanager

import pytest

from tests.support.cluster import PASSWORD
from tests.support.processes import program

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MENU_ENTRY = re.compile(r"^(Data readiness|Readiness)$")
_open = []


@contextmanager
def chromium():
    """The browser. A nested use gets the same one, since a thread can have only one Playwright open."""
    from playwright.sync_api import sync_playwright

    if _open:
        yield _open[0]
        return
    binary = program("chromium", package="Debian's chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=binary, args=QUIET) as browser:
        _open.append(browser)
        try:
            yield browser
        finally:
            _open.clear()


def menu_entry(page):
    return page.get_by_role("link", name=MENU_ENTRY)


@contextmanager
def new_page(cookies=(), *, width=1560, height=1000, color_scheme="light"):
    options = {"viewport": {"width": width, "height": height}, "color_scheme": color_scheme, "locale": "en-US"}
    with chromium() as browser, browser.new_context(**options) as context:
        context.set_default_timeout(60_000)
        context.add_cookies(list(cookies))
        yield context.new_page()


@contextmanager
def logged_in(url, user="admin", **view):
    """A page with cookies of its own, on Airflow's first screen."""
    with new_page(**view) as page:
        page.goto(f"{url}/")
        page.locator("input[name=username]").fill(user)
        page.locator("input[name=password]").fill(PASSWORD)
        page.locator("[type=submit]").click()
        menu_entry(page).wait_for()
        yield page


@pytest.fixture(scope="module")
def shared_chromium():
    """It ends with the module, since `asyncio.run` fails in a thread that has Playwright open."""
    with chromium() as browser:
        yield browser
