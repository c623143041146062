"""Whatever ends a frozen session's processes leaves it an ordinary paused one."""

import os
import shutil

from e2e.idle.idling import (
    LAZY,
    LIGHT,
    assert_came_from_its_checkpoint,
    assert_kept_its_processes,
    fall_idle,
    frozen_session,
    stopped,
    wait_for_end,
)
from harness import wait_until


def test_the_oldest_gives_up_its_slot_and_only_when_no_worker_has_a_free_one(start_stack):
    stack = start_stack(LIGHT | {"worker.max_sessions": 2})
    client = stack.connect()
    oldest, newest = frozen_session(client), frozen_session(client)
    stack.add_worker({"worker.max_sessions": 1})
    assert client.create().info["worker"] == "worker2"
    assert client.create().info["worker"] == "worker1"
    assert_kept_its_processes(newest)
    fall_idle(newest, "pass")
    assert_came_from_its_checkpoint(oldest)


def test_they_go_when_the_host_is_short_of_memory(start_stack):
    stack = start_stack(LIGHT | {"sandbox.host_reserve_mb": 100_000_000})
    session = frozen_session(stack.connect())
    stack.worker.wait_for_log("frozen processes ended. The worker is short of memory")
    assert_came_from_its_checkpoint(session)


def test_no_more_go_for_the_disk_than_must(start_stack):
    """No disk has room for this limit, so frozen sessions may hold only a margin, of 64 MB at most."""
    stack = start_stack(LIGHT | {"limits.disk_mb": 10**8, "limits.max_disk_mb": 10**8})
    client = stack.connect()
    large = frozen_session(client, f"{LAZY}; open('large', 'wb').write(bytes(70_000_000))")
    small = frozen_session(client)
    stack.worker.wait_for_log("frozen processes ended. The worker is short of disk")
    assert_came_from_its_checkpoint(large)
    assert large.value("import os; os.path.getsize('large')") == "70000000"
    assert_kept_its_processes(small)


def test_a_workers_death_or_drain_leaves_them_paused(start_stack):
    stack = start_stack(LIGHT)
    client = stack.connect()
    session = frozen_session(client)
    frozen = stopped(stack.worker)
    stack.worker.kill()
    wait_for_end(frozen)
    stack.worker.start()
    assert stack.http.get(f"/v1/sessions/{session.name}").json()["state"] == "paused"
    assert_came_from_its_checkpoint(session)

    fall_idle(session)
    frozen = stopped(stack.worker)
    stack.http.post("/v1/workers/worker1/drain").raise_for_status()
    wait_for_end(frozen)
    second = stack.add_worker()
    assert_came_from_its_checkpoint(session)

    fall_idle(session)
    assert second.stop() == 0
    assert not [event for event in session.events if event.get("state") == "lost"]


def test_a_lifetime_or_expiry_ends_them(start_stack):
    settings = {
        "limits.idle_timeout_s": 0.3,
        "limits.max_idle_timeout_s": 0.3,
        "worker.heartbeat_timeout_s": 5,
    }
    stack = start_stack(LIGHT | settings | {"bus.paused_ttl_s": 3})
    client = stack.connect()
    client.create(lifetime_s=2, on_expiry="pause")
    stack.worker.wait_for_log("Its lifetime_s ran out")
    session = frozen_session(client)
    session.wait("status", state="closed")
    stack.worker.wait_for_log("frozen processes ended. It was paused, closed or resumed elsewhere")
    wait_until(lambda: not stopped(stack.worker), "the processes to end")


def test_a_session_that_could_not_be_saved_stays_live(start_stack):
    stack = start_stack(LIGHT | {"worker.max_sessions": 1})
    shutil.rmtree(stack.store_dir, ignore_errors=True)
    os.mkfifo(stack.store_dir)
    client = stack.connect()
    session = client.create(idle_timeout_s=0.3)
    session.value(LAZY)
    stack.worker.wait_for_log("checkpoint failed")
    assert client.refusal("create")["code"] == "no_capacity"
    assert session.value("next(lazy)") == "1"


def test_an_operator_can_turn_freezing_off(start_stack):
    stack = start_stack(LIGHT | {"worker.freezes_idle": False})
    assert_came_from_its_checkpoint(frozen_session(stack.connect()))


def test_a_session_with_a_transfer_under_way_gives_way_after_an_idle_one(start_stack):
    stack = start_stack(LIGHT | {"worker.max_sessions": 3})
    greedy = stack.connect()
    sessions = [greedy.create() for _ in range(3)]
    sessions[0].run("open('large', 'wb').truncate(500_000_000)")
    with stack.http.stream("GET", f"/v1/sessions/{sessions[0].name}/files/large") as download:
        assert download.status_code == 200
        for session in sessions[1:]:
            session.run("pass")
        stack.connect(stack.make_token("ada")["token"]).create()
        assert greedy.wait("status", state="paused")["session"] == sessions[1].name
