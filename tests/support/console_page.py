"""Drives the on-call page of the `console` in Chromium."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.support.browser import logged_in, new_page
from tests.support.console import PREFIX


class Console:
    """A user's page. The console is `framed` by Airflow's UI, which takes seconds to load, or stands alone."""

    def __init__(self, page, url, framed):
        self.page, self.frame = page, page.frame_locator("iframe") if framed else page
        self.url = f"{url}/plugin/data-readiness{PREFIX}" if framed else url
        self.panel, self.dialog = self.frame.locator("aside"), self.frame.locator("dialog")
        self.stalled = []

    def stall(self, pattern="**/readiness/api/**"):
        """Requests that match get no answer, and gather in `stalled`."""
        self.page.route(pattern, lambda route: self.stalled.append(route))

    def drop_stalled(self):
        while self.stalled:
            self.stalled.pop().abort()

    def open(self, **choice):
        query = "&".join(f"{name}={value}" for name, value in choice.items())
        self.page.goto(f"{self.url}/readiness/?{query}")
        return self

    def row(self, name):
        return self.frame.locator(f'article[data-asset="mart.{name}"]')

    def cell(self, key):
        return self.frame.locator(f'[data-key="{key}"]')

    def begin(self, action):
        self.panel.get_by_role("button", name=action, exact=True).click()

    def confirm(self, reason="on call"):
        self.dialog.get_by_label("Reason").fill(reason)
        self.dialog.locator("button.primary").dblclick()
        self.dialog.wait_for(state="detached")

    def do(self, action):
        self.begin(action)
        self.confirm()

    def press_until(self, target, key="Tab"):
        target.wait_for()
        for _ in range(120):
            if target.evaluate("node => node === document.activeElement && document.hasFocus()"):
                return
            self.page.keyboard.press(key)
        pytest.fail(f"{key} never reached {target}")


@pytest.fixture(scope="module")
def cookies_of(console, shared_chromium):
    """Each user logs in once, through FAB's own form."""

    @cache
    def cookies_of(user):
        with logged_in(console.url, user) as page:
            return page.context.cookies()

    return cookies_of


@pytest.fixture
def visit(console, cookies_of):
    """Gives a user's `Console`, as in `visit("ada", width=960)`. Afterwards, no script of the page has failed."""
    errors = []

    def visit(user="ada", framed=False, **view):
        page = pages.enter_context(new_page(cookies_of(user), **view))
        page.on("pageerror", lambda error: errors.append(error.stack))
        return Console(page, console.url, framed)

    with ExitStack() as pages:
        yield visit
    assert [each for each in errors if "/readiness/static/" in each] == []
