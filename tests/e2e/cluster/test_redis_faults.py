"""Redis restarts, freezes and fills up, and sessions live through it."""

import socket
import time

import pytest
from harness import Redis, conda_program, wait_until
from harness.cluster import Relay, assert_unbroken, insist


def value_after_outage(session, code):
    insist(session.client, "execute", session=session.name, id="afterwards", code=code)
    return session.finish("afterwards").result


@pytest.mark.parametrize("keeps_data", [True, False])
def test_sessions_outlive_a_restart(start_cluster, keeps_data):
    stack = start_cluster(redis=["--appendonly", "yes" if keeps_data else "no"])
    session = stack.connect().create(session="steady", labels={"team": "a"})
    asking = stack.connect().create()
    question = asking.start("input()")
    prompt = asking.wait("ask_user")
    counting = session.start("import time\nfor x in range(100):\n    print(x)\n    time.sleep(0.005)")
    session.wait_for_output(counting, "3\n")

    stack.redis.stop()
    assert stack.connect().refusal("interrupt", session="steady")["code"] == "unavailable"
    assert stack.http.get("/readyz").status_code == 503
    stack.redis.start()

    # A `create` must not take the name of a session that its worker has yet to register again.
    found = insist(stack.connect(), "create", session="steady")
    assert (found["created"], found["incarnation"]) == (False, session.info["incarnation"])
    assert value_after_outage(session, "x") == "99"
    assert_unbroken(session.events)
    assert stack.http.get("/v1/sessions/steady").json()["labels"] == {"team": "a"}
    assert stack.http.get("/v1/prompts").json()["prompts"] == [prompt]
    assert asking.finish(question, answers=["still here"]).result == "'still here'"

    replay = stack.connect().attach("steady", after=0).events
    assert_unbroken(replay)
    assert (replay[0]["type"] == "gap") != keeps_data
    if keeps_data:
        assert session.finish(counting).stdout.split() == [str(x) for x in range(100)]


@pytest.mark.full
def test_valkey_serves_as_well(start_cluster, monkeypatch):
    monkeypatch.setenv("KG_REDIS_SERVER", str(conda_program("valkey-server", "valkey-server")))
    test_sessions_outlive_a_restart(start_cluster, keeps_data=False)


def test_requests_keep_their_order_while_a_session_is_registered_again(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    session.run("seen = []")
    stack.worker.freeze()
    stack.redis.kill()
    stack.redis.start()
    stack.gateway.wait_for_log("Redis is back")

    sent = []

    def send_one_more():
        sent.append(session.client.send("execute", session=session.name, code=f"seen.append({len(sent)})"))
        if len(sent) == 5:
            stack.worker.thaw()
        return stack.redis.db.keys("kernelgate:ids:*")

    wait_until(send_one_more)
    assert [session.client.reply(id)["type"] for id in sent] == ["ok"] * len(sent)
    assert session.value(f"seen == list(range({len(sent)}))") == "True"


def test_a_large_event_is_whole_after_its_parts_were_lost_half_way(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    db, parts = stack.redis.db, f"kernelgate:parts:{session.info['incarnation']}"
    db.config_set("maxmemory", db.info("memory")["used_memory"] + 3_000_000)
    cell = session.start("display({'text/plain': ' '.join(map(str, range(1_000_000)))}, raw=True)")
    wait_until(lambda: db.xlen(parts) and "errorstat_OOM" in db.info("errorstats"), "some parts")
    stack.redis.kill()
    stack.redis.start()
    assert session.finish(cell).displays[0]["data"]["text/plain"] == " ".join(map(str, range(1_000_000)))
    assert_unbroken(session.events)


def test_sessions_outlive_a_flush(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    session.run("x = 1")
    stack.redis.db.script_flush()
    stack.redis.db.flushall()
    wait_until(lambda: stack.http.get(f"/v1/sessions/{session.name}").is_success, "the session's record")
    assert value_after_outage(session, "x") == "1"
    assert_unbroken(session.events)


@pytest.mark.parametrize(
    "redis_timeout_s",
    [2, pytest.param(60, marks=pytest.mark.full)],
    ids=["reconnecting", "on the same connection"],
)
def test_a_frozen_redis_kills_no_session(start_cluster, redis_timeout_s):
    heartbeat_s = 4
    stack = start_cluster({"worker.heartbeat_timeout_s": heartbeat_s, "redis.timeout_s": redis_timeout_s})
    impatient = stack.add_gateway({"bus.request_timeout_s": 0.5}).connect()
    session = stack.connect().create()
    session.run("x = 1")

    stack.redis.freeze()
    thaw_at = time.monotonic() + heartbeat_s * 1.2
    while time.monotonic() < thaw_at:
        assert impatient.refusal("execute", session=session.name, code="x += 0")["code"] == "unavailable"
    assert stack.http.get("/readyz").status_code == 503
    stack.redis.thaw()

    assert value_after_outage(session, "x") == "1"
    assert "lost" not in [event.get("state") for event in session.events]
    stack.gateway.wait_until_ready()


def test_a_full_redis_refuses_work_and_loses_none(start_cluster):
    heartbeat_s = 4
    stack = start_cluster({"worker.heartbeat_timeout_s": heartbeat_s})
    session = stack.connect().create()
    flood = session.start(
        "import time\nfor x in range(100):\n    print(str(x).ljust(50000))\n    time.sleep(0.005)"
    )
    session.wait("stream")

    stack.redis.db.config_set("maxmemory", 1)
    full_until = time.monotonic() + heartbeat_s * 1.2

    def refused_for_long_enough():
        error = session.refusal("execute", code="x = None")
        assert (error["code"], error["message"]) == ("unavailable", "Redis is out of memory.")
        return time.monotonic() > full_until

    wait_until(refused_for_long_enough)
    assert "out of memory" in wait_until(lambda: stack.http.get("/readyz").json().get("error"))["message"]
    stack.redis.db.config_set("maxmemory", 0)
    stack.gateway.wait_until_ready()

    assert session.finish(flood).stdout.split() == [str(x) for x in range(100)]
    assert session.value("x") == "99"
    assert_unbroken(session.events)


def test_a_redis_that_refuses_writes_kills_no_session(start_cluster):
    heartbeat_s = 3
    stack = start_cluster({"worker.heartbeat_timeout_s": heartbeat_s})
    session = stack.connect().create()
    session.run("x = 1")

    stack.redis.db.config_set("min-replicas-to-write", 1)
    until = time.monotonic() + heartbeat_s * 1.3
    wait_until(lambda: stack.http.get("/readyz").status_code == 503 and time.monotonic() > until)
    # Which of the gateway and the worker writes first is chance, so the worker is held back.
    stack.worker.freeze()
    stack.redis.db.config_set("min-replicas-to-write", 0)
    wait_until(lambda: "NOREPLICAS" not in stack.http.get("/readyz").text, "the gateway to look again")
    stack.worker.thaw()

    assert value_after_outage(session, "x") == "1"
    assert "missed its heartbeat" not in stack.gateway.log


def test_a_call_that_arrives_late_does_not_bring_back_an_older_checkpoint(start_cluster, new_folder):
    """After a partition, Linux still delivers what was written to a connection that has since been closed."""
    stack = start_cluster(workers=0, redis=Redis(new_folder(), tcp=True).start())
    with Relay(stack.redis.port) as relay:
        stack.add_worker({"redis.url": relay.url, "store.checkpoint_interval_s": 0.3})
        session = stack.connect().create()

        def checkpoint():
            return stack.redis.db.hget(f"kernelgate:session:operator:{session.name}", "checkpoint") or b""

        first = session.run("x = 1").done["execution"].encode()
        wait_until(lambda: first in checkpoint(), "the first checkpoint")
        late = next(
            data
            for data in relay.carried
            if b"EVALSHA" in data and first in data and b"pieces-" in data and b'"after"' in data
        )
        second = session.run("x = 2").done["execution"].encode()
        wait_until(lambda: second in checkpoint(), "the second checkpoint")
        stack.worker.freeze()
        with socket.create_connection(("127.0.0.1", stack.redis.port)) as connection:
            connection.sendall(late + b"ECHO all-read\r\n")
            assert b"all-read\r\n" in connection.makefile("rb")
        assert second in checkpoint()
        stack.worker.thaw()


def test_an_operator_who_watches_every_channel_does_not_pass_for_the_worker(start_cluster):
    stack = start_cluster()
    db, session = stack.redis.db, stack.connect().create()
    asking = session.start("input()")
    prompt = session.wait("ask_user")["prompt"]

    def scripts_run():
        return db.info("commandstats")["cmdstat_evalsha"]["calls"]

    stack.worker.freeze()
    db.client_kill_filter(_type="pubsub")
    wait_until(lambda: db.pubsub_channels("kernelgate:events:*"), "the gateway to listen again")
    with db.pubsub() as watcher:
        watcher.psubscribe("*")
        wait_until(db.pubsub_numpat, "the watcher")
        before = scripts_run()
        answer = session.client.send("answer", session=session.name, prompt=prompt, value="heard")
        wait_until(lambda: scripts_run() > before + 3, "the gateway to try a few times")
        stack.worker.thaw()
        assert session.client.reply(answer)["type"] == "ok"
    assert session.wait("result", execution=asking)["data"]["text/plain"] == "'heard'"
