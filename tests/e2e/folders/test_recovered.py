"""A folder that comes back after its session has run elsewhere."""

import shutil

import pytest
from e2e.folders.steps import BRITTLE, copies, download, upload, wait_for_state
from harness import wait_until

FIRST_STAY = """
import os
os.makedirs('deep/er'); os.mkdir('empty'); os.symlink('same', 'link')
for path, text in {'both': 'first', 'deep/er/only': 'first'}.items(): open(path, 'w').write(text)
os.chmod('deep/er', 0o500)
"""
LIST = "print(*sorted(map(str, __import__('pathlib').Path('recovered').rglob('*'))))"
RECOVERED = [f"recovered/{path}" for path in ("both", "deep", "deep/er", "deep/er/only", "empty", "link")]


def move_on(stack, settings=None):
    """Gives a session that has run on the second worker since the first was killed."""
    session = stack.connect().create()
    upload(stack, session, "same", "unchanged")
    session.request("pause")
    session.value(FIRST_STAY)
    stack.worker.kill()
    stack.add_worker({"worker.heartbeat_timeout_s": 30} | (settings or {}))
    session.wait("status", state="lost")
    assert "recovered/" in session.request("resume")["message"]
    session.value("open('both', 'w').write('later')")
    return session


def check_recovered(stack, session):
    outcome = session.run(LIST)
    assert outcome.stdout.split() == RECOVERED
    assert "recovered/both" in outcome.stderr and "4 in all" in outcome.stderr
    assert [download(stack, session, path) for path in ("both", "recovered/both")] == ["later", "first"]
    assert session.run("1").stderr == ""


def wait_for_parcel(stack):
    wait_until(lambda: stack.redis.db.keys("kernelgate:parcels:*"), "the parcel")


def test_a_live_session_on_another_host_gets_the_files_that_differ(start_cluster):
    stack = start_cluster(BRITTLE)
    session = move_on(stack, {"store.checkpoint_interval_s": 0.3})
    stack.worker.start()
    wait_until(lambda: not copies(stack.worker, "both"), "the old folder to go")
    check_recovered(stack, session)
    session.request("close")
    wait_until(lambda: not [path for path in stack.store_dir.rglob("*") if path.is_file()], "an empty store")


def test_they_come_again_if_that_host_is_destroyed_before_it_saves_them(start_cluster):
    stack = start_cluster(BRITTLE)
    session = move_on(stack)
    stack.worker.start()
    wait_until(lambda: "is back" in session.run("1").stderr, "the files to arrive")
    stack.workers[1].kill()
    shutil.rmtree(stack.workers[1].state_dir)
    stack.workers[1].start()
    wait_for_state(stack, session, "lost")
    session.request("resume")
    wait_until(lambda: "first" in [download(stack, session, path) for path in ("both", "recovered/both")])
    session.request("pause")
    wait_until(lambda: not copies(stack.worker, "both"), "the old folder to go")


@pytest.mark.parametrize(
    "where",
    ["on the same worker", pytest.param("after that worker has gone for good", marks=pytest.mark.full)],
)
def test_a_paused_session_gets_them_before_its_next_cell(start_cluster, where):
    stack = start_cluster(BRITTLE)
    session = move_on(stack)
    session.request("pause")
    stack.worker.start()
    wait_for_parcel(stack)
    assert copies(stack.worker, "both")
    stack.workers[where == "on the same worker"].stop()
    check_recovered(stack, session)


@pytest.mark.full
def test_the_folder_stays_until_a_parcel_has_really_arrived(start_cluster):
    stack = start_cluster(BRITTLE)
    session = move_on(stack)
    session.request("pause")
    before = set(stack.store_dir.rglob("*"))
    stack.worker.start()
    wait_for_parcel(stack)
    for path in set(stack.store_dir.rglob("*")) - before:
        if path.is_file():
            path.write_bytes(b"damaged")
    assert "could not be brought back" in session.run("1").stderr
    wait_until(lambda: download(stack, session, "recovered/both") == "first", "a second parcel")
