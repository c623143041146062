"""Undoing through each door."""

import pytest
from e2e.cli.conftest import kernelgate  # noqa: F401 - a fixture.
from e2e.mcp.wire import MODERN, Wire, text_of
from harness import new_id
from harness.jupyter import Channels
from kernelgate import Client, Conflict, Mark


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"jupyter.history": 2})


@pytest.fixture
def token(stack):
    return stack.make_token(new_id())["token"]


def test_the_python_client(stack):
    with Client(stack.url, stack.token) as client, client.session(history=2) as session:
        first = session.run("rows = (n for n in range(9))")
        assert session.mark("start") == Mark("start", files=True, exact=True)
        second, third = session.run("next(rows)"), session.run("open('new', 'w').close()")
        assert third.undoable == session.points().undoable == [second.execution, third.execution]
        assert session.rewind().undone == [third.execution]
        assert session.rewind(before=second).exact
        with pytest.raises(Conflict):
            session.rewind(before=first)
        assert session.rewind("start", files=True).skipped == []
        assert (session.run("next(rows)").text, session.list_files()) == ("0", [])
        session.unmark("start")
        assert session.points().marks == []


def test_rest_and_the_command_line(stack, token, kernelgate):  # noqa: F811
    def command(*words):
        return kernelgate(*words, env={"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": token})

    assert command("run", "--session", "s", "--history", "2", "-c", "x = 1").returncode == 0
    assert command("mark", "s", "--mark", "one").stdout == "Marked s as one.\n"
    ran = stack.http_as(token).post("/v1/sessions/s/execute", json={"code": "x = 2"}).json()
    assert ran["undoable"][-1] == ran["execution"]
    assert f"{ran['execution']}\nMarks: one\n" in command("points", "s").stdout
    assert f"Undone: {ran['execution']}\n" in command("rewind", "s").stdout
    assert "with its files" in command("rewind", "s", "--mark", "one", "--files").stdout
    assert command("run", "--session", "s", "-c", "print(x)").stdout == "1\n"
    assert command("unmark", "s", "--mark", "one").returncode == 0
    for words, complaint in (
        (["rewind", "s", "--mark", "one"], "no longer kept"),
        (["mark", "s"], "--mark NAME"),
        (["run", "--history", "many", "-c", "1"], "number of cells"),
    ):
        refused = command(*words)
        assert refused.returncode != 0 and complaint in refused.stderr


def test_an_agent_can_undo_five_cells(stack, token):
    mcp = Wire(stack, MODERN, token)
    ids = [mcp.call("execute_code", code=f"x = {n}")["structuredContent"]["execution"] for n in range(7)]
    assert mcp.call("undo")["structuredContent"]["undone"] == ids[6:]
    assert mcp.call("undo", before=ids[2])["structuredContent"]["undone"] == ids[2:6]
    assert mcp.call("undo")["structuredContent"]["error"]["code"] == "conflict"
    assert mcp.value("x") == "1"


def test_the_agents_history_never_makes_a_create_a_conflict(stack, token):
    mcp = Wire(stack, MODERN, token)
    with stack.connect(token) as client:
        client.create(session="theirs", recovery=False).request("pause")
        assert not mcp.call("write_file", session="theirs", path="a", content="1").get("isError")
        assert "keeps no history" in text_of(mcp.call("undo", session="theirs"))

        mcp.value("1", session="agents")
        client.request("pause", session="agents")
        for options in ({}, {"history": 5}):
            assert not client.request("create", session="agents", **options)["created"]


def test_a_saved_tool_called_undo_comes_first(stack, token):
    mcp = Wire(stack, MODERN, token)
    mcp.call("create_tool", name="undo", description="Mine.", code="def run(args):\n    return 'my own'")
    assert "my own" in text_of(mcp.call("undo"))


def test_undo_in_a_jupyter_kernel(stack):
    kernel = stack.http.post("/api/kernels").raise_for_status().json()["id"]
    with Channels(stack, kernel) as channels:
        channels.run("x = 1")
        channels.run("del x")
        undone = channels.run("%undo")
        assert undone["execute_reply"]["status"] == "ok" and "Undid 1 execution." in undone["stream"]["text"]
        assert channels.value("x") == "1"
        assert channels.run("%undo 5")["execute_reply"]["ename"] == "UsageError"
