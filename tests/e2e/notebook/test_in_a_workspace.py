"""The page, on notebooks that are files."""

import base64
import difflib
import json
import os
import re

import nbformat
import pytest
from harness import wait_until
from playwright.sync_api import expect

from .test_share import make_link

v4 = nbformat.v4


@pytest.fixture(scope="module")
def stack(files_stack):
    return files_stack


@pytest.fixture
def put(stack, token):
    return lambda path, content: (
        stack.http_as(token).put(f"/v1/workspaces/default/files/{path}", content=content).raise_for_status()
    )


def written(*cells, **metadata):
    return nbformat.writes(v4.new_notebook(cells=list(cells), metadata=metadata)) + "\n"


def changed_lines(before, after):
    lines = difflib.ndiff(before.splitlines(), after.splitlines())
    return [line[0] + line[1:].strip() for line in lines if line[0] in "+-"]


def type_into(tab, index, text):
    tab.cells.nth(index).locator(".cm-content").click()
    tab.write(text)


def test_a_file_is_edited_in_small_steps_and_shared_with_other_programs(stack, token, visit, put, home):
    original = written(v4.new_code_cell("a = 1"), v4.new_code_cell("b = 2"), n=1234567890123456789, f=1.0)
    put("study/n.ipynb", original)
    put("study/data.txt", "beside")
    file = home / "study/n.ipynb"
    tab = visit(f"{stack.url}/?path=study%2Fn.ipynb&token={token}")
    tab.expect_sources("a = 1", "b = 2")
    assert tab.exported() == original
    type_into(tab, 0, "0")
    wait_until(lambda: file.read_text() != original)
    assert changed_lines(original, file.read_text()) == ['-"a = 1"', '+"a = 10"']
    tab.wait_until_saved()

    file.write_text(file.read_text().replace("b = 2", "b = 3").replace('"f": 1.0', '"f": 2.0'))
    tab.expect_sources("a = 10", "b = 3")
    expect(tab.notices).to_contain_text("changed by another program")
    mended = file.read_text().replace("b = 3", "b = 4")
    broken = f"<<<<<<< HEAD\n{mended}"
    file.write_text(broken)
    with tab.page.expect_response(lambda response: response.status == 409):
        type_into(tab, 0, "0")
    expect(tab.page.get_by_role("alert")).to_contain_text("unfinished Git merge")
    assert file.read_text() == broken
    file.write_text(mended)
    tab.expect_sources("a = 100", "b = 4")
    tab.wait_until_saved()
    assert changed_lines(mended, file.read_text()) == ['-"a = 10"', '+"a = 100"']

    tab.cells.last.locator(".cm-content").click()
    tab.press("Alt+Enter")
    tab.expect_result("open('data.txt').read()", "'beside'")
    tab.wait_until_saved()
    ran = file.read_text()
    assert "kernelgate" not in ran
    assert nbformat.writes(nbformat.reads(ran, 4)) + "\n" == ran
    with tab.page.expect_navigation():
        tab.command("Duplicate the notebook")
    tab.expect_result("open('data.txt').read()", "'beside'")
    assert (home / "study/n (copy).ipynb").exists()
    assert file.read_text() == ran


def test_z_brings_back_what_another_program_replaced_with_a_run_that_went_on(tab, agent, home):
    tab.run("6 * 7")
    waiting = "import os, time; [time.sleep(0.01) for _ in iter(lambda: os.path.exists('go'), True)]; 9 * 9"
    tab.start(waiting)
    expect(tab.light).to_have_text("Running")
    file, stale = home / "Untitled.ipynb", written(v4.new_code_cell("'stale'"))
    wait_until(lambda: tab.page.title() and file.exists() and '"execution_count": 2' in file.read_text())
    tab.wait_until_saved()
    file.write_text(stale)
    expect(tab.cells.first.locator(".cm-content")).to_have_text("'stale'")
    expect(tab.light).to_have_text("Running")
    agent.request("exec", session=tab.session, command="touch go")
    expect(tab.light).to_have_text("Ready")
    tab.cells.first.locator(".cm-content").click()
    tab.press("Escape", "z")
    tab.expect_sources("6 * 7", waiting, "")
    expect(tab.cells.locator(".outputs")).to_have_text(["42", "81"])
    wait_until(lambda: tab.page.title() and '"81"' in file.read_text())


def test_a_cell_that_ends_with_no_page_open_is_in_the_file_after_the_session_expires(
    stack, tab, agent, user, home
):
    tab.start("print('before')\nprint(input())\n6 * 7")
    expect(tab.prompt).to_be_visible()
    tab.wait_until_saved()
    address, session = tab.page.url, agent.attach(tab.session)
    tab.page.goto("about:blank")
    session.request("answer", prompt=session.info["prompts"][0]["prompt"], value="after")
    session.wait("done")
    file = home / "Untitled.ipynb"
    wait_until(lambda: '"42"' in file.read_text())
    recorded = file.read_text()

    def expect_result_once(light):
        tab.page.goto(address)
        expect(tab.light).to_have_text(light)
        expect(tab.cells.first).to_have_attribute("data-state", "ok")
        expect(tab.cells.first.locator(".stream")).to_have_text(["before", "after"])
        expect(tab.cells.first.locator(".outputs")).to_contain_text("42")

    tab.page.route(
        "**/v1/notebooks/*",
        lambda route: route.abort() if route.request.method == "PUT" else route.continue_(),
    )
    expect_result_once("Ready")
    assert tab.exported() == recorded
    tab.page.goto("about:blank")
    session.request("pause")
    assert stack.redis.db.zadd("kernelgate:expiry", {f"{user}:{session.name}": 1}, xx=True, ch=True) == 1
    session.wait("status", state="closed")
    expect_result_once("Connected")
    expect(tab.page.locator(".banner")).to_contain_text("The files in the workspace stay")


def test_two_tabs_typing_in_one_cell_leave_one_cell(tab):
    tab.write("# ")
    tab.wait_until_saved()
    other = tab.another()
    expect(other.light).to_have_text("Connected")
    other.cells.first.locator(".cm-content").click()
    conflicts = []
    for page in (tab.page, other.page):
        page.on("response", lambda response: response.status == 409 and conflicts.append(response))
        # Each tab then learns of the other's save only when its own is refused, as two browsers do.
        page.evaluate("BroadcastChannel.prototype.postMessage = () => {}")
    typed = 0
    while len(conflicts) < 3:
        tab.write("a")
        other.write("b")
        typed += 1
        assert typed < 5000
    for page in (tab, other):
        for letter in "ab":
            expect(page.cells.first.locator(".cm-content")).to_have_text(
                re.compile(f"^([^{letter}]*{letter}){{{typed}}}[^{letter}]*$")
            )
        expect(page.cells).to_have_count(1)


def test_imports_and_downloads_are_faithful(stack, tab, home):
    plots = [{"image/png": base64.b64encode(os.urandom(1_000_000)).decode()} for _ in range(13)]
    outputs = [v4.new_output("display_data", plot) for plot in plots]
    kernel = {"name": "ir", "display_name": "R", "language": "R"}
    text = written(
        v4.new_code_cell("%time x = 1\n!ls", outputs=outputs), kernelspec=kernel, n=1234567890123456789, f=1.0
    )
    assert len(text) > 17_000_000
    tab.import_file("plots.ipynb", text.encode())
    expect(tab.notices).to_contain_text("written for R")
    assert (home / "plots.ipynb").read_text() == tab.exported() == text
    with tab.page.expect_download() as download:
        tab.command("Download as .py")
    assert download.value.path().read_text() == "# %%\nx = 1\n# !ls\n"

    tab.page.goto(f"{stack.url}/?notebook=missing")
    expect(tab.page.get_by_role("alert")).to_contain_text("You have no notebook `missing`")
    tab.page.get_by_role("link", name="Start a new notebook").click()
    expect(tab.cells).to_have_count(1)
    tab.page.reload()
    expect(tab.cells).to_have_count(1)


def test_a_session_goes_by_its_notebook_s_name_and_ends_with_it(stack, tab, token, home):
    tab.page.get_by_label("Notebook name").fill("Harvest")
    tab.press("Enter")
    tab.start("input('Which field?')")
    expect(tab.prompt).to_be_visible()
    session, inbox = tab.session, tab.another(f"{stack.url}/?inbox")
    expect(inbox.page.locator(".origin a")).to_have_text("Harvest")
    inbox.page.get_by_role("button", name="Close Harvest").click()
    expect(inbox.page.get_by_role("dialog")).to_contain_text("The variables of “Harvest” will be deleted")
    tab.panel("Notebooks").get_by_role("button", name="Delete Harvest").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("Its session will be closed")
    with tab.page.expect_navigation():
        tab.button("Delete").click()
    assert stack.http_as(token).get(f"/v1/sessions/{session}").status_code == 404
    assert list(home.iterdir()) == []


def test_sharing_a_notebook_does_not_share_its_workspace(stack, tab, visit, put):
    put("secret.txt", "mine")
    tab.run("print('shown')")

    def statuses(link):
        guest = stack.http_as(link.split("token=")[1])
        paths = f"sessions/{tab.session}/files/secret.txt", "workspaces/default/files/secret.txt", "notebooks"
        return [guest.get(f"/v1/{path}").status_code for path in paths]

    link = make_link(tab)
    expect(visit(link).cells.first.locator(".outputs")).to_have_text("shown")
    assert statuses(link) == [403, 403, 403]
    tab.button("Close").click()
    tab.button("Share").click()
    tab.page.locator("select[name=role]").select_option(label="All that, and run code")
    tab.button("Make a link").click()
    expect(tab.page.get_by_role("alert")).to_contain_text("can read and change the whole workspace")
    tab.page.get_by_role("checkbox").check()
    tab.button("Make a link").click()
    assert statuses(tab.page.get_by_role("textbox", name="Link").input_value()) == [200, 403, 403]


PASTE = """(editor, size) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(size)], 'a.png', {type: 'image/png'}));
    editor.dispatchEvent(new ClipboardEvent('paste', {clipboardData, bubbles: true}));
}"""


def test_an_image_pasted_offline_is_kept_or_the_page_says_that_it_is_not(tab, home):
    tab.write("text")
    tab.press("Escape", "m", "Enter")
    tab.wait_until_saved()
    address, editor, state = tab.page.url, tab.page.locator(".cm-content"), tab.page.locator(".save-state")
    tab.page.context.set_offline(True)
    editor.evaluate(PASTE, 3)
    expect(editor).to_contain_text("attachment:")
    expect(state).to_have_text("Kept in this browser")
    tab.page.goto("about:blank")
    tab.page.context.set_offline(False)
    tab.page.goto(address)
    file = home / "Untitled.ipynb"
    attachments = wait_until(
        lambda: tab.page.title() and json.loads(file.read_text())["cells"][0].get("attachments")
    )
    assert list(attachments.values()) == [{"image/png": "AAAA"}]
    tab.wait_until_saved()
    tab.page.context.set_offline(True)
    tab.press("Enter")
    editor.evaluate(PASTE, 6_000_000)
    expect(tab.page.get_by_role("alert")).to_contain_text("This browser has no room")
    expect(state).to_have_text("Not saved")
    tab.page.context.set_offline(False)
    tab.wait_until_saved()
