"""`up --folder`, on a folder that a person already has."""

import os
import subprocess

import pytest
from harness import BINARY, KERNEL_PYTHON
from harness.process import TIMEOUT_S, clean_environment

FILES = "/v1/workspaces/default/files"
LONG_AGO = 1_000_000_000


def describe(folder):
    return {
        str(path.relative_to(folder)): (status.st_mode, status.st_uid, status.st_gid)
        for path in [folder, *folder.rglob("*")]
        for status in [path.lstat()]
    }


def test_a_folder_is_served_as_it_is_and_never_walked_whole(new_folder, start_up):
    folder = new_folder("project")
    (folder / "helper.py").write_text("answer = 42")
    (folder / "anyones.txt").write_text("the old content")
    (folder / "anyones.txt").chmod(0o666)
    far = folder / "wide/deep/far"
    far.mkdir(parents=True)
    for i in range(2500):
        (folder / f"wide/{i}").touch()
    before = describe(folder)
    os.utime(far, (LONG_AGO, LONG_AGO))  # Reading a folder whose times are so old sets its access time.

    up = start_up({"workspaces.folder": folder, "workspaces.quota_mb": 1, "launcher.preload": []})
    [listed] = up.http.get("/v1/workspaces").json()["workspaces"]
    assert listed.pop("reach")["path"] == str(folder)
    assert listed == {"workspace": "default", "sessions": [], "available": True, "folder": True}
    session = up.connect().create(workspace="default", limits={"disk_mb": 1})
    assert session.value("import helper; helper.answer") == "42"
    done = session.run("open('result', 'wb').write(bytes(3_000_000))").done
    assert (done["status"], done["files"], done["files_truncated"]) == ("ok", ["result"], True)
    plotted = session.run("import matplotlib.pyplot as plt; plt.plot([1]);\n!python -c 'import helper'")
    assert plotted.status == "ok" and plotted.displays
    up.http.put(f"{FILES}/sent", content=bytes(3_000_000)).raise_for_status()
    up.http.put(f"{FILES}/anyones.txt", content=b"new").raise_for_status()
    assert (folder / "anyones.txt").read_text() == "new"
    session.request("fork")
    session.request("pause")
    assert session.value("helper.answer") == "42"
    session.request("close")
    assert up.http.delete("/v1/workspaces/default").status_code == 403
    theirs = up.http_as(up.make_token("ann")["token"])
    assert theirs.get(f"{FILES}/helper.py").status_code == 404
    assert up.stop() == 0

    assert far.stat().st_atime == LONG_AGO
    after = describe(folder)
    assert far.stat().st_atime > LONG_AGO, "this file system does not show walks"
    assert after.keys() - before.keys() == {"result", "sent"}
    assert before.items() <= after.items()


def test_a_session_that_a_kill_left_goes_on_in_the_folder_that_is_served_now(new_folder, start_stack):
    before = new_folder("before")
    stack = start_stack({"workspaces.folder": before, "launcher.preload": []})
    session = stack.connect().create(workspace="default")
    session.value("open('data', 'w').write('mine')")
    stack.worker.kill()
    after = before.rename(before.with_name("after"))
    stack.worker.command += ["--set", f"workspaces.folder={after}"]
    stack.worker.start()
    session.request("resume")
    assert session.value("open('data').read()") == "'mine'"
    assert os.listdir(after) == ["data"]


def test_a_folder_that_code_cannot_write_in_is_served_with_a_warning(new_folder, start_up):
    folder = new_folder("project")
    (folder / "data").write_text("1")
    folder.chmod(0o555)
    before = describe(folder)
    up = start_up({"workspaces.folder": folder, "launcher.preload": []})
    assert f"can read {folder} but not write there" in up.log
    session = up.connect().create(workspace="default")
    assert session.value("open('data').read()") == "'1'"
    assert session.run("open('new', 'w')").error["ename"] == "PermissionError"
    assert up.http.put(f"{FILES}/new", content=b"1").status_code == 403
    assert describe(folder) == before
    folder.chmod(0o755)


@pytest.mark.parametrize(
    ("served", "state", "words"),
    [
        ("missing", "state", "a folder that exists"),
        ("project", "project/.state", "overlaps the state folder"),
        ("closed", "state", "who cannot read"),
    ],
)
def test_a_folder_that_cannot_be_served_is_refused_untouched(new_folder, served, state, words):
    project, closed = new_folder("project"), new_folder("closed")
    closed.chmod(0)
    flags = ["--folder", served, "--state-dir", state, "--listen", "127.0.0.1:0", "--python", KERNEL_PYTHON]
    ran = subprocess.run(
        [BINARY, "up", *flags],
        cwd=project.parent,
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_S,
    )
    assert ran.returncode == 78 and words in ran.stderr
    assert os.listdir(project) == [] and closed.stat().st_mode & 0o777 == 0
    closed.chmod(0o700)
