"""Points give way, and end with the session's processes. Nobody is left to find that out by accident."""

import pytest
from e2e.fork.steps import on_disk
from harness import offer_packages, wait_until

REWRITE = "data = bytearray(b'%d') * 60_000_000"
SIBLINGS = """
import os, pathlib, signal
children = pathlib.Path(f'/proc/{os.getppid()}/task/{os.getppid()}/children').read_text()
siblings = [int(pid) for pid in children.split() if int(pid) != os.getpid()]
"""


def test_points_that_hold_too_much_give_way_and_marks_go_last(client):
    session = client.create(history=10, limits={"memory_mb": 220})
    session.value(REWRITE % 0)
    session.request("mark", mark="first")
    ids = [session.run(REWRITE % n).done["execution"] for n in range(1, 8)]
    event = session.wait("points", lambda event: "reason" in event and ids[1] not in event["undoable"])
    assert "memory_mb" in event["reason"] and event["marks"] == [{"mark": "first", "files": True}]
    assert "memory_mb" in session.refusal("rewind", before=ids[1])["hint"]
    assert session.request("rewind")["undone"] == ids[-1:]
    assert session.value("data[:1]") == "bytearray(b'6')"

    for n in range(6):
        session.value(REWRITE % n)
        session.request("mark", mark=f"m{n}")
    session.wait("points", lambda event: "reason" in event and event["marks"][0]["mark"] != "first")
    assert "memory_mb" in session.refusal("rewind", mark="first")["message"]
    assert {event["status"] for event in session.events if event["type"] == "done"} == {"ok"}
    session.run("pass")
    assert any("rewind to: first." in event.get("text", "") for event in session.events)
    session.request("close")


def test_points_count_towards_no_limit_and_outlast_a_kill_for_one(client):
    session = client.create(history=50, limits={"memory_mb": 150, "processes": 4})
    ids = [session.start(f"x = {n}") for n in range(50)]
    assert session.finish(ids[-1]).done["undoable"] == ids
    killed = session.run("import time; big = bytearray(b'x') * 400_000_000; time.sleep(600)").done
    assert killed["variables"] == "rolled_back" and "memory" in killed["error"]["message"]
    session.request("rewind", before=ids[1])
    assert session.value("x") == "0"

    # Stopped, a point that is dropped is as slow to exit as on the busiest of hosts.
    for n in range(20):
        session.start(f"x = {n}")
    session.value(f"{SIBLINGS}for pid in siblings[-20:]: os.kill(pid, signal.SIGSTOP)")
    session.request("rewind", before=session.request("points")["undoable"][0])
    assert "error" not in session.run("1 / 0").done
    session.request("close")


def test_a_host_that_is_short_of_memory_takes_the_points_and_not_the_session(start_stack):
    session = start_stack({"sandbox.host_reserve_mb": 100_000_000}).connect().create(history=8)
    for n in range(8):
        session.start(f"x = {n}")
    event = session.wait("points", lambda event: not event["undoable"])
    assert "short of memory" in event["reason"] or "killed" in event["reason"]
    assert session.value("x") == "7"


def test_a_point_that_is_killed_is_told_of(client):
    session = client.create()
    session.request("mark", mark="m")
    session.value(f"{SIBLINGS}for pid in siblings: os.kill(pid, signal.SIGKILL)")
    assert "killed" in session.wait("points", marks=[])["reason"]
    assert session.refusal("rewind", mark="m")["code"] == "conflict"
    session.request("close")


@pytest.mark.parametrize("request_type", ["pause", "restart"])
def test_points_end_with_the_processes_and_that_is_told(client, request_type):
    session = client.create(history=2)
    session.value("x = 1")
    session.request("mark", mark="m")
    session.request(request_type)
    refusal = session.refusal("rewind", mark="m")
    assert refusal["code"] == "conflict" and request_type in refusal["message"]
    assert request_type in session.refusal("rewind")["hint"]
    assert session.wait("points", marks=[])["undoable"] == []
    assert "rewind to: m." in session.run("x = 2").stderr
    session.request("rewind")
    after = session.run("globals().get('x', 0)")
    assert (after.result, after.stderr) == ("1" if request_type == "pause" else "0", "")
    session.request("close")


def test_a_frozen_session_keeps_its_points(client):
    session = client.create(history=3, idle_timeout_s=0.3)
    ids = [session.start(code) for code in ("rows = (n for n in range(9))", "next(rows)", "next(rows)")]
    done = session.finish(ids[-1]).done
    session.wait("status", lambda event: event["seq"] > done["seq"], state="paused")
    assert session.request("rewind", before=ids[1])["exact"]
    assert session.value("next(rows)") == "0"
    session.request("close")


def test_the_background_checkpoint_follows_a_rewind(start_stack):
    stack = start_stack({"store.checkpoint_interval_s": 0.5})
    session = stack.connect().create(history=2)

    def await_checkpoint_after(execution):
        record = f"/v1/sessions/{session.name}"
        wait_until(lambda: stack.http.get(record).json().get("checkpoint_after") == execution)

    kept = session.run("x = 1").done["execution"]
    session.request("mark", mark="m")
    await_checkpoint_after(session.run("x = 2").done["execution"])
    session.request("rewind")
    await_checkpoint_after(kept)
    stack.worker.kill()
    stack.worker.start()
    session.wait("status", state="lost")
    assert session.request("resume")["undone"] == []
    after = session.run("x")
    assert after.result == "1" and "rewind to: m." in after.stderr


def check_inexact_rewinds(session, setup, work):
    session.value(f"{setup}\nrows = (n for n in range(3)); x = 1")
    expected = session.value(work)
    assert not session.request("mark", mark="m")["exact"]
    for _ in range(2):
        spoiler = session.run("x = 2").done["execution"]
        reply = session.request("rewind", mark="m")
        assert not reply["exact"] and reply["undone"][-1] == spoiler
        assert "rows" in [entry["name"] for entry in reply["skipped"]]
        after = session.run(work)
        assert after.result == expected and "rebuilt from a checkpoint" in after.stderr
    ids = [session.start(cell) for cell in ("x = 3", "%undo", "x")]
    assert "through a checkpoint" in session.finish(ids[1]).stderr
    assert session.finish(ids[2]).result == "1"
    session.request("pause")
    assert "These are gone: processes" not in session.run("pass").stderr
    session.request("close")


def test_a_library_that_lacks_its_threads_makes_a_rewind_inexact(client):
    check_inexact_rewinds(client.create(history=2), "open('duckdb.py', 'w').close(); import duckdb", "x")


@pytest.mark.full
def test_polars_works_after_a_rewind(start_stack):
    session = start_stack(offer_packages("polars")).connect().create(history=2, dependencies=["polars"])
    check_inexact_rewinds(
        session,
        "import polars as pl; frame = pl.DataFrame({'v': range(200_000)})",
        "frame.group_by(k=pl.col('v') % 7).agg(pl.col('v').sum()).sort('k')['v'][x]",
    )


def test_a_drain_moves_the_present_state_and_tells_what_went(start_stack):
    stack = start_stack()
    session = stack.connect().create(history=3)
    session.value("x = 1; open('f', 'w').write('1')")
    session.request("mark", mark="m")
    session.value("x = 2")
    session.request("rewind")
    first, second = stack.worker, stack.add_worker()
    stack.http.post(f"/v1/workers/{first.name}/drain").raise_for_status()
    session.wait("status", state="ready", worker=second.name)
    event = session.wait("points", marks=[])
    assert event["undoable"] == [] and "a move" in event["reason"]
    assert "a move" in session.refusal("rewind", mark="m", files=True)["message"]
    after = session.run("x += 2; x")
    assert after.result == "3" and "rewind to: m." in after.stderr
    session.request("rewind")
    assert session.value("x, open('f').read()") == "(1, '1')"
    wait_until(lambda: not on_disk(first, "snapshots/*"), "the snapshots to go")
