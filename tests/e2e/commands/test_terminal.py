"""Terminals: GET /v1/sessions/S/terminal."""

import hashlib
import json

import pytest
from harness import wait_until
from harness.terminal import Terminal
from websockets.exceptions import InvalidStatus


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": []}, gateways=2)


@pytest.fixture
def terminal(stack, session):
    with Terminal(stack.gateway, session.name) as terminal:
        yield terminal


def check_job_control(terminal):
    sleeper = """python -c 'import time; print("a" + "sleep", flush=True); time.sleep(600)'\n"""
    terminal.type(sleeper)
    terminal.expect("asleep")
    terminal.type("\x03")
    terminal.expect(r"KeyboardInterrupt.*\$ ")
    terminal.type(sleeper)
    terminal.expect("asleep")
    terminal.type("\x1a")
    terminal.expect(r"Stopped.*\$ ")
    terminal.run("bg")
    assert "Running" in terminal.run("jobs")
    assert terminal.run("kill %1; wait %1; echo status $?").endswith("status 143")
    assert terminal.run("echo own >/dev/tty") == "own"


def test_it_is_a_real_terminal_in_the_sessions_sandbox(session, terminal):
    session.value("open('note', 'w').write('from the cell')")
    assert terminal.run("cat note") == "from the cell"
    assert terminal.run("tty; echo $TERM; stty size") == "/dev/pts/0\nxterm-256color\n24 80"
    assert terminal.run("printf '\\xc3\\xa9'") == "é"
    check_job_control(terminal)
    assert terminal.messages == []


def test_the_landlock_tier_has_commands_and_terminals_and_a_policy_can_allow_them(start_stack):
    settings = {"sandbox.tier": "landlock", "policy.preset": "codebox", "policy.allow_terminals": True}
    stack = start_stack(settings | {"launcher.preload": []})
    session = stack.connect().create()
    session.wait("job_output", job=session.request("exec", command="python -c 'print(1)'")["job"], text="1\n")
    with Terminal(stack.gateway, session.name) as terminal:
        check_job_control(terminal)
        assert b"denied" not in terminal.output


def test_a_resize_comes_before_the_keys_that_follow_it(stack, session):
    with Terminal(stack.gateway, session.name, cols=100, rows=30) as terminal:
        assert terminal.run("stty size") == "30 100"
        terminal.socket.send(json.dumps({"type": "resize", "cols": 300, "rows": 50}))
        assert terminal.run("stty size") == "50 300"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ls\n", "binary"),
        ('{"type": "resize", "cols": 0, "rows": 1}', "cols"),
        ('{"type": "resize"}', "cols"),
    ],
)
def test_a_bad_text_message_is_refused_and_the_socket_stays_open(terminal, text, words):
    terminal.socket.send(text)
    assert words in terminal.message()["error"]["message"]
    assert terminal.run("echo on") == "on"


def test_another_gateway_finds_the_same_shell_and_its_scrollback(stack, session):
    with Terminal(stack.gateways[0], session.name) as first:
        assert first.run("x=kept; echo $((6 * 7))") == "42"
    with Terminal(stack.gateways[1], session.name) as second:
        second.expect("<<42")
        assert second.run("echo $x") == "kept"
    with Terminal(stack.gateways[1], session.name, name="other") as other:
        assert other.run("echo [$x]") == "[]"


def test_a_client_goes_on_from_its_offset(stack, session):
    with Terminal(stack.gateways[0], session.name, events="true") as first:
        attached = first.message()
        assert (attached["created"], attached["offset"]) == (True, 0)
        first.run("echo one")
    query = {"events": "true", "pid": attached["pid"], "offset": len(first.output)}
    with Terminal(stack.gateways[1], session.name, **query) as second:
        assert second.message() == attached | {"created": False, "offset": len(first.output)}
        assert second.run("echo two") == "two"
    with Terminal(stack.gateway, session.name) as whole:
        whole.expect("<<two\r\n>>\r\n")
        both = first.output + second.output
        assert both[: len(whole.output)] == whole.output[: len(both)]


def test_output_with_nobody_attached_never_waits_and_its_end_is_kept(stack, session):
    with Terminal(stack.gateway, session.name, events="true") as first:
        pid = first.message()["pid"]
        first.type("echo wait''ing; until [ -e go ]; do sleep 0.05; done; seq 400000; touch over\n")
        first.expect("waiting")
    session.value("open('go', 'w').close()")
    wait_until(lambda: session.value("import os; os.path.exists('over')") == "True", "the output's end")
    with Terminal(stack.gateway, session.name, events="true", pid=pid, offset=0) as second:
        assert second.message()["skipped"] > 2_000_000
        second.expect("\r\n400000\r\n")
        assert 250_000 < len(second.output) < 400_000


def test_a_long_paste_arrives_whole(terminal):
    data = b"0123456789abcde\n" * 100_000
    terminal.type(f"stty raw -echo; echo re''ady; head -c {len(data)} | sha256sum\n")
    terminal.expect("ready")
    for at in range(0, len(data), 400_000):
        terminal.socket.send(data[at : at + 400_000])
    terminal.expect(hashlib.sha256(data).hexdigest())


def test_the_shells_last_output_and_exit_code_arrive_and_the_next_shell_is_new(stack, session, terminal):
    terminal.type("x=old; exec sh -c 'seq 30000; exit 3'\n")
    assert terminal.closing() == (1000, "exit 3")
    assert terminal.output.endswith(b"\r\n29999\r\n30000\r\n")
    with Terminal(stack.gateway, session.name) as again:
        assert again.run("echo [$x]") == "[]"


def test_a_pause_is_told_to_whoever_is_attached_comes_back_or_opens_the_next(stack, session):
    with Terminal(stack.gateway, session.name, events="true") as terminal:
        pid = terminal.message()["pid"]
        terminal.run("true")
        session.request("pause")
        code, reason = terminal.closing()
        assert code == 4410 and "paused" in reason
        assert terminal.message() == {"type": "exit", "exit_code": 137, "reason": reason}
    with Terminal(stack.gateway, session.name, pid=pid) as back:
        code, reason = back.closing()
        assert code == 4404 and "paused" in reason
    with Terminal(stack.gateway, session.name) as new:
        new.expect(r"processes[^\n]*bash")


def test_an_attached_terminal_keeps_its_session_awake_and_a_detached_one_is_frozen_with_it(stack, client):
    session = client.create(idle_timeout_s=0.5)
    with Terminal(stack.gateway, session.name) as terminal:
        terminal.run("x=kept")
        witness = client.create(idle_timeout_s=1)
        witness.wait("status", state="paused")
        assert stack.http.get(f"/v1/sessions/{session.name}").json()["state"] == "ready"
        start = len(client.events)
    session.wait("status", state="paused", start=start)
    with Terminal(stack.gateway, session.name) as terminal:
        assert terminal.run("echo $x") == "kept"


def test_it_outlives_its_gateway_and_a_break_in_the_link_to_redis(start_stack):
    stack = start_stack({"launcher.preload": []}, gateways=2)
    name = stack.connect().create().name
    with Terminal(stack.gateways[1], name) as terminal:
        terminal.run("x=kept")
        stack.gateways[1].kill()
    with Terminal(stack.gateway, name, events="true") as terminal:
        terminal.message()
        stack.redis.db.client_kill_filter(_type="pubsub")
        # Keys are lost if the stream breaks once more, as it may while the worker is still reconnecting.
        while b"[kept]" not in terminal.output:
            terminal.receive()
            if terminal.messages:
                assert terminal.messages.pop()["skipped"] == 0
                terminal.type("echo [$x]\n")


@pytest.mark.parametrize(
    ("query", "status"),
    [({"name": "a b"}, 400), ({"cols": 80}, 400), ({"offset": 1}, 400), ({"pid": "x"}, 400)],
)
def test_a_bad_query_is_refused_before_the_upgrade(stack, session, query, status):
    with pytest.raises(InvalidStatus) as refusal:
        Terminal(stack.gateway, session.name, **query)
    assert refusal.value.response.status_code == status


def test_it_needs_the_scope_execute_and_the_sessions_user(stack):
    owner = stack.make_token("ann")["token"]
    name = stack.connect(owner).create().name
    for token, status in ((stack.make_token("ann", ["watch"]), 403), (stack.make_token("bob"), 404)):
        with pytest.raises(InvalidStatus) as refusal:
            Terminal(stack.gateway, name, token["token"])
        assert refusal.value.response.status_code == status


def test_a_token_is_approved_once_for_each_shell_and_the_audit_has_each_attachment(stack):
    person = stack.connect(stack.make_token("cat")["token"])
    agent, other = (stack.make_token("cat", ["execute"], approval=True) for _ in range(2))
    session = person.create()
    with Terminal(stack.gateway, session.name, agent["token"]) as terminal:
        asked = session.wait("ask_user", kind="approval")
        assert "no further approval" in asked["question"]
        session.request("answer", prompt=asked["prompt"], value=True)
        terminal.run("x=kept")
    with Terminal(stack.gateway, session.name, agent["token"]) as terminal:
        assert terminal.run("echo $x") == "kept"
    with Terminal(stack.gateway, session.name, other["token"]) as terminal:
        terminal.type("touch unapproved\n")
        second = session.wait("ask_user", lambda event: event["prompt"] != asked["prompt"])
        session.request("answer", prompt=second["prompt"], value=False)
        assert terminal.closing()[0] == 4403
        assert terminal.output == b""
    assert session.value("import os; os.listdir()") == "[]"

    def outcomes():
        entries = stack.http.get("/v1/audit").json()["records"]
        return sorted(
            entry["outcome"]
            for entry in entries
            if (entry["action"], entry.get("user")) == ("terminal", "cat")
        )

    wait_until(lambda: outcomes() == ["attached", "opened"], "the audit")
