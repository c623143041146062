"""A session resumes in the folder that its worker kept, whatever ended that worker."""

import json
import os
import shutil
import signal
import time

import pytest
from e2e.folders.steps import (
    BRITTLE,
    copies,
    download,
    kill_everything,
    until_a_folder_is_offered,
    upload,
    wait_for_state,
)
from harness import offer_packages, wait_until
from harness.cluster import insist, is_alive

QUICK = {"launcher.preload": [], "store.checkpoint_interval_s": 0}


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_after_a_kill_of_everything_the_files_and_packages_are_there(start_up, tier):
    up = start_up(QUICK | offer_packages("iniconfig") | {"sandbox.tier": tier})
    client = up.connect()
    saved, unsaved = client.create(), client.create()
    saved.value("x = 1; open('note', 'w').write('old'); open('gone', 'w').close()")
    saved.request("pause")
    saved.value("import os; x = 2; os.remove('gone')")
    assert unsaved.run("import iniconfig", dependencies=["iniconfig"]).status == "ok"
    for session in saved, unsaved:
        upload(up, session, "note", "new")
    kill_everything(up)

    client = up.start().connect()
    saved, unsaved = client.attach(saved.name), client.attach(unsaved.name)
    assert "may be newer than the variables" in saved.request("resume")["message"]
    outcome = saved.run("x, open('note').read(), __import__('os').listdir()")
    assert outcome.result == "(1, 'new', ['note'])" and "may be newer than the variables" in outcome.stderr
    assert "files were kept" in unsaved.request("resume")["message"]
    outcome = unsaved.run("import iniconfig; open('note').read()")
    assert outcome.result == "'new'" and "files were kept" in outcome.stderr

    assert up.stop() == 0
    assert copies(up, "note") == []
    assert download(up.start(), saved, "note") == "new"


def test_two_ctrl_cs_lose_no_file_and_say_so(start_up):
    up = start_up(QUICK)
    session = up.connect().create()
    upload(up, session, "note", "kept")
    session.start("input()")
    session.wait("ask_user")
    up.signal(signal.SIGINT)
    up.wait_for_log("draining")
    up.signal(signal.SIGINT)
    assert up.wait() != 0 and "Their files are kept" in up.log
    up.start().connect().request("restart", session=session.name)
    assert download(up, session, "note") == "kept"


def test_a_process_that_outlived_its_worker_is_ended_first(start_cluster):
    stack = start_cluster({"sandbox.tier": "landlock"})
    session = stack.connect().create()
    loop = "while :; do echo more >> log; sleep 0.05; done"
    pid = int(
        session.value(
            f"import subprocess; subprocess.Popen({loop!r}, shell=True, start_new_session=True, stderr=subprocess.DEVNULL).pid"
        )
    )
    wait_until(lambda: copies(stack.worker, "log"), "the writer to start")
    [writer] = kill_everything(stack.worker, spare=lambda process: process.pid == pid)
    try:
        assert is_alive(writer)
        stack.worker.start()
        assert not is_alive(writer)
    finally:
        if is_alive(writer):
            writer.kill()
    session.request("resume")
    assert download(stack, session, "log").startswith("more")


@pytest.mark.full
def test_it_goes_back_to_its_folder_though_the_worker_has_a_new_name_and_less_room(start_cluster):
    stack = start_cluster({"worker.max_sessions": 2, "worker.heartbeat_timeout_s": 3000})
    session = stack.connect().create()
    stack.add_worker({"worker.max_sessions": 100})
    for text in "first", "second":
        upload(stack, session, "note", text)
        stack.worker.kill()
        stack.worker.command[stack.worker.command.index("--name") + 1] = text
        stack.worker.start()
        wait_for_state(stack, session, "lost")
        session.request("resume")
        session.wait("status", state="ready", worker=text)
        assert download(stack, session, "note") == text


def test_a_session_that_was_frozen_and_woke_has_its_folder_kept_again(start_cluster):
    stack = start_cluster()
    with until_a_folder_is_offered(stack):
        session = stack.connect().create(idle_timeout_s=1)
        session.value("x = 1")
    session.start("open('note', 'w').write('after waking'); input()")
    session.wait("ask_user")
    assert "session thawed" in stack.worker.log
    stack.worker.kill()
    stack.worker.start()
    session.request("resume")
    assert session.value("x, open('note').read()") == "(1, 'after waking')"


def test_a_worker_that_was_declared_dead_still_has_the_folder(start_cluster):
    stack = start_cluster(BRITTLE)
    session = stack.connect().create()
    upload(stack, session, "note", "kept")
    stack.worker.freeze()
    session.wait("status", state="lost")
    stack.worker.thaw()
    assert "files were kept" in insist(session.client, "resume", session=session.name)["message"]
    assert download(stack, session, "note") == "kept"


@pytest.mark.full
def test_the_folder_outlasts_a_resume_that_fails(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    session.value("x = 1")
    session.request("pause")
    upload(stack, session, "note", "new")
    stack.worker.kill()
    stack.store_dir.rename(stack.folder / "away")
    stack.worker.start()
    assert "could not be restored" in session.refusal("resume")["message"]
    assert download(stack, session, "note") == "new"
    stack.worker.stop()
    stack.store_dir.rename(stack.folder / "empty")
    (stack.folder / "away").rename(stack.store_dir)
    stack.worker.start()
    assert session.value("x, open('note').read()") == "(1, 'new')"


@pytest.mark.full
def test_mounts_deep_in_the_home_folder_come_back_and_never_through_a_link(start_cluster):
    stack = start_cluster(workers=0)
    data = stack.make_folder("data")
    (data / "given").write_text("mounted")
    stack.add_worker({"sandbox.mounts": [str(data)]})
    stack.gateway.wait_until_ready()
    session = stack.connect().create(mounts=[{"host_path": str(data), "path": "/home/user/in/data"}])
    upload(stack, session, "note", "kept")
    stack.worker.kill()
    stack.worker.start()
    session.request("resume")
    assert session.value("open('in/data/given').read(), open('note').read()") == "('mounted', 'kept')"

    session.value("import os; os.rename('in', 'out'); os.symlink('out', 'in')")
    stack.worker.kill()
    stack.worker.start()
    session.request("resume")
    assert (
        session.value("__import__('os').path.islink('in'), open('in/data/given').read()")
        == "(False, 'mounted')"
    )
    wait_until(lambda: download(stack, session, "recovered/note") == "kept", "the files to be recovered")


@pytest.mark.parametrize("way_on", ["resume", "restart"])
def test_a_loss_is_told_though_the_checkpoint_did_not_load_at_first(start_cluster, way_on):
    stack = start_cluster()
    session = stack.connect().create()
    session.value("x = 1")
    session.request("pause")
    later = session.run("x = 2").done["execution"]
    stack.worker.kill()
    shutil.rmtree(stack.worker.state_dir / "worker/launcher/volumes")
    stack.worker.start()
    wait_for_state(stack, session, "lost")
    (pool,) = stack.store_dir.glob("pieces-*")
    away = pool.rename(stack.folder / "away")
    for _ in range(2):
        assert "missing from the store" in session.refusal("resume")["message"]
    away.rename(pool)
    reply = session.request(way_on)
    told = session.run("pass").stderr
    assert "written after that checkpoint are missing" in told
    if way_on == "resume":
        assert reply["undone"] == [later] and later in told
    session.request("pause")
    assert session.run("pass").stderr == ""


def test_a_checkpoint_lasts_until_its_lost_session_expires_however_long_the_host_was_off(start_cluster):
    brief = {"bus.paused_ttl_s": 1, "store.sweep_interval_s": 0.2, "store.checkpoint_interval_s": 1}
    stack = start_cluster(workers=0)
    stack.add_worker(brief)
    stack.gateway.wait_until_ready()
    session = stack.connect().create()
    cell = session.run("x = 1").done["execution"]
    record = f"/v1/sessions/{session.name}"
    wait_until(lambda: stack.http.get(record).json().get("checkpoint_after") == cell, "a checkpoint")
    kill_everything(stack.worker)
    (pool,) = stack.store_dir.glob("pieces-*")
    ends = max(int(path.name.split("-")[1]) for path in [pool, *pool.glob("until-*")])
    wait_until(lambda: time.time() > ends, "the checkpoint's time to run out")

    # Its record is to last for longer than the rest of the test can take.
    stack.worker.command = [
        word.replace("paused_ttl_s=1", "paused_ttl_s=600") for word in stack.worker.command
    ]
    stack.worker.start()
    for bait in (
        "pieces-00000000001-" + digit * 20 for digit in "ab"
    ):  # The second shows that a sweep has ended.
        stack.make_folder("bait", stack.store_dir.owner()).rename(stack.store_dir / bait)
        wait_until(lambda bait=bait: not (stack.store_dir / bait).exists(), "a sweep")
    session.request("resume")
    assert session.value("x") == "1"


def test_a_power_cut_that_took_the_session_from_redis_leaves_its_upload(start_cluster):
    stack = start_cluster()
    session = stack.connect().create(env={"GREETING": "hello"}, labels={"topic": "cut"})
    upload(stack, session, "note", "kept")
    kill_everything(stack.worker)
    stack.redis.kill()
    stack.redis.start()
    stack.worker.start()
    stack.gateway.wait_until_ready()
    session = stack.connect().attach(session.name)
    assert session.info["state"] == "lost"
    assert stack.http.get("/v1/sessions").json()["sessions"][0]["labels"] == {"topic": "cut"}
    session.request("resume")
    assert session.value("__import__('os').environ['GREETING'], open('note').read()") == "('hello', 'kept')"


@pytest.mark.full
def test_a_power_cut_before_restored_files_were_on_disk_falls_back_on_the_checkpoint(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    upload(stack, session, "old", "whole")
    session.request("pause")
    wait_until(lambda: not copies(stack.worker, "old"), "the saved folder to go")
    session.value("open('new', 'w').write('by a cell')")
    kill_everything(stack.worker)
    # What the disk would hold after the reboot: an empty file, no sign of a sync, and a torn line.
    [old] = copies(stack.worker, "old")
    old.write_text("")
    (old.parents[1] / "files-synced").unlink(missing_ok=True)
    record = old.parents[1] / "record"
    last = json.loads(record.read_text().splitlines()[-1])
    assert last["format"] == 1 and last["restored_in_boot"]
    record.write_text(json.dumps(last | {"restored_in_boot": "an earlier one"}) + '\n{"format":1,"ses\0\0')
    stack.worker.start()
    session.request("resume")
    assert download(stack, session, "old") == "whole"
    wait_until(lambda: download(stack, session, "recovered/new") == "by a cell", "the files to be recovered")


def test_kept_folders_go_with_their_sessions_even_if_those_ended_meanwhile(start_cluster):
    stack = start_cluster()
    client = stack.connect()
    sessions = {name: client.create(session=name) for name in ("closed", "expired", "later")}
    for name, session in sessions.items():
        upload(stack, session, name, "text")
    stack.worker.kill()
    stack.worker.start()
    stack.worker.stop()
    client.request("close", session="closed")
    stack.redis.db.zadd("kernelgate:expiry", {"operator:expired": 1})
    stack.add_worker()
    wait_for_state(stack, sessions["expired"], None)
    stack.redis.db.delete(*stack.redis.db.keys("kernelgate:closed:*"))  # These last only ten minutes.
    assert client.create(session="closed").info

    stack.worker.start()
    wait_until(lambda: not copies(stack.worker, "closed") + copies(stack.worker, "expired"), "two to go")
    assert copies(stack.worker, "later")
    client.request("close", session="later")
    wait_until(lambda: not list(stack.worker.state_dir.glob("worker/launcher/volumes/*")), "the last to go")
    assert not list(stack.worker.state_dir.glob("worker/launcher/packages/sessions/*"))
    assert not list(stack.worker.state_dir.glob("worker/launcher/unclaimed/*"))


@pytest.mark.full
def test_a_kept_folder_outlasts_a_redis_that_is_away_and_comes_back_empty(start_cluster):
    stack = start_cluster()
    session = stack.connect().create()
    upload(stack, session, "note", "kept")
    stack.worker.kill()
    stack.worker.start()
    stack.redis.kill()
    stack.worker.wait_for_log("Redis")
    stack.redis.start()
    with until_a_folder_is_offered(stack):
        stack.gateway.wait_until_ready()
    insist(stack.connect(), "resume", session=session.name)
    assert download(stack, session, "note") == "kept"


@pytest.mark.full
def test_files_that_belong_to_no_known_session_are_set_aside(start_cluster):
    stack = start_cluster()
    client = stack.connect()
    upload(stack, client.create(session="work"), "forgotten", "by Redis")
    stack.worker.kill()
    root = stack.worker.state_dir / "worker/launcher"
    owner = root.stat()
    left = {
        "sandboxes/00000000000000aa/home/released": "as version 1 left it",
        "volumes/00000000000000bb/home/damaged": "its record is noise",
        "volumes/00000000000000bb/record": "\0\0\0",
        "volumes/00000000000000cc/home/newer": "a later version's",
        "volumes/00000000000000cc/record": '{"format": 2}',
    }
    for path, text in left.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    (root / "sandboxes/00000000000000dd/home").mkdir(parents=True)
    for path in root.glob("*/0000*/**"):
        os.chown(path, owner.st_uid, owner.st_gid)
    stack.redis.db.flushall()
    stack.add_worker()
    insist(client, "create", session="work")

    stack.worker.start()
    stack.worker.wait_for_log("another has its name")
    assert sorted(path.name for path in root.glob("unclaimed/*/*")) == ["damaged", "forgotten", "released"]
    assert (
        len(list(root.glob("unclaimed/*"))) == 3
        and str(root / "unclaimed/00000000000000aa") in stack.worker.log
    )
    assert copies(stack.worker, "newer")
