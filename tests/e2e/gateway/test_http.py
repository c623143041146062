"""The HTTP server, on raw sockets."""

import gzip
import http.client
import json
import socket
import time
from email.utils import parsedate_to_datetime

import pytest
from harness import TIMEOUT_S

TOKEN_BODY = b'{"scopes": ["watch"]}'


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(workers=0)


def send(gateway, data):
    peer = socket.create_connection(("127.0.0.1", gateway.port), TIMEOUT_S)
    peer.sendall(data)
    return peer


def read_reply(peer):
    reply = http.client.HTTPResponse(peer)
    reply.begin()
    return reply.status, json.loads(reply.read())


def read_to_end(peer):
    with peer:
        return b"".join(iter(lambda: peer.recv(65536), b""))


def post_head(gateway, *headers):
    lines = [
        "POST /v1/tokens HTTP/1.1",
        "Host: localhost",
        f"Authorization: Bearer {gateway.token}",
        *headers,
    ]
    return "\r\n".join([*lines, "", ""]).encode()


def test_health_needs_no_token_and_readiness_needs_a_worker(stack):
    anyone = stack.http_as(None)
    assert anyone.get("/healthz").json()["status"] == "ok"
    unready = anyone.get("/readyz")
    assert (unready.status_code, unready.json()["error"]["code"]) == (503, "unavailable")
    for path in ("/metrics", "/openapi.json", "/v1/sessions", "/v1/ws"):
        refused = anyone.get(path)
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")


def test_unknown_paths_and_methods(stack):
    assert stack.http.get("/v1/nothing").json()["error"]["code"] == "not_found"
    wrong = stack.http.put("/v1/sessions")
    assert (wrong.status_code, set(wrong.headers["allow"].split(", "))) == (405, {"GET", "POST"})


def test_head_has_the_length_and_no_body(stack):
    length = len(stack.http.get("/healthz").content)
    reply = read_to_end(
        send(stack.gateway, b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
    )
    assert f"Content-Length: {length}\r\n".encode() in reply and reply.endswith(b"\r\n\r\n")


def test_a_reply_has_the_date(stack):
    before = int(time.time()) - 1
    date = stack.http.get("/healthz").headers["date"]
    assert date.endswith(" GMT") and before <= parsedate_to_datetime(date).timestamp() <= time.time()


def test_http_1_0_gets_no_100_continue(stack):
    head = post_head(stack.gateway, f"Content-Length: {len(TOKEN_BODY)}", "Expect: 100-continue")
    reply = read_to_end(send(stack.gateway, head.replace(b"HTTP/1.1", b"HTTP/1.0") + TOKEN_BODY))
    assert reply.startswith(b"HTTP/1.1 201")


def test_chunked_body_after_100_continue(stack):
    head = post_head(stack.gateway, "Transfer-Encoding: chunked", "Expect: 100-continue")
    with send(stack.gateway, head) as peer:
        assert peer.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        peer.sendall(b"".join(b"1\r\n%c\r\n" % byte for byte in TOKEN_BODY) + b"0\r\n\r\n")
        assert read_reply(peer)[1]["scopes"] == ["watch"]


def test_pipelined_requests_are_answered_in_order(stack):
    post = post_head(stack.gateway, f"Content-Length: {len(TOKEN_BODY)}") + TOKEN_BODY
    h2c = b"GET //healthz/ HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"
    replies = read_to_end(send(stack.gateway, (post + h2c) * 50 + b"GET /v1/nothing HTTP/1.0\r\n\r\n"))
    assert [part[:3] for part in replies.split(b"HTTP/1.1 ")[1:]] == [b"201", b"200"] * 50 + [b"404"]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01 not http\r\n\r\n", 400),
        (
            b"POST /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
            400,
        ),
        (b"GET /v1/sessions/a%00b HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (b"GET /healthz?a=%ff HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nA: " + b"x" * 70000 + b"\r\n\r\n", 431),
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n" + b"A: x\r\n" * 501 + b"\r\n", 431),
        (
            b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
            400,
        ),
        (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 70000\r\n\r\n", 413),
    ],
    ids=[
        "garbage",
        "two lengths",
        "nul",
        "not utf-8",
        "long header",
        "many headers",
        "packed",
        "body without token",
    ],
)
def test_broken_requests_get_an_error(stack, request_bytes, status):
    with send(stack.gateway, request_bytes) as peer:
        got, body = read_reply(peer)
    assert got == status and body["error"]["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused_with_a_reply_that_arrives(stack, chunked):
    body = b" " * 17_000_000
    reply = stack.http.post("/v1/tokens", content=iter([body]) if chunked else body)
    assert (reply.status_code, reply.json()["error"]["code"]) == (413, "too_large")


def test_json_bodies(stack):
    assert stack.http.post("/v1/tokens", content=b"\xef\xbb\xbf" + TOKEN_BODY + b"\r\n").status_code == 201
    for body, cause in [(b"{", "JSON"), (b"[]", "object"), (b"[" * 100, "nested"), (b"", "scopes")]:
        reply = stack.http.post("/v1/tokens", content=body)
        assert reply.status_code == 400 and cause in reply.json()["error"]["message"]
    packed = stack.http.post(
        "/v1/tokens", content=gzip.compress(TOKEN_BODY), headers={"Content-Encoding": "gzip"}
    )
    assert "uncompressed" in packed.json()["error"]["hint"]


def test_a_client_may_leave_while_its_large_body_is_parsed(stack):
    body = json.dumps({"scopes": list(range(200_000))}).encode()
    for _ in range(5):
        send(stack.gateway, post_head(stack.gateway, f"Content-Length: {len(body)}") + body).close()
    assert stack.http.post("/v1/tokens", content=body).json()["error"]["code"] == "too_large"


@pytest.mark.parametrize("hosts", [b"", b"Host: localhost\r\nHost: localhost\r\n", b"Host: a/b\r\n"])
def test_a_request_names_exactly_one_host(stack, hosts):
    with send(stack.gateway, b"GET /healthz HTTP/1.1\r\n" + hosts + b"\r\n") as peer:
        status, body = read_reply(peer)
    assert status == 400 and "Host" in body["error"]["message"]


def test_a_client_that_closes_its_side_still_gets_its_replies(stack):
    post = post_head(stack.gateway, f"Content-Length: {len(TOKEN_BODY)}") + TOKEN_BODY
    stack.gateway.freeze()  # So that it finds the end together with the requests.
    peer = send(stack.gateway, post * 2)
    peer.shutdown(socket.SHUT_WR)
    stack.gateway.thaw()
    replies = read_to_end(peer).split(b"HTTP/1.1 ")
    assert [reply[:3] for reply in replies] == [b"", b"201", b"201"]
    assert all("token" in json.loads(reply.partition(b"\r\n\r\n")[2]) for reply in replies[1:])


def test_a_public_url_gives_a_prefix_and_the_links(stack):
    gateway = stack.add_gateway({"gateway.public_url": "https://example.org/python/"})
    for path in ("/openapi.json", "/python/openapi.json"):
        assert gateway.http.get(path).json()["servers"] == [{"url": "https://example.org/python"}]


@pytest.mark.parametrize(
    "accepted, coding", [("gzip;q=0.5", "gzip"), ("br, gzip ; q=0", None), ("br;q=0, gzip", "gzip")]
)
def test_a_coding_with_no_weight_is_not_used(stack, accepted, coding):
    reply = stack.http.get("/", headers={"Accept-Encoding": accepted})
    assert reply.headers.get("content-encoding") == coding
