"""The next cell's result says what was lost, on every door, and a paused session says when it expires."""

import subprocess
import time

import pytest
from e2b_code_interpreter import Sandbox
from e2e.idle.idling import LAZY, LIGHT, LOST_LAZY, wait_for_end
from e2e.mcp.wire import MODERN, Wire, text_of
from harness import BINARY, TIMEOUT_S, wait_until
from harness.cluster import processes_where
from harness.jupyter import Channels
from harness.process import clean_environment
from kernelgate import Client

WEEK_MS = 7 * 86400_000
LEFT_BEHIND = """
import asyncio, multiprocessing, subprocess, tempfile, threading, time
threading.Thread(target=time.sleep, args=[600], name="poller", daemon=True).start()
subprocess.Popen(["sleep", "600"])
multiprocessing.get_context("fork").Process(target=time.sleep, args=[600], name="trainer").start()
async def serve(): await asyncio.sleep(600)
asyncio.create_task(serve())
open(tempfile.gettempdir() + "/scratch.csv", "w").close()
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(LIGHT | {"codebox.user": "operator"})


# Each gives a function that runs a cell of one session, and returns all that its caller gets to read.
def native(stack, _):
    session = stack.connect().create()
    return lambda code: session.run(code).stderr


def rest(stack, _):
    name = stack.http.post("/v1/sessions", json={}).json()["session"]
    return lambda code: stack.http.post(f"/v1/sessions/{name}/execute", json={"code": code}).json()["stderr"]


def mcp(stack, _):
    wire = Wire(stack, MODERN, stack.token)
    return lambda code: text_of(wire.call("execute_code", code=code))


def jupyter(stack, request):
    channels = Channels(stack, stack.http.post("/api/kernels").json()["id"])
    request.addfinalizer(channels.__exit__)

    def run(code):
        assert "stream" not in channels.run("pass", silent=True)
        return channels.run(code).get("stream", {}).get("text", "")

    return run


def e2b_sandbox(stack, request):
    for name in ("E2B_DOMAIN", "E2B_ACCESS_TOKEN", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"):
        request.getfixturevalue("monkeypatch").delenv(name, raising=False)
    return Sandbox.create(api_url=stack.url, sandbox_url=stack.url, api_key=f"e2b_{stack.token}")


def e2b(stack, request):
    sandbox = e2b_sandbox(stack, request)
    return lambda code: "".join(sandbox.run_code(code).logs.stderr)


def together(stack, _):
    fields = {"language": "python"}

    def run(code):
        data = stack.http.post("/v1/tci/execute", json=fields | {"code": code}).json()["data"]
        fields["session_id"] = data["session_id"]
        return str(data["outputs"])

    return run


def codebox(stack, _):
    http = stack.http_as(None)
    box = http.post("/sessions", json={}).json()["session_id"]

    def run(code):
        path = (
            "/execute/" + http.post("/execute", json={"code": code, "session_id": box}).json()["request_id"]
        )
        wait_until(lambda: http.get(f"{path}/status").json()["status"] == "completed", "the execution")
        return str(http.get(f"{path}/results").json()["output"])

    return run


def python_client(stack, request):
    client = Client(stack.url, stack.token)
    request.addfinalizer(client.close)
    session = client.session()
    return lambda code: session.run(code).stderr


def names(stack):
    return {session["session"] for session in stack.http.get("/v1/sessions").json()["sessions"]}


@pytest.mark.parametrize("door", [native, rest, mcp, jupyter, e2b, together, codebox, python_client])
def test_each_door_tells_once(stack, request, door):
    before = names(stack)
    run = door(stack, request)
    run(LAZY)
    (name,) = names(stack) - before
    stack.http.post(f"/v1/sessions/{name}/pause").raise_for_status()
    assert run("pass").count(LOST_LAZY) == 1
    assert "lazy" not in run("pass")


def command_line(stack, _):
    def run(code):
        env = clean_environment({"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": stack.token})
        command = [BINARY, "run", "--session", "work", "-c", code]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=TIMEOUT_S)
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize("door", [jupyter, together, codebox, command_line])
def test_a_door_with_no_resume_goes_on_after_a_workers_death(start_stack, request, door):
    stack = start_stack(LIGHT | {"codebox.user": "operator", "store.checkpoint_interval_s": 0})
    run = door(stack, request)
    run("x = 1")
    (name,) = names(stack)
    stack.http.post(f"/v1/sessions/{name}/pause").raise_for_status()
    run("x = 2")
    stack.worker.kill()
    stack.worker.start()
    wait_until(lambda: stack.http.get(f"/v1/sessions/{name}").json()["state"] == "lost", "the loss")
    told = run("assert x == 1")
    assert "lost, so run" in told and "files in /tmp are gone" in told and "Error" not in told


def test_what_ended_is_named_and_a_clean_pause_says_nothing(session):
    session.value("x = 1")
    session.request("pause")
    assert session.run("x").stderr == ""
    session.value(LEFT_BEHIND)
    session.request("pause")
    gone = "threads (poller); asyncio tasks (serve); processes (sleep, trainer); files in /tmp (scratch.csv)."
    told = session.run("x").stderr
    assert gone in told and "wrote during the save may be missing" in told
    session.request("pause", variables=False)
    assert "it has no variables" in session.run("pass").stderr


def test_children_that_a_pause_closes_are_named(client, session):
    client.create(session="aside", parent=session.name)
    assert client.attach(session.request("fork")["session"]).run("pass").stderr == ""
    session.request("pause")
    assert "child sessions, with their variables (aside)" in session.run("pass").stderr


def test_a_command_that_a_pause_ends_is_named(stack, request):
    sandbox = e2b_sandbox(stack, request)
    sandbox.commands.run("exec tail -f /dev/null", background=True)
    wait_until(lambda: processes_where(stack.worker, lambda process: process.name() == "tail"), "the command")
    stack.http.post(f"/v1/sessions/{sandbox.sandbox_id}/pause").raise_for_status()
    assert "tail" in "".join(sandbox.run_code("pass").logs.stderr)


def test_processes_that_a_limit_ends_between_cells_are_told_of(stack, client):
    session = client.create(limits={"disk_mb": 5})
    session.value(
        "import subprocess; writer = subprocess.Popen('until [ -e go ]; do sleep 0.05; done; head -c 9M /dev/zero >large; sleep 600', shell=True)"
    )
    writers = processes_where(stack.worker, lambda process: "until [ -e go ]" in str(process.cmdline()))
    stack.http.put(f"/v1/sessions/{session.name}/files/go", content=b"").raise_for_status()
    wait_for_end(writers)
    stack.http.delete(f"/v1/sessions/{session.name}/files/large").raise_for_status()
    assert "child processes were ended: the session passed its disk limit" in session.run("pass").stderr


def test_a_copy_is_told_and_a_restart_forgets(client, session):
    session.value(LAZY)
    told = client.attach(session.request("fork")["session"]).run("pass").stderr
    assert "forked" in told and LOST_LAZY in told
    assert session.run("pass").stderr == ""
    session.request("pause")
    session.request("resume")
    session.request("restart")
    assert session.run("pass").stderr == ""


def test_a_copy_hears_what_its_original_has_yet_to_hear(client, session):
    session.value(LAZY)
    session.request("pause")
    copy = client.attach(session.request("fork")["session"])
    assert LOST_LAZY in copy.run("pass").stderr and LOST_LAZY in session.run("pass").stderr


def test_thousands_of_losses_make_a_short_notice(session):
    session.value("globals().update({f'lazy_{n}': (i for i in [1]) for n in range(900)})")
    session.request("pause")
    told = session.run("pass").stderr
    assert len(told) < 2000 and "lazy_0 (" in told and " more. Make them again" in told


def test_notices_outlast_a_pause_a_move_and_a_workers_death(start_stack):
    stack = start_stack(LIGHT)
    session = stack.connect().create()
    session.value(LAZY)
    session.request("pause")
    session.request("resume")
    session.request("pause")
    session.run("pass", silent=True)
    second = stack.add_worker()
    assert stack.worker.stop() == 0
    session.wait("status", state="ready", worker="worker2")
    assert "notices" not in stack.http.get(f"/v1/sessions/{session.name}").json()
    second.kill()
    second.start()
    assert session.wait("status", state="lost")["expires_at"] > time.time() * 1000
    session.request("resume")
    first, *later = session.run("pass").stderr.splitlines()
    assert LOST_LAZY in first and "worker" in later[0]
    session.request("pause")
    assert session.run("pass").stderr == ""


def test_a_paused_session_says_when_it_expires(stack, session):
    said = [
        session.request("pause"),
        session.request("pause"),
        session.wait("status", state="paused"),
        stack.connect().attach(session.name).info,
        stack.http.get(f"/v1/sessions/{session.name}").json(),
        Wire(stack, MODERN, stack.token).ok("pause_session", session=session.name),
        *(
            listed
            for listed in Wire(stack, MODERN, stack.token).ok("list_sessions")["sessions"]
            if listed["session"] == session.name
        ),
    ]
    assert [word["expires_at"] for word in said] == [
        pytest.approx(time.time() * 1000 + WEEK_MS, abs=60_000)
    ] * 7


def test_one_that_expired_says_so_and_so_does_the_next_of_its_name(start_stack):
    stack = start_stack(LIGHT | {"bus.paused_ttl_s": 1, "worker.heartbeat_timeout_s": 5})
    client = stack.connect()
    session = client.create(session="default")
    session.request("pause")
    session.wait("status", state="closed")
    for refusal in (
        session.refusal("execute", code="1"),
        stack.connect().refusal("attach", session="default"),
        stack.http.get("/v1/sessions/default").json()["error"],
    ):
        assert refusal["code"] == "not_found" and "has expired" in refusal["message"]
        assert refusal["reason"] == "expired"
    stranger = stack.connect(stack.make_token("ada")["token"])
    assert "reason" not in stranger.refusal("resume", session="default")

    wire = Wire(stack, MODERN, stack.token)
    assert "expired, so its variables and files were deleted" in text_of(wire.call("execute_code", code="1"))
    wire.ok("close_session", session="default")
    assert "expired" not in text_of(wire.call("execute_code", code="1"))
