"""Where sessions go, how they move, and how many there may be."""

import json
import subprocess

import psutil
import pytest
from harness import wait_until
from harness.cluster import assert_unbroken


def test_sessions_follow_free_slots_until_there_are_none(start_cluster):
    stack = start_cluster({"worker.max_sessions": 1}, workers=0)
    client = stack.connect()
    assert "No worker" in client.refusal("create")["message"]
    stack.add_worker()
    stack.add_worker({"worker.max_sessions": 3})

    sessions = [client.create() for _ in range(4)]
    assert [session.info["worker"] for session in sessions[:2]] == ["worker2", "worker2"]
    error = client.refusal("create")
    assert (error["code"], error["retryable"]) == ("no_capacity", True)
    workers = stack.http.get("/v1/workers").json()["workers"]
    assert [(w["name"], w["sessions"]) for w in workers] == [("worker1", 1), ("worker2", 3)]

    sessions[0].request("pause")
    client.create()
    assert sessions[0].refusal("execute", code="1")["code"] == "no_capacity"
    sessions[1].request("close")
    assert sessions[0].value("1") == "1"


def test_a_worker_that_is_short_of_memory_is_passed_over(start_cluster):
    stack = start_cluster({"worker.max_sessions": 100})
    stack.add_worker({"worker.max_sessions": 4})
    client, db = stack.connect(), stack.redis.db
    assert client.create().info["worker"] == "worker1"
    workers = {db.hget(key, "name"): key for key in db.keys("kernelgate:worker:*")}
    assert int(db.hget(workers[b"worker1"], "free_memory_mb")) == pytest.approx(
        psutil.virtual_memory().available / 1e6, rel=0.5
    )

    # Both share this host's memory, so the figure is planted, and no beat may replace it.
    stack.worker.freeze()
    db.ping()
    db.hset(workers[b"worker1"], mapping={"free_memory_mb": 100, "timeout_ms": 600_000})
    assert client.create().info["worker"] == "worker2"
    stack.worker.thaw()


def test_a_session_never_moves_to_a_weaker_sandbox_unasked(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    session.run("x = 1")
    stack.add_worker({"sandbox.tier": "landlock"})
    stack.worker.stop()
    error = session.refusal("execute", code="x")
    assert error["code"] == "no_capacity" and "bubblewrap sandbox" in error["message"]
    assert stack.connect().create().info["sandbox"] == "landlock"

    stack.add_worker({"sandbox.tier": "landlock", "worker.takes_any_tier": True, "worker.max_sessions": 1})
    assert session.value("x") == "1"


def test_a_session_goes_to_a_worker_that_offers_what_it_needs(start_cluster, new_folder):
    data = new_folder()
    (data / "in").mkdir()
    stack = start_cluster({"sandbox.mounts": [f"{data}/"]})
    stack.add_worker({"sandbox.mounts": [f"{data}/in:rw"], "worker.max_sessions": 1})
    stack.add_worker({"sandbox.tier": "none", "sandbox.network": True, "worker.max_sessions": 2})
    client, db = stack.connect(), stack.redis.db

    def mounts(folder, **fields):
        return [{"host_path": str(folder), "path": "/mnt/data", **fields}]

    assert client.create(mounts=mounts(data)).info["worker"] == "worker1"
    writer = client.create(mounts=mounts(data / "in", read_only=False))
    assert writer.info["worker"] == "worker2"
    assert "is full" in client.refusal("create", mounts=mounts(data / "in", read_only=False))["message"]
    assert client.refusal("create", mounts=mounts(data, read_only=False))["code"] == "forbidden"
    writer.request("pause")
    writer.request("resume")
    assert stack.http.get(f"/v1/sessions/{writer.name}").json()["worker"] == "worker2"
    writer.request("close")
    assert client.create(network=True).info["worker"] == "worker3"

    # All have one Python, so another is planted in a checkpoint and in what a worker has published.
    other = client.create()
    other.run("import platform; platform.python_version = lambda: '3.9.1'")
    other.request("pause")
    (key,) = (key for key in db.keys("kernelgate:worker:*") if db.hget(key, "name") == b"worker2")
    db.hset(key, "info", json.dumps(json.loads(db.hget(key, "info")) | {"python": "3.9.7"}))
    assert stack.http.get(f"/v1/sessions/{other.name}/files/").is_success
    assert stack.http.get(f"/v1/sessions/{other.name}").json()["worker"] == "worker2"


def test_each_user_has_a_quota(start_cluster):
    stack = start_cluster({"quota.live_sessions": 1, "quota.kept_sessions": 2})
    ada, bob = (stack.connect(stack.make_token(user)["token"]) for user in ("ada", "bob"))
    first = ada.create(session="same")
    assert "quota.live_sessions" in ada.refusal("create")["hint"]
    assert first.refusal("fork")["code"] == "rate_limited"
    assert bob.create(session="same").info["created"]
    first.request("pause")
    ada.create().request("pause")
    assert "quota.kept_sessions" in ada.refusal("create")["hint"]


def test_a_drain_keeps_the_order_of_requests_that_race_with_it(start_cluster):
    stack = start_cluster()
    client = stack.connect()
    session = client.create()
    session.run("seen = []")
    stack.add_worker()

    sent = []

    def send_more_until_moved():
        for _ in range(3):
            sent.append(client.send("execute", session=session.name, code=f"seen.append({len(sent)})"))
        return stack.http.get(f"/v1/sessions/{session.name}").json()["worker"] == "worker2"

    assert stack.http.post("/v1/workers/worker1/drain").is_success
    wait_until(send_more_until_moved)
    assert [client.reply(id)["type"] for id in sent] == ["ok"] * len(sent)
    assert session.value(f"seen == list(range({len(sent)}))") == "True"
    assert_unbroken(session.events)
    assert stack.http.post("/v1/workers/nobody/drain").status_code == 404


def test_a_paused_session_needs_no_worker_until_it_needs_a_kernel(start_cluster):
    stack = start_cluster()
    client = stack.connect()
    session = client.create(session="resting", env={"A": "1"})
    session.run("x = 1; lazy = (i for i in [1])", id="once")
    skipped = session.request("pause")["skipped"]
    stack.worker.stop()

    assert session.request("pause")["skipped"] == skipped != []
    session.request("interrupt")
    assert not session.request("create", env={"A": "1"}, network=False, limits={"memory_mb": 2048})["created"]
    assert session.refusal("create", env={"A": "2"})["code"] == "conflict"
    listed = stack.http.get("/v1/sessions/resting").json()
    assert (listed["state"], listed["worker"], listed["options"]) == ("paused", None, {})
    assert session.refusal("execute", code="x")["code"] == "no_capacity"

    stack.add_worker()
    assert session.request("execute", id="once", code="x = 1; lazy = (i for i in [1])")["duplicate"]
    assert session.value("x") == "1"
    assert_unbroken(session.events)


def test_a_paused_session_expires_with_its_storage(start_cluster):
    stack = start_cluster({"bus.paused_ttl_s": 0.5})
    session = stack.connect().create()
    session.run("x = 1")
    session.request("pause")
    assert "paused_ttl_s" in session.wait("status", state="closed")["reason"]
    assert session.refusal("resume")["code"] == "not_found"
    wait_until(lambda: not any(path.is_file() for path in stack.store_dir.rglob("*")), "the checkpoint to go")
    lasting = [
        key for key in stack.redis.db.keys(f"*{session.info['incarnation']}") if stack.redis.db.ttl(key) == -1
    ]
    assert lasting == []


def test_a_session_whose_record_was_evicted_keeps_no_other_from_expiring(start_cluster):
    stack = start_cluster({"bus.paused_ttl_s": 0.5})
    stack.redis.db.zadd("kernelgate:expiry", {"operator:evicted": 1})
    session = stack.connect().create()
    session.request("pause")
    assert "paused_ttl_s" in session.wait("status", state="closed")["reason"]
    assert stack.redis.db.zcard("kernelgate:expiry") == 0


def test_a_checkpoint_that_a_dead_worker_had_taken_to_delete_goes_too(start_cluster, tmp_path):
    stack = start_cluster()
    session = stack.connect().create()
    session.request("pause")
    subprocess.run(["cp", "-a", stack.store_dir, tmp_path / "store"], check=True)

    def is_empty():
        return not any(path.is_file() for path in stack.store_dir.rglob("*"))

    session.request("close")
    wait_until(is_empty, "the checkpoint to go")
    stack.worker.kill()
    subprocess.run(["cp", "-a", f"{tmp_path}/store/.", stack.store_dir], check=True)
    assert not is_empty()
    stack.worker.start()
    wait_until(is_empty, "the checkpoint to go again")


def test_a_slow_request_outlasts_the_request_timeout(start_cluster):
    stack = start_cluster({"bus.request_timeout_s": 3})
    session = stack.connect().create()
    session.run(
        "import time\nclass Slow:\n    def __reduce__(self): return time.sleep, (3.5,)\nslow = Slow()"
    )
    session.request("pause")
    assert session.request("resume")["skipped"] == []


def test_a_session_goes_to_a_worker_that_has_its_environment(start_cluster):
    stack = start_cluster()
    stack.add_worker({"worker.max_sessions": 1})
    session, db = stack.connect().create(), stack.redis.db
    assert session.info["worker"] == "worker1"
    session.request("pause")

    # All have only the default environment, so another is planted in what the roomier worker has published.
    (key,) = (key for key in db.keys("kernelgate:worker:*") if db.hget(key, "name") == b"worker1")
    info = json.loads(db.hget(key, "info"))
    assert info["offers"]["environment"] == ["default"]
    info["offers"]["environment"] = ["other"]
    db.hset(key, "info", json.dumps(info))
    session.request("resume")
    assert stack.http.get(f"/v1/sessions/{session.name}").json()["worker"] == "worker2"
