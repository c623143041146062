"""spawn_subagent, against a scripted endpoint."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2e.mcp.wire import LEGACY, MODERN, Wire, text_of
from e2e.model.conftest import KEY
from harness import TIMEOUT_S, Stack, new_id, wait_until
from harness.cluster import is_alive
from harness.model import Fault, call, last_text, raw_call, say

SLEEP = "import time\ntry:\n print('in'); time.sleep(600)\nexcept KeyboardInterrupt:\n stopped = True"


def echo(request):
    return say(last_text(request))


def finish(mcp, result):
    """Follows a result to the sub-agent's end, on one gateway after another."""
    while (found := result["structuredContent"]).get("status") == "running":
        result = mcp.call("wait", session=found["session"], execution=found["execution"])
    return result


def spawn(mcp, **arguments):
    return finish(mcp, mcp.call("spawn_subagent", **{"task": "Work."} | arguments))["structuredContent"]


def offered(request):
    return {tool["function"]["name"] for tool in request["tools"]}


def tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def attach_to_subagent(mcp, person):
    [found] = wait_until(lambda: mcp.ok("list_sessions")["sessions"], "the sub-agent's session")
    return person.attach(found["session"], after=0)


def audit_of(stack, session):
    entries = [json.loads(fields[b"j"]) for _, fields in stack.redis.db.xrange("kernelgate:journal:audit")]
    return [entry for entry in entries if entry.get("session") == session]


def test_it_works_in_its_own_session_and_concludes(stack, model, mcp, person):
    mcp.value("x = 'the parent'")
    model.script(call("execute_code", code="x = 6"), call("execute_code", code="x * 7"), echo)
    result = spawn(mcp, task="Multiply.", context="By seven.")
    assert (result["status"], result["conclusion"], result["steps"], result["tokens"]) == ("ok", "42", 3, 300)
    assert "Step 2: execute_code x * 7\nStep 2: execute_code gave: 42\n" in result["log"]
    assert model.chats[0]["messages"][1] == {"role": "user", "content": "Multiply.\n\nBy seven."}
    assert (mcp.value("x"), mcp.value("x", session=result["session"])) == ("'the parent'", "6")

    watched = person.attach(result["session"], after=0)
    assert watched.wait("job_started")["command"] == "Multiply."
    cell = watched.wait("queued", code="x * 7")
    assert cell["by"]["label"] == "sub-agent"

    def audited():
        entries = [
            (e["action"], e.get("outcome"), e.get("token_id")) for e in audit_of(stack, result["session"])
        ]
        ended = any(entry[:2] == ("subagent", "ok") for entry in entries)
        return ended and entries.count(("execute", "ok", cell["by"]["token_id"])) == 2

    wait_until(audited, "the audit")


def test_it_has_only_its_tools_and_cannot_ask_save_or_spawn(model, mcp):
    mcp.ok(
        "create_tool", name="double", display_name="d", description="d", code="def run(a): return a['n'] * 2"
    )
    for name in ("spawn_subagent", "ask_user", "save_memory", "create_tool"):
        assert mcp.error("spawn_subagent", task="Work.", allowed_tools=[name])["code"] == "forbidden"
    assert mcp.error("spawn_subagent", task=" ")["code"] == "bad_request"
    assert mcp.ok("list_sessions")["sessions"] == []

    mcp.value("private = 1")
    model.script(
        call("double", n=21),
        call("execute_code", code="input('May I?')"),
        call("execute_code", code="private", session="default"),
        *(call(name, task="More.") for name in ("spawn_subagent", "save_memory", "ask_user", "write_file")),
        say("Done."),
    )
    assert spawn(mcp, allowed_tools=["execute_code", "double"])["status"] == "ok"
    assert offered(model.chats[0]) == {"execute_code", "double", "wait", "read_output"}
    doubled, asked, elsewhere, *refused = tool_results(model.chats[-1])
    assert doubled.startswith("42") and "EOFError" in asked and "no session `default`" in elsewhere
    assert len(refused) == 4 and all("You have no tool called" in text for text in refused)

    model.script(say("Done."))
    spawn(mcp)
    assert {"execute_code", "write_file", "double"} <= offered(model.chats[0])
    assert not {"spawn_subagent", "ask_user", "save_memory", "exec"} & offered(model.chats[0])


def test_broken_tool_calls_are_sent_back_to_be_mended(model, mcp):
    good = {"function": {"name": "execute_code", "arguments": {"code": "'\ud800 ok'[2:]"}}}
    model.script(
        raw_call("execute_code", '{"code": "1'),
        raw_call("execute_code", "[1]"),
        raw_call("execute_code", '{"code": NaN}'),
        raw_call("execute_code", "[" * 100_000),
        raw_call(["execute_code"], "{}"),
        {"tool_calls": "execute_code"},
        call("execute_code", cod="1"),
        {"tool_calls": [good, good]},
        {"content": [{"type": "text", "text": "Mended."}]},
    )
    assert spawn(mcp)["conclusion"] == "Mended."
    results = tool_results(model.chats[-1])
    assert ["must be one JSON object" in text for text in results[:4]] == [True] * 4
    assert "no tool called" in results[4] and "no tool called" in results[5]
    assert "no parameter called cod" in results[6] and results[7:] == ["'ok'", "'ok'"]
    # A real endpoint refuses a conversation whose calls have no ids, or arguments that are not JSON.
    calls = [one for message in model.chats[-1]["messages"] for one in message.get("tool_calls", [])]
    assert len({one["id"] for one in calls}) == 9
    assert all(isinstance(json.loads(one["function"]["arguments"]), dict) for one in calls)


def test_passing_faults_are_tried_again(model, mcp):
    unsupported = Fault(400, '{"error": {"message": "Use max_completion_tokens instead."}}')
    limited = Fault(429, headers={"Retry-After": "1"})
    work = call("execute_code", code="1")
    model.script(
        unsupported, limited, Fault(drop=True), work, Fault(503), Fault(200, "<html>"), say("At last.")
    )
    result = spawn(mcp)
    assert (result["conclusion"], result["steps"]) == ("At last.", 2)
    assert (
        "limits the rate of requests (status 429). It said: scripted failure. Trying again in 1 s."
        in result["log"]
    )
    assert model.chats[-1]["max_completion_tokens"] == 4096 and "max_tokens" not in model.chats[-1]


@pytest.mark.parametrize(
    ("step", "code", "words"),
    [
        (Fault(429, headers={"Retry-After": "3600"}), "rate_limited", "limits the rate"),
        (Fault(404, json.dumps({"error": f"no model for {KEY}"})), "bad_request", "no model for [the key]"),
        (Fault(401, json.dumps({"error": KEY[:12]})), "bad_request", "refused model.api_key (status 401)."),
        (Fault(307, headers={"Location": "/v1/chat/completions"}), "bad_request", "status 307"),
        (Fault(200, '{"choices": []}'), "unavailable", "sent no message"),
        (say(""), "unavailable", "neither text nor a tool call"),
    ],
)
def test_a_lasting_fault_ends_it_with_the_reason(model, mcp, step, code, words):
    model.script(step, say("Not asked for."))
    result = finish(mcp, mcp.call("spawn_subagent", task="Work."))
    assert result["isError"] and words in text_of(result) and KEY[:12] not in json.dumps(result)
    assert result["structuredContent"]["error"]["code"] == code


def test_the_key_is_not_in_the_kernel_or_in_redis(stack, model, mcp):
    look = (
        "import glob, os, pathlib\n"
        "seen = [pathlib.Path(p) for p in glob.glob('/proc/*/environ') + glob.glob('/proc/*/cmdline')]\n"
        "def read(path):\n try: return path.read_bytes()\n except OSError: return b''\n"
        f"any(bytes.fromhex({KEY.encode().hex()!r}) in read(path) for path in seen), len(seen) > 0"
    )
    model.script(call("execute_code", code=look), lambda request: say(f"{last_text(request)} {KEY}"))
    assert spawn(mcp)["conclusion"] == "(False, True) [the key]"
    stack.redis.db.config_set("rdbcompression", "no")
    stack.redis.db.save()
    saved = (stack.redis.folder / "dump.rdb").read_bytes()
    assert b"[the key]" in saved and KEY.encode() not in saved


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_its_steps_are_progress_and_cancelling_stops_it(stack, model, token, person, version):
    mcp = Wire(stack, version, token)
    model.script(call("execute_code", code=SLEEP), say("Not asked for."))
    request = mcp.message(
        "tools/call", {"name": "spawn_subagent", "arguments": {"task": "Nap."}}, progressToken=1
    )
    with mcp.stream(request) as incoming:
        told = next(filter(None, (message["params"].get("message") for message in incoming)))
        assert told.startswith("Step 1: execute_code import time")
        watched = attach_to_subagent(mcp, person)
        watched.wait("stream")
        if version == LEGACY:
            mcp.post(
                {
                    "jsonrpc": "2.0",
                    "method": "notifications/cancelled",
                    "params": {"requestId": request["id"]},
                }
            )
    assert watched.wait("job_done")["status"] == "killed"
    watched.wait("done")
    assert len(model.chats) == 1


def test_each_cell_waits_for_approval_at_no_cost_in_steps(stack, model, user, person):
    mcp = Wire(stack, MODERN, stack.make_token(user, ["execute", "watch"], approval=True)["token"])
    model.script(call("execute_code", code="'allowed'"), call("execute_code", code="'refused'"), say("Done."))
    results = []
    caller = threading.Thread(target=lambda: results.append(spawn(mcp)))
    caller.start()
    watched = attach_to_subagent(Wire(stack, MODERN, mcp.token), person)
    first = watched.wait("ask_user")
    watched.wait("job_output", lambda event: "waits for a person's approval" in event["text"])
    watched.request("answer", prompt=first["prompt"], value=True)
    second = watched.wait("ask_user", lambda event: event["prompt"] != first["prompt"])
    watched.request("answer", prompt=second["prompt"], value=False)
    caller.join(TIMEOUT_S)
    assert results[0]["steps"] == 3
    allowed, refused = tool_results(model.chats[-1])
    assert allowed == "'allowed'" and "denied" in refused


@pytest.mark.parametrize(
    "step",
    [
        call("exec", command="true"),
        call("write_file", path="late", content="x"),
        call("run_temp_code", code="def run(args): pass"),
    ],
    ids=lambda step: step["tool_calls"][0]["function"]["name"],
)
def test_what_waits_for_approval_is_withdrawn_when_it_is_stopped(stack, model, user, token, person, step):
    mcp = Wire(stack, MODERN, stack.make_token(user, ["execute", "watch"], approval=True)["token"])
    http = stack.http_as(token)
    model.script(step)
    arguments = {"task": "Work.", "allowed_tools": [step["tool_calls"][0]["function"]["name"]]}
    request = mcp.message("tools/call", {"name": "spawn_subagent", "arguments": arguments}, progressToken=1)
    with mcp.stream(request) as incoming:
        next(told for told in incoming if "a person's approval" in told["params"].get("message", ""))
        [prompt] = http.get("/v1/prompts").json()["prompts"]
        calls = f"kernelgate:record:*subagent_call*{prompt['by']['token_id']}*"
        wait_until(lambda: len(stack.redis.db.keys(calls)) >= 3, "its listing, its call and its `wait`")
    wait_until(lambda: not http.get("/v1/prompts").json()["prompts"], "the approval to be withdrawn")


def test_stopping_it_spares_the_cells_of_others(model, mcp, person):
    model.script(Fault(hang=True))
    with ThreadPoolExecutor() as pool:
        result = pool.submit(spawn, mcp)
        wait_until(lambda: model.chats)
        watched = attach_to_subagent(mcp, person)
        cell = watched.start("input()")
        asked = watched.wait("ask_user")
        watched.request("kill", job=watched.wait("job_started")["job"])
        assert result.result()["status"] == "killed"
    watched.request("answer", prompt=asked["prompt"], value="mine")
    assert watched.finish(cell).result == "'mine'"


def test_a_saved_tool_of_its_name_comes_first(model, mcp):
    mcp.ok(
        "create_tool",
        name="spawn_subagent",
        display_name="Mine",
        description="d",
        code="def run(a): return 'mine'",
    )
    assert mcp.tools()["spawn_subagent"]["title"] == "Mine"
    assert text_of(mcp.request("tools/call", name="spawn_subagent", arguments={})).startswith("mine")
    assert mcp.ok("delegate_session", allowed_tools=["spawn_subagent"])["token"]


@pytest.fixture(scope="module")
def tight(endpoint):
    """Low limits, a policy, and the Landlock tier."""
    limits = {
        "model.subagent_steps": 3,
        "model.subagent_tokens": 20_000,
        "model.subagents": 1,
        "mcp.wait_s": 0.3,
    }
    settings = {
        "launcher.preload": [],
        "sandbox.tier": "landlock",
        "policy.forbidden_imports": ["ftplib"],
        **limits,
    }
    with Stack(settings | endpoint.settings, gateways=2) as stack:
        yield stack


def new_agent(stack, *gateways):
    """A new user's client, which uses only those gateways if any are given."""
    place = type("Some", (), {"gateways": gateways or stack.gateways[:2]})
    return Wire(place, MODERN, stack.make_token(new_id())["token"])


def test_steps_tokens_and_the_policy_bound_it(tight, model):
    mcp = new_agent(tight)
    model.script(call("execute_code", code="import ftplib"), call("execute_code", code="2"), say("So far."))
    result = spawn(mcp)
    assert result["conclusion"] == "So far." and "used all of its steps" in result["note"]
    assert "[code: policy" in tool_results(model.chats[-1])[0]
    assert [request.get("tool_choice") for request in model.chats] == [None, None, "none"]

    model.script(*[call("execute_code", code="1")] * 4)
    assert "no conclusion in 3 steps" in spawn(mcp)["error"]["message"] and len(model.chats) == 3

    model.script(call("execute_code", code="#" * 80_000), say("Not asked for."))
    assert "model.subagent_tokens" in spawn(mcp)["error"]["message"] and len(model.chats) == 1


def test_one_that_hangs_is_counted_and_can_be_killed(tight, model):
    mcp = new_agent(tight)
    model.script(call("exec", command="sleep 600", background=True), Fault(hang=True))
    running = mcp.ok("spawn_subagent", task="Hang.", allowed_tools=["exec"])
    which = {"session": running["session"], "job": running["execution"]}
    wait_until(lambda: len(model.chats) == 2)
    assert mcp.error("spawn_subagent", task="Another.")["code"] == "rate_limited"
    mcp.ok("kill_job", **which)
    assert finish(mcp, {"structuredContent": running})["structuredContent"]["status"] == "killed"
    wait_until(
        lambda: (
            [job["status"] for job in mcp.ok("jobs", session=running["session"])["jobs"]] == ["killed"] * 2
        )
    )
    wait_until(lambda: len(mcp.ok("list_sessions")["sessions"]) == 1, "the refused one's session to close")


def test_it_ends_when_its_makers_token_is_revoked(tight, model):
    user, returned = new_id(), threading.Event()
    maker = tight.make_token(user)

    def revoke(request):
        returned.wait(TIMEOUT_S)
        tight.http.delete(f"/v1/tokens/{maker['id']}").raise_for_status()
        for http in [gateway.http_as(maker["token"]) for gateway in tight.gateways[:2]]:
            wait_until(lambda http=http: http.get("/v1/sessions").status_code == 401)
        return call("execute_code", code="1")

    model.script(revoke, say("Not asked for."))
    running = Wire(tight, MODERN, maker["token"]).call("spawn_subagent", task="Work.")
    returned.set()
    ended = finish(Wire(tight, MODERN, tight.make_token(user)["token"]), running)
    assert "may no longer use its tools" in text_of(ended) and len(model.chats) == 1


def test_time_bounds_it(tight, model):
    gateway = tight.add_gateway({"model.subagent_timeout_s": 0.5})
    model.script(Fault(hang=True))
    result = spawn(new_agent(tight, gateway))
    assert result["status"] == "timeout" and "time limit of 0.5 s" in result["error"]["message"]
    gateway.stop()


def test_without_a_model_the_tool_is_not_there(tight):
    gateway = tight.add_gateway({"model.chat": ""})
    mcp = new_agent(tight, gateway)
    assert "delegate_session" in mcp.tools() and "spawn_subagent" not in mcp.tools()
    assert (
        "Unknown tool" in mcp.exchange(mcp.tool_message("spawn_subagent", task="Work."))["error"]["message"]
    )
    gateway.stop()


def test_it_outlives_its_gateway_but_not_its_worker(start_stack, model):
    stack = start_stack(
        {"launcher.preload": [], "mcp.wait_s": 1, "worker.drain_timeout_s": 0, **model.settings}
    )
    token = stack.make_token(new_id())["token"]
    code = "import os, time\nprint('once')\nwhile not os.path.exists('go'): time.sleep(0.02)"
    model.script(call("execute_code", code=code), echo, Fault(hang=True), Fault(hang=True))
    running = Wire(stack, MODERN, token).ok("spawn_subagent", task="Wait.")
    stack.add_gateway()
    with stack.gateways[1].connect(token) as person:
        person.attach(running["session"], after=0).wait("stream")
    stack.gateway.stop()
    mcp = Wire(type("Last", (), {"gateways": stack.gateways[1:]}), MODERN, token)
    mcp.ok("write_file", session=running["session"], path="go", content="")
    assert finish(mcp, {"structuredContent": running})["structuredContent"]["conclusion"].count("once") == 1

    running = mcp.ok("spawn_subagent", task="Hang.")
    wait_until(lambda: len(model.chats) == 3)
    stack.worker.stop()
    assert "paused, or moved" in text_of(finish(mcp, {"structuredContent": running}))

    stack.worker.start()
    running = mcp.ok("spawn_subagent", task="Hang again.")
    wait_until(lambda: len(model.chats) == 4)
    started = stack.worker.descendants()
    stack.worker.kill()
    wait_until(lambda: not any(map(is_alive, started)), "the model's client to end with its worker")
    stack.worker.start()
    lost = finish(mcp, {"structuredContent": running})
    assert lost["structuredContent"]["status"] == "lost" and "spawn another" in text_of(lost)


def test_an_endpoint_that_hangs_is_given_up(start_stack, model):
    stack = start_stack({"launcher.preload": [], "model.timeout_s": 0.3, **model.settings})
    model.script(Fault(hang=True))
    error = spawn(new_agent(stack))["error"]
    assert error["retryable"] and "did not answer within 0.3 s" in error["message"]
