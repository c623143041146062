"""The transport's rules, in both eras."""

import base64
import json

import jsonschema
import pytest
from e2e.mcp.wire import LEGACY, META, MODERN, Wire, text_of


def failure(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_the_door_wants_a_token_and_its_own_origin(stack, mcp):
    message = mcp.message("tools/list")
    anonymous = stack.http_as(None).post("/mcp", json=message)
    assert anonymous.status_code == 401 and anonymous.headers["www-authenticate"] == "Bearer"
    assert mcp.post(message, Origin="http://elsewhere.example").status_code == 403
    assert mcp.post(message, Host="elsewhere.example").status_code == 403
    assert stack.http.post(
        "/mcp", json=message, headers=mcp.headers(message) | {"Origin": stack.url}
    ).is_success
    assert stack.http.get("/mcp").status_code == stack.http.delete("/mcp").status_code == 405


def test_bodies_that_are_not_json_rpc_are_refused(stack):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    for body in ["", "{", "[" * 5000]:
        reply = stack.http.post("/mcp", content=body)
        assert failure(reply) == (400, -32700) and "id" not in reply.json()
    for body in [
        {},
        [],
        [1],
        [ping] * 51,
        ping | {"id": None},
        ping | {"params": 3},
        ping | {"jsonrpc": "1"},
    ]:
        assert failure(stack.http.post("/mcp", json=body)) == (400, -32600), body


def test_modern_requests_are_checked_against_their_headers(mcp):
    call = mcp.tool_message("list_sessions")
    for header in ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"]:
        assert failure(mcp.post(call, **{header: "other"})) == (400, -32020)
    encoded = f"=?base64?{base64.b64encode(b'list_sessions').decode()}?="
    assert mcp.post(call, **{"Mcp-Name": encoded}).json()["result"]["resultType"] == "complete"
    assert failure(mcp.post(call | {"params": {"name": "list_sessions"}})) == (400, -32602)
    assert failure(mcp.post(mcp.message("ping"))) == (404, -32601)

    call["params"]["_meta"][f"{META}protocolVersion"] = "2099-01-01"
    refused = mcp.post(call, **{"MCP-Protocol-Version": "2099-01-01"})
    assert failure(refused) == (400, -32022) and refused.json()["id"] == call["id"]
    assert refused.json()["error"]["data"]["supported"] == mcp.request("server/discover")["supportedVersions"]


def test_a_legacy_session_is_its_users_and_ends_when_deleted(stack, token):
    mcp = Wire(stack, LEGACY, token)
    ping = mcp.message("ping")
    assert mcp.post(ping).json() == {"jsonrpc": "2.0", "id": ping["id"], "result": {}}
    assert mcp.post({"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
    assert failure(mcp.post(mcp.message("prompts/list"))) == (200, -32601)
    assert stack.http.post("/mcp", json=ping, headers=mcp.headers(ping)).status_code == 404
    assert stack.http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "ping"}).status_code == 400
    assert stack.http_as(token).delete("/mcp", headers=mcp.headers(ping)).status_code == 204
    assert mcp.post(ping).status_code == 404


@pytest.mark.parametrize(
    ("asked", "given"), [("2024-11-05", "2024-11-05"), ("2025-06-18", "2025-06-18"), ("1999-01-01", LEGACY)]
)
def test_the_version_is_negotiated(stack, token, asked, given):
    assert Wire(stack, asked, token).server["protocolVersion"] == given


def test_the_oldest_clients_get_batches_and_only_what_they_know(stack, token):
    mcp = Wire(stack, "2025-03-26", token)
    call = mcp.tool_message("execute_code", code="open('a.txt', 'w').write('abc')")
    replies = mcp.post([call, mcp.message("ping"), {"jsonrpc": "2.0", "method": "notifications/x"}]).json()
    assert len(replies) == 2
    [result] = [reply["result"] for reply in replies if reply["id"] == call["id"]]
    assert [item["type"] for item in result["content"]] == ["text"] and "structuredContent" not in result
    assert text_of(result) == "3\nFiles made or changed: a.txt"
    tool = mcp.tools()["execute_code"]
    assert not {"outputSchema", "title"} & set(tool) and tool["annotations"]["title"] == "Run Python"


def test_every_tool_and_parameter_is_described_and_bounded(mcp):
    limits = {"maxLength", "maximum", "maxItems", "maxProperties", "enum", "pattern", "properties"}
    for name, tool in mcp.tools().items():
        assert "Use it" in tool["description"], name
        assert {"readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"} <= set(
            tool["annotations"]
        )
        for schema in tool["inputSchema"], tool["outputSchema"]:
            jsonschema.Draft202012Validator.check_schema(schema)
            assert all(member["description"] for member in schema["properties"].values()), name
        for parameter, schema in tool["inputSchema"]["properties"].items():
            assert schema.get("type") in ("boolean", None) or limits & set(schema), (name, parameter)


def test_no_tool_is_upset_by_arguments_of_the_wrong_type(mcp):
    for name, tool in mcp.tools().items():
        for parameter, schema in tool["inputSchema"]["properties"].items():
            if "type" in schema:
                assert mcp.error(name, **{parameter: [[{}]]})["code"] == "bad_request", (name, parameter)


def test_bad_calls_say_what_is_wrong(stack, version, token):
    mcp = Wire(stack, version, token)
    assert mcp.exchange(mcp.tool_message("no_such_tool"))["error"]["code"] == -32602
    assert "code" in mcp.error("execute_code")["message"]
    misspelt = mcp.error("execute_code", code="1", dryrun=True)
    assert "dryrun" in misspelt["message"] and "dry_run" in misspelt["hint"]
    assert mcp.error("execute_code", code="#" * 1_000_001)["code"] == "too_large"
    assert mcp.ok("list_sessions")["sessions"] == []


def test_resources_describe_sessions_and_give_their_files(stack, version, token):
    mcp = Wire(stack, version, token)

    def read(uri):
        return mcp.request("resources/read", uri=uri)["contents"][0]

    assert read("sessions://")["text"] == "No active sessions"
    assert read("session://nope")["text"] == "Session nope not found"
    made = mcp.call("execute_code", code="open('é 1%.bin', 'wb').write(b'\\0\\xff')", session="Work")
    assert base64.b64decode(read(made["content"][1]["uri"])["blob"]) == b"\0\xff"
    lines = read("session://Work")["text"].splitlines()
    assert lines[0] == "Session ID: Work" and lines[3] == "Dependencies: None"
    assert read("sessions://")["text"].startswith("Active Sessions:\n\nSession ID: Work\n")
    assert [entry["uri"] for entry in mcp.request("resources/list")["resources"]] == [
        "sessions://",
        "session://Work",
    ]
    assert "session://{session_id}" in json.dumps(mcp.request("resources/templates/list"))
    for uri in ["session://Work/files/none", "session://Work/executions/none", "other://thing"]:
        error = mcp.exchange(mcp.message("resources/read", {"uri": uri}))["error"]
        assert (error["code"], error["data"]) == (-32602 if version == MODERN else -32002, {"uri": uri})
