"""Messages of very many values: data is passed on whole, and what a service would have to read is refused."""

import itertools
import json
import signal
import socket
import struct

import pytest
from harness import wait_until
from harness.jupyter import Channels, v1_frame
from websockets.exceptions import ConnectionClosed

FIGURE = {"data": [{"x": [n / 10 for n in range(30_000)], "name": "é\n🙂"}, {"rows": [{}] * 10_000}]}
MAKE_FIGURE = (
    "figure = {'data': [{'x': [n / 10 for n in range(30_000)], 'name': 'é\\n🙂'}, {'rows': [{}] * 10_000}]}\n"
)
SHOW_FIGURE = MAKE_FIGURE + "display({'application/json': figure, 'text/plain': 'shown'}, raw=True)"
BUNDLE = {"application/json": FIGURE, "text/plain": "shown"}
TOO_MANY = [{}] * 20_000


def execute(stack, session, code):
    return stack.http.post(f"/v1/sessions/{session.name}/execute", json={"code": code}).raise_for_status()


def test_a_collected_display_is_passed_on_as_the_kernel_wrote_it(stack, session):
    reply = execute(stack, session, SHOW_FIGURE)
    assert reply.json()["displays"] == [BUNDLE]
    assert "[0.0,0.1,0.2," in reply.text


def test_e2b_and_together_pass_on_a_large_figure(stack):
    made = stack.http.post("/sandboxes", json={}, headers={"X-API-Key": stack.token}).json()
    headers = {"E2b-Sandbox-Id": made["sandboxID"], "X-Access-Token": made["envdAccessToken"]}
    lines = stack.http.post("/execute", json={"code": SHOW_FIGURE}, headers=headers).content
    assert lines.isascii()
    [result] = [line for line in map(json.loads, lines.splitlines()) if line["type"] == "result"]
    assert (result["json"], result["text"]) == (FIGURE, "shown")
    reply = stack.http.post("/v1/tci/execute", json={"code": SHOW_FIGURE}).json()
    assert reply["data"]["outputs"] == [{"type": "display_data", "data": BUNDLE}]


def test_a_tool_takes_and_gives_large_data(stack, client):
    session = client.create(tools=["echo"])
    waiting = execute(stack, session, MAKE_FIGURE + "echo(figure) == figure").json()
    prompt = waiting["prompt"]
    assert prompt["arguments"] == {"args": [FIGURE], "kwargs": {}}
    assert client.attach(session.name).info["prompts"] == [prompt]
    # Spread over lines, which must not reach the streams that have an event on each line.
    answer = json.dumps({"value": FIGURE, "prompt": prompt["prompt"]}, indent=1)
    stack.http.post(f"/v1/sessions/{session.name}/answer", content=answer).raise_for_status()
    assert session.finish(waiting["execution"]).result == "True"
    again = {"id": waiting["execution"], "code": MAKE_FIGURE + "echo(figure) == figure"}
    lines = stack.http.post(
        f"/v1/sessions/{session.name}/execute", json=again, headers={"Accept": "application/x-ndjson"}
    ).content.split(b"\n")[:-1]
    assert [event["value"] for event in map(json.loads, lines) if event["type"] == "answered"] == [FIGURE]


def test_a_tool_takes_and_gives_long_text_with_escapes(stack, client):
    session = client.create(tools=["echo"])
    text = 'é"\n\x1b🙂' * 100_000
    waiting = execute(stack, session, f"text = {text[:5]!r} * 100_000\necho(text) == text").json()
    assert waiting["prompt"]["arguments"] == {"args": [text], "kwargs": {}}
    session.request("answer", prompt=waiting["prompt"]["prompt"], value=text)
    assert session.finish(waiting["execution"]).result == "True"


def test_expressions_give_large_values(session):
    code = MAKE_FIGURE + "from IPython.display import JSON"
    done = session.run(code, user_expressions={"a": "JSON(figure)", "b": "1"}).done
    assert done["user_expressions"]["a"]["data"]["application/json"] == FIGURE
    assert done["user_expressions"]["b"]["data"] == {"text/plain": "1"}


@pytest.mark.parametrize(
    ("type", "fields", "named"),
    [
        ("create", {"limits": {"unknown": TOO_MANY}}, "limits"),
        ("create", {"mounts": [{"host_path": "/a", "path": "/b", "unknown": TOO_MANY}]}, "mounts"),
        ("execute", {"code": "1", "client": {"a": TOO_MANY}}, "client"),
        ("execute", {"code": "1", "dependencies": TOO_MANY}, "dependencies"),
        ("ask_user", {"question": "?", "default": TOO_MANY}, "default"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_too_many_values_where_they_must_be_read_are_refused_by_name(client, type, fields, named):
    error = client.refusal(type, session="unmade", **fields)
    assert error["code"] == "too_large"
    assert error["message"].startswith(f"`{named}` holds too many values: the limit is about")


def test_a_message_of_too_many_members_is_refused_on_every_door(stack, client):
    members = {str(n): {} for n in range(20_000)}
    client.socket.send(json.dumps(members))
    assert client.reply(None)["error"]["code"] == "too_large"
    for path in ("/v1/execute", "/mcp", "/v1/tci/execute", "/sessions", "/api/kernels", "/sandboxes"):
        reply = stack.http.post(path, json=members, headers={"X-API-Key": stack.token})
        assert reply.is_client_error and "too many values" in reply.text, path
    with Channels(stack, stack.http.post("/api/kernels").json()["id"]) as channels:
        channels.socket.send(json.dumps(members))
        with pytest.raises(ConnectionClosed, match=r"1009.*too many values"):
            channels.wait("nothing")


def test_the_parts_of_a_binary_jupyter_frame_share_one_limit(stack):
    def frame(id, header, parent):
        header = {"msg_id": id, "msg_type": "kernel_info_request", **header}
        return v1_frame("shell", [json.dumps(part) for part in (header, parent, {}, {})])

    bulk = {"unknown": [{}] * 2000}
    with Channels(stack, stack.http.post("/api/kernels").json()["id"], v1=True) as channels:
        channels.socket.send(frame("a", bulk, {}))
        channels.socket.send(frame("b", {}, bulk))
        channels.wait("kernel_info_reply", "b")
        channels.socket.send(frame("c", bulk, bulk))
        with pytest.raises(ConnectionClosed, match=r"1009.*too many values"):
            channels.wait("nothing")


def test_bulk_does_not_hide_what_follows_it_from_the_checks(stack):
    with stack.connect(stack.make_token("watched", approval=True)["token"]) as client:
        bulk = {f"unknown{n}": {str(key): {} for key in range(3000)} for n in range(2)}
        error = client.create().refusal("execute", comm=bulk, code="", user_expressions={"a": "1"})
        assert error["code"] == "forbidden"


def test_the_largest_lists_that_requests_allow_are_read(stack, session):
    options = [str(n) for n in range(1000)]
    asked = session.request("ask_user", question="?", kind="multi", options=options, default=options)
    session.request("answer", prompt=asked["id"], value=options)
    assert session.wait("answered")["value"] == options
    # The last is refused, which shows that all were read without writing a thousand files.
    files = [{"name": str(n), "encoding": "string", "content": ""} for n in range(1000)]
    files[-1]["encoding"] = "none"
    assert (
        "files[999].encoding" in stack.http.post("/v1/tci/execute", json={"code": "1", "files": files}).text
    )


def test_a_kernel_s_long_answers_are_read_up_to_a_limit(session):
    session.run("globals().update({f'v{n}': n for n in range(4000)})")
    assert len(session.request("variables")["variables"]) == 4000
    session.value(
        "from kernelgate_kernel import wire\n"
        "bulk = {'reply': {'variables': [{}] * 100_000}}\n"
        "wire.encode = lambda value, encode=wire.encode: encode(value | bulk if 'reply' in value else value)"
    )
    assert session.request("variables")["variables"] == [{}] * 100_000
    session.value("bulk = {'reply': {'matches': [{}] * 10_000}}")
    assert "too many values" in session.refusal("complete", code="v", cursor=1)["message"]
    session.value("bulk = {'reply': {'variables': ['x' * 8_000_000]}}")
    assert "the limit is 8 MB" in session.refusal("variables")["message"]
    assert session.value("v7") == "7"


def test_collected_outputs_have_a_bound_that_keeps_all_text_and_the_ending(stack):
    code = (
        "import sys\n"
        "handle = display({'text/plain': 'old'}, raw=True, display_id=True)\n"
        "for n in range(10_050): display({'text/plain': str(n)}, raw=True)\n"
        "for n in range(3): print(n, flush=True); print(n, file=sys.stderr, flush=True)\n"
        "handle.update({'text/plain': 'new'}, raw=True)\n"
        "6 * 7"
    )
    outputs = stack.http.post("/v1/tci/execute", json={"code": code}).json()["data"]["outputs"]
    assert [output["data"]["text/plain"] for output in outputs[:10_000]] == ["new", *map(str, range(9_999))]
    assert [(output["type"], output["data"]) for output in outputs[10_000:-1]] == [
        ("stdout", "0\n1\n2\n"),
        ("stderr", "0\n1\n2\n"),
        ("execute_result", {"text/plain": "42"}),
    ]
    assert "Some output is missing" in outputs[-1]["data"]


def test_an_environment_that_no_program_could_start_with_is_refused(client):
    def variables(count):
        return {f"V{n}": "x" * 60_000 for n in range(count)}

    assert "the limit is 2000000" in client.refusal("create", env=variables(200))["message"]
    assert "65536" in client.refusal("create", env={"V": "x" * 200_000})["message"]
    assert "with its name" in client.refusal("create", env={"V" * 200_000: ""})["message"]
    session = client.create(env=variables(33))
    assert session.value("import subprocess; subprocess.run('true').returncode") == "0"


def test_large_requests_that_wait_together_each_run_once_and_in_order(stack, client, session):
    session.run("seen = []")
    stack.worker.popen.send_signal(signal.SIGSTOP)
    try:
        sent = [
            client.send(
                "execute", session=session.name, code=f"seen.append({n})", stdin="x" * (n % 3 * 800_000)
            )
            for n in range(12)
        ]
        inbox = next(stack.redis.db.scan_iter("*inbox:*"))
        wait_until(lambda: sent[-1].encode() in stack.redis.db.xrevrange(inbox, count=1)[0][1][b"m"])
    finally:
        stack.worker.popen.send_signal(signal.SIGCONT)
    assert not any(client.reply(id).get("duplicate") for id in sent)
    assert session.value("seen") == str(list(range(12)))


def test_requests_on_a_socket_keep_their_order_whatever_their_size(session):
    session.run("seen = []")
    for n in range(12):
        code = f"seen.append({n}) # " + "é" * (300_000 if n % 3 == 0 else 1)
        request = {"type": "execute", "id": f"n{n}", "session": session.name, "code": code}
        session.client.socket.send(json.dumps(request))
    assert session.value("seen") == str(list(range(12)))


def test_a_client_may_leave_while_its_large_request_is_read(stack, session):
    request = {"type": "status", "id": "x", "session": session.name, "more": [[0.5]] * 500_000}
    for _ in range(3):
        leaver = stack.connect().socket
        leaver.send(json.dumps(request))
        leaver.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        leaver.close_socket()
    assert session.value("1") == "1"


def test_a_large_display_keeps_its_place_among_prints_even_if_the_kernel_then_dies(session):
    show = "display({'text/plain': 'é\\n' * 500_000}, raw=True)"
    outcome = session.run(
        f"import os\nfor n in range(3): print(n); {show}\nprint('last'); {show}; os._exit(1)"
    )
    shown = [event["type"] for event in outcome.events if event["type"] in ("stream", "display")]
    assert [type for type, _ in itertools.groupby(shown)] == ["stream", "display"] * 4
    assert outcome.status == "crashed"
    assert session.value("1") == "1"
