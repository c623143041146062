"""Following a failover, with a real Sentinel."""

import contextlib

import pytest
import redis
from harness import Process, Redis, wait_until
from harness.cluster import assert_unbroken, insist
from harness.stack import free_port
from harness.tls import Authority, TlsRedis


@pytest.fixture(params=["redis", "rediss"])
def replicated(request, new_folder, refusing_port):
    """A primary, its replica and a Sentinel, each with a password, and perhaps with nothing but TLS."""
    folder = new_folder()
    authority = Authority(folder / "authority") if request.param == "rediss" else None
    tls = authority.client_settings() if authority else {}

    def make_redis(name, *options):
        if authority:
            return TlsRedis(folder / name, authority, *options, password="pw")
        return Redis(folder / name, *options, tcp=True, password="pw")

    with contextlib.ExitStack() as cleanup:

        def start(process):
            cleanup.callback(process.discard)
            return process.start()

        options = ["--masterauth", "pw", "--repl-diskless-sync-delay", 0]
        primary = start(make_redis("primary", *options))
        options += ["--replicaof", "127.0.0.1", primary.port]
        replica = start(make_redis("replica", *options))
        wait_until(lambda: replica.db.info("replication")["master_link_status"] == "up", "replication")

        port = free_port()
        (folder / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {port}\ndir {folder}\nrequirepass watch\n"
            f"sentinel monitor main 127.0.0.1 {primary.port} 1\nsentinel auth-pass main pw\n"
            "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 5000\n"
        )
        options = [
            "--unixsocket",
            folder / "sentinel.sock",
            *(authority.server_options(port) if authority else []),
        ]
        sentinel = start(
            Process(["redis-sentinel", folder / "sentinel.conf", *options], folder / "sentinel.log")
        )
        sentinel.wait_for_log(r"\+slave")
        sentinel.db = cleanup.enter_context(
            redis.Redis(unix_socket_path=str(folder / "sentinel.sock"), password="watch", protocol=2)
        )
        wait_until(lambda: sentinel.db.sentinel_slaves("main")[0]["master-link-status"] == "ok", "Sentinel")
        settings = {
            "redis.url": f"{request.param}://:pw@main",
            "redis.sentinels": [f"127.0.0.1:{refusing_port}", f"127.0.0.1:{port}"],
            "redis.sentinel_password": "watch",
        }
        yield primary, replica, sentinel, settings | tls


def test_a_failover_to_a_replica_that_is_behind_costs_only_a_gap(start_cluster, replicated):
    primary, replica, sentinel, settings = replicated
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

    sentinel.kill()
    stack.gateway.wait_for_log("No Sentinel answers, so a failover would go unnoticed")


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
