"""Notebooks that a release kept in Redis become files, and the release can still open its own."""

import json
import os

import nbformat
import pytest
from harness import BINARY, wait_until
from harness.browser import Tab, chromium
from playwright.sync_api import expect

pytestmark = pytest.mark.full

BIG = os.urandom(3_000_000)
WORK = """\
import os
os.makedirs('d/empty'); open('d/made', 'w').write('by a cell'); os.chmod('d/made', 0o755)
os.symlink('d/made', 'link'); os.symlink('d', 'to-folder'); kept = 42; print('ran')"""


def restart_as(up, binary):
    assert up.stop() == 0
    up.command[0] = str(binary)
    up.start().wait_until_ready()


def test_a_notebook_moves_with_its_session_s_files(release, start_up):
    up = start_up({"launcher.preload": []}, binary=release.binary)
    with chromium() as browser:
        tab = Tab(browser.new_context(), up.link)
        tab.page.get_by_label("Notebook name").fill("Größe / 2")
        tab.press("Enter")
        tab.run(WORK)
        tab.wait_until_saved()
        id, session = tab.notebook_id, tab.session
        tab.page.goto("about:blank")
        up.http.put(f"/v1/sessions/{session}/files/big", content=BIG).raise_for_status()
        up.http.put("/v1/notebooks/alone", content="{}").raise_for_status()
        summaries = {one["id"]: one for one in up.http.get("/v1/notebooks").json()["notebooks"]}
        stored = up.http.get(f"/v1/notebooks/{id}").content

        restart_as(up, BINARY)
        folder = up.state_dir / f"workspaces/operator/default/Größe - 2-{id}"
        wait_until((folder / "Größe - 2.ipynb").exists, "the move, which no request has asked for")
        wait_until(lambda: all("path" in one for one in up.http.get("/v1/notebooks").json()["notebooks"]))
        for one in up.http.get("/v1/notebooks").json()["notebooks"]:
            assert summaries[one["id"]].items() <= one.items()
        file = folder / "Größe - 2.ipynb"
        assert file.read_bytes() == stored
        assert (folder / "big").read_bytes() == BIG
        assert (folder / "d/made").read_text() == (folder / "link").read_text() == "by a cell"
        assert (folder / "d/made").stat().st_mode & 0o100 and (folder / "d/empty").is_dir()
        assert "./to-folder" in (folder / "NOT-COPIED.txt").read_text()
        wait_until(lambda: up.http.get(f"/v1/sessions/{session}").json()["state"] == "paused")

        tab.page.goto(f"{up.link}&notebook={id}")
        tab.expect_result("kept", "42")
        expect(tab.cells.first.locator(".outputs")).to_have_text("ran")
        with tab.page.expect_navigation():
            tab.button("Start one").click()
        tab.expect_result("open('new', 'w').write(open('d/made').read())", "9")
        tab.wait_until_saved()
        assert (folder / "new").exists()
        nbformat.validate(json.loads(file.read_text()))
        assert "kernelgate" not in file.read_text()
        assert tab.errors == []
    up.http.delete("/v1/notebooks/alone").raise_for_status()

    restart_as(up, release.binary)
    assert up.http.get("/v1/notebooks").json()["notebooks"] == [summaries[id]]
    assert up.http.get(f"/v1/notebooks/{id}").content == stored
    newer, edited = '{"saved": "by the release"}', file.read_bytes()
    up.http.put(
        f"/v1/notebooks/{id}", params={"version": summaries[id]["version"]}, content=newer
    ).raise_for_status()

    restart_as(up, BINARY)
    assert up.http.get(f"/v1/notebooks/{id}").text == newer
    wait_until((folder / "Größe - 2 2.ipynb").exists)
    assert file.read_bytes() == edited
