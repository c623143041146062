"""Pause, resume, fork and drain, and what is left when a worker dies."""

import contextlib
import itertools
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
from harness import Refused, new_id, wait_until
from websockets.exceptions import ConnectionClosed, WebSocketException

SET_UP = "rows = [1, 2]; gen = (n for n in rows); open('notes.txt', 'w').write('kept')"
LOOK = "rows, open('notes.txt').read()"
AS_SET_UP = "([1, 2], 'kept')"


def prepared(client, **options):
    session = client.create(**options)
    session.value(SET_UP)
    return session


def stored_files(stack):
    return {path for path in stack.store_dir.rglob("*") if path.is_file()}


def test_any_request_resumes_a_paused_session_and_ids_still_run_once(client):
    session = prepared(client)
    id = new_id()
    session.run("rows.reverse(); rows.reverse()", id=id)
    assert [skipped["name"] for skipped in session.request("pause")["skipped"]] == ["gen"]
    session.wait("status", state="paused")
    assert session.request("execute", code="rows.reverse(); rows.reverse()", id=id)["duplicate"]
    outcome = session.run(LOOK)
    assert (outcome.result, outcome.of_type("started")[0]["count"]) == (AS_SET_UP, 3)


def test_requests_that_race_with_a_pause_run_in_order(client):
    session = prepared(client)
    pause = client.send("pause", session=session.name)
    ids = [client.send("execute", session=session.name, code=f"rows.append({n})") for n in (3, 4, 5)]
    assert [client.reply(id)["type"] for id in (pause, *ids)] == ["ok"] * 4
    assert session.value("rows") == "[1, 2, 3, 4, 5]"


def test_a_crash_right_after_a_resume_claims_no_more_than_is_true(client):
    session = prepared(client)
    session.request("pause")
    done = session.run("import os; os.abort()").done
    assert session.value("'rows' in globals()") == str(done["variables"] == "rolled_back")


def test_a_busy_session_neither_pauses_nor_forks(session):
    session.start("input()")
    session.wait("ask_user")
    assert [session.refusal(type)["code"] for type in ("pause", "fork")] == ["conflict", "conflict"]


def test_restart_of_a_paused_session_keeps_only_the_files(client):
    session = prepared(client)
    session.request("pause")
    session.request("restart")
    assert session.value("'rows' in globals(), open('notes.txt').read()") == "(False, 'kept')"


def test_a_fork_is_independent(client):
    original = prepared(client)
    name = new_id()
    reply = original.request("fork", into=name)
    assert (reply["session"], reply["skipped"][0]["name"]) == (name, "gen")
    assert original.refusal("fork", into=name)["code"] == "conflict"
    copy = client.attach(name)
    assert copy.value(LOOK) == AS_SET_UP
    copy.run("rows.clear(); open('notes.txt', 'w').close()")
    assert (original.value(LOOK), original.value("next(gen)")) == (AS_SET_UP, "1")


def test_checkpoints_go_with_their_session(start_stack):
    stack = start_stack()
    session = prepared(stack.connect())
    session.request("pause")
    first = stored_files(stack)
    session.request("resume")
    session.request("pause")
    wait_until(
        lambda: any(path.match("*-index") for path in first - stored_files(stack)),
        "the older checkpoint to go",
    )
    session.request("close")
    wait_until(lambda: not stored_files(stack), "the last checkpoint to go")


def test_a_fork_that_finds_no_room_waits_paused_for_a_worker(start_stack):
    stack = start_stack({"worker.max_sessions": 1})
    client = stack.connect()
    original = prepared(client)
    copy = client.attach(original.request("fork")["session"], after=0)
    copy.wait("status", state="paused")
    assert copy.refusal("resume")["code"] == "no_capacity"
    original.request("close")
    assert wait_until(lambda: client.reply(client.send("resume", session=copy.name))["type"] == "ok", "room")
    assert copy.value(LOOK) == AS_SET_UP


def test_a_stopping_worker_waits_for_its_store_and_saves_what_it_can(start_stack):
    stack = start_stack()
    client = stack.connect()
    sound, bombed = prepared(client), prepared(client)
    bombed.value("import os, platform; platform.python_version = lambda: os._exit(1)")  # Every save asks.
    shutil.rmtree(stack.store_dir, ignore_errors=True)
    stack.store_dir.touch()
    stack.worker.signal(signal.SIGTERM)
    wait_until(lambda: stack.worker.log.count("could not be written") > 6, "more than three tries each")
    stack.store_dir.unlink()
    stack.make_folder("store").chmod(0o777)
    assert stack.worker.wait() == 0
    stack.worker.start()
    assert sound.value(LOOK) == AS_SET_UP
    [skipped] = bombed.request("resume")["skipped"]
    assert skipped["name"] == "*" and "saving the variables died" in skipped["reason"]
    outcome = bombed.run("open('notes.txt').read()")
    assert outcome.result == "'kept'" and "variables could not be saved" in outcome.stderr


def test_drain_lets_a_cell_finish_and_moves_the_session(start_stack):
    stack = start_stack()
    client = stack.connect()
    session = prepared(client)
    question = session.request("ask_user", question="Still wanted?")["id"]
    execution = session.start("rows.append(int(input()))")
    second = stack.add_worker()
    stack.http.post(f"/v1/workers/{stack.worker.name}/drain").raise_for_status()
    stack.worker.wait_for_log("draining")
    held = client.send("execute", session=session.name, code="rows")
    assert session.finish(execution, ["3"]).status == "ok"
    assert session.finish(held).result == "[1, 2, 3]"
    session.wait("status", state="ready", worker=second.name)
    session.request("answer", prompt=question, value="yes")
    assert stack.worker.stop() == 0


def test_a_cell_is_stopped_at_the_drain_s_deadline(start_stack):
    stack = start_stack({"worker.drain_timeout_s": 0.2})
    session = prepared(stack.connect())
    running, waiting = session.start("input()"), session.start("rows.clear()")
    session.wait("ask_user")
    family = stack.worker.descendants()
    assert stack.worker.stop() == 0
    assert [session.finish(id).status for id in (running, waiting)] == ["interrupted", "cancelled"]
    wait_until(lambda: all(has_ended(process) for process in family), "the kernels to end")
    stack.worker.start()
    assert session.value(LOOK) == AS_SET_UP


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_stopping_and_starting_up_keeps_every_session(start_up):
    up = start_up({"launcher.preload": []})
    names = [prepared(up.connect()).name for _ in range(3)]
    up.signal(signal.SIGINT)
    assert up.wait() == 0
    client = up.start().connect()
    assert [client.attach(name).value(LOOK) for name in names] == [AS_SET_UP] * 3


def test_after_a_worker_s_death_resume_says_how_old_the_checkpoint_is(start_stack):
    stack = start_stack({"worker.heartbeat_timeout_s": 3})
    client = stack.connect()
    saved, unsaved = prepared(client), prepared(client)
    saved.request("pause")
    saved.run("rows.clear()")
    stack.worker.kill()
    for session in (saved, unsaved):
        session.wait("status", state="lost")
    stack.add_worker()
    assert saved.refusal("execute", code="rows")["code"] == "conflict"
    reply = saved.request("resume")
    assert reply["checkpoint_age_s"] > 1 and "s old" in reply["message"]
    assert saved.value(LOOK) == AS_SET_UP
    assert "no checkpoint" in unsaved.request("resume")["message"]


class Counter:
    """Adds one to a session's variable, again and again, through whichever gateway is up."""

    def __init__(self, stack):
        self.gateways = itertools.cycle(stack.gateways)
        self.session = next(self.gateways).connect().create()
        self.session.value("total = 0")
        self.count = 0

    def add_one(self, id):
        reply = self.session.request("execute", code="total += 1", id=id)
        return reply.get("done") or self.session.wait("done", execution=id)

    def run_until(self, stop):
        while not stop.is_set():
            id = new_id()
            assert wait_until(lambda id=id: self.attempt(id), "a gateway to take the cell")["status"] == "ok"
            self.count += 1
            self.session.client.events.clear()
            stop.wait(0.005)

    def attempt(self, id):
        try:
            return self.add_one(id)
        except Refused as refusal:
            assert refusal.error["retryable"], refusal
        except ConnectionClosed:
            with contextlib.suppress(OSError, WebSocketException):
                self.session = next(self.gateways).connect().attach(self.session.name)


def test_replacing_every_process_under_load_loses_nothing(start_stack):
    stack = start_stack(gateways=2, workers=2)
    counters, stop = [Counter(stack) for _ in range(4)], threading.Event()
    with ThreadPoolExecutor(len(counters)) as pool:
        loops = [pool.submit(counter.run_until, stop) for counter in counters]
        try:
            for process in [*stack.workers, *stack.gateways]:
                assert process.stop() == 0
                process.start()
                for counter, loop in zip(counters, loops, strict=True):
                    wait_until(
                        lambda c=counter, n=counter.count, f=loop: c.count > n or f.done(), "more cells"
                    )
        finally:
            stop.set()
    for counter, loop in zip(counters, loops, strict=True):
        loop.result()
        assert stack.connect().attach(counter.session.name).value("total") == str(counter.count)
