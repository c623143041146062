"""Sessions and executions over REST."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import new_id, wait_until


@pytest.fixture
def post(stack, session):
    def post(type, **body):
        return stack.http.post(f"/v1/sessions/{session.name}/{type}", json=body).raise_for_status().json()

    return post


def sse_events(stream):
    return (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))


def test_a_sessions_life(stack):
    http = stack.http_as(stack.make_token(new_id())["token"])
    for name in "cab":
        made = http.post("/v1/sessions", json={"session": name})
        assert made.status_code == 201
    assert {"session", "incarnation", "state", "seq", "worker"} <= made.json().keys()
    again = http.post("/v1/sessions", json={"session": "b"})
    assert (again.status_code, again.json()["created"]) == (200, False)
    assert http.get("/v1/sessions/b").json()["incarnation"] == made.json()["incarnation"]

    first = http.get("/v1/sessions?limit=2").json()
    rest = http.get("/v1/sessions", params={"after": first["next"]}).json()
    assert [session["session"] for session in first["sessions"] + rest["sessions"]] == ["a", "b", "c"]
    assert http.get("/v1/sessions?limit=many").status_code == 400
    assert http.delete("/v1/sessions/b").status_code == 200
    wait_until(lambda: http.get("/v1/sessions/b").status_code == 404, "the session to go")
    assert http.post("/v1/sessions/b/execute", json={"code": "1"}).status_code == 404


def test_execute_collects_everything(post):
    code = "import sys\nprint('a\\0'); print('b', file=sys.stderr)\ndisplay(1, display_id=True).update(2)\nx = 42\nx"
    result = post("execute", code=code)
    assert (result["status"], result["stdout"], result["stderr"]) == ("ok", "a\0\n", "b\n")
    assert (result["result"], result["displays"]) == ({"text/plain": "42"}, [{"text/plain": "2"}])
    assert result["exception"] is None and result["variables"] == "kept" and "wall_ms" in result["usage"]
    failed = post("execute", code="x / 0")
    assert (failed["status"], failed["result"], failed["exception"]["ename"]) == (
        "error",
        None,
        "ZeroDivisionError",
    )
    assert "x" in [variable["name"] for variable in post("variables")["variables"]]


def test_a_prompt_returns_early_and_the_same_id_goes_on(stack, session, post):
    request = {"id": "asks", "code": "print('before'); print(input('Name?'))"}
    waiting = post("execute", **request)
    assert (waiting["status"], waiting["stdout"], waiting["prompt"]["question"]) == (
        "waiting",
        "before\n",
        "Name?",
    )
    assert post("execute", **request) == waiting
    assert stack.http.get(f"/v1/sessions/{session.name}/executions/asks").json() == waiting
    assert waiting["prompt"] in stack.http.get("/v1/prompts").json()["prompts"]

    post("answer", prompt=waiting["prompt"]["prompt"], value="x")
    done = post("execute", **request)
    assert (done["status"], done["stdout"]) == ("ok", "before\nx\n")
    assert stack.http.get(f"/v1/sessions/{session.name}/executions/asks").json() == done


def test_an_execution_is_read_without_waiting(stack, session, post):
    path = f"/v1/sessions/{session.name}/executions/"
    running, queued = session.start("import time; print('so far'); time.sleep(999)"), session.start("1")
    session.wait_for_output(running, "so far\n")
    seen = stack.http.get(path + running).json()
    assert (seen["status"], seen["stdout"]) == ("running", "so far\n")
    assert stack.http.get(path + queued).json()["status"] == "queued"
    assert stack.http.get(path + "unknown").status_code == 404


def test_the_default_timeout_and_a_dry_run(stack, session, post):
    gateway = stack.add_gateway({"gateway.execute_timeout_s": 0.2})
    slow = gateway.http.post(f"/v1/sessions/{session.name}/execute", json={"code": "while True: pass"})
    assert slow.json()["status"] == "timeout"
    limited = stack.http.post("/v1/execute", json={"code": "while True: pass", "limits": {"timeout_s": 0.2}})
    assert limited.json()["status"] == "timeout"
    name = stack.connect().create(limits={"timeout_s": 0.2}).name
    assert (
        stack.http.post(f"/v1/sessions/{name}/execute", json={"code": "while True: pass"}).json()["status"]
        == "timeout"
    )
    dry = post("execute", code="print(1)\ndef (", dry_run=True)
    assert (dry["status"], dry["stdout"], dry["problems"][0]["line"]) == ("error", "", 2)


@pytest.mark.parametrize("media", ["application/x-ndjson", "text/event-stream"])
def test_execute_streams_through_a_prompt(stack, session, media):
    code = "print(input() * 3_000_000)"
    path, events = f"/v1/sessions/{session.name}/execute", []
    with stack.http.stream("POST", path, json={"code": code}, headers={"Accept": media}) as stream:
        assert stream.headers["content-type"] == media
        for event in (
            sse_events(stream) if media == "text/event-stream" else map(json.loads, stream.iter_lines())
        ):
            if event["type"] == "ask_user":
                session.request("answer", prompt=event["prompt"], value="ab")
            events += [event] if event["type"] != "keepalive" else []
    assert events == session.finish(events[0]["execution"]).events


def test_one_shot_execution_reads_stdin_and_leaves_nothing(stack):
    http = stack.http_as(stack.make_token(new_id())["token"])
    body = {
        "code": "import os, sys; print(input(), sys.stdin.read(), os.environ['A'])",
        "stdin": "1\n2",
        "env": {"A": "3"},
    }
    assert http.post("/v1/execute", json=body).json()["stdout"] == "1 2 3\n"

    asks = {"id": "once", "code": "input()"}
    waiting = http.post("/v1/execute", json=asks).json()
    http.post(
        f"/v1/sessions/{waiting['session']}/answer",
        json={"prompt": waiting["prompt"]["prompt"], "value": "y"},
    )
    assert http.post("/v1/execute", json=asks).json()["result"] == {"text/plain": "'y'"}

    with http.stream(
        "POST", "/v1/execute", json=asks | {"id": "left"}, headers={"Accept": "text/event-stream"}
    ) as left:
        assert next(sse_events(left))["type"] == "queued"
    wait_until(lambda: http.get("/v1/sessions").json()["sessions"] == [], "the sessions to go")


def test_ask_user_blocks_until_the_answer(session, post):
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(post, "ask_user", id="which", question="Which?", options=["a", "b"])
        session.request("answer", prompt=session.wait("ask_user")["prompt"], value="b")
        answered = asked.result()
    assert (answered["outcome"], answered["value"], answered["by"]["user"]) == ("answered", "b", "operator")
    assert post("ask_user", id="which", question="Which?", options=["a", "b"]) == answered
    assert post("ask_user", question="Anyone?", timeout_s=0.05)["outcome"] == "timeout"


def test_events_resume_from_last_event_id_and_end_with_the_session(stack, session):
    session.run("print('old')")
    path = f"/v1/sessions/{session.name}/events"
    assert stack.http.get(path + "?after=9999").status_code == 409
    with stack.http.stream("GET", path + "?after=0", headers={"Last-Event-ID": "2"}) as stream:
        session.run("print('new')")
        session.request("close")
        text = stream.read().decode()
    session.wait("status", state="closed")
    assert text.startswith("id: 3\ndata: ")
    assert list(sse_events(stream)) == session.events[2:]


def test_large_bodies_arrive_whole_both_ways(stack, session, post):
    text = 'a "line" of é\\ and 🙂\t\x1b' * 20_000
    code = "import sys; sys.stdout.write(sys.stdin.read()); display({'application/json': [n / 7 for n in range(50_000)]}, raw=True)"
    result = post("execute", code=code, stdin=text)
    assert result["stdout"] == text
    assert result["displays"] == [{"application/json": [n / 7 for n in range(50_000)]}]
    refused = stack.http.post(f"/v1/sessions/{session.name}/execute", json={"code": 1, "stdin": text})
    assert "`code`" in refused.json()["error"]["message"]


def test_output_past_the_limit_is_counted(stack):
    path = (
        "/v1/sessions/"
        + stack.http.post("/v1/sessions", json={"limits": {"output_mb": 0.01}}).json()["session"]
    )
    flooded = stack.http.post(path + "/execute", json={"code": "print('x' * 1_000_000)"}).json()
    assert flooded["truncated_bytes"] > 0 and len(flooded["stdout"]) < 100_000


def test_an_ending_is_known_after_its_events_have_left_the_log(stack, session, post):
    request = {"id": "old", "code": "print('gone')"}
    first = post("execute", **request)
    post("execute", code="1")
    for key in stack.redis.db.scan_iter(f"*log*{session.info['incarnation']}*", _type="stream"):
        stack.redis.db.xtrim(key, maxlen=1, approximate=False)
    expected = first | {"stdout": "", "incomplete": True}
    assert post("execute", **request) == expected
    assert stack.http.get(f"/v1/sessions/{session.name}/executions/old").json() == expected


def test_the_doors_own_limits_stay_within_low_ceilings(start_stack):
    http = start_stack(
        {"launcher.preload": [], "limits.max_timeout_s": 100, "limits.max_idle_timeout_s": 100}
    ).http
    for path in ("/v1/execute", "/v1/tci/execute", "/sessions"):
        reply = http.post(path, json={"code": "1"})
        assert reply.status_code == 200, reply.text
