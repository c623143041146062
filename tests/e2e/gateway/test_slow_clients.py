"""Slow and silent connections time out at every stage, and no number of them keeps a user out."""

import contextlib
import os
import resource
import socket
import time
from pathlib import Path

import pytest
from harness import TIMEOUT_S, wait_until
from websockets.exceptions import InvalidStatus

DESCRIPTORS = 200
FILE_BYTES = 30_000_000
UPGRADE = "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    # Root could raise its limit on open files again.
    return start_module_stack({"launcher.preload": []}, user="nobody" if os.geteuid() == 0 else None)


@pytest.fixture(scope="module")
def impatient(stack):
    return stack.add_gateway(
        {"gateway.client_timeout_s": 1, "gateway.keep_alive_s": 1, "gateway.ping_interval_s": 1}
    )


@pytest.fixture
def cramped(stack):
    """Nothing times out here, so only making room can let a user in."""
    return stack.add_gateway(
        {"gateway.client_timeout_s": 3600, "gateway.keep_alive_s": 3600},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS)),
    )


@pytest.fixture(scope="module")
def large(stack):
    """The path of a session whose file and log each hold more than a socket's buffers."""
    session = stack.connect().create()
    session.value(f"open('file', 'wb').truncate({FILE_BYTES})\nfor _ in range(12): print('x' * 999_999)")
    return f"/v1/sessions/{session.name}"


@pytest.fixture
def send():
    with contextlib.ExitStack() as peers:

        def send(gateway, text):
            peer = peers.enter_context(socket.create_connection(("127.0.0.1", gateway.port), TIMEOUT_S))
            with contextlib.suppress(ConnectionError):  # It may have been displaced already.
                peer.sendall(text.encode("latin-1"))
            return peer

        yield send


def head(gateway, line, headers=""):
    return f"{line} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {gateway.token}\r\n{headers}\r\n"


def read_to_end(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def gateways_end(gateway, peer):
    """The other end's row in the system's table of sockets, while the gateway holds it open."""
    ports = [f"{gateway.port:04X}", f"{peer.getsockname()[1]:04X}"]
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return next((row for row in rows if [row[1][-4:], row[2][-4:]] == ports and row[9] != "0"), None)


def test_a_request_that_stalls_is_ended(impatient, send, large):
    silent = send(impatient, "")
    idle = send(impatient, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    tokenless_socket = send(impatient, f"GET /v1/ws HTTP/1.1\r\nHost: localhost\r\n{UPGRADE}\r\n")
    stalled = [
        send(impatient, "GET /healthz HT"),
        send(impatient, head(impatient, "POST /v1/tokens", "Content-Length: 10\r\n") + "{"),
        send(
            impatient, head(impatient, f"PUT {large}/files/new", "Transfer-Encoding: chunked\r\n") + "5\r\nab"
        ),
    ]
    assert read_to_end(silent) == b""
    assert read_to_end(idle).startswith(b"HTTP/1.1 200")
    assert read_to_end(tokenless_socket).startswith(b"HTTP/1.1 401")
    assert [read_to_end(peer)[:12] for peer in stalled] == [b"HTTP/1.1 408"] * 3


def test_a_head_sent_byte_by_byte_gains_no_time(impatient, send):
    peer = send(impatient, "GET /healthz HTTP/1.1\r\nHost: localhost\r\nEndless: ")
    peer.settimeout(0.05)

    def reply_to_one_more_byte():
        peer.sendall(b"x")
        with contextlib.suppress(TimeoutError):
            return peer.recv(12)

    assert wait_until(reply_to_one_more_byte, "a reply") == b"HTTP/1.1 408"


def test_a_client_that_never_reads_is_dropped(impatient, send, large):
    attach = f'{{"type": "attach", "id": "a", "session": "{large.rsplit("/")[-1]}", "after": 0}}'
    frame = f"\x81{chr(0x80 | len(attach))}\0\0\0\0{attach}"
    peers = [
        send(impatient, head(impatient, f"GET {large}/files/file")),
        send(impatient, head(impatient, f"GET {large}/events?after=0")),
        send(impatient, head(impatient, "GET /v1/ws", UPGRADE) + frame),
    ]
    assert [peer.recv(12)[9:] for peer in peers] == [b"200", b"200", b"101"]
    wait_until(lambda: not any(gateways_end(impatient, peer) for peer in peers), "the gateway to drop them")


def test_a_client_that_reads_slowly_is_kept(stack, send, large):
    gateway = stack.add_gateway({"gateway.client_timeout_s": 1.5})
    peer = send(gateway, head(gateway, f"GET {large}/files/file", "Connection: close\r\n"))
    reply = b""
    # Too slow to free, within the timeout, the third of a send buffer that wakes a writer.
    for _ in range(65):
        reply += peer.recv(32768)
        time.sleep(0.05)
    assert len((reply + read_to_end(peer)).partition(b"\r\n\r\n")[2]) == FILE_BYTES


def test_the_system_probes_a_client_that_awaits_a_reply(stack, send, large):
    peer = send(
        stack.gateway,
        head(stack.gateway, f"POST {large}/ask_user", "Content-Length: 17\r\n") + '{"question": "?"}',
    )
    keep_alive_timer = "02:"
    wait_until(
        lambda: (row := gateways_end(stack.gateway, peer)) and row[5].startswith(keep_alive_timer),
        "TCP keep-alive",
    )


def test_tokenless_connections_make_way_for_users(stack, cramped, send, session):
    watcher = cramped.connect().attach(session.name)
    upload = send(
        cramped,
        head(
            cramped,
            f"PUT /v1/sessions/{session.name}/files/f",
            "Content-Length: 2\r\nExpect: 100-continue\r\n",
        ),
    )
    assert upload.recv(100).startswith(b"HTTP/1.1 100")

    for stalled in (
        "",
        "GET /healthz HT",
        "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
        "GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n",
        f"GET /v1/ws HTTP/1.1\r\nHost: localhost\r\n{UPGRADE}\r\n",
    ):
        crowd = [send(cramped, stalled) for _ in range(DESCRIPTORS)]
        with cramped.connect() as newcomer:
            assert newcomer.attach(session.name).value("6 * 7") == "42"
        for peer in crowd:
            peer.close()

    upload.sendall(b"ok")
    assert upload.recv(12) == b"HTTP/1.1 200"
    assert watcher.value("open('f').read()") == "'ok'"
    assert "kernelgate_connections_displaced_total" in cramped.http.get("/metrics").text


def test_a_gateway_short_of_descriptors_says_so_and_keeps_some_for_redis(stack, cramped, send):
    sockets = []
    with pytest.raises(InvalidStatus) as refused:
        while len(sockets) < DESCRIPTORS:
            sockets.append(cramped.connect())
    assert refused.value.response.status_code == 503
    assert f"limit of {len(sockets)} connections".encode() in refused.value.response.body

    for _ in range(DESCRIPTORS):
        send(cramped, "")
    stack.redis.db.client_kill_filter(_type="pubsub")
    cramped.wait_for_log("Redis is back")
    assert sockets[0].refusal("attach", session="nobody")["code"] == "not_found"
    sockets.pop().close()

    def connects():
        with contextlib.suppress(InvalidStatus):
            return cramped.connect()

    wait_until(connects, "room")
