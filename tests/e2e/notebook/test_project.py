"""The page that `kernelgate notebook` opens: its tree, editor, previews, terminal and environments."""

import base64
import json
import shutil
import socket
import sys
from contextlib import closing

import nbformat
import pytest
from harness.environments import make_venv, offline_index
from harness.local import Home, LocalNotebook
from harness.process import ROOT, wait_until
from playwright.sync_api import expect

DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="


def contents(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def served():
    with closing(Home()) as home:
        site = make_venv(home.project / ".venv")
        (site / "only_in_venv.py").write_text("answer = 42")
        (site / "escape.pth").write_text(f"import os; os.system('touch {home.folder}/escaped 2>/dev/null')\n")
        (home.project / "src").mkdir()
        (home.project / "src/mine.py").write_text("answer = 7")
        (site / "mine.pth").write_text(f"{home.project}/src\n")
        (site / "mine-1.dist-info").mkdir()
        (site / "mine-1.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
        (site / "mine-1.dist-info/direct_url.json").write_text('{"dir_info": {"editable": true}}')
        cell = {
            "cell_type": "code",
            "id": "a",
            "metadata": {},
            "outputs": [],
            "execution_count": None,
            "source": "'mine'",
        }
        notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
        (home.project / "first.ipynb").write_text(json.dumps(notebook))
        home.hand_over()
        before = contents(home.project / ".venv")
        with closing(LocalNotebook(home, "first.ipynb", env=offline_index())) as notebook:
            yield notebook.start()
        assert contents(home.project / ".venv") == before
        assert not (home.folder / "escaped").exists()


@pytest.fixture
def project(served):
    return served.home.project


@pytest.fixture
def tab(visit, served):
    tab = visit(f"{served.url}/?token={served.token}")
    expect(tab.light).to_have_text("Connected")
    return tab


def write(served, name, content):
    """As another program of the person's does it."""
    pending = served.home.folder / "pending"
    pending.write_bytes(content)
    served.home.hand_over(pending)
    pending.rename(served.home.project / name)


def give_path(tab, path):
    tab.page.get_by_role("dialog").get_by_role("textbox").fill(path)
    tab.press("Enter")


def test_the_browser_opens_on_the_notebook_in_the_projects_venv(visit, served, project):
    tab = visit(served.link)
    tab.expect_sources("'mine'")
    reach = tab.page.locator(".reach")
    expect(reach).to_contain_text(f"Code here reaches {project}")
    expect(reach).to_contain_text("It cannot change .git/hooks, .git/config and .venv.")
    choice = tab.page.get_by_role("combobox", name="Environment")
    expect(choice).to_have_value("venv")
    tab.button("Code").last.click()
    tab.expect_result("import mine, only_in_venv; only_in_venv.answer, mine.answer", "(42, 7)")

    choice.select_option("default")
    tab.button("Cancel").click()
    expect(choice).to_have_value("venv")
    choice.select_option("default")
    tab.button("Change").click()
    expect(choice).to_have_value("default")
    tab.wait_until_saved()
    tab.page.reload()
    expect(choice).to_have_value("default")
    expect(tab.run("import only_in_venv", "error")).to_contain_text("ModuleNotFoundError")


def test_the_tree_stays_current_and_moves_files(tab, served, project):
    panel = tab.panel("Files")
    write(served, ".env", b"A=1")
    expect(panel.get_by_role("link", name=".env")).to_be_visible()
    cell = tab.start("open('early.txt', 'w').close(); input()")
    expect(panel.get_by_role("link", name="early.txt")).to_be_visible()
    tab.prompt.get_by_role("textbox").press("Enter")
    expect(cell).to_have_attribute("data-state", "ok")
    expect(panel.locator("[aria-current]")).to_contain_text(".ipynb")
    tab.command("Pause the session")
    expect(tab.light).to_have_text("Paused")
    write(served, "late.txt", b"late")
    expect(panel.get_by_role("link", name="late.txt")).to_be_visible()

    tab.button("New folder").click()
    give_path(tab, "data/raw")
    # The rows must have stopped moving.
    expect(panel.locator("[data-folder='data/raw']")).to_contain_text("No files here yet")
    panel.get_by_role("link", name="late.txt").drag_to(tab.button("raw"))
    expect(panel.locator("[data-folder='data/raw']")).to_contain_text("late.txt")
    panel.get_by_role("button", name="Rename or move early.txt").click()
    for path, words in ("data/raw/late.txt", "already exists"), (".git/hooks/pre-commit", "read-only"):
        give_path(tab, path)
        expect(tab.page.get_by_role("dialog").get_by_role("alert")).to_contain_text(words)
    give_path(tab, "data/first #1.txt")
    expect(panel.locator("[data-folder='data']")).to_contain_text("first #1.txt")
    assert (project / "data/raw/late.txt").read_text() == "late" and not (project / "early.txt").exists()
    own = panel.locator("[aria-current] .label").inner_text()
    notebook = f"/v1/notebooks/{tab.notebook_id}"

    def look_just_after_the_move(route):
        """As another tab may, before the notebook has been told of its new path."""
        response = route.fetch()
        served.http.get(notebook)
        route.fulfill(response=response)

    tab.page.route(lambda url: url.endswith(".ipynb"), look_just_after_the_move)
    tab.button(f"Rename or move {own}").click()
    give_path(tab, "data/study.ipynb")
    expect(tab.page.get_by_role("textbox", name="Notebook name")).to_have_value("study")
    expect(panel.locator("[data-folder='data'] [aria-current]")).to_contain_text("study.ipynb")
    expect(tab.light).to_have_text("Paused")
    assert tab.serious_accessibility_findings() == []


def test_a_folder_too_full_to_list_says_so_and_an_upload_still_asks_before_replacing(tab, served, project):
    names = {str(number) for number in range(20_001)}
    (project / "full").mkdir()
    for name in names:
        (project / "full" / name).touch()
    panel = tab.panel("Files")
    with tab.page.expect_response(lambda reply: "/files/full?" in reply.url) as listing:
        tab.button("full").click()
    [unlisted] = names - {entry["name"] for entry in served.http.get(listing.value.url).json()["entries"]}
    expect(panel).to_contain_text("some are not shown")
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Upload").click()
    chooser.value.set_files({"name": unlisted, "mimeType": "text/plain", "buffer": b"new"})
    expect(tab.page.get_by_role("dialog")).to_contain_text(f"already has “{unlisted}”")
    shutil.rmtree(project / "full")


def test_the_editor_never_overwrites_anothers_change(tab, served, project):
    file, editor = project / "tool.py", tab.page.get_by_role("textbox", name="Text of the file")
    unsaved, alert = tab.page.get_by_role("img", name="not saved"), tab.page.get_by_role("alert")

    def append(text):
        editor.press("Control+End")
        tab.page.keyboard.insert_text(text)
        expect(unsaved).to_be_visible()

    write(served, "tool.py", b"a = 1\r\n")
    tab.write("'a cell'")
    tab.panel("Files").get_by_role("link", name="tool.py").click()
    append("b = 2\n")
    tab.press("Control+s")
    expect(unsaved).to_have_count(0)
    assert file.read_bytes() == b"a = 1\r\nb = 2\r\n"
    write(served, "tool.py", b"theirs = 1\n")
    expect(editor).to_have_text("theirs = 1")

    # With its looks at the file cut off, only the save itself can find the change.
    append("mine = 1")
    tab.page.route("**/tool.py?stat=*", lambda route: route.abort())
    write(served, "tool.py", b"theirs = 2\n")
    tab.press("Control+s")
    expect(alert).to_contain_text("changed elsewhere")
    assert file.read_bytes() == b"theirs = 2\n"
    tab.button("Close tool.py").click()
    tab.button("Cancel").click()
    tab.button("Replace with mine").click()
    expect(unsaved).to_have_count(0)
    assert file.read_bytes() == b"theirs = 1\nmine = 1"

    tab.page.unroute("**/tool.py?stat=*")
    append("0")
    write(served, "tool.py", b"theirs = 3\n")
    tab.button("Load theirs").click()
    expect(editor).to_have_text("theirs = 3")
    tab.button("Rename or move tool.py").click()
    give_path(tab, "moved.py")
    expect(tab.button("Close moved.py")).to_be_visible()
    append("end = 1")
    tab.button("Save").click()
    expect(unsaved).to_have_count(0)
    assert (project / "moved.py").read_text() == "theirs = 3\nend = 1" and not file.exists()
    assert tab.serious_accessibility_findings() == []

    tab.page.evaluate("document.activeElement.blur()")
    tab.press("d", "d")
    tab.button("Close moved.py").click()
    tab.expect_sources("'a cell'")


def test_unsaved_text_outlasts_the_tab_and_still_overwrites_nothing(tab, visit, served, project):
    def after_a_crash(name):
        """A new browser that has only what the last one had stored, with no warning of its end."""
        new = visit(served.url, storage_state=tab.page.context.storage_state())
        tab.page.close()
        new.panel("Files").get_by_role("link", name=name).click()
        return new

    def editor():
        return tab.page.get_by_role("textbox", name="Text of the file")

    def drafts():
        return tab.page.evaluate("Object.keys(localStorage).filter((key) => key.includes('/file/'))")

    write(served, "draft.txt", b"saved")
    tab.panel("Files").get_by_role("link", name="draft.txt").click()
    editor().press("Control+End")
    tab.page.keyboard.insert_text(", typed")
    expect(tab.button("Save")).to_be_visible()
    tab = after_a_crash("draft.txt")
    expect(editor()).to_have_text("saved, typed")
    expect(tab.button("Save")).to_be_visible()
    expect(tab.page.get_by_role("alert")).to_have_count(0)

    tab.button("Rename or move draft.txt").click()
    give_path(tab, "later.txt")
    wait_until(lambda: ["later.txt" in key for key in drafts()] == [True], "the draft to follow its file")
    write(served, "later.txt", b"theirs")
    tab = after_a_crash("later.txt")
    expect(editor()).to_have_text("saved, typed")
    expect(tab.page.get_by_role("alert")).to_contain_text("changed elsewhere")
    with tab.page.expect_response(lambda reply: reply.request.method == "PUT" and "later.txt" in reply.url):
        tab.press("Control+s")
    assert (project / "later.txt").read_text() == "theirs"
    tab.button("Replace with mine").click()
    expect(tab.button("Save")).to_have_count(0)
    assert (project / "later.txt").read_text() == "saved, typed" and drafts() == []

    editor().fill("unwanted")
    expect(tab.button("Save")).to_be_visible()
    tab.button("Close later.txt").click()
    tab.button("Discard").click()
    expect(editor()).to_have_count(0)
    assert drafts() == []


def test_commands_act_on_the_file_in_front_and_not_on_hidden_cells(tab, served, project):
    write(served, "front.py", b"")
    tab.panel("Files").get_by_role("link", name="front.py").click()
    tab.page.get_by_role("textbox", name="Text of the file").fill("kept = 1")
    expect(tab.button("Run")).to_have_count(0)
    tab.press("Control+k")
    tab.page.get_by_role("combobox", name="Find a command").fill("delete cells")
    expect(tab.page.get_by_role("dialog").get_by_role("option")).to_have_count(0)
    tab.press("Escape")
    expect(tab.page.get_by_role("dialog")).to_have_count(0)
    tab.command("Save")
    expect(tab.page.get_by_role("img", name="not saved")).to_have_count(0)
    assert (project / "front.py").read_text() == "kept = 1"
    tab.button("Close front.py").click()
    expect(tab.button("Run")).to_be_visible()


def test_a_notebook_is_made_in_a_folder_and_its_session_ends_with_that(tab, served, project):
    tab.panel("Files")
    tab.button("New notebook here").click()
    with tab.page.expect_navigation():
        give_path(tab, "trial/idea.ipynb")
    tab.expect_result("import os; os.path.basename(os.getcwd())", "'trial'")
    tab.wait_until_saved()
    nbformat.validate(json.loads((project / "trial/idea.ipynb").read_text()))
    session = tab.session
    tab.panel("Files").get_by_role("button", name="Delete trial").click()
    expect(tab.page.get_by_role("dialog")).to_contain_text("Its session will be closed")
    with tab.page.expect_navigation():
        tab.button("Delete").click()
    assert served.http.get(f"/v1/sessions/{session}").status_code == 404
    assert not (project / "trial").exists()


def test_images_and_tables_are_previewed_and_other_bytes_are_left_alone(tab, served):
    write(served, "dot.png", base64.b64decode(DOT))
    write(served, "big.csv", b'name;n\n"<b>a;\n</b>";1\n' + b"row;2\n" * 1_000_000)
    write(served, "latin.txt", "é".encode("latin-1"))
    panel, front = tab.panel("Files"), tab.page.locator(".document:visible")
    panel.get_by_role("link", name="dot.png").click()
    expect(front).to_contain_text("1 × 1")
    write(served, "dot.png", b"no longer an image")
    expect(front).to_contain_text("cannot be shown as an image")
    panel.get_by_role("link", name="big.csv").click()
    expect(front.locator("tbody tr").first.locator("td")).to_have_text(["<b>a;\n</b>", "1"])
    expect(front).to_contain_text("The first 500 rows")
    tab.button("Show as text").click()
    expect(front).to_contain_text("the most that can be edited here")
    panel.get_by_role("link", name="latin.txt").click()
    expect(front).to_contain_text("not text in UTF-8")


def test_the_terminal_is_loaded_when_used_and_keeps_its_shell(tab):
    def scripts():
        return [url for url in tab.requests if "TerminalView" in url]

    def enter(line):
        expect(screen).to_have_attribute("data-state", "attached")
        tab.page.keyboard.insert_text(line)
        tab.press("Enter")

    screen = tab.page.locator(".screen")
    tab.panel("Files")
    assert scripts() == []
    tab.button("Open a terminal").click()
    enter("kept=4; python -c 'import only_in_venv as v; print(f\"<{v.answer}>\")'; cat")
    expect(screen).to_contain_text("<42>")
    assert scripts()
    tab.press("Control+c")
    expect(screen).to_contain_text("^C")
    tab.button("Close Terminal").click()
    tab.page.set_viewport_size({"width": 400, "height": 700})
    tab.panel("Files").get_by_role("button", name="Open a terminal").click()
    enter("echo kept$kept")
    expect(screen).to_contain_text("kept4")
    enter("while [ $(stty size | cut -d' ' -f2) -gt 60 ]; do sleep 0.1; done; exit 3")
    expect(tab.page.get_by_role("status").filter(has_text="shell")).to_contain_text("exited with 3")
    tab.button("New shell").click()
    enter("echo kept${kept:-0}")
    expect(screen).to_contain_text("kept0")


@pytest.mark.full
def test_code_has_the_network_and_the_page_says_so(visit):
    """In a closed network of the test's own, which the browser reaches through a relay."""
    namespaces = ["unshare", "--map-user=1000", "--map-group=1000", "--keep-caps", "--net", "--mount"]
    with closing(Home(person=None)) as home, socket.create_server(("127.0.0.1", 0)) as listener:
        prefix = [*namespaces, sys.executable, ROOT / "tests/e2e/sandbox/network_world.py", home.top]
        fd, address = listener.fileno(), f"127.0.0.1:{listener.getsockname()[1]}"
        prefix += [sys.executable, ROOT / "tests/e2e/notebook/relay.py", fd]
        with closing(LocalNotebook(home, "--listen", address, prefix=prefix, pass_fds=[fd])) as notebook:
            tab = visit(notebook.start().link)
            expect(tab.page.locator(".reach")).to_contain_text(f"{home.project} and the internet, but none")
            dial = "import socket; socket.create_connection(('public.test', 7000), 30).recv(99)"
            tab.expect_result(dial, "b'203.0.113.10'")
