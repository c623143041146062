"""Following a failover, with a real Sentinel."""

import contextlib

import pytest
import redis
from harness import Process, Redis, wait_until
from harness.cluster import assert_unbroken, insist
from harness.stack import free_port


@pytest.fixture
def replicated(new_folder):
    """A primary, its replica and a Sentinel, each with a password."""
    folder = new_folder()
    with contextlib.ExitStack() as cleanup:

        def start(process):
            cleanup.callback(process.discard)
            return process.start()

        options = ["--masterauth", "pw", "--repl-diskless-sync-delay", 0]
        primary = start(Redis(folder / "primary", *options, tcp=True, password="pw"))
        options += ["--replicaof", "127.0.0.1", primary.port]
        replica = start(Redis(folder / "replica", *options, tcp=True, password="pw"))
        wait_until(lambda: replica.db.info("replication")["master_link_status"] == "up", "replication")

        port = free_port()
        (folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {port}\ndir {folder}\nrequirepass watch\n"
            f"sentinel monitor main 127.0.0.1 {primary.port} 1\nsentinel auth-pass main pw\n"
            "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"
        )
        sentinel = start(Process(["redis-sentinel", folder / "sentinel.conf"], folder / "sentinel.log"))
        sentinel.wait_for_log(r"\+slave")
        sentinel.db = cleanup.enter_context(redis.Redis("127.0.0.1", port, password="watch", protocol=2))
        wait_until(lambda: sentinel.db.sentinel_slaves("main")[0]["master-link-status"] == "ok", "Sentinel")
        settings = {
            "redis.url": "redis://:pw@main",
            "redis.sentinels": [f"127.0.0.1:{free_port()}", f"127.0.0.1:{port}"],
            "redis.sentinel_password": "watch",
        }
        yield primary, replica, sentinel, settings


def test_a_failover_to_a_replica_that_is_behind_costs_only_a_gap(start_cluster, replicated):
    primary, replica, _, settings = replicated
    stack = start_cluster(settings, redis=primary)
    client = stack.connect()
    session, closed = client.create(), client.create()
    session.run("x = 1")
    wait_until(lambda: replica.db.keys("kernelgate:log:*") and primary.db.wait(1, 100), "the replica")

    replica.db.config_set("masterauth", "wrong")
    primary.db.client_kill_filter(_type="replica")
    unreplicated = session.run("x += 1").done["seq"]
    closed.request("close")
    newborn = client.create()
    newborn.run("y = 5")
    primary.kill()

    insist(client, "execute", session=session.name, id="x", code="x")
    assert session.finish("x").result == "2"
    assert newborn.value("y") == "5"
    assert_unbroken(session.events)
    replay = stack.connect().attach(session.name, after=0).events
    assert_unbroken(replay)
    assert [event["to"] for event in replay if event["type"] == "gap"] == [unreplicated]
    assert closed.refusal("execute", code="1")["code"] in ("not_found", "conflict")


@pytest.mark.full
def test_a_planned_failover_is_followed_while_the_old_primary_still_answers(start_cluster, replicated):
    primary, replica, sentinel, settings = replicated
    stack = start_cluster(settings, redis=primary)
    session = stack.connect().create()
    session.run("x = 1")
    sentinel.db.sentinel_failover("main")
    for process in (stack.gateway, stack.worker):
        process.wait_for_log("Redis is back")

    insist(session.client, "execute", session=session.name, id="x", code="x")
    assert session.finish("x").result == "1"
    assert replica.db.hexists(f"kernelgate:ids:{session.info['incarnation']}", "x")
    assert_unbroken(session.events)
