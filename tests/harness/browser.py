"""Debian's Chromium and Firefox, and the notebook's page as a person uses it."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

from .process import ROOT, TIMEOUT_S

expect.set_options(timeout=TIMEOUT_S * 1000)

LOADED_BYTES = """[...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")]
    .reduce((total, entry) => total + entry.transferSize, 0)"""


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "the browser tests need chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        try:
            yield browser
        finally:
            browser.close()


@contextlib.contextmanager
def firefox():
    """Over WebDriver BiDi, which needs neither a driver nor Playwright's own build of Firefox."""
    program = shutil.which("firefox-esr")
    assert program, "these tests need firefox-esr on PATH"
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs={"network.proxy.type": 0}
        )
        try:
            yield browser
        finally:
            browser.close()


def steady(button):
    """A prompt's button, once it takes presses. Playwright's own retries scroll, and so would keep it moving."""
    button.scroll_into_view_if_needed()
    button.evaluate("() => new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(go)))")
    expect(button).not_to_have_css("pointer-events", "none")
    return button


class Tab:
    """`errors` gathers what the page threw, and `requests` the addresses that it fetched."""

    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.set_default_timeout(TIMEOUT_S * 1000)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(url)
        self.cells = self.page.locator(".cell")
        self.active = self.page.locator(".cell[aria-current]")
        self.prompt = self.page.locator("main form.prompt")
        self.light = self.page.locator(".top .light")
        self.notices = self.page.locator(".notices")

    def another(self, url=None):
        return Tab(self.page.context, url or self.page.url)

    @property
    def notebook_id(self):
        return self.page.url.split("notebook=")[1]

    @property
    def session(self):
        return f"notebook-{self.notebook_id}"

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def write(self, text):
        """Types into the editor that has the focus, as a paste would."""
        expect(self.active.locator(".cm-content")).to_be_focused()
        self.page.keyboard.insert_text(text)

    def start(self, code):
        """Runs code in the last cell, which must be empty, and returns that cell."""
        self.cells.last.locator(".cm-content").click()
        index = self.cells.count() - 1
        self.write(code)
        self.press("Shift+Enter")
        return self.cells.nth(index)

    def run(self, code, state="ok"):
        cell = self.start(code)
        expect(cell).to_have_attribute("data-state", state)
        return cell

    def expect_result(self, code, text):
        expect(self.run(code).locator(".outputs")).to_have_text(text)

    def expect_sources(self, *sources):
        expect(self.cells.locator(".cm-content, .rendered")).to_have_text(list(sources))

    def command(self, label):
        self.press("Control+k")
        self.page.get_by_role("combobox", name="Find a command").fill(label)
        self.page.get_by_role("option").filter(has_text=label).first.click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def panel(self, name):
        opener = self.page.get_by_role("navigation", name="Panels").get_by_role("button", name=name)
        if opener.get_attribute("aria-pressed") != "true":
            opener.click()
        return self.page.get_by_role("complementary", name=name)

    def wait_until_saved(self):
        expect(self.page.locator(".save-state")).to_have_text("Saved")

    def import_file(self, name, content):
        expect(self.cells.first).to_be_visible()
        with self.page.expect_file_chooser() as chooser:
            self.command("Import a notebook")
        chooser.value.set_files({"name": name, "mimeType": "application/json", "buffer": content})

    def exported(self):
        with self.page.expect_download() as download:
            self.command("Download as .ipynb")
        return download.value.path().read_text()

    def serious_accessibility_findings(self):
        self.page.evaluate((ROOT / "web/node_modules/axe-core/axe.min.js").read_text() + ";0")
        violations = self.page.evaluate("axe.run({iframes: false}).then((result) => result.violations)")
        return [
            (violation["id"], [(node["html"][:200], node["failureSummary"]) for node in violation["nodes"]])
            for violation in violations
            if violation["impact"] in ("serious", "critical")
        ]
