"""Ports under other settings: idleness, limits, a wildcard name, and the other tiers."""

import contextlib
import subprocess

import httpx
import pytest
from e2e.idle.idling import LIGHT, fall_idle
from harness import BINARY, TIMEOUT_S, wait_until
from harness.ports import open_port, start_server
from websockets.exceptions import ConnectionClosed


@pytest.fixture(scope="module")
def stack(start_module_stack):
    ports = {"ports.url": "https://*.ports.example.net", "ports.max_grants": 2, "ports.max_connections": 3}
    return start_module_stack(LIGHT | ports)


def test_an_open_connection_keeps_a_session_awake_and_a_request_wakes_it(stack, client, visit):
    session = client.create(idle_timeout_s=0.3)
    visitor = visit(open_port(stack.http, session.name, start_server(session)))
    fall_idle(session)

    with visitor.websocket("/socket") as connection:
        opened = stack.http.get(f"/v1/sessions/{session.name}").json()["seq"]
        # Two others fall idle in turn, so this one's time has passed twice.
        for _ in range(2):
            fall_idle(client.create(idle_timeout_s=0.3))
        connection.send("awake")
        assert connection.recv(TIMEOUT_S) == "awake"
        seq = stack.http.get(f"/v1/sessions/{session.name}").json()["seq"]
    assert session.wait("status", lambda event: event["seq"] > opened, state="paused")["seq"] > seq
    assert visitor.get("/").status_code == 200


def test_a_pause_that_is_asked_for_ends_the_connections(session, visitor):
    with visitor.websocket("/socket") as connection:
        session.request("pause")
        with pytest.raises(ConnectionClosed):
            connection.recv(TIMEOUT_S)
    assert visitor.get("/").status_code == 502


def test_a_wildcard_name(grant, visitor):
    assert grant["url"].startswith("https://") and grant["url"].endswith(".ports.example.net")
    headers = visitor.get("/", headers={"Authorization": "Basic b2YgdGhlOnByb3h5"}).json()["headers"]
    assert headers["x-forwarded-proto"] == "https"
    assert "authorization" not in headers


def test_behind_a_proxy_the_api_refuses_a_page_that_hides_its_origin(stack):
    assert stack.http.get("/v1/sessions", headers={"Origin": "null"}).status_code == 403


@pytest.mark.parametrize(
    "url", ["ports.example.net", "https://ports.example.net", "https://*.example.net/path"]
)
def test_a_bad_wildcard_stops_the_gateway(stack, url):
    flags = [
        "--listen",
        "127.0.0.1:0",
        "--token",
        "t",
        "--redis",
        stack.redis.url,
        "--set",
        f"ports.url={url}",
    ]
    ended = subprocess.run([BINARY, "gateway", *flags], capture_output=True, text=True, timeout=TIMEOUT_S)
    assert ended.returncode != 0 and "ports.url is" in ended.stderr


def test_the_limit_on_grants(stack, session, grant):
    open_port(stack.http, session.name, 1)
    reply = stack.http.post(f"/v1/sessions/{session.name}/ports", json={"port": 2})
    assert reply.status_code == 429 and "ports.max_grants" in reply.text
    stack.http.delete(f"/v1/sessions/{session.name}/ports/{grant['id']}").raise_for_status()
    open_port(stack.http, session.name, 2)


def test_the_limit_on_connections(stack, visit):
    token = stack.make_token("ada")["token"]
    session = stack.connect(token).create()
    visitor = visit(open_port(stack.http_as(token), session.name, start_server(session)))
    with contextlib.ExitStack() as connections:
        for _ in range(3):
            connections.enter_context(visitor.websocket("/socket"))
        reply = visitor.get("/")
        assert reply.status_code == 429 and "ports.max_connections" in reply.text
    wait_until(lambda: visitor.get("/").status_code == 200, "room")


def test_landlock_refuses_by_name(start_stack):
    stack = start_stack(LIGHT | {"sandbox.tier": "landlock"})
    reply = stack.http.post(f"/v1/sessions/{stack.connect().create().name}/ports", json={"port": 80})
    assert reply.status_code == 403 and "landlock" in reply.json()["error"]["message"]


@pytest.mark.full
def test_a_reply_is_cut_when_its_worker_dies(start_stack, visit):
    stack = start_stack(LIGHT)
    session = stack.connect().create()
    visitor = visit(open_port(stack.http, session.name, start_server(session)), stack.gateway)
    with visitor.stream("GET", "/silence") as reply:
        stack.worker.kill()
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()


def test_without_a_sandbox_and_when_the_gateway_stops(start_stack, visit):
    stack = start_stack(LIGHT | {"sandbox.tier": "none", "gateway.stop_timeout_s": 3600})
    session = stack.connect().create()
    visitor = visit(open_port(stack.http, session.name, start_server(session, 0)), stack.gateway)
    with visitor.websocket("/socket") as connection:
        stack.gateway.close_clients()
        stack.gateway.stop()
        with pytest.raises(ConnectionClosed):
            connection.recv(TIMEOUT_S)
