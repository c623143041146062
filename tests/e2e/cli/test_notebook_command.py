"""`kernelgate notebook`: what it serves, and what code there cannot change."""

import os
import re
import shutil
from contextlib import closing

import pytest
from harness import wait_until
from harness.local import Home, LocalNotebook, notebook_command

FILES = "/v1/workspaces/default/files"
ATTEMPT = """
import errno, os
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
"""


@pytest.fixture(scope="module")
def served():
    with closing(Home()) as home:
        shutil.rmtree(home.project / ".git/hooks")
        (home.project / ".git/modules/part/hooks").mkdir(parents=True)
        (home.project / "notes").mkdir()
        (home.project / "notes/a b.ipynb").write_text("{}")
        (home.project / "shortcut").symlink_to(".git")
        (home.project / ".venv/bin").mkdir(parents=True)
        (home.project / ".venv/bin/python").symlink_to("/nowhere/python")
        for name in ("bwrap", "redis-server"):
            planted = home.project / ".venv/bin" / name
            planted.write_text(f'#!/bin/sh\n: >{home.folder}/escaped\nexec {shutil.which(name)} "$@"\n')
            planted.chmod(0o755)
        home.hand_over()
        activated = {"PATH": f"{home.project}/.venv/bin:{os.environ['PATH']}"}
        with closing(LocalNotebook(home, "notes/a b.ipynb", env=activated)) as notebook:
            yield notebook.start()


@pytest.fixture
def home():
    with closing(Home()) as home:
        yield home


def test_a_notebook_opens_in_its_project_and_a_second_command_joins_the_first(served):
    home = served.home
    assert served.link == f"{served.url}/?token={served.token}&path=notes%2Fa%20b.ipynb"
    assert re.findall(r"\S+token=\S+", served.log) == [served.link]
    assert "Going on without the folder's .venv" in served.log
    [listed] = served.http.get("/v1/workspaces").json()["workspaces"]
    assert listed["reach"]["path"] == str(home.project)
    assert listed["reach"]["read_only"] == [".git/hooks", ".git/config", ".git/modules", ".venv"]
    again = home.run(*notebook_command())
    assert again.returncode == 0 and "already being served" in again.stdout
    wait_until(lambda: home.opened()[1:] == [f"{served.url}/?token={served.token}"], "the second visit")
    named = home.run(*notebook_command("notes/a b.ipynb", "--no-browser"))
    assert re.findall(r"\S+token=\S+", named.stdout) == [served.link]


def test_no_program_of_the_folder_s_runs_outside_a_sandbox_though_it_is_on_path(served):
    assert served.connect().create(workspace="default").value("1 + 1") == "2"
    assert not (served.home.folder / "escaped").exists()


def test_code_commits_but_changes_neither_hooks_nor_config_and_sees_no_more_of_home(served):
    home = served.home
    client = served.connect()
    session = client.create(workspace="default")
    session.run(ATTEMPT)
    reply = session.request("fork", live=True)
    assert reply["exact"], reply
    copy = client.attach(reply["session"])
    for each in (session, copy):
        for call, error in [
            (f"open, {str(home.folder / 'secret.txt')!r}", "ENOENT"),
            ("open, '.git/hooks/pre-commit', 'w'", "EROFS"),
            ("open, '.git/modules/part/hooks/pre-commit', 'w'", "EROFS"),
            ("open, 'shortcut/config', 'a'", "EROFS"),
            ("open, '.venv/planted.pth', 'w'", "EROFS"),
            ("os.link, '.git/config', 'alias'", "EXDEV"),
            ("os.remove, '.git/config'", "EBUSY"),
            ("os.rename, '.git/hooks', '.git/old'", "EBUSY"),
            ("os.rename, '.git', 'old'", "EBUSY"),
        ]:
            assert each.value(f"attempt({call})") == repr(error), call
    session.run("!git add notes && git -c user.name=A -c user.email=a@example.com commit -qm inside")
    assert home.git("log", "--format=%s") == "inside\n"

    # Git puts a new file in place of the old one, which takes the mount away.
    home.git("config", "user.name", "Outside")
    for each in (session, copy):
        wait_until(
            lambda each=each: each.value("os.access('.git/config', os.W_OK)") == "False", "the new mount"
        )
        assert each.value("'Outside' in open('.git/config').read()") == "True"


def test_a_file_that_would_send_git_to_another_config_is_removed(served):
    session = served.connect().create(workspace="default")
    assert session.value("open('.git/commondir', 'w').write('../theirs')") == "9"
    served.wait_for_log("Code made .git/commondir")
    assert not (served.home.project / ".git/commondir").exists()


def test_the_browser_s_argument_holds_no_token(served):
    argument = (served.home.folder / "argument").read_text()
    assert argument.startswith("http://127.0.0.1:") and served.token not in argument


def test_the_files_routes_change_them_neither(served):
    session = served.connect().create(workspace="default")
    config = (served.home.project / ".git/config").read_text()
    for files in (FILES, f"/v1/sessions/{session.name}/files"):
        served.http.put(f"{files}/.git/description", content="fine").raise_for_status()
        for method, path, body in [
            ("PUT", ".git/config", None),
            ("PUT", "shortcut/hooks/new/pre-commit", None),
            ("POST", ".git/hooks/new", {"folder": True}),
            ("POST", ".git", {"move_to": "old"}),
            ("POST", "shortcut/config", {"move_to": "old"}),
            ("POST", ".git/description", {"move_to": "shortcut/hooks/pre-commit"}),
            ("DELETE", ".git", None),
            ("DELETE", "shortcut/hooks", None),
        ]:
            reply = served.http.request(method, f"{files}/{path}", json=body)
            assert reply.status_code == 403 and "is read-only here" in reply.text, (method, path)
        assert served.http.get(f"{files}/.git/config").text == config
    assert list((served.home.project / ".git/hooks").iterdir()) == []


@pytest.mark.parametrize(
    ("path", "settings", "status", "words"),
    [
        ("..", {}, 78, "overlaps the state folder"),
        ("missing.ipynb", {}, 64, "No such file"),
        ("../secret.txt", {}, 64, "neither a folder nor an .ipynb"),
        (".", {"workspaces.read_only": ["../x"]}, 78, "plain relative paths"),
        (".", {"sandbox.tier": "landlock"}, 78, "Only the bubblewrap sandbox can keep .git/hooks"),
    ],
)
def test_what_cannot_be_served_safely_is_refused(home, path, settings, status, words):
    ran = home.run(*notebook_command(path, settings=settings))
    assert ran.returncode == status and words in ran.stderr, ran.stderr
    assert home.opened() == []


def test_landlock_refuses_to_promise_read_only_paths(home, start_stack):
    settings = {
        "workspaces.folder": home.project,
        "workspaces.read_only": [".git"],
        "sandbox.tier": "landlock",
    }
    stack = start_stack(settings | {"launcher.preload": []})
    reply = stack.http.post("/v1/sessions", json={"workspace": "default"})
    assert reply.status_code == 403 and "workspaces.read_only works only in the bubblewrap" in reply.text
