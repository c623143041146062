"""Checkpoints have format 2 only while no worker in the cluster is too old to read it."""

import pytest
from e2e.checkpoint.stored import description, pool
from harness import wait_until
from harness.kept import KEPT, check_resumed, pause_and_move

pytestmark = pytest.mark.full

CHECK = "x == open('f', 'rb').read() and len(x)"


def test_the_format_follows_the_oldest_worker(release, start_stack):
    stack = start_stack({"launcher.preload": "[]", "store.sweep_interval_s": 0.2})
    session = stack.connect().create()
    session.value("import os; x = os.urandom(10**6); open('f', 'wb').write(x)")

    def saved_format():
        assert session.value(CHECK) == "1000000"
        session.request("pause")
        return description(stack, session)["format"]

    assert saved_format() == 2
    pieces = pool(stack, session)
    old = stack.add_worker(binary=release.binary)
    assert stack.worker.stop() == 0
    assert "newer kernelgate" in session.refusal("resume")["message"]
    assert pieces.exists()

    new = stack.add_worker()
    assert saved_format() == 1
    wait_until(lambda: not pieces.exists(), "the pieces to be deleted")
    assert new.stop() == 0
    assert saved_format() == 1

    stack.add_worker()
    assert old.stop() == 0
    wait_until(lambda: saved_format() == 2, "the first save in format 2")
    assert session.value(CHECK) == "1000000"
    wait_until(lambda: list(stack.store_dir.iterdir()) == [pool(stack, session)], "format 1 to be deleted")


def test_format_1_keeps_the_metadata_of_files(release, start_stack):
    stack = start_stack({"launcher.preload": "[]"})
    session = stack.connect().create()
    session.value("import os; open('f', 'w').close(); os.setxattr('f', 'user.e2b.k', b'v')")
    old = stack.add_worker(binary=release.binary)

    def saved_format():
        session.value("1")
        session.request("pause")
        return description(stack, session)["format"]

    wait_until(lambda: saved_format() == 1, "the worker to hear of the old one")
    assert old.stop() == 0
    assert session.value("os.getxattr('f', 'user.e2b.k')") == "b'v'"


def test_the_released_sweeper_leaves_pools_alone(release, start_stack):
    stack = start_stack({"launcher.preload": "[]", "store.sweep_interval_s": 0.2}, binary=release.binary)
    renewed, expired = (
        stack.store_dir / f"{kind}-00000000001-{'0' * 20}" for kind in ("pieces", "checkpoint")
    )
    renewed.mkdir(parents=True)
    for _ in range(2):
        expired.mkdir()
        wait_until(lambda: not expired.exists(), "the sweep")
    assert renewed.exists()


def test_a_released_worker_loads_what_todays_has_saved(release, start_stack):
    names = ["class-hooks", "enums", "subclasses-of-containers", "sqlite", "open-files", "arrays"]
    stack = start_stack({"launcher.preload": "[]"})
    # A drained worker makes today's write format 1, and takes none of the sessions.
    old = stack.add_worker(binary=release.binary)
    stack.http.post(f"/v1/workers/{old.name}/drain").raise_for_status()
    old.wait_for_log("draining")
    probe = stack.connect().create()

    def saves_format_1():
        probe.value("1")
        probe.request("pause")
        return description(stack, probe)["format"] == 1

    wait_until(saves_format_1, "today's worker to hear of the old one")
    for name, session in pause_and_move(stack, names, binary=release.binary).items():
        check_resumed(session, KEPT[name])
