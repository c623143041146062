"""The manual's first notebook, done in the page: its cells, and the buttons and words that its prose names."""

import re
import signal
from contextlib import closing

from e2e.manual.blocks import blocks_of
from harness import ROOT
from harness.browser import steady
from harness.local import Home, LocalNotebook
from playwright.sync_api import expect


def test_a_newcomer_follows_it_and_comes_back(visit):
    blocks = blocks_of(ROOT / "docs/start/notebook.md")
    plot, crash, mistake, _, count, ask = (
        block for block in blocks if block.marked("run") == "run as a cell"
    )
    with closing(Home()) as home:
        with closing(LocalNotebook(home)) as served:
            tab = visit(served.start().link)
            expect(tab.light).to_have_text("Connected")
            expect(tab.run(plot.text).locator(".outputs img")).to_be_visible()

            crashed = tab.run(crash.text, "crashed")
            expect(crashed).to_contain_text(crash.output.strip())
            expect(crashed.get_by_role("note")).to_contain_text("Your variables are safe")

            undone = tab.run(mistake.text)
            undone.get_by_role("button", name=re.compile("^Undo this run")).click()
            expect(undone.locator(".cell-status")).to_contain_text("undone")
            tab.expect_result(count.text, count.output)

            asking = tab.start(ask.text)
            tab.prompt.get_by_label("tea", exact=True).check()
            steady(tab.button("Send")).click()
            expect(asking).to_have_attribute("data-state", "ok")
            expect(asking).to_contain_text(ask.output.strip())
            tab.wait_until_saved()
            tab.page.close()
            served.signal(signal.SIGINT)
            assert served.wait() == 0

        with closing(LocalNotebook(home, "Untitled.ipynb")) as served:
            tab = visit(served.start().link)
            expect(tab.cells.first.locator(".outputs img")).to_be_visible()
            tab.cells.last.scroll_into_view_if_needed()  # A cell gets its editor once it is on show.
            tab.expect_result(count.text, count.output)
