"""Reloads, outages, two tabs and files from elsewhere."""

import json
import shutil

import nbformat
import pytest
from harness import wait_until
from playwright.sync_api import expect

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
LEAN = {"launcher.preload": []}
TWO_QUESTIONS = "print('before')\ninput('First?')\nprint('meanwhile')\ninput('Second?')"


def answer_first(client, name):
    session = client.attach(name)
    session.request("answer", prompt=session.info["prompts"][0]["prompt"], value="one")
    session.wait("ask_user", question="Second?")


def expect_caught_up(tab):
    expect(tab.cells.first.locator(".stream")).to_have_text(["before", "meanwhile"])
    tab.prompt.get_by_role("textbox", name="Second?").fill("two")
    tab.press("Enter")
    expect(tab.cells.first.locator(".outputs > .text")).to_have_text("'two'")


def test_a_reload_in_the_middle_of_a_cell_loses_nothing(tab, agent):
    tab.start(TWO_QUESTIONS)
    expect(tab.prompt).to_be_visible()
    tab.cells.last.locator(".cm-content").click()
    tab.write("typed just now")
    address = tab.page.url
    tab.page.goto("about:blank")
    answer_first(agent, "notebook-" + address.split("=")[1])
    tab.page.goto(address)
    expect_caught_up(tab)
    tab.expect_sources(TWO_QUESTIONS.replace("\n", ""), "typed just now")


def test_going_offline_loses_nothing(tab, agent):
    tab.start(TWO_QUESTIONS)
    expect(tab.prompt).to_be_visible()
    tab.page.context.set_offline(True)
    expect(tab.light).to_have_text("Reconnecting…")
    answer_first(agent, tab.session)
    held = tab.start("'sent later'")
    expect(held.locator(".state")).to_have_text("Runs when back online")
    expect(tab.page.locator(".save-state")).to_have_text("Kept in this browser")
    tab.page.context.set_offline(False)
    expect_caught_up(tab)
    expect(held.locator(".outputs")).to_have_text("'sent later'")
    tab.wait_until_saved()


def test_losing_the_gateway_loses_nothing(start_stack, visit):
    stack = start_stack(LEAN, gateways=2)
    tab = visit(f"{stack.url}/?token={stack.token}")
    tab.start(TWO_QUESTIONS)
    expect(tab.prompt).to_be_visible()
    stack.gateway.kill()
    expect(tab.light).to_have_text("Reconnecting…")
    answer_first(stack.gateways[1].connect(), tab.session)
    stack.gateway.start()
    expect_caught_up(tab)


def test_a_lost_session_says_so_and_resumes_from_its_checkpoint(start_stack, visit):
    stack = start_stack(LEAN)
    tab = visit(f"{stack.url}/?token={stack.token}")
    tab.run("n = 1")
    tab.command("Pause the session")
    expect(tab.light).to_have_text("Paused")
    running = tab.start("n = 2\ninput()")
    expect(tab.prompt).to_be_visible()
    stack.worker.kill()
    stack.worker.start()
    expect(running.get_by_role("note")).to_contain_text("The session was lost")
    expect(tab.prompt).to_have_count(0)
    tab.page.locator(".banner").get_by_role("button", name="Restart").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("The files stay only if")
    tab.button("Cancel").click()
    tab.button("Resume").click()
    expect(tab.notices).to_contain_text("Resumed from a checkpoint made")
    expect(tab.run("pass")).to_contain_text("went back to a checkpoint")
    tab.expect_result("n", "1")


@pytest.mark.parametrize("keeps_folder", [True, False])
def test_a_cell_ends_as_lost_when_redis_forgets_its_session(start_stack, visit, keeps_folder):
    stack = start_stack(LEAN | {"worker.heartbeat_timeout_s": 6})
    tab = visit(f"{stack.url}/?token={stack.token}")
    stack.redis.db.save()  # Redis will come back with the sign-in, but without the session.
    running = tab.start("input()")
    expect(tab.prompt).to_be_visible()
    stack.worker.kill()
    if not keeps_folder:
        shutil.rmtree(stack.worker.state_dir / "worker")
    stack.gateway.freeze()  # So that the page does not look before the worker is back.
    stack.redis.kill()
    stack.redis.start()
    stack.worker.start()
    if keeps_folder:
        wait_until(lambda: stack.redis.db.keys("kernelgate:session:*"), "the worker to offer the folder")
    stack.gateway.thaw()
    expect(running).to_have_attribute("data-state", "lost")
    expect(tab.prompt).to_have_count(0)
    if keeps_folder:
        tab.button("Resume").click()
        expect(tab.notices).to_contain_text("files were kept")
        expect(tab.run("pass")).to_contain_text("worker was lost")
    tab.expect_result("1 + 1", "2")


def test_a_notebook_outlives_its_session_and_a_restart_of_up(start_up, visit):
    up = start_up(LEAN)
    tab = visit(up.link)
    tab.run("print('kept')")
    tab.wait_until_saved()
    up.http.delete(f"/v1/sessions/{tab.session}").raise_for_status()
    expect(tab.light).to_have_text("Closed")
    up.stop()
    up.start()
    other_browser = visit(up.link)
    other_browser.panel("Notebooks").get_by_role("link", name="Untitled").click()
    expect(other_browser.cells.first.locator(".outputs")).to_have_text("kept")
    other_browser.expect_result("1 + 1", "2")


def test_two_browsers_merge_their_changes_and_keep_both_sides_of_a_clash(tab, visit, stack, token):
    tab.run("1")
    tab.run("2")
    tab.wait_until_saved()
    other = visit(f"{tab.page.url}&token={token}")
    other.expect_sources("1", "2", "")
    other.page.context.set_offline(True)
    for page, index, text in [(tab, 0, "a"), (other, 0, "b"), (tab, 1, "c"), (other, 2, "d")]:
        page.cells.nth(index).locator(".cm-content").click()
        page.write(text)
    tab.wait_until_saved()
    other.page.context.set_offline(False)
    expect(other.notices).to_contain_text("Both versions are kept")
    other.expect_sources("1b", "1a", "2c", "d")
    other.wait_until_saved()
    tab.page.reload()
    tab.expect_sources("1b", "1a", "2c", "d")


def test_two_tabs_follow_each_other(tab):
    tab.run("n = 1")
    tab.wait_until_saved()
    other = tab.another()
    other.expect_result("n + 1", "2")
    tab.expect_sources("n = 1", "n + 1", "")
    expect(tab.cells.locator(".outputs")).to_have_text(["2"])
    tab.expect_result("n + 2", "3")
    other.expect_sources("n = 1", "n + 1", "n + 2", "")
    expect(other.cells.locator(".outputs")).to_have_text(["2", "3"])


def test_the_list_renames_and_deletes(tab):
    tab.write("text")
    tab.page.get_by_label("Notebook name").fill("Größe <b> & 100%")
    tab.press("Enter")
    panel = tab.panel("Notebooks")
    panel.get_by_role("button", name="Rename Größe <b> & 100%").click()
    tab.page.get_by_label("New name").fill("Größen")
    tab.press("Enter")
    expect(panel.locator(".label")).to_have_text(["Größen"])
    tab.page.reload()
    expect(tab.page).to_have_title("Größen · kernelgate")
    panel.get_by_role("button", name="Delete Größen").click()
    with tab.page.expect_navigation():
        tab.button("Delete").click()
    expect(panel).to_contain_text("Notebooks save themselves here")


def test_a_round_trip_keeps_everything(tab):
    v4 = nbformat.v4
    outputs = [
        v4.new_output("stream", name="stdout", text="10%\r100%\n"),
        v4.new_output("display_data", {"application/x-unknown+json": {"a": [1]}}, metadata={"x": 1}),
        v4.new_output("execute_result", {"image/png": PIXEL, "text/plain": "a\nb"}, execution_count=7),
        v4.new_output("error", ename="E", evalue="v", traceback=["\x1b[31mline"]),
    ]
    original = v4.new_notebook(
        metadata={"unknown": {"deep": [1, None]}},
        cells=[
            v4.new_markdown_cell("![dot](attachment:d.png)", attachments={"d.png": {"image/png": PIXEL}}),
            v4.new_raw_cell("raw\n", metadata={"format": "text/latex"}),
            v4.new_code_cell("é = 1\n", execution_count=7, outputs=outputs, metadata={"tags": ["t"]}),
        ],
    )
    text = nbformat.writes(original)
    tab.import_file("Report.IPYNB", b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    expect(tab.page.get_by_alt_text("dot")).to_have_js_property("naturalWidth", 1)
    expect(tab.page.get_by_label("Notebook name")).to_have_value("Report")
    exported = tab.exported()
    nbformat.validate(json.loads(exported))
    assert json.loads(exported) == json.loads(text)


def test_a_file_that_is_not_a_notebook_is_refused_with_the_reason(tab):
    tab.import_file("data.ipynb", b'{"rows": []}')
    expect(tab.notices).to_contain_text("“data.ipynb” cannot be opened as a notebook: it is JSON, but has no")
