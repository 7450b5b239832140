"""A page of the console, as its user handles it."""

import re
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect
from server.serving import PATIENCE

TOKEN = "a-token-for-the-console-tests"
# The browser logs these replies: SQL that is refused, and a poll that comes before its query.
_REFUSAL = re.compile(r"responded with a status of (400|403|404 .*/msq/statements/)")

expect.set_options(timeout=PATIENCE * 1000)


class Console:
    """What a user does. Locators see only the page that is shown."""

    def __init__(self, page):
        self.page = page
        self.shown = page.locator("main > section:not([hidden])")
        self.editor = page.get_by_label("SQL", exact=True)

    def __call__(self, selector, **filters):
        return self.shown.locator(selector, **filters)

    def go(self, name):
        self.page.get_by_role("navigation").get_by_text(name).click()
        expect(self.page).to_have_title(f"{name} · msq")

    def press(self, name, role="button"):
        self.shown.get_by_role(role, name=name, exact=True).click()

    def field(self, label):
        return self.shown.get_by_label(label)

    def start(self, sql):
        self.editor.fill(sql)
        self.editor.press("Control+Enter")

    def run(self, sql, ending="Succeeded"):
        self.start(sql)
        self.ends(ending)

    def ends(self, ending="Succeeded"):
        state = self(".content .state:not(.running)")
        assert state.text_content() == ending, self(".content").inner_text()

    def rows(self):
        self(".grid").wait_for()
        return self(".grid tbody tr").evaluate_all(
            """rows => rows.map(row => [...row.querySelectorAll("td:not(.ordinal, .filler)")]
                .map(cell => cell.querySelector(".null") ? null : cell.textContent))"""
        )

    def download(self, kind):
        with self.page.expect_download() as download:
            self.press(f"Download {kind}")
        return Path(download.value.path()).read_text()


@contextmanager
def opened(browser, server):
    """Whatever a test does, the page must log no error, run no markup and ask no other origin."""
    faults = []

    def on_message(message):
        if not _REFUSAL.search(logged := f"{message.text} {message.location['url']}"):
            faults.append(logged)

    def on_request(request):
        if not request.url.removeprefix("blob:").startswith(f"{server.url}/"):
            faults.append(request.url)

    login = {"username": "anyone", "password": TOKEN}
    with browser.new_context(http_credentials=login, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("console", on_message)
        page.on("request", on_request)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.goto(server.url)
        yield Console(page)
        assert page.locator("main img").count() == 0
    assert faults == []
