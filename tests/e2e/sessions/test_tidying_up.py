"""Approval is for what a token runs, installs or writes. Its program still ends sessions with nobody watching."""

import pytest
from harness import new_id


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "limits.approval_timeout_s": 1})


@pytest.fixture
def user():
    return f"user-{new_id()}"


@pytest.fixture
def owner(stack, user):
    with stack.connect(stack.make_token(user)["token"]) as client:
        yield client


@pytest.fixture
def agent(stack, user):
    token = stack.make_token(user, approval=True)["token"]
    http = stack.http_as(token)
    http.headers["X-API-Key"] = token
    return http


@pytest.mark.parametrize(
    "requests",
    [
        ["POST /v1/sessions/S/restart", "POST /v1/sessions/S/pause", "DELETE /v1/sessions/S"],
        ["POST /api/kernels/S/restart", "DELETE /api/kernels/S"],
        ["POST /sandboxes/S/timeout", "DELETE /sandboxes/S"],
    ],
    ids=["rest", "jupyter", "e2b"],
)
def test_a_session_that_another_token_prepared(owner, agent, requests):
    session = owner.create()
    session.run("x = 1")
    for method, path in map(str.split, requests):
        body = {"timeout": 600} if path.endswith("timeout") else None
        reply = agent.request(method, path.replace("/S", f"/{session.name}"), json=body)
        assert reply.is_success, reply.text
    session.wait("status", state="closed")


def test_over_mcp(owner, agent):
    session = owner.create()
    session.run("x = 1")

    def call(method, **params):
        return agent.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    hello = call("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={})
    agent.headers["Mcp-Session-Id"] = hello.headers["mcp-session-id"]
    for tool in ("restart_session", "close_session"):
        reply = call("tools/call", name=tool, arguments={"session": session.name})
        assert '"isError":true' not in reply.text and '"result"' in reply.text
    session.wait("status", state="closed")
