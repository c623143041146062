"""Stopping when the sessions cannot be saved, or Redis cannot record that they were."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import redis
from e2e.folders.steps import copies, download, upload
from harness import Up, wait_until

DEEP = "import os\nos.makedirs('d/' * 130); open('d/' * 130 + 'bottom', 'w').write('deep')"


def test_up_says_what_it_could_not_save_and_keeps_it(start_up):
    up = start_up({"launcher.preload": [], "worker.drain_timeout_s": 0.1, "store.checkpoint_interval_s": 0})
    client = up.connect()
    fine, unsaved = client.create(session="fine"), client.create(session="unsaved")
    fine.value("x = 1")
    fine.request("pause")
    fine.value("x")
    upload(up, unsaved, "note", "kept")
    [home] = [path.parent for path in copies(up, "note")]
    store = up.state_dir / "store"
    store.rename(up.state_dir / "away")
    store.write_text("in the way")
    assert up.stop() == os.EX_IOERR
    [said] = [line for line in up.log.splitlines() if str(home) in line]
    assert "unsaved" in said and "lost" in said and "store" in said
    assert "session moved" not in up.log and "could not be saved" in up.log

    store.unlink()
    (up.state_dir / "away").rename(store)
    client = up.start().connect()
    for name in "fine", "unsaved":
        client.request("resume", session=name)
    assert client.attach("fine").value("x") == "1" and download(up, unsaved, "note") == "kept"


@pytest.mark.full
def test_folders_too_deep_to_save_are_kept(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    session.run(DEEP)
    assert stack.worker.stop() == os.EX_IOERR and "nested too deeply" in stack.worker.log
    stack.worker.start()
    session.request("resume")
    assert download(stack, session, "d/" * 130 + "bottom") == "deep"


@pytest.mark.full
def test_files_that_do_not_fit_on_the_disk_twice_are_kept():
    """The state is on a tmpfs that only its own namespaces have, where `up` is started twice."""
    up = Up({"launcher.preload": [], "worker.drain_timeout_s": 0.1, "store.checkpoint_interval_s": 0})
    twice = 'mount -t tmpfs -o size=100m tmpfs "$0" && for _ in 1 2; do unshare --map-user=1000 --map-group=1000 "$@"; echo "status $?"; done'  # fmt: skip
    up.state_dir.mkdir()
    up.command[:0] = ["unshare", "--map-root-user", "--mount", "sh", "-c", twice, str(up.state_dir)]
    with contextlib.closing(up):
        session = up.start().connect().create()
        session.value("open('large', 'wb').write(__import__('os').urandom(55_000_000))")
        up.descendants()[0].terminate()
        up.wait_for_log(r"(?s)status 74\n.*kernelgate is up")
        assert "No space left" in up.log or "is full" in up.log
        session = up.connect().attach(session.name)
        session.request("resume")
        assert session.value("__import__('os').path.getsize('large')") == "55000000"


def prepared(stack):
    session = stack.connect().create()
    session.value("x = 0; open('old', 'w').write('in both checkpoints')")
    session.request("pause")
    session.value("x = 1")
    upload(stack, session, "note", "kept")
    return session


def check_whole(stack, session):
    stack.worker.start()
    session = stack.connect().attach(session.name)
    outcome = session.run("x, open('note').read()")
    assert (outcome.result, outcome.stderr) == ("(1, 'kept')", "")
    session.request("pause")
    assert session.value("x, open('old').read()") == "(1, 'in both checkpoints')"


def test_a_full_redis_still_records_the_checkpoint(start_cluster):
    stack = start_cluster()
    session = prepared(stack)
    stack.redis.db.config_set("maxmemory", 1)
    with pytest.raises(redis.ResponseError):
        stack.redis.db.set("more", 1)
    assert stack.worker.stop() == 0
    stack.redis.db.config_set("maxmemory", 0)
    check_whole(stack, session)


@pytest.mark.full
def test_a_stop_waits_for_a_redis_that_is_frozen(start_cluster):
    stack = start_cluster()
    session = prepared(stack)
    stack.redis.freeze()
    stack.worker.signal(signal.SIGTERM)
    stack.worker.wait_for_log("(?s)waiting for Redis.*Redis")
    assert "session moved" not in stack.worker.log
    stack.redis.thaw()
    assert stack.worker.wait() == 0 and "session moved" in stack.worker.log
    check_whole(stack, session)


@pytest.mark.parametrize("fault", ["deaf", pytest.param("killed", marks=pytest.mark.full)])
def test_a_checkpoint_that_redis_never_heard_of_is_recorded_at_the_next_start(start_cluster, fault):
    stack = start_cluster({"worker.drain_timeout_s": 0.1})
    session = prepared(stack)
    if fault == "killed":
        stack.redis.kill()
    else:
        stack.redis.db.execute_command("ACL", "SETUSER", "default", "-evalsha")
    assert stack.worker.stop() == os.EX_IOERR
    assert "Redis did not confirm" in stack.worker.log and "session moved" not in stack.worker.log
    if fault == "killed":
        stack.redis.start()
    else:
        stack.redis.db.execute_command("ACL", "SETUSER", "default", "+evalsha")
    check_whole(stack, session)
    assert stack.worker.stop() == 0 and not copies(stack.worker, "note")


@pytest.mark.parametrize("how", ["pause", "stop"])
def test_what_a_child_has_acknowledged_is_in_its_parents_checkpoint(start_cluster, how):
    stack = start_cluster()
    client = stack.connect()
    parent = client.create()
    child = client.create(parent=parent.name)
    # This makes the save go on for long after it has listed the top folder.
    parent.value("import os; os.mkdir('in'); open('in/large', 'wb').write(os.urandom(50_000_000))")
    http, acknowledged = stack.http_as(stack.token), []

    def upload_until_refused():
        for name in map(str, range(5000)):
            if http.put(f"/v1/sessions/{child.name}/files/{name}", content=name).is_error:
                return
            acknowledged.append(name)

    with ThreadPoolExecutor() as pool:
        uploads = pool.submit(upload_until_refused)
        wait_until(lambda: acknowledged, "an upload")
        if how == "pause":
            parent.request("pause")
        else:
            assert stack.worker.stop() == 0
            stack.worker.start()
        uploads.result()
    assert parent.value(f"set({acknowledged}) - set(os.listdir())") == "set()"
