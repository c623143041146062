"""What sessions do in the soak. Each life gets a new session, which is closed after it."""

from e2e.mcp.wire import MODERN, Wire
from harness.model import call, last_text, say
from harness.ports import Visitor, open_port, start_server
from harness.terminal import Terminal


def chatter(stack, session):
    assert len(session.run("for i in range(20000): print(i)").stdout) > 100_000
    assert session.run("input()", answers=["yes"]).result == "'yes'"
    assert session.run("from PIL import Image; Image.effect_noise((300, 300), 50)").bundle["image/png"]


def interruption(stack, session):
    execution = session.start("import subprocess; print('go'); subprocess.run(['sleep', '60'])")
    session.wait_for_output(execution, "go")
    session.request("interrupt")
    assert session.finish(execution).status == "interrupted"


def crash(stack, session):
    session.value("kept = 1")
    assert session.run("import os; os.abort()").status == "crashed"
    session.request("restart")


def files(stack, session):
    path = f"/v1/sessions/{session.name}/files/data"
    stack.http.put(path, content=bytes(2_000_000)).raise_for_status()
    assert len(stack.http.get(path).content) == 2_000_000


def moves(stack, session):
    session.value("n = 5")
    session.client.request("close", session=session.request("fork")["session"])
    session.request("pause")
    assert session.value("n") == "5"


def busy_folder(stack, session):
    for i in range(15):
        assert session.run(f"open('{i}', 'w').close()").done["files"] == [str(i)]


def other_doors(stack, session):
    assert stack.http.post("/v1/execute", json={"code": "print(1)"}).json()["stdout"] == "1\n"
    kernel = stack.http.post("/api/kernels").raise_for_status().json()
    stack.http.delete(f"/api/kernels/{kernel['id']}").raise_for_status()


def undo(stack, session):
    kept = session.client.create(history=3)
    kept.run("n = 1; open('note', 'w').write('one')")
    kept.request("mark", mark="start")
    for n in range(2, 7):
        kept.run(f"n = {n}; open('note', 'w').write('later')")
    kept.request("rewind")
    assert kept.value("n") == "5"
    kept.request("rewind", mark="start", files=True)
    assert kept.value("n, open('note').read()") == "(1, 'one')"
    kept.request("close")


def live_copies(stack, session):
    session.run("numbers = (n for n in range(9)); open('note', 'w').close()")
    for name in session.request("fork", live=True, count=2)["sessions"]:
        copy = session.client.attach(name)
        assert copy.value("next(numbers)") == "0"
        copy.request("close")


def commands(stack, session):
    path = f"/v1/sessions/{session.name}/exec"
    assert stack.http.post(path, json={"command": "echo ran"}).json()["stdout"] == "ran\n"
    session.request("exec", command="sleep 600", background=True)
    with Terminal(stack.gateway, session.name) as terminal:
        assert terminal.run("echo typed") == "typed"


def ports(stack, session):
    grant = open_port(stack.http, session.name, start_server(session), expires_in_s=60)
    with Visitor(stack.gateway, grant["url"]) as visitor, visitor.websocket("/socket") as socket:
        visitor.get("/").raise_for_status()
        socket.send("echo")
        assert socket.recv() == "echo"


def programs(stack, session):
    cases = [{"stdin": "1"}, {"stdin": "0"}]
    reply = stack.http.post("/v1/run", json={"code": "print(1 // int(input()))", "cases": cases})
    assert [result["exit_code"] for result in reply.json()["results"]] == [0, 1]


def workspace(stack, session):
    working = session.client.create(workspace="project")
    assert working.value("open('kept', 'w').write('text')") == "4"
    working.request("close")
    assert stack.http.get("/v1/workspaces/project/files/kept").text == "text"
    notebook = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
    stack.http.put(f"/v1/notebooks/{session.name}", json=notebook).raise_for_status()
    stack.http.delete(f"/v1/notebooks/{session.name}").raise_for_status()


def agent(stack, session):
    mcp = Wire(stack, MODERN, stack.token)
    stack.model.script(call("execute_code", code="6 * 7"), lambda request: say(last_text(request)))
    result = mcp.ok("spawn_subagent", task="Multiply.")
    assert "42" in result["conclusion"]
    mcp.ok("close_session", session=result["session"])
    assert mcp.ok("conversation_search", query="print", mode="semantic")["mode"] == "semantic"
    stack.model.embeddings.clear()


def person_told(stack, session):
    execution = session.start("input('Go on?')")
    stack.receiver.wait(session=session.name)
    assert session.finish(execution, answers=["yes"]).result == "'yes'"


LIVES = [chatter, interruption, crash, files, moves, busy_folder, other_doors]
LIVES += [undo, live_copies, commands, ports, programs, workspace, agent]
# This one waits five seconds, so it comes less often.
LIVES = [*LIVES * 4, person_told]
