"""The native socket: bad input, slow and silent clients, and stopping."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import TIMEOUT_S
from websockets.exceptions import ConnectionClosed

MB = 1_000_000


def read_until_closed(client):
    with pytest.raises(ConnectionClosed) as closed:
        while True:
            client.receive()
    return closed.value.rcvd


def raw_upgrade(gateway, following=b""):
    peer = socket.create_connection(("127.0.0.1", gateway.port), TIMEOUT_S)
    head = (
        "GET /v1/ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: keep-alive, Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        f"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nAuthorization: Bearer {gateway.token}\r\n\r\n"
    )
    peer.sendall(head.encode() + following)
    return peer


def frame(first_byte, data):
    """Masked with zeros."""
    return bytes([first_byte, 0x80 | len(data), 0, 0, 0, 0]) + data


def text_frame(message):
    return frame(0x81, json.dumps(message).encode())


def read_until(peer, wanted):
    received = b""
    while wanted not in received:
        piece = peer.recv(65536)
        assert piece, received[-500:]
        received = received[-1000:] + piece


@pytest.mark.parametrize(
    ("message", "id"),
    [
        ("", None),
        ("{", None),
        ("[]", None),
        ("[" * 100000, None),
        (b"{}", None),
        ('{"type": "create"}', None),
        ('{"type": "create", "id": "a b"}', None),
        ('{"type": "create", "id": "a\\u0000"}', None),
        ('{"id": "a"}', "a"),
        ('{"type": "dance", "id": "a"}', "a"),
        ('{"type": "file_stat", "id": "a", "session": "s", "path": "."}', "a"),
        ('{"type": "execute", "id": "a", "session": "s", "code": 1}', "a"),
        ('{"type": "attach", "id": "a", "session": "s", "after": -1}', "a"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_messages_are_refused_on_a_socket_that_stays_open(client, message, id):
    client.socket.send(message)
    assert client.reply(id)["error"]["code"] == "bad_request"
    assert client.refusal("attach", session="nobody")["code"] == "not_found"


def test_only_an_oversized_message_closes_the_socket(stack, session):
    assert session.refusal("execute", code="#" * (15 * MB))["code"] == "too_large"
    other = stack.connect()
    other.socket.send("x" * (16 * MB + 1))
    closed = read_until_closed(other)
    assert closed.code == 1009 and "16000000" in closed.reason
    assert session.value("1 + 1") == "2"


@pytest.mark.parametrize("frames", [[(0x81, b'"\xff"')], [(0x01, b'"\xc3'), (0x80, b"")]])
def test_text_that_is_not_utf8_closes_the_socket(stack, frames):
    with raw_upgrade(stack.gateway, b"".join(frame(*parts) for parts in frames)) as peer:
        read_until(peer, b"\x03\xefA text message must be UTF-8.")


def test_a_pong_may_hold_any_bytes(stack):
    first, second = (text_frame({"type": "detach", "id": id, "session": "s"}) for id in ("first", "second"))
    with raw_upgrade(stack.gateway, first + frame(0x8A, b"\xff") + second) as peer:
        read_until(peer, b'"second"')


def test_a_plain_request_to_the_socket_route_is_told_so(stack):
    assert "WebSocket" in stack.http.get("/v1/ws").json()["error"]["message"]


def test_a_message_sent_with_the_handshake_is_answered(stack):
    with raw_upgrade(stack.gateway, text_frame({"type": "detach", "id": "early", "session": "s"})) as peer:
        read_until(peer, b'"id":"early"')


def test_each_of_a_flood_of_requests_gets_one_reply(stack):
    count = 6000
    frames = b"".join(text_frame({"type": "interrupt", "id": f"r{n}", "session": "s"}) for n in range(count))
    with raw_upgrade(stack.gateway) as peer:
        read_until(peer, b"\r\n\r\n")
        peer.sendall(frames)
        received = b""
        while received.count(b'"refused"') < count:
            received += peer.recv(1 << 20)
    assert received.count(b'"id":"r0"') == received.count(b'"id":"r%d"' % (count - 1)) == 1


def test_requests_sent_behind_create_lose_no_event(client):
    client.send("create", session="piped")
    execution = client.send("execute", session="piped", code="print('first')")
    client.wait("done", execution=execution)
    assert [event["seq"] for event in client.events] == list(range(1, len(client.events) + 1))
    assert client.wait("stream")["text"].startswith("first")


def test_create_again_does_not_double_events_and_detach_ends_them(stack, session):
    assert session.request("create")["created"] is False
    assert session.run("print('once')").stdout == "once\n"
    session.request("detach")
    seen = len(session.events)
    stack.connect().attach(session.name).run("print('unseen')")
    session.request("interrupt")
    assert len(session.events) == seen


def test_a_client_that_stops_reading_is_served_from_the_log(stack, session):
    # A sanitized build would otherwise hold on to what it has freed.
    own = stack.add_gateway(env={"ASAN_OPTIONS": "quarantine_size_mb=0"})
    slow = own.connect(max_queue=1).attach(session.name)
    gateway = psutil.Process(own.pid)
    before = gateway.memory_info().rss
    execution = session.start("for n in range(24): print(str(n % 10) * 999_999)")
    session.finish(execution)
    assert gateway.memory_info().rss - before < 15 * MB
    assert slow.finish(execution).stdout == "".join(str(n % 10) * 999_999 + "\n" for n in range(24))


def test_a_silent_peer_is_dropped_and_one_that_pongs_is_kept(stack):
    gateway = stack.add_gateway({"gateway.ping_interval_s": 1})
    with gateway.connect() as alive, raw_upgrade(gateway) as silent:
        received = b"".join(iter(lambda: silent.recv(1000), b""))
        assert received.endswith(b"\x89\x01\x00")
        alive.request("detach", session="s")


def test_a_slow_reader_is_kept_while_its_pongs_wait_behind_output(stack, session):
    session.run("for _ in range(12): print('x' * 999_999)")
    session.run("print('the end')")
    gateway = stack.add_gateway({"gateway.ping_interval_s": 1})
    attach = text_frame({"type": "attach", "id": "a", "session": session.name, "after": 0})
    with raw_upgrade(gateway, attach) as peer:
        for _ in range(110):  # Longer than a silent peer is kept, and too little to wake a writer.
            assert peer.recv(10_000)
            time.sleep(0.05)
        read_until(peer, b'"text":"the end')


def test_stopping_closes_with_1012_after_what_was_queued(stack, session):
    gateway = stack.add_gateway({"gateway.stop_timeout_s": 60})
    watcher = gateway.connect(max_queue=1).attach(session.name)
    assert gateway.http.get("/healthz").status_code == 200
    execution = session.start("for n in range(8): print('x' * 999_999)")
    session.finish(execution)
    gateway.signal(signal.SIGTERM)
    assert read_until_closed(watcher.client).code == 1012
    assert gateway.wait() == 0

    rest = stack.connect().attach(session.name, after=watcher.events[-1]["seq"])
    assert [e for e in watcher.events + rest.events if e.get("execution")] == session.finish(execution).events


def test_stopping_tells_requests_that_still_wait(stack, session):
    gateway = stack.add_gateway({"gateway.stop_timeout_s": 0.2})
    path = f"/v1/sessions/{session.name}"
    with (
        ThreadPoolExecutor() as pool,
        gateway.http.stream("GET", f"{path}/events"),
        raw_upgrade(gateway) as deaf,
    ):
        read_until(deaf, b"\r\n\r\n")
        waiting = [
            pool.submit(gateway.http.post, f"{path}/execute", json={"code": "import time; time.sleep(999)"}),
            pool.submit(gateway.http.post, f"{path}/ask_user", json={"question": "Still there?"}),
        ]
        session.wait("started")
        session.wait("ask_user")
        gateway.signal(signal.SIGTERM)
        assert [reply.result().json()["error"]["code"] for reply in waiting] == ["unavailable"] * 2
        assert gateway.wait() == 0
    assert "still under way" not in gateway.log
