"""Two workers, with a file system in common and without."""

import json
import os
import random
import socket

import pytest
from harness import Process, wait_until
from harness.cluster import insist

FILES = "/v1/workspaces/w/files"
QUICK = {"launcher.preload": []}


def listing(stack):
    return wait_until(
        lambda: (reply := stack.http.get("/v1/workspaces")).is_success and reply.json(), "a list"
    )


def names(stack):
    return [entry["workspace"] for entry in listing(stack)["workspaces"]]


@pytest.fixture
def mount_with_fuse(new_folder):
    """Each mount has caches of its own and no nameless files, as a host of a shared file system has."""
    mounts = []

    def mount(source):
        point = new_folder(f"mount{len(mounts)}")
        options = [] if os.geteuid() == 0 else ["--no-allow-other"]
        mounts.append(Process(["bindfs", "-f", *options, source, point], f"{point}.log").start())
        wait_until(point.is_mount, f"bindfs to mount {point}")
        return point

    yield mount
    for process in mounts:
        process.stop()


@pytest.fixture(params=["plain", pytest.param("fuse", marks=pytest.mark.full)])
def shared(request, new_folder, mount_with_fuse, start_stack):
    """A stack whose two workers have the same workspaces, and the folder that holds the workspace `w`."""
    folder = new_folder("shared")
    stack = start_stack(QUICK | {"workspaces.quota_mb": 10}, workers=0)
    for _ in range(2):
        stack.add_worker({"workspaces.dir": mount_with_fuse(folder) if request.param == "fuse" else folder})
    stack.gateway.wait_until_ready()
    return stack, folder / "operator/w"


def test_any_worker_serves_a_shared_workspace(shared):
    stack, folder = shared
    content = random.Random(1).randbytes(7_000_000)
    stack.http.put(f"{FILES}/in/data", content=iter([content])).raise_for_status()
    assert stack.http.put(f"{FILES}/in/more", content=iter([content])).status_code == 413
    stack.http.put(f"{FILES}/in/once", content=b"1", headers={"If-None-Match": "*"}).raise_for_status()
    assert sorted(os.listdir(folder / "in")) == ["data", "once"]

    client = stack.connect()
    sessions = {(session := client.create(workspace="w")).info["worker"]: session for _ in range(4)}
    assert set(sessions) == {"worker1", "worker2"}
    for step, session in enumerate([*sessions.values()] * 2, 1):
        assert session.run("with open('log', 'a') as log: log.write('x')").done["files"] == ["log"]
        assert stack.http.get(f"{FILES}/log").content == b"x" * step
        assert session.value("x = len(open('in/data', 'rb').read()); x") == str(len(content))

    assert stack.worker.stop() == 0
    assert sessions["worker1"].value("x") == str(len(content))
    # Code reads through its host's cache, which FUSE trusts for a second.
    wait_until(lambda: sessions["worker1"].value("open('log').read()") == "'xxxx'", "every write to show")
    assert stack.http.get(f"{FILES}/in/data").content == content
    for name in listing(stack)["workspaces"][0]["sessions"]:
        client.request("close", session=name)
    stack.http.delete("/v1/workspaces/w").raise_for_status()
    assert not folder.exists()


def test_a_destroyed_host_costs_no_file_of_a_shared_workspace(new_folder, start_stack):
    stack = start_stack(QUICK | {"workspaces.dir": new_folder("shared"), "worker.heartbeat_timeout_s": 4})
    session = stack.connect().create(workspace="w")
    session.value("open('data', 'w').write('mine')")
    stack.worker.kill()
    stack.add_worker({"worker.heartbeat_timeout_s": 30})
    session.wait("status", state="lost")
    assert "those that its workspace has now" in session.request("resume")["message"]
    assert session.value("open('data').read()") == "'mine'"


@pytest.mark.full
def test_a_broken_upload_leaves_nothing_on_a_shared_file_system(new_folder, mount_with_fuse, start_stack):
    source = new_folder("shared")
    stack, folder = start_stack(QUICK | {"workspaces.dir": mount_with_fuse(source)}), source / "operator/w"
    stack.http.put(f"{FILES}/data", content=b"old").raise_for_status()

    def begin_upload():
        connection = socket.create_connection(("127.0.0.1", stack.gateway.port))
        head = f"PUT {FILES}/data HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {stack.token}\r\n"
        connection.sendall(f"{head}Content-Length: 9000000\r\n\r\n".encode() + bytes(1_000_000))
        wait_until(lambda: len(os.listdir(folder)) == 2, "the upload's hidden file")
        return connection

    begin_upload().close()
    wait_until(lambda: os.listdir(folder) == ["data"], "the hidden file to go")
    with begin_upload():
        stack.worker.kill()
    stack.worker.start()
    assert os.listdir(folder) == ["data"]
    assert stack.http.get(f"{FILES}/data").content == b"old"


@pytest.fixture
def apart(start_stack):
    """A stack whose first worker alone holds the workspace `w`."""
    stack = start_stack(QUICK)
    stack.http.put(f"{FILES}/data", content=b"mine").raise_for_status()
    stack.add_worker()
    return stack


def assert_away(stack, words):
    errors = [
        stack.connect().refusal("create", workspace="w"),
        stack.http.get(f"{FILES}/data").json()["error"],
        stack.http.put(f"{FILES}/data", content=b"1").json()["error"],
        stack.http.delete("/v1/workspaces/w").json()["error"],
    ]
    assert all(error["code"] == "unavailable" and words in error["message"] for error in errors), errors
    assert os.listdir(stack.workers[1].state_dir / "workspaces") == [".kernelgate"]


def test_sessions_go_to_the_holder_and_wait_for_it(apart):
    client = apart.connect()
    sessions = [client.create(workspace="w") for _ in range(3)]
    assert {session.info["worker"] for session in sessions} == {"worker1"}
    sessions[0].run("x = 1")

    assert apart.worker.stop() == 0
    assert_away(apart, "worker1, which is away")
    assert "worker1" in sessions[0].refusal("execute", code="x")["message"]
    assert [(entry["workspace"], entry["available"]) for entry in listing(apart)["workspaces"]] == [
        ("w", False)
    ]
    assert client.create(workspace="new").info["worker"] == "worker2"

    apart.worker.start()
    assert sessions[0].value("x, open('data').read()") == "(1, 'mine')"


def test_sessions_that_make_a_workspace_at_once_make_only_one(apart):
    client = apart.connect()
    replies = [client.reply(id) for id in [client.send("create", workspace="new") for _ in range(4)]]
    assert len({reply["worker"] for reply in replies}) == 1


def test_losing_redis_loses_and_hides_no_workspace(apart):
    apart.redis.db.flushall()
    assert names(apart) == ["w"] or listing(apart)["unheard_workers"] == ["worker1"]
    assert insist(apart.connect(), "create", workspace="w")["worker"] == "worker1"

    remembered = apart.workers[1].state_dir / "workspaces/.kernelgate/holders.json"
    wait_until(
        lambda: remembered.exists() and json.loads(remembered.read_text())["holders"], "the other to know"
    )
    for worker in apart.workers:
        worker.kill()
    apart.redis.db.flushall()
    assert apart.http.get("/v1/workspaces").status_code == 503
    apart.workers[1].start()
    assert listing(apart) == {"workspaces": [], "unheard_workers": ["worker1"]}
    assert_away(apart, "may be on the worker worker1")

    apart.worker.start()
    assert names(apart) == ["w"]
    assert apart.http.get(f"{FILES}/data").content == b"mine"


def test_an_admin_gives_up_on_a_worker_and_its_return_hides_nothing(apart):
    assert apart.http.delete("/v1/workers/worker1/workspaces").status_code == 404
    apart.worker.stop()
    assert apart.http.delete("/v1/workers/worker1/workspaces").json() == {
        "worker": "worker1",
        "workspaces": 1,
    }
    apart.http.put(f"{FILES}/data", content=b"second").raise_for_status()

    apart.worker.start()
    assert "each hold a different workspace" in listing(apart)["workspaces"][0]["reason"]
    assert apart.http.get(f"{FILES}/data").status_code == 409
    old = apart.worker.state_dir / "workspaces/operator/w"
    old.rename(old.with_name("w-old"))
    wait_until(lambda: names(apart) == ["w", "w-old"], "the worker to see it")
    assert apart.http.get(f"{FILES}/data").content == b"second"
    assert apart.http.get("/v1/workspaces/w-old/files/data").content == b"mine"


def test_an_unmounted_dir_does_not_pass_for_an_empty_one(new_folder, start_stack):
    folder = new_folder("mounted")
    stack = start_stack(QUICK | {"workspaces.dir": folder})
    stack.http.put(f"{FILES}/data", content=b"mine").raise_for_status()
    folder.rename(folder.with_name("elsewhere"))
    new_folder("mounted")
    assert stack.connect().refusal("create", workspace="w")["code"] == "unavailable"
    assert os.listdir(folder) == []

    stack.worker.stop()
    stack.worker.start()
    assert "no longer has" in stack.http.put(f"{FILES}/data", content=b"1").json()["error"]["message"]
    assert os.listdir(folder) == [".kernelgate"]

    (folder.with_name("elsewhere") / "operator").rename(folder / "operator")
    wait_until(lambda: stack.http.get(f"{FILES}/data").content == b"mine", "the moved workspace to be found")


def test_an_upload_that_a_stop_cuts_off_changes_nothing(start_stack):
    stack = start_stack(QUICK)
    stack.http.put(f"{FILES}/data", content=b"old").raise_for_status()

    def content():
        for _ in range(100):  # More than the buffers on the way can hold, so the worker has the upload.
            yield bytes(200_000)
        assert stack.worker.stop() == 0
        yield b"late"

    assert not stack.http.put(f"{FILES}/data", content=content()).is_success
    stack.worker.start()
    assert stack.http.get(f"{FILES}/data").content == b"old"
