"""The keyboard, undoing changes to cells, the editor's help, and find and replace."""

from playwright.sync_api import expect


def expect_lines(tab, *cells):
    expect(tab.cells).to_have_count(len(cells))
    for index, text in enumerate(cells):
        expect(tab.cells.nth(index).locator(".cm-line")).to_have_text(text.split("\n"))


def test_a_clicked_button_does_not_keep_the_keyboard(tab):
    tab.write("runs = globals().get('runs', 0) + 1")
    tab.button("Run all").click()
    expect(tab.cells.first).to_have_attribute("data-state", "ok")
    tab.page.keyboard.type("; print( runs )")
    tab.panel("Variables")
    tab.press("Shift+Enter")
    expect(tab.cells.first.locator(".outputs")).to_have_text("2")
    tab.page.get_by_label("Notebook name").click()
    expect(tab.page.locator(".mode")).to_have_text("Command mode")


def test_undoing_a_split_or_a_merge_keeps_later_typing_once(tab):
    tab.write("a=1\nb=2")
    tab.press("Home", "Control+Shift+Minus")
    expect_lines(tab, "a=1", "b=2")
    expect(tab.active.locator(".cm-content")).to_be_focused()
    # The editor's own undo takes back typing, and does not bring back the half that has moved out.
    tab.press("Control+z")
    expect_lines(tab, "a=1", "")
    tab.press("Control+y", "End", "0", "Escape", "z")
    expect_lines(tab, "a=1\nb=20")
    tab.press("Shift+Z")
    expect_lines(tab, "a=1", "b=20")
    tab.press("Shift+M", "Enter")
    expect(tab.active.locator(".cm-content")).to_be_focused()
    tab.press("Control+Home", "End", "1", "Control+End", "0", "Escape", "z")
    expect_lines(tab, "a=11", "b=200")

    # The editor that last had the keyboard is the second, but the first cell is the one chosen.
    tab.cells.first.locator(".cm-content").click()
    tab.press("Home", "ArrowRight", "ArrowDown")
    expect(tab.cells.last.locator(".cm-content")).to_be_focused()
    tab.press("End", "Escape", "k")
    tab.command("Split the cell")
    expect_lines(tab, "a", "=11", "b=200")
    tab.press("Escape", "3", "2")
    expect_lines(tab, "a", "## =11", "b=200")
    expect(tab.active).to_have_attribute("aria-label", "markdown cell")


def test_a_deleted_cell_stays_whole_while_it_runs_and_does_not_start_if_queued(tab, agent):
    running = tab.start(
        "import os, time\nprint('before')\nwhile not os.path.exists('go'): time.sleep(0.01)\nprint('after')"
    )
    expect(running.locator(".outputs")).to_have_text("before")
    expect(tab.start("ran = True").locator(".state")).to_have_text("Queued")
    session = agent.attach(tab.session)
    tab.press("Escape", "k", "d", "d")
    session.wait("done", status="cancelled")
    tab.press("k", "d", "d")
    expect(tab.cells).to_have_count(1)
    expect(tab.notices).to_contain_text("Its run goes on")
    expect(tab.light).to_have_text("Running")
    session.request("exec", command="touch go")
    expect(tab.light).to_have_text("Ready")
    tab.press("z", "z")
    expect(tab.cells.first.locator(".stream")).to_have_text("before\nafter")
    expect(tab.cells.first).to_have_attribute("data-state", "ok")
    expect(tab.cells.nth(1).locator(".state")).to_have_text("Not run")
    tab.expect_result("'ran' in globals()", "False")


def test_completion_help_and_quotes(tab):
    tab.run("import os, pandas as pd\nos.mkdir('data')\ndf = pd.DataFrame({'k': [1]})")
    editor, help_box = tab.active.locator(".cm-content"), tab.page.locator(".help")
    tab.write('pd.read_csv("da')
    tab.press("Tab")
    expect(editor).to_have_text('pd.read_csv("data/')

    tab.press("Control+a")
    tab.write('df.head().groupby("k").agg("sum", ')
    tab.press("Shift+Tab")
    expect(help_box).to_contain_text("Aggregate using one or more operations")
    tab.press("PageDown")
    expect(help_box).not_to_have_js_property("scrollTop", 0)

    tab.press("Control+a", "Delete")
    typed = '"""abc""" + f\'\'\'d\'\'\' + ""'
    tab.page.keyboard.type(typed)
    expect(editor).to_have_text(typed)


def test_an_interrupted_flood_ends_with_its_lines_whole(tab):
    cell = tab.start(
        "import time\nfor n in range(300_000): print(n)\nprint('end', flush=True)\ntime.sleep(3600)"
    )
    expect(cell.locator(".stream .text").last).to_contain_text("299998\n299999\nend")
    tab.button("Interrupt").click()
    expect(cell).to_have_attribute("data-state", "interrupted")
    expect(tab.light).to_have_text("Ready")


def test_a_cells_tools_do_not_cover_the_status_above(tab):
    status = tab.run("x = 1").locator(".cell-status")
    for width in (1280, 390):
        tab.page.set_viewport_size({"width": width, "height": 800})
        above, tools = status.bounding_box(), tab.active.locator(".cell-tools").bounding_box()
        assert above["y"] + above["height"] <= tools["y"]


def test_find_and_replace_across_cells(tab):
    tab.write("Sales of df")
    tab.press("Escape", "m", "Shift+Enter")
    tab.write("df = pdf + DF" + "\n" * 200)
    tab.press("Escape", "b", "Enter")
    tab.write("print(df)")
    tab.cells.first.click()
    tab.press("Control+f")
    bar = tab.page.get_by_role("form", name="Find and replace")
    expect(bar.get_by_label("Find", exact=True)).to_be_focused()
    tab.page.keyboard.type("df")
    count, current = bar.get_by_role("status"), tab.page.locator(".found.current")
    expect(count).to_have_text("1 of 5")
    expect(tab.cells.first.locator(".found.current")).to_have_text("df")
    tab.press("Shift+Enter")
    expect(count).to_have_text("5 of 5")
    expect(current).to_be_in_viewport()
    tab.button("Match case").click()
    tab.button("Whole words").click()
    expect(count).to_have_text("3 of 3")
    assert tab.serious_accessibility_findings() == []

    bar.get_by_label("Replace with").fill("df.$1")
    tab.button("Replace").click()
    expect(tab.cells.last.locator(".cm-content")).to_have_text("print(df.$1)")
    expect(count).to_have_text("1 of 3")
    tab.button("Regular expression").click()
    bar.get_by_label("Find", exact=True).fill("d(f")
    expect(bar.get_by_role("alert")).to_be_visible()
    bar.get_by_label("Find", exact=True).fill("d(f)")
    bar.get_by_label("Replace with").fill("$1rame")
    tab.button("Replace all").click()
    expect(tab.notices).to_contain_text("3 replacements in 3 cells")
    tab.expect_sources("Sales of frame", "frame = pdf + DF", "print(frame.$1)")
    tab.press("Escape")
    expect(tab.active).to_be_focused()
    tab.press("z")
    tab.expect_sources("Sales of df", "df = pdf + DF", "print(df.$1)")
    expect(tab.page.locator(".found")).to_have_count(0)
