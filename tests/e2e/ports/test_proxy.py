"""What passes between a visitor and a server in a session, and what does not."""

import base64
import hashlib
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest
from e2e.idle.idling import LIGHT
from harness import TIMEOUT_S, wait_until
from harness.port_server import BLOCK
from harness.ports import open_port, start_server
from websockets.exceptions import ConnectionClosed, InvalidStatus


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(LIGHT, gateways=2)


def raw(reply):
    return "/raw?" + quote(reply)


def test_any_method_and_path_reach_the_server_as_they_were_sent(visitor):
    for method, path in [
        ("GET", "/"),
        ("GET", "/v1/sessions"),
        ("DELETE", "/sign-in"),
        ("OPTIONS", "/a//b%2F?q=%E9%00"),
    ]:
        seen = visitor.request(method, path, headers={"X-Mine": "1"}).json()
        assert (seen["method"], seen["path"], seen["headers"]["x-mine"]) == (method, path, "1")
        assert seen["headers"]["host"] == visitor.host
    assert int(visitor.head("/megabytes?1").headers["content-length"]) == len(BLOCK)


def test_large_bodies_pass_both_ways(visitor):
    body = os.urandom(5_000_000)
    for content in (body, iter([body[:1], body[1:]])):
        assert visitor.put("/", content=content).json()["sha256"] == hashlib.sha256(body).hexdigest()
    assert visitor.get("/megabytes?20").content == BLOCK * 20


def test_many_requests_at_once(visitor):
    with ThreadPoolExecutor(40) as pool:
        paths = [f"/{number}" for number in range(200)]
        assert list(pool.map(lambda path: visitor.get(path).json()["path"], paths)) == paths


def test_a_reply_arrives_as_it_is_written(session, visitor):
    with visitor.stream("GET", "/events") as reply:
        lines = filter(None, reply.iter_lines())
        assert next(lines) == "data: first"
        session.value("server.proceed.set()")
        assert list(lines) == ["data: second"]


def test_the_server_sees_a_visitor_leave_a_silent_reply(session, visitor):
    with visitor.stream("GET", "/silence") as reply:
        next(reply.iter_lines())
    assert session.value(f"server.reader_left.wait({TIMEOUT_S})") == "True"


def test_a_visitor_who_does_not_read_holds_the_server_back(session, visitor):
    with visitor.stream("GET", "/megabytes?200") as reply:
        counts = [None]

        def has_stopped():
            counts.append(int(session.value("import time; time.sleep(0.2); server.blocks_sent")))
            return counts[-1] == counts[-2]

        wait_until(has_stopped, "the server to be held back")
        assert counts[-1] < 100
        assert sum(map(len, reply.iter_raw())) == 200 * len(BLOCK)


def test_websockets(visitor):
    with visitor.websocket("/socket", subprotocols=["chat"]) as connection:
        assert connection.subprotocol == "chat"
        for message in ("héllo", os.urandom(3_000_000)):
            connection.send(message)
            assert connection.recv(TIMEOUT_S) == message
        connection.close(4001, "bye")
        assert (connection.close_code, connection.close_reason) == (4001, "bye")
    with pytest.raises(InvalidStatus, match="403"):
        visitor.websocket(raw("HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")).__enter__()


def test_every_framing_of_a_reply(visitor):
    for reply, status, body in [
        ("HTTP/1.0 200 OK\r\n\r\nto the end", 200, "to the end"),
        ("HTTP/1.1 418 Tea\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n", 418, "abc"),
        ("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", 200, "ok"),
        ("HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", 304, ""),
        ("HTTP/1.1 204 None\r\n\r\n", 204, ""),
        # The second reply must not answer the next request on this connection.
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\naHTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n",
            200,
            "a",
        ),
        ("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", 200, ""),
    ]:
        got = visitor.get(raw(reply))
        assert (got.status_code, got.text) == (status, body)


def test_a_broken_reply_is_never_taken_for_a_whole_one(visitor):
    for reply in ("", "SSH-2.0-OpenSSH\r\n", "HTTP/1.1 200 OK\r\nHalf", "HTTP/1.1 101 Unasked\r\n\r\n"):
        got = visitor.get(raw(reply))
        assert got.status_code == 502
        assert "port 8000 of the session gave no valid reply" in got.json()["error"]["message"]
    for framing in ("Content-Length: 9\r\n\r\nab", "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"):
        with pytest.raises(httpx.RemoteProtocolError):
            visitor.get(raw("HTTP/1.1 200 OK\r\n" + framing))


def test_a_closed_port_gets_a_clear_502_until_a_server_starts(stack, session, visit):
    visitor = visit(open_port(stack.http, session.name, 3000))
    reply = visitor.post("/", content=b"x")
    assert reply.status_code == 502
    assert reply.json()["error"]["message"] == "Nothing is listening on port 3000 in the session."
    page = visitor.get("/", headers={"Accept": "text/html"})
    assert (page.status_code, page.text.splitlines()[0]) == (502, reply.json()["error"]["message"])

    has_ipv6 = session.value(
        "import os; os.path.exists('/proc/net/if_inet6') and 'lo' in open('/proc/net/if_inet6').read()"
    )
    start_server(session, 3000, "::1" if has_ipv6 == "True" else "0.0.0.0")
    assert visitor.get("/").status_code == 200


def test_a_server_in_a_cell_that_is_still_running_on_a_workspace(stack, client, visit):
    session = client.create(workspace="site")
    code = "import http.server as s; open('page', 'w').write('hi'); s.test(s.SimpleHTTPRequestHandler)"
    session.wait_for_output(session.start(code), "Serving HTTP")
    assert visit(open_port(stack.http, session.name, 8000)).get("/page").text == "hi"
    session.request("close")


def test_a_port_is_the_sessions_own(stack, client, session, visit):
    """Neither the host's port of that number nor another session's."""
    with socket.create_server(("127.0.0.1", 0)) as on_host:
        port = start_server(client.create(), on_host.getsockname()[1])
        assert visit(open_port(stack.http, session.name, port)).get("/").status_code == 502


def test_our_credentials_and_a_sign_on_proxys_are_stripped(stack, visitor):
    def seen(**headers):
        sent = {name.replace("_", "-"): value for name, value in headers.items()}
        return visitor.get("/", headers=sent).json()["headers"]

    for token in (stack.token, stack.make_token("ada")["token"]):
        basic = base64.b64encode(f"ada:{token}".encode()).decode()
        for authorization in (f"Bearer {token}", f"token {token}", f"Basic {basic}"):
            assert not {"authorization", "x-api-key"} & set(
                seen(authorization=authorization, x_api_key=f"e2b_{token}")
            )

    headers = seen(
        cookie="a=1; kernelgate_sign_in_80=secret; _oauth2_proxy_0=secret; b=2",
        sign_in_proof="secret",
        x_access_token="secret",
        x_auth_request_access_token="secret",
        proxy_authorization="secret",
        authorization="Bearer " + "0" * 64,
        x_api_key="its-own",
    )
    assert "secret" not in str(headers)
    assert headers["cookie"] == "a=1; b=2"
    assert (headers["authorization"], headers["x-api-key"]) == ("Bearer " + "0" * 64, "its-own")


def test_a_reply_gives_no_orders_beyond_its_own_origin(visitor):
    headers = [
        "Set-Cookie: a=1; Domain=localhost; Expires=Fri, 01 Jan 2100 00:00:00 GMT",
        "Set-Cookie: b=2; HttpOnly",
        'Clear-Site-Data: "cookies"',
        "X-Accel-Redirect: /v1/sessions",
        "Cache-Control: max-age=5",
        "Content-Length: 0",
    ]
    got = visitor.get(raw("\r\n".join(["HTTP/1.1 200 OK", *headers, "", ""]))).headers
    assert got.get_list("set-cookie") == ["a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT", "b=2; HttpOnly"]
    assert set(got) == {"set-cookie", "cache-control", "content-length", "date", "referrer-policy"}
    assert got["cache-control"] == "max-age=5"


def test_a_space_in_a_headers_name_does_not_get_it_past(visitor):
    reply = visitor.get(
        raw("HTTP/1.1 200 OK\r\nX-Accel-Redirect : /\r\nX-Sendfile : /\r\nContent-Length: 0\r\n\r\n")
    )
    assert not any(name.startswith(("x-accel-r", "x-sendfile")) for name in reply.headers)


def test_the_api_refuses_a_ports_page_even_with_a_token(stack, visitor):
    for origin, status in (visitor.url, 403), ("null", 200):
        assert stack.http.get("/v1/sessions", headers={"Origin": origin}).status_code == status


def test_connections_end_with_their_session(session, visitor):
    with visitor.websocket("/socket") as connection, visitor.stream("GET", "/silence") as reply:
        session.request("close")
        with pytest.raises(ConnectionClosed):
            connection.recv(TIMEOUT_S)
        with pytest.raises(httpx.RemoteProtocolError):
            reply.read()
