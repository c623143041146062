"""What an agent keeps for its user, and what it hands to a sub-agent."""

from concurrent.futures import ThreadPoolExecutor

from e2e.mcp.wire import ELICITS, LEGACY, MODERN, Wire, accept, text_of
from harness import new_id, wait_until

DOUBLE = {"name": "double", "description": "Doubles n.", "code": "def run(args):\n    return args['n'] * 2"}


def test_temp_code_keeps_its_files_and_nothing_else(mcp):
    code = "def run(args):\n    open('note.txt', 'w').write(args['text'])\n    return {'é': [1, None]}"
    first = mcp.ok("run_temp_code", code=code, input_text="a \"b\" \\n '''😀")
    assert first["result"] == '{"é": [1, null]}'
    assert mcp.ok("read_file", path=first["artifacts"][0]["path"])["text"] == "a \"b\" \\n '''😀"
    second = mcp.ok("run_temp_code", code="def run(args):\n    return open(args['artifacts'][0]).read()")
    assert (second["result"], second["artifacts"]) == ("a \"b\" \\n '''😀", [])
    nested = "import os\ndef run(args):\n    os.mkdir('out'); open('out/deep.txt', 'w').write('kept')"
    [artifact] = mcp.ok("run_temp_code", code=nested)["artifacts"]
    assert mcp.ok("read_file", path=artifact["path"])["text"] == "kept"
    assert "plain function" in mcp.error("run_temp_code", code="async def run(args): pass")["message"]
    assert "must define run(args)" in mcp.error("run_temp_code", code="x = 1")["message"]
    assert "EOFError" in mcp.error("run_temp_code", code="def run(args): input()")["message"]
    wait_until(lambda: [entry["session"] for entry in mcp.ok("list_sessions")["sessions"]] == ["default"])


def test_cancelled_temp_code_leaves_no_session(mcp):
    arguments = {"code": "import time\ndef run(args):\n    print('in'); time.sleep(600)"}
    with mcp.stream(
        mcp.message("tools/call", {"name": "run_temp_code", "arguments": arguments}, progressToken=1)
    ):
        assert len(mcp.ok("list_sessions")["sessions"]) == 1
    wait_until(lambda: not mcp.ok("list_sessions")["sessions"])


def test_a_saved_tool_is_scanned_and_called_by_its_name(stack, token):
    mcp = Wire(stack, LEGACY, token)
    for code in ["def run(args:", "x = 1", "import socket\ndef run(args): pass"]:
        assert mcp.error("create_tool", **DOUBLE | {"code": code})["code"] == "policy"
    assert mcp.error("create_tool", **DOUBLE | {"name": "wait"})["code"] == "conflict"
    parameters = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    pythonic = parameters | {"properties": {"n": {"type": "int"}}}
    assert "type of n" in mcp.error("create_tool", **DOUBLE, parameters=pythonic)["message"]
    mcp.ok("create_tool", **DOUBLE, parameters=parameters, trigger_words="twice")
    assert mcp.notifications[-1]["method"] == "notifications/tools/list_changed"
    assert mcp.tools()["double"]["inputSchema"] == parameters
    assert text_of(mcp.call("double", n=21)) == "42" and mcp.error("double")["code"] == "bad_request"
    assert mcp.error("double", n="21")["code"] == "bad_request"
    assert [mcp.ok("list_available_tools", keyword=word)["count"] for word in ("TWICE", "thrice")] == [1, 0]

    stranger = Wire(stack, MODERN, stack.make_token(new_id())["token"])
    assert stranger.exchange(stranger.tool_message("double", n=1))["error"]["code"] == -32602
    assert mcp.error("create_tool", **DOUBLE)["code"] == "conflict"
    mcp.ok("create_tool", **DOUBLE | {"code": "def run(args): print(args['artifacts'])"}, replace=True)
    assert mcp.ok("double", artifacts="mine")["stdout"] == "mine\n"
    mcp.ok("delete_tool", name="double")
    assert "double" not in mcp.tools()


def test_skills(mcp):
    assert "instructions" in mcp.error("create_skill", name="tidy", description="d")["message"]
    assert "`code`" in mcp.error("create_skill", name="tidy", description="d", skill_type="code")["message"]
    mcp.ok("create_skill", name="tidy", description="d", instructions="1. Sort.", when_to_use="messy data")
    mcp.ok("create_skill", **DOUBLE, skill_type="code")
    assert [skill["name"] for skill in mcp.ok("list_available_skills", keyword="messy")["skills"]] == ["tidy"]
    assert mcp.ok("read_skill", name="tidy")["instructions"] == "1. Sort."
    assert mcp.ok("double", n=2)["result"] == "4"
    mcp.ok("delete_skill", name="double")
    assert "double" not in mcp.tools() and mcp.error("read_skill", name="double")["code"] == "not_found"


def test_memory(mcp):
    first = mcp.ok("save_memory", content="Prefers miles", mem_key="units", mem_type="preference")
    note = mcp.ok("save_memory", content="Größe is in cm")
    assert mcp.ok("save_memory", content="Prefers km", mem_key="units")["mem_id"] == first["mem_id"]
    assert {memory["content"] for memory in mcp.ok("recall_memory")["memories"]} == {
        "Prefers km",
        "Größe is in cm",
    }
    assert mcp.ok("recall_memory", keyword="CM GRÖßE")["memories"][0]["mem_id"] == note["mem_id"]
    mcp.ok("forget_memory", mem_id=note["mem_id"])
    mcp.ok("forget_memory", mem_key="units")
    assert mcp.error("forget_memory", mem_key="units")["code"] == "not_found"
    assert mcp.ok("recall_memory") == {"count": 0, "memories": []}


def test_tasks(stack, mcp, token):
    late = mcp.ok("task_create", title="Report", deadline="2020-01-31")
    part = mcp.ok("task_create", title="Chart", parent_id=late["id"], deadline="2999-01-01T09:00:00+01:00")
    assert (late["status"], late["overdue"], part["overdue"]) == ("pending", True, False)
    assert mcp.error("task_create", title="x", deadline="2030-02-30")["code"] == "bad_request"
    assert mcp.error("task_create", title="x", parent_id=99)["code"] == "not_found"
    assert mcp.error("task_update", task_id=late["id"], status="done")["code"] == "bad_request"
    assert "deadline" not in mcp.ok("task_update", task_id=late["id"], status="completed", deadline="")
    assert [task["title"] for task in mcp.ok("task_list", status="pending")["tasks"]] == ["Chart"]
    mcp.ok("task_update", task_id=late["id"], status="deleted")
    assert mcp.ok("task_list")["count"] == 1 and mcp.ok("task_get", task_id=late["id"])["title"] == "Report"

    with ThreadPoolExecutor(8) as threads:
        list(
            threads.map(lambda n: mcp.ok("task_update", task_id=part["id"], add_blocks=[n, 1]), range(1, 17))
        )
    assert sorted(mcp.ok("task_get", task_id=part["id"])["add_blocks"]) == list(range(1, 17))


def test_search_finds_the_users_own_code_output_questions_and_answers(stack, token):
    mcp = Wire(stack, MODERN, token, ELICITS)
    mcp.value("walrus = 1; print('pen' + 'guin')", session="zoo")
    mcp.ok("ask_user", question="Favourite animal?", answers=[accept("Okapi")])
    mcp.ok("close_session", session="zoo")
    for query, member in [("WALRUS print", "code"), ("penguin", "output"), ("animal okapi", "answer")]:
        [hit] = wait_until(lambda query=query: mcp.ok("conversation_search", query=query)["hits"])
        assert member in hit and query.split()[0].lower() in hit["preview"].lower()
    assert mcp.ok("conversation_search", query="walrus okapi")["hits"] == []
    stranger = Wire(stack, MODERN, stack.make_token(new_id())["token"])
    assert stranger.ok("conversation_search", query="walrus")["hits"] == []


def test_two_addresses_keep_their_own(stack):
    """Their stored names differ only in the digest."""
    mine, theirs = (Wire(stack, MODERN, stack.make_token(f"jos{e}@example.org")["token"]) for e in "éè")
    mine.ok("create_tool", **DOUBLE)
    mine.ok("save_memory", mem_key="units", content="cm")
    mine.ok("task_create", title="Report")
    child = Wire(stack, MODERN, mine.ok("delegate_session", allowed_tools=["execute_code"])["token"])
    assert child.value("'walrus'") == "'walrus'"
    wait_until(lambda: mine.ok("conversation_search", query="walrus")["hits"])
    assert "42" in text_of(mine.call("double", n=21))
    assert "double" not in theirs.tools() and theirs.ok("conversation_search", query="walrus")["hits"] == []
    for listing in ("recall_memory", "task_list"):
        assert (mine.ok(listing)["count"], theirs.ok(listing)["count"]) == (1, 0)


def test_a_sub_agent_has_only_what_was_delegated(stack, version, mcp):
    mcp.value("shared = 5")
    mcp.ok("create_tool", **DOUBLE)
    for name, code in [("ask_user", "forbidden"), ("delegate_session", "forbidden"), ("nope", "bad_request")]:
        assert mcp.error("delegate_session", allowed_tools=[name])["code"] == code
    grant = mcp.ok("delegate_session", allowed_tools=["execute_code", "double"], from_session="default")
    child = Wire(stack, version, grant["token"], ELICITS)
    assert set(child.tools()) == {"execute_code", "wait", "read_output", "double"}
    assert child.value("shared += 1; shared") == "6" and child.ok("double", n=4)["result"] == "8"
    assert mcp.value("shared") == "5" and mcp.value("shared", session=grant["session"]) == "6"
    assert "EOFError" in child.error("execute_code", code="input()")["message"]
    assert child.error("execute_code", code="1", session="default")["code"] in ("forbidden", "not_found")
    for name in ["ask_user", "save_memory", "create_tool", "delegate_session", "read_file"]:
        assert child.error(name)["code"] == "forbidden"
    assert "error" in child.exchange(
        child.message("resources/read", {"uri": f"session://{grant['session']}/files/x"})
    )
    rest = stack.http_as(grant["token"])
    assert rest.post(f"/v1/sessions/{grant['session']}/ask_user", json={"question": "?"}).status_code == 403


def test_a_token_is_offered_only_what_it_may_do(stack):
    watcher = Wire(stack, MODERN, stack.make_token(new_id(), scopes=["watch"])["token"])
    assert all(tool["annotations"]["readOnlyHint"] for tool in watcher.tools().values())
    assert watcher.error("save_memory", content="x")["code"] == "forbidden"
    tied = Wire(stack, MODERN, stack.make_token(new_id(), session="only")["token"])
    assert tied.ok("execute_code", code="1")["session"] == "only"
    assert tied.error("recall_memory")["code"] == "forbidden"


def test_groups_can_be_switched_off(stack, mcp, token):
    groups = ["ask", "temp_code", "tools", "skills", "memory", "tasks", "history", "delegation"]
    gateway = stack.add_gateway({f"toolbox.{group}": False for group in groups})
    stack.gateways.remove(gateway)
    try:
        listing, call = mcp.message("tools/list"), mcp.tool_message("task_list")
        listed, called = (
            gateway.http_as(token).post("/mcp", json=m, headers=mcp.headers(m)) for m in (listing, call)
        )
    finally:
        gateway.stop()
    assert len(listed.json()["result"]["tools"]) == 18 < len(mcp.tools())
    assert called.json()["error"]["code"] == -32602
