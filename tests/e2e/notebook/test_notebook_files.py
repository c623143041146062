"""The notebook routes, where notebooks are files in a workspace."""

import json
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import nbformat
import pytest
from harness import new_id, wait_until

LEAN = {"launcher.preload": []}


@pytest.fixture(scope="module")
def stack(files_stack):
    return files_stack


@pytest.fixture
def http(stack, token):
    return stack.http_as(token)


def holding(text):
    return json.dumps({"cells": [], "metadata": {"text": str(text)}})


def save(http, id, content="{}", **query):
    return http.put(f"/v1/notebooks/{id}", params=query, content=content)


def test_a_notebook_is_a_file_that_takes_no_other_file_s_name(http, home):
    content = '{"cells": [], "odd": ["\\ud800", 1e2, "é"]}\r\n'.encode()
    first = save(http, "a", content, name="../Größe\n").json()
    assert (first["name"], first["workspace"], first["path"]) == ("../Größe\n", "default", "-Größe-.ipynb")
    assert (home / first["path"]).read_bytes() == http.get("/v1/notebooks/a").content == content
    with ThreadPoolExecutor(4) as pool:
        paths = list(
            pool.map(lambda n: save(http, f"n{n}", holding(n), folder="x/y").json()["path"], range(4))
        )
    assert sorted(paths) == [f"x/y/Untitled{end}.ipynb" for end in (" 2", " 3", " 4", "")]
    assert [(home / path).read_text() for path in paths] == [holding(n) for n in range(4)]
    assert http.patch("/v1/notebooks/n0", json={"name": "B"}).json()["path"] == "x/y/B.ipynb"
    assert http.patch("/v1/notebooks/n1", json={"name": "B"}).json()["path"] == "x/y/B 2.ipynb"
    assert (home / "x/y/B.ipynb").read_text() == holding(0)
    for bad in ({"folder": "../out"}, {"folder": "/tmp"}, {"workspace": "a/b"}):
        assert save(http, "bad", **bad).status_code == 400
    page = http.get("/v1/notebooks", params={"limit": 2}).json()
    rest = http.get("/v1/notebooks", params={"after": page["next"]}).json()
    assert [one["id"] for one in page["notebooks"] + rest["notebooks"]] == ["a", "n0", "n1", "n2", "n3"]
    assert page["notebooks"][0] == first
    assert http.delete("/v1/notebooks/a").status_code == 200
    assert not (home / first["path"]).exists()


def test_no_save_replaces_what_it_has_not_seen(http, home):
    version = save(http, "a", holding("first"), name="a").json()["version"]
    file = home / "a.ipynb"
    before = file.stat()
    version = save(http, "a", holding("first"), version=version).json()["version"]
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    with ThreadPoolExecutor(8) as pool:
        statuses = list(
            pool.map(lambda n: save(http, "a", holding(n), version=version).status_code, range(8))
        )
    assert sorted(statuses) == [200] + [409] * 7
    assert file.read_text() == holding(statuses.index(200))

    version = int(http.get("/v1/notebooks/a").headers["notebook-version"])
    assert http.get("/v1/notebooks/a", params={"unless_version": version}).status_code == 204
    file.write_text(holding("x"))
    for known in (version, 0):
        assert save(http, "a", holding("mine"), version=known).status_code == 409
    theirs = http.get("/v1/notebooks/a", params={"unless_version": version})
    assert (theirs.text, int(theirs.headers["notebook-version"]) > version) == (holding("x"), True)

    file.unlink()
    assert save(http, "a", version=theirs.headers["notebook-version"]).status_code == 409
    assert "a.ipynb, is no longer" in http.get("/v1/notebooks/a").json()["error"]["message"]
    assert http.get("/v1/notebooks").json() == {"notebooks": []}
    file.write_text(holding("back"))
    assert http.get("/v1/notebooks/a").text == holding("back")


def test_a_path_has_one_id_which_follows_its_file(stack, http, home, user):
    def open_path(path, http=http):
        return http.post("/v1/notebooks", json={"path": path})

    http.put("/v1/workspaces/default/files/d/n.ipynb", content="{}").raise_for_status()
    (home / "alias.ipynb").symlink_to("d/n.ipynb")
    with ThreadPoolExecutor(3) as pool:
        (id,) = {
            reply.json()["id"] for reply in pool.map(open_path, ["d/n.ipynb", "./d//n.ipynb", "alias.ipynb"])
        }
    (home / "d/n.ipynb").rename(home / "m.ipynb")
    assert http.patch(f"/v1/notebooks/{id}", json={"path": "m.ipynb"}).json()["name"] == "m"
    (home / "d/n.ipynb").write_text("{}")
    assert open_path("m.ipynb").json()["id"] == id != open_path("d/n.ipynb").json()["id"]
    assert [open_path(path).status_code for path in ("d", "none.ipynb", "../x")] == [400, 404, 400]
    assert (
        open_path("m.ipynb", stack.http_as(stack.make_token(user, session="s")["token"])).status_code == 403
    )


def test_a_notebook_whose_file_is_gone_cannot_delete_the_one_that_takes_its_name(http, home):
    for id in ("old1", "old2"):
        (home / save(http, id, name=id).json()["path"]).unlink()
    assert save(http, "new1", holding(1), name="old1").json()["path"] == "old1.ipynb"
    save(http, "new2", holding(2), name="other")
    assert http.patch("/v1/notebooks/new2", json={"name": "old2"}).json()["path"] == "old2.ipynb"
    for n in (1, 2):
        http.delete(f"/v1/notebooks/old{n}")
        assert (home / f"old{n}.ipynb").read_text() == holding(n)
    assert [one["id"] for one in http.get("/v1/notebooks").json()["notebooks"]] == ["new1", "new2"]


def test_a_file_that_was_made_read_only_is_not_replaced(http, home):
    version = save(http, "a", holding("final"), name="a").json()["version"]
    (home / "a.ipynb").chmod(0o444)
    reply = save(http, "a", holding("slip"), version=version)
    assert reply.status_code == 403 and "a.ipynb is read-only" in reply.text
    assert http.get("/v1/notebooks/a").text == holding("final")


def test_a_move_accounts_for_all_that_it_leaves_behind(stack, agent, token, http, home):
    session = agent.create()
    session.run("import os\nfor n in range(103): os.symlink('.', f'link{n}')")
    older = stack.add_gateway({"workspaces.dir": ""})
    assert "path" not in save(older.http_as(token), "a", name="n", session=session.name).json()
    older.stop()
    wait_until(lambda: "notebook-path" in http.get("/v1/notebooks/a").headers)
    note = (home / "n-a/NOT-COPIED.txt").read_text()
    assert note.count("./link") == 100 and note.endswith("and 3 more\n")


def test_a_move_that_broke_off_leaves_no_second_file_unless_that_was_edited(stack, user, token, http, home):
    older = stack.add_gateway({"workspaces.dir": ""})
    on_disk = {"same": holding("now"), "stale": holding("before"), "edited": holding("theirs")}
    for id, text in on_disk.items():
        summary = save(older.http_as(token), id, holding("now"), name="n").json()
        # What a gateway leaves if it dies between writing the file and noting that it has.
        summary |= {"workspace": "default", "path": f"n-{id}/n.ipynb"}
        http.put(f"/v1/workspaces/default/files/{summary['path']}", content=text).raise_for_status()
        written = sha256(holding("before" if id == "stale" else "now").encode()).hexdigest()
        binding = {"summary": summary, "missing": True, "pending": {"sha256": written}}
        stack.redis.db.hset(
            f"kernelgate:record:notebook_file:{len(user)}:{user}:{id}",
            mapping={"version": 1, "value": json.dumps(binding), "payer": user},
        )
    older.stop()
    wait_until(lambda: all("path" in one for one in http.get("/v1/notebooks").json()["notebooks"]))
    assert {str(file.relative_to(home)): file.read_text() for file in home.rglob("*.ipynb")} == {
        "n-same/n.ipynb": holding("now"),
        "n-stale/n.ipynb": holding("now"),
        "n-edited/n.ipynb": holding("theirs"),
        "n-edited/n 2.ipynb": holding("now"),
    }


CELL = """\
import sys
from IPython.display import clear_output, display
print('gone'); clear_output(wait=True)
print('10%\\r99%\\n' + input('Name?'))
display('old', display_id='d').update({'application/json': {'n': 1234567890123456789}}, raw=True)
1 / 0"""


def save_running(http, session, source, execution):
    v4 = nbformat.v4
    cells = [v4.new_code_cell(source, id=id) for id in ("other", "ran")]
    text = nbformat.writes(v4.new_notebook(cells=cells, metadata={"big": 10**30})) + "\n"
    run = {"execution": execution, "after": 0, "cell": "ran", "index": 1, "source": source}
    state = json.dumps({"cursor": {"session": session.name, "seq": 0}, "unfinished": [run]})
    save(http, "a", f"{state}\n{text}", with_state="true", name="a").raise_for_status()
    return text


def outputs_in(file):
    return nbformat.read(file, 4).cells[1].outputs


def test_another_gateway_keeps_the_output_of_a_cell_that_nobody_watches(stack, agent, token, home):
    session, execution = agent.create(), new_id()
    leaving = stack.add_gateway()
    session.start(CELL, id=execution)
    before = save_running(leaving.http_as(token), session, CELL, execution)
    leaving.kill()
    session.finish(execution, answers=["Ada"])
    file = home / "a.ipynb"
    outputs = wait_until(lambda: outputs_in(file))
    assert [output.output_type for output in outputs] == ["display_data", "stream", "display_data", "error"]
    assert outputs[0].data["text/plain"] == "Name? Ada"
    assert outputs[1].text == "99%\nAda\n"
    assert outputs[2].data == {"application/json": {"n": 1234567890123456789}}
    assert outputs[3].ename == "ZeroDivisionError"
    after = nbformat.read(file, 4)
    nbformat.validate(after)
    assert after.cells[1].execution_count == 1
    assert len(file.read_text().splitlines()) > len(before.splitlines())
    assert [line for line in before.splitlines() if line not in file.read_text().splitlines()] == []


def kept_of(http, session, home, code):
    """The outputs in the file, once a cell has ended with no page open."""
    execution = session.start(code)
    save_running(http, session, code, execution)
    return wait_until(lambda: outputs_in(home / "a.ipynb"))


def test_output_that_was_cleared_takes_no_room_from_the_last(http, agent, home):
    code = """\
from IPython.display import clear_output, display
for frame in range(11):
    clear_output(wait=True)
    display({'image/png': 'AAAA' * 1_000_000, 'text/plain': str(frame)}, raw=True)"""
    outputs = kept_of(http, agent.create(limits={"output_mb": 100}), home, code)
    assert [output.data["text/plain"] for output in outputs] == ["10"]


def test_an_update_reaches_each_display_with_its_id(http, agent, home):
    code = """\
from IPython.display import update_display
for id in 'aba': display(id, display_id=id)
update_display('new', display_id='a'); update_display('lost', display_id='c')"""
    outputs = kept_of(http, agent.create(), home, code)
    assert [output.data["text/plain"] for output in outputs] == ["'new'", "'b'", "'new'"]


def test_output_that_would_not_fit_in_the_file_leaves_a_note(http, agent, home):
    code = """\
deep = [0] * 2_000_000
for _ in range(40): deep = [deep]
display({'application/json': deep}, raw=True)"""
    [note] = kept_of(http, agent.create(), home, code)
    assert "too large to keep" in note.data["text/plain"]


def test_output_does_not_go_under_code_that_an_editor_has_changed(http, agent, home):
    session, execution = agent.create(), new_id()
    session.start("input()", id=execution)
    edited = save_running(http, session, "input()", execution).replace("input()", "other()")
    (home / "a.ipynb").write_text(edited)
    session.finish(execution, answers=["Ada"])
    wait_until(lambda: '"ended"' in http.get("/v1/notebooks/a", params={"with_state": "true"}).text)
    assert (home / "a.ipynb").read_text() == edited


def test_where_notebooks_stay_in_redis_their_output_is_kept_or_a_note_says_why_not(start_stack):
    stack = start_stack(LEAN)
    session, execution = stack.connect().create(), new_id()
    session.start("input()", id=execution)
    save_running(stack.http, session, "input()", execution)
    session.finish(execution, answers=["Ada"])
    wait_until(lambda: "'Ada'" in stack.http.get("/v1/notebooks/a").text)
    assert stack.http.get("/v1/workspaces").json()["workspaces"] == []

    code = """\
import base64, os
for _ in range(4): display({'image/png': base64.b64encode(os.urandom(3_300_000)).decode()}, raw=True)"""
    stack.http.delete("/v1/notebooks/a").raise_for_status()
    session = stack.connect().create(limits={"output_mb": 100})
    save_running(stack.http, session, code, session.start(code))
    [note] = wait_until(lambda: stack.http.get("/v1/notebooks/a").json()["cells"][1]["outputs"])
    assert "too large to keep" in note["data"]["text/plain"][0]
