"""Starting `up` again after a power cut or a kill, and stopping it as it starts."""

import contextlib
import os
import signal
import time

import httpx
import psutil
import pytest
from e2e.folders.steps import kill_everything
from harness import Process, wait_until

QUICK = {"launcher.preload": []}


@pytest.mark.parametrize(
    "torn", [bytes(100_000), b"*3\r\n$3\r\nSET\r\n$5\r\nha" + bytes(4096)], ids=["zeros", "half a command"]
)
def test_a_torn_append_only_file_is_mended_and_its_original_kept(start_up, torn):
    up = start_up(QUICK)
    up.connect().create(session="work").value("total = 42")
    up.stop()
    [log] = up.state_dir.glob("redis/appendonlydir/*.incr.aof")
    original = log.read_bytes() + torn
    log.write_bytes(original)
    assert up.start().connect().attach("work").value("total") == "42"
    [kept] = up.state_dir.glob("redis/torn-*.aof")
    assert kept.read_bytes() == original and str(kept) in up.log


def test_a_power_cut_as_a_checkpoint_is_replaced_leaves_the_one_that_redis_names(start_up):
    up = start_up(QUICK | {"store.checkpoint_interval_s": 4})
    session = up.connect().create(session="work")
    cell = session.run("total = 1").done["execution"]
    wait_until(
        lambda: up.http.get("/v1/sessions/work").json().get("checkpoint_after") == cell, "a checkpoint"
    )
    [older] = up.state_dir.glob("store/pieces-*/*-index")
    [log] = up.state_dir.glob("redis/appendonlydir/*.incr.aof")
    session.value("total = 2")
    sizes = []

    def older_has_gone():
        sizes.append((time.monotonic(), log.stat().st_size))
        return not older.exists()

    wait_until(older_has_gone)
    kill_everything(up)
    # What Redis wrote in its last second was not synced.
    os.truncate(log, next(size for at, size in sizes if at > sizes[-1][0] - 1))
    session = up.start().connect().attach("work")
    session.request("resume")
    assert session.value("total") == "2"


def test_it_waits_for_the_redis_that_a_killed_up_left(start_up):
    up = start_up(QUICK)
    token = up.make_token("ada")["token"]
    redis = child_of(up, "redis-server")
    redis.suspend()  # As if it were slow to write its file.
    try:
        up.kill()
        wait_until(lambda: not is_listening(up), "the old gateway to end")
        Process.start(up).wait_for_log("Waiting for the Redis")
    finally:
        redis.resume()
    up.wait_for_log("kernelgate is up")
    assert up.http_as(token).get("/v1/me").json()["user"] == "ada"


def child_of(up, role):
    children = psutil.Process(up.pid).children()
    return next((child for child in children if role in " ".join(child.cmdline()[:2])), None)


def is_listening(up):
    with contextlib.suppress(httpx.TransportError):
        return up.http.get("/healthz").is_success


def test_a_stop_before_up_has_seen_itself_ready_drains_the_worker(start_up):
    up = start_up(QUICK)
    up.stop()
    Process.start(up)
    gateway = wait_until(lambda: child_of(up, "gateway"), "the gateway to exist")
    gateway.suspend()  # So that `up` cannot learn that the worker is ready.
    try:
        up.wait_for_log("worker ready")
        up.signal(signal.SIGTERM)
        up.wait_for_log("draining 0 sessions")
    finally:
        gateway.resume()
    assert up.wait() == 0
