"""The stream under a transfer: what it asks of Redis, and how it ends when something breaks."""

import contextlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from harness.process import TIMEOUT_S, wait_until

SIZE = 30_000_000
CONTENT = random.Random(1).randbytes(SIZE)
IMPATIENT = {"launcher.preload": "[]", "bus.request_timeout_s": 3}


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": "[]"})


def url(session, path="f"):
    return f"/v1/sessions/{session.name}/files/{path}"


def calls(stack, command):
    return stack.redis.db.info("commandstats")[f"cmdstat_{command}"]["calls"]


def download_disturbed(stack, session, disturb):
    """Gives what arrived before the download was cut short."""
    stack.http.put(url(session), content=CONTENT).raise_for_status()
    pieces = []
    with pytest.raises(httpx.RemoteProtocolError), stack.http.stream("GET", url(session)) as reply:
        for piece in reply.iter_raw():
            if not pieces:
                disturb()
            pieces.append(piece)
    return b"".join(pieces)


@contextlib.contextmanager
def upload_under_way(stack, session):
    """Gives the socket of an upload over the file b"old", once the worker has 2 MB of it."""
    stack.http.put(url(session), content=b"old").raise_for_status()
    relayed = stack.redis.db.info()["total_net_output_bytes"]
    head = f"PUT {url(session)} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {stack.token}\r\n"
    with socket.create_connection(("127.0.0.1", stack.gateway.port), TIMEOUT_S) as sender:
        sender.sendall(f"{head}Content-Length: 2500000\r\n\r\n".encode() + CONTENT[:2_000_000])
        wait_until(lambda: stack.redis.db.info()["total_net_output_bytes"] > relayed + 1_900_000)
        yield sender


def test_a_transfer_needs_no_script_for_each_frame_and_stores_nothing(stack, session):
    before = calls(stack, "evalsha")
    stack.http.put(url(session), content=CONTENT).raise_for_status()
    assert stack.http.get(url(session)).content == CONTENT
    assert calls(stack, "evalsha") - before < 60  # Heartbeats; there are over 200 frames.
    assert sum(stack.redis.db.memory_usage(key) or 0 for key in stack.redis.db.scan_iter()) < SIZE / 30


def test_a_frame_out_of_order_ends_a_download_short_and_never_wrong(stack, session):
    def repeat_a_frame():
        with stack.redis.db.pubsub(ignore_subscribe_messages=True) as listener:
            listener.psubscribe("kernelgate:streams:*")
            frame = wait_until(listener.get_message, "a frame")
        stack.redis.db.publish(frame["channel"], frame["data"])

    arrived = download_disturbed(stack, session, repeat_a_frame)
    assert CONTENT.startswith(arrived)


def test_a_reconnection_ends_an_upload_with_an_error_and_keeps_the_old_file(stack, session):
    with upload_under_way(stack, session) as sender:
        stack.redis.db.client_kill_filter(_type="pubsub")
        reply = sender.recv(4096)
    assert reply.startswith(b"HTTP/1.1 503") and b"the link to Redis was lost" in reply
    assert stack.http.get(url(session)).content == b"old"


def test_a_silent_worker_ends_a_download(start_stack):
    stack = start_stack(IMPATIENT)
    try:
        arrived = download_disturbed(stack, stack.connect().create(), stack.worker.freeze)
    finally:
        stack.worker.thaw()
    assert CONTENT.startswith(arrived)


def test_a_workers_death_ends_an_upload_with_an_error(start_stack):
    stack = start_stack(IMPATIENT)
    with upload_under_way(stack, stack.connect().create()) as sender:
        stack.worker.kill()
        reply = sender.recv(4096)
    assert reply.startswith(b"HTTP/1.1 503") and b"has stopped answering" in reply


def test_a_gateways_death_frees_its_uploads_room_and_keeps_the_old_file(start_stack):
    stack = start_stack(IMPATIENT | {"files.transfer_timeout_s": 10 * TIMEOUT_S}, gateways=2)
    survivor = stack.gateways[1]
    session = survivor.connect().create(limits={"disk_mb": 3})

    def fits():
        return survivor.http.put(url(session, "other"), content=CONTENT[:2_000_000]).is_success

    with upload_under_way(stack, session):
        assert not fits()
        stack.gateway.kill()
    wait_until(fits, "room for another file")
    assert survivor.http.get(url(session)).content == b"old"


def test_many_downloads_fit_in_redis_and_stalled_ones_hold_nobody_up(stack, session):
    stack.http.put(url(session), content=CONTENT[:10_000_000]).raise_for_status()
    dropped = stack.gateway.log.count("Redis")
    stack.redis.db.config_set("client-output-buffer-limit", "pubsub 12mb 0 0")
    with contextlib.ExitStack() as stalled, ThreadPoolExecutor(40) as pool:
        replies = [stalled.enter_context(stack.http.stream("GET", url(session))) for _ in range(40)]
        assert stack.http.get(url(session)).content == CONTENT[:10_000_000]
        assert set(pool.map(lambda reply: sum(map(len, reply.iter_raw())), replies)) == {10_000_000}
    assert stack.gateway.log.count("Redis") == dropped
