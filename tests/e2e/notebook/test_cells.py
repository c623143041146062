"""Editing and running cells, by keyboard alone where JupyterLab has a key for it."""

import re

from playwright.sync_api import expect

FOREVER = "import time\nprint('started')\ntime.sleep(3600)"


def fill(tab, *sources):
    """Makes these cells without running them, and leaves the last one selected in command mode."""
    for index, source in enumerate(sources):
        if index:
            tab.press("b", "Enter")
        tab.write(source)
        tab.press("Escape")


def test_the_link_opens_a_notebook_that_is_ready_to_type_in(tab, stack):
    tab.page.keyboard.type("6 * 7")
    tab.press("Shift+Enter")
    first = tab.cells.first
    expect(first.locator(".outputs")).to_have_text("42")
    expect(first.locator(".count")).to_have_text("1")
    expect(first.locator(".cell-status")).to_contain_text("s")
    expect(tab.cells.nth(1).locator(".cm-content")).to_be_focused()
    assert [url for url in tab.requests if not url.startswith(stack.url)] == []


def test_command_mode_has_jupyters_keys(tab):
    fill(tab, "one", "two", "three")
    expect(tab.page.locator(".mode")).to_have_text("Command mode")
    tab.press("k", "d", "d")
    tab.expect_sources("one", "three")
    tab.press("z")
    tab.expect_sources("one", "two", "three")
    tab.press("Shift+Z")
    tab.expect_sources("one", "three")
    tab.press("z", "x", "v")
    tab.expect_sources("one", "three", "two")
    tab.press("Control+Shift+ArrowUp", "Control+Shift+ArrowUp")
    tab.expect_sources("two", "one", "three")
    tab.press("Shift+J", "c", "j", "v")
    tab.expect_sources("two", "one", "three", "two", "one")
    tab.press("k", "Shift+M")
    tab.expect_sources("two", "one", "three", "twoone")
    tab.press("Enter", "Control+Home", "End", "Control+Shift+Minus")
    tab.expect_sources("two", "one", "three", "two", "one")
    expect(tab.page.locator(".mode")).to_have_text("Edit mode")
    tab.press("ArrowUp")
    tab.write("!")
    tab.press("Escape", "a")
    tab.expect_sources("two", "one", "three", "", "two!", "one")


def test_letters_in_a_text_field_are_only_letters(tab):
    tab.page.keyboard.type("abddxm")
    tab.page.get_by_label("Notebook name").click()
    tab.page.keyboard.type("abddxm")
    tab.expect_sources("abddxm")


def test_a_cell_can_be_dragged(tab):
    fill(tab, "one", "two", "three")
    tab.cells.last.locator(".gutter").drag_to(
        tab.cells.first, source_position={"x": 8, "y": 20}, target_position={"x": 8, "y": 4}
    )
    tab.expect_sources("three", "one", "two")


def test_markdown_renders_with_maths(tab):
    tab.press("Escape", "m", "Enter")
    tab.write("# Euler\n\n$e^{i_1\\pi} + 1_2 = 0$ costs $5 or $6.\n\n$$\\sum_{k=1}^n k$$")
    tab.press("Shift+Enter")
    cell = tab.cells.first
    expect(cell.get_by_role("heading")).to_have_text("Euler")
    expect(cell.locator(".katex")).to_have_count(2)
    expect(cell).to_contain_text("costs $5 or $6.")
    expect(tab.panel("Outline").get_by_role("button")).to_have_text("Euler")
    cell.get_by_role("heading").dblclick()
    expect(cell.locator(".cm-content")).to_be_focused()


def test_markdown_has_task_lists_and_links_within_the_notebook(tab):
    gap = "\n\ntext" * 60 + "\n\n"
    tab.press("Escape", "m", "Enter")
    tab.write(
        "[To the heading](#Größe-2)\n\n- [x] **done**\n\n- [ ] open\n\n- plain"
        f"{gap}## Größe 2\n\n[To the anchor](#1.end){gap}<a id='1.end'></a>The end"
    )
    tab.press("Shift+Enter")
    cell = tab.cells.first
    expect(cell.locator("li")).to_have_text(["done", "open", "plain"])
    markers = cell.locator("li").evaluate_all("(all) => all.map((li) => getComputedStyle(li).listStyleType)")
    assert [marker.strip('" ') for marker in markers] == ["☑", "☐", "disc"]
    cell.get_by_role("link", name="To the heading").click()
    expect(cell.get_by_role("heading")).to_be_in_viewport()
    cell.get_by_role("link", name="To the anchor").click()
    expect(cell.get_by_text("The end")).to_be_in_viewport()


def test_a_cells_tools_hide_none_of_its_code(tab):
    tab.write("x = 1")
    tools = tab.active.locator(".cell-tools").bounding_box()
    assert tools["y"] + tools["height"] <= tab.active.locator(".cm-line").bounding_box()["y"]


def test_a_symbol_completes_from_its_name(tab):
    tab.write("\\omega")
    tab.press("Tab")
    expect(tab.active.locator(".cm-content")).to_have_text("ω")


def test_completion_and_help_come_from_the_kernel(tab):
    tab.run("frobnitz = 1\ndef frobnicate(x):\n    'Twists x.'")
    tab.write("'😀😀'; frobn")
    tab.press("Tab")
    expect(tab.page.get_by_role("option")).to_have_text(["frobnicate", "frobnitz"])
    tab.press("Enter")
    expect(tab.active.locator(".cm-content")).to_have_text("'😀😀'; frobnicate")
    tab.press("Shift+Tab")
    expect(tab.page.locator(".help")).to_contain_text("Twists x.")
    tab.press("Escape")
    expect(tab.page.locator(".help")).to_have_count(0)
    expect(tab.active.locator(".cm-content")).to_be_focused()


def test_run_all_stops_at_the_first_error(tab):
    fill(tab, "x = 1", "x +", "x = 2", "x = 3")
    tab.button("Run all").click()
    for index, state in enumerate(["ok", "error", "cancelled", "cancelled"]):
        expect(tab.cells.nth(index)).to_have_attribute("data-state", state)
    tab.button("Code").click()
    tab.expect_result("x", "1")


def test_run_all_stops_a_cell_that_was_on_its_way_when_the_error_came(tab, agent):
    held = []

    def hold_the_second_cell(socket):
        server = socket.connect_to_server()
        socket.on_message(lambda text: held.append((server, text)) if "x = 2" in text else server.send(text))

    tab.page.route_web_socket("**/v1/ws*", hold_the_second_cell)
    tab.page.reload()
    fill(tab, "x = input(); 1 / 0", "x = 2")
    tab.button("Run all").click()
    tab.prompt.get_by_role("textbox").press("Enter")
    expect(tab.cells.first).to_have_attribute("data-state", "error")
    [(server, text)] = held
    server.send(text)
    expect(tab.cells.last).to_have_attribute("data-state", "cancelled")
    assert agent.attach(tab.session).value("x") == "''"


def test_cells_behind_a_slow_one_run_after_the_tab_has_closed(tab, agent):
    fill(tab, "x = input()", "x += '!'", "x * 2")
    tab.button("Run all").click()
    expect(tab.prompt).to_be_visible()
    session = agent.attach(tab.session, after=0)
    last = session.wait("queued", code="x * 2")["execution"]
    tab.page.close()
    session.request("answer", prompt=session.info["prompts"][0]["prompt"], value="a")
    assert session.finish(last).result == "'a!a!'"


def test_interrupt_keeps_the_variables_and_restart_asks_before_it_clears_them(tab):
    tab.run("x = 1")
    running = tab.start(FOREVER)
    expect(running.locator(".outputs")).to_have_text("started")
    queued = tab.start("x = 2")
    expect(running.locator(".state")).to_have_text("Running")
    expect(queued.locator(".state")).to_have_text("Queued")
    tab.press("Escape", "i", "i")
    expect(running.locator(".state")).to_have_text("Interrupted")
    expect(queued.locator(".state")).to_have_text("Not run")

    tab.press("Escape", "0", "0")
    tab.button("Cancel").click()
    tab.expect_result("x", "1")
    tab.press("Escape", "0", "0")
    tab.page.get_by_role("dialog").get_by_role("button", name="Restart").click()
    expect(tab.notices).to_contain_text("restarted")
    expect(tab.run("x", "error")).to_contain_text("NameError")


def test_a_rollback_is_explained_in_plain_words(tab):
    tab.run("precious = [1, 2]")
    crash = tab.run("precious.clear()\nimport ctypes\nctypes.string_at(0)", "crashed")
    expect(crash.get_by_role("note")).to_contain_text("Python crashed")
    expect(crash.get_by_role("note")).to_contain_text("Your variables are safe")
    expect(crash.locator(".traceback")).to_contain_text("line 3")
    assert crash.locator(".traceback").inner_text().count("SIGSEGV") == 1
    tab.expect_result("precious", "[1, 2]")


def test_pause_names_what_it_could_not_save_and_a_fork_goes_its_own_way(tab):
    tab.run("kept = [1]\nticks = (n for n in range(3))")
    tab.command("Pause the session")
    expect(tab.light).to_have_text("Paused")
    expect(tab.notices).to_contain_text("1 variable could not be saved: ticks")
    expect(tab.run("pass")).to_contain_text("could not be kept: ticks")
    tab.expect_result("kept", "[1]")

    tab.command("Fork the session")
    link = tab.page.get_by_role("link", name="Open the fork")
    fork = tab.another(link.evaluate("(link) => link.href"))
    expect(fork.page.get_by_label("Notebook name")).to_have_value("Untitled (fork)")
    fork.expect_result("kept.append(2); kept", "[1, 2]")
    tab.expect_result("kept", "[1]")


def test_the_variables_panel_follows_the_kernel(tab):
    panel = tab.panel("Variables")
    tab.run("import numpy\ngrid = numpy.zeros((3, 4))")
    expect(panel.locator("dt")).to_have_text(["gridndarray · 3 × 4 · 96 B"])
    tab.run("del grid\nname = '<b>'")
    expect(panel.locator("dd")).to_have_text(["'<b>'"])


def test_files_are_dropped_in_and_downloaded(tab):
    name = "résumé #1 100%.txt"
    files = tab.page.evaluate_handle(
        """(name) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File(["x".repeat(3e6)], name));
            return transfer;
        }""",
        name,
    )
    tab.active.locator(".cm-content").dispatch_event("drop", {"dataTransfer": files})
    panel = tab.page.get_by_role("complementary", name="Files")
    expect(panel.get_by_role("link")).to_have_text([f"{name}3 MB"])
    tab.expect_result(f"len(open({name!r}).read())", "3000000")

    tab.run("import os\nos.mkdir('out')\nopen('out/made.txt', 'w').write('made')")
    panel.get_by_role("button", name="out", exact=True).click()
    panel.get_by_role("link", name="made.txt").click()
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Download", exact=True).click()
    assert download.value.path().read_text() == "made"
    panel.get_by_role("button", name="Delete made.txt").click()
    tab.button("Delete").click()
    expect(panel).to_contain_text("No files here yet")


def test_an_upload_shows_its_progress_and_a_cancelled_one_leaves_no_file(tab):
    network = tab.page.context.new_cdp_session(tab.page)
    network.send("Network.enable")
    slow = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 50_000}
    network.send("Network.emulateNetworkConditions", slow)
    with tab.page.expect_file_chooser() as chooser:
        tab.panel("Files").get_by_role("button", name="Upload").click()
    chooser.value.set_files({"name": "slow.csv", "mimeType": "text/csv", "buffer": b"x" * 3_000_000})
    bar = tab.page.get_by_role("progressbar", name="Uploading slow.csv")
    expect(bar).to_have_attribute("value", re.compile(r"^0\.\d*[1-9]"))
    tab.button("Cancel uploading slow.csv").click()
    expect(bar).to_have_count(0)
    tab.expect_result("import os; os.path.exists('slow.csv')", "False")
