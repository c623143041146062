"""`tools=core`."""

import hashlib
import json
import re
import subprocess
from pathlib import Path

import pytest
from e2e.mcp.test_stdio import INITIALIZE, Bridge
from e2e.mcp.wire import LEGACY, MODERN, Wire, text_of
from harness import BINARY, node_project, wait_until
from harness.process import clean_environment

HERE = Path(__file__).parent
CORE = {
    *("execute_code", "wait", "read_output", "interrupt", "exec", "jobs", "kill_job"),
    *("list_variables", "undo", "restart_session", "resume_session"),
}


def said(wire, name, /, fails=False, **arguments):
    result = wire.call(name, **arguments)
    assert result["isError"] == fails, result
    return text_of(result)


@pytest.fixture
def core(stack, token):
    return Wire(stack, MODERN, token, path="/mcp?tools=core")


@pytest.fixture
def check_words(mcp):
    """Fails on a result that points to a tool, a parameter or a resource that the core tools lack."""
    others = "|".join(set(mcp.tools()) - CORE)

    def check(result):
        assert not re.findall(
            rf"\b(?:{others})\b(?!\()|session://|with session|resource_link|structuredContent",
            json.dumps(result),
        )
        return result

    return check


@pytest.mark.timeout(900)
def test_the_list_is_short_and_names_only_itself(core, mcp, check_words):
    mcp.ok("create_tool", name="mine", description="Mine.", code="def run(args):\n    return 1")
    tools = check_words(core.tools())
    assert set(tools) == CORE < set(mcp.tools())
    assert not any("session" in tool["inputSchema"]["properties"] for tool in tools.values())
    functions = [
        {
            "type": "function",
            "function": {"name": name, "description": tool["description"], "parameters": tool["inputSchema"]},
        }
        for name, tool in tools.items()
    ]
    received = check_words(core.request("server/discover")["instructions"]) + json.dumps(functions)
    counter = ["node", node_project(HERE / "npm") / "count_tokens.mjs"]
    tokens = int(subprocess.check_output(counter, input=received, text=True))
    assert 1000 < tokens < 2500
    for name in "read_file", "mine":
        assert "Unknown tool" in core.exchange(core.tool_message(name))["error"]["message"]


def test_results_have_no_links(stack, version, token, check_words):
    core, whole = (Wire(stack, version, token, path=f"/mcp?tools={tools}") for tools in ("core", "all"))
    code = (
        "from PIL import Image\nopen('a.txt', 'w').write('a')\nprint('x' * 20000)\nImage.new('RGB', (2, 2))"
    )
    result = check_words(core.call("execute_code", code=code))
    assert [item["type"] for item in result["content"]] == ["text", "image"]
    [execution] = re.findall(r'call read_output with execution "(\w+)"', text_of(result))
    assert "Files made or changed: a.txt" in text_of(result)
    assert "xxx" in text_of(check_words(core.call("read_output", execution=execution)))
    check_words(core.call("wait", execution=execution))
    assert [item["type"] for item in whole.call("wait", execution=execution)["content"]][2:] == [
        "resource_link"
    ] * 2
    assert core.request("resources/read", uri="session://default/files/a.txt")["contents"][0]["text"] == "a"


def test_advice_names_only_what_is_offered(core, check_words):
    for name in "undo", "interrupt", "restart_session", "resume_session", "wait":
        assert "code: not_found" in check_words(said(core, name, fails=True))
    assert 'call jobs with job "' in text_of(check_words(core.call("exec", command="seq 10000")))
    assert "kill_job" in text_of(check_words(core.call("exec", command="sleep 600", background=True)))
    asking = check_words(core.call("execute_code", code="input('Name?')")["content"])
    assert 'call wait with execution "' in asking[0]["text"]
    assert "code: conflict" in check_words(said(core, "list_variables", fails=True))


def test_a_lost_session_is_mended_with_the_core_tools(start_stack):
    stack = start_stack({"launcher.preload": []}, workers=0)
    first = stack.add_worker({"worker.heartbeat_timeout_s": 5})
    core = Wire(stack, MODERN, stack.token, path="/mcp?tools=core")
    said(core, "execute_code", code="x = 1")
    first.kill()
    stack.add_worker()
    wait_until(lambda: stack.http.get("/v1/sessions/default").json()["state"] == "lost", "the loss")
    assert "resume_session" in said(core, "list_variables", fails=True)
    said(core, "restart_session")
    assert said(core, "execute_code", code="6 * 7").split()[-1] == "42"


def test_the_address_alone_chooses_the_session(stack, token):
    first, second = (Wire(stack, MODERN, token, path=f"/mcp?tools=core&session={name}") for name in "ab")
    said(first, "execute_code", code="rows = [1, 2, 3]")
    said(first, "execute_code", code="rows = None")
    said(first, "undo")
    [rows] = json.loads(said(first, "list_variables"))["variables"]
    assert (rows["name"], rows["type"], rows["shape"], rows["preview"]) == ("rows", "list", [3], "[1, 2, 3]")
    assert json.loads(said(second, "list_variables")) == {"variables": [], "more": 0}
    refusal = said(second, "execute_code", fails=True, code="rows", session="a")
    assert "no parameter called session" in refusal and refusal.count("session") == 1


def test_a_header_chooses_the_session_unless_the_address_or_the_token_does(stack, token):
    def chosen(header, path="/mcp", token=token):
        wire = Wire(stack, MODERN, token, path=path)
        reply = wire.post(wire.tool_message("list_sessions"), **{"Kernelgate-Session": header})
        return reply.json()["result"]["structuredContent"]["default"]

    assert chosen("chat-1") == "chat-1" and chosen("") == "default"
    assert chosen("local:x/1") == hashlib.sha256(b"local:x/1").hexdigest()
    assert chosen("chat-1", path="/mcp?session=mine") == "mine"
    assert chosen("chat-1", token=stack.make_token("someone", session="tied")["token"]) == "tied"


def test_many_variables_are_counted_and_need_the_scope_watch(stack, mcp):
    mcp.value("globals().update({f'v{n}': n for n in range(6000)})")
    listed = mcp.ok("list_variables")
    assert listed["variables"][0]["name"] == "v0" and len(json.dumps(listed)) < 20000
    assert len(listed["variables"]) + listed["more"] == 6000
    blind = Wire(stack, MODERN, stack.make_token("blind", scopes=["execute"])["token"])
    assert "list_variables" not in blind.tools() and blind.error("list_variables")["code"] == "forbidden"


def test_the_command_passes_the_choice_on(stack, token):
    with Bridge("--tools", "core", KERNELGATE_URL=stack.url, KERNELGATE_TOKEN=token) as bridge:
        bridge.send(INITIALIZE)
        assert bridge.until(id="hello")["result"]["protocolVersion"] == LEGACY
        bridge.send({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
        assert {tool["name"] for tool in bridge.until(id=1)["result"]["tools"]} == CORE


def test_an_unknown_choice_is_refused(stack, token):
    wrong = Wire(stack, MODERN, token, path="/mcp?tools=cor")
    reply = wrong.post(wrong.message("tools/list"))
    assert reply.status_code == 400 and "core or all" in reply.json()["error"]["message"]
    environment = clean_environment({"KERNELGATE_URL": stack.url, "KERNELGATE_TOKEN": token})
    done = subprocess.run([BINARY, "mcp", "--tools", "cor"], env=environment, capture_output=True, text=True)
    assert done.returncode == 64 and "core or all" in done.stderr
