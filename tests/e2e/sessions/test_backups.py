"""Checkpoints that are made in the background, and what they bring back when a host is destroyed."""

import contextlib
import shutil
import time

import psutil
import pytest
from harness import wait_until
from harness.cluster import processes_where

OFTEN = {"store.checkpoint_interval_s": 0.3, "store.variable_timeout_s": 0.5}
QUICK_DEATH = {"worker.heartbeat_timeout_s": 3}
# Pickling this waits for as long as the file `gate` exists. It computes, so it is not taken for a hang.
GATED = """
import os
class Gated:
    def __reduce__(self):
        while os.path.exists('gate'):
            pass
        return str, ('passed',)
open('gate', 'w').close()
gated = Gated()
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({**OFTEN, "store.variable_timeout_s": 600})


def described(stack, session):
    return stack.http.get(f"/v1/sessions/{session.name}").json()


def await_backup(stack, session, execution):
    wait_until(lambda: described(stack, session).get("checkpoint_after") == execution, "a backup")


def run_and_back_up(stack, session, code):
    outcome = session.run(code)
    assert outcome.status == "ok", outcome.error["evalue"]
    await_backup(stack, session, outcome.done["execution"])
    return outcome.done["execution"]


def await_newer_backup(stack, session, than):
    wait_until(lambda: described(stack, session).get("checkpoint_at", 0) > than, "a newer backup")


def let_backups_pass(stack, count=3):
    """Another session's backups tell the time, however slow the machine."""
    clock = stack.connect().create()
    for _ in range(count):
        run_and_back_up(stack, clock, "tick = 1")
    clock.request("close")


def destroy_host(stack, *sessions, settings=None):
    stack.workers[-1].kill()
    shutil.rmtree(stack.workers[-1].state_dir)
    stack.add_worker(settings)
    for session in sessions:
        session.wait("status", state="lost")


def savers(stack):
    """They run at a lower priority than any kernel."""
    found = []
    for process in stack.worker.descendants():
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                found.append((process.nice(), process))
    levels = sorted({nice for nice, _ in found})
    return [process for nice, process in found if len(levels) > 2 and nice == levels[-1]]


def held_in_a_save(stack, **options):
    session = stack.connect().create(**options)
    run_and_back_up(stack, session, "n = 1")
    session.value(GATED)
    return session, wait_until(lambda: savers(stack), "a saver")[0]


def await_end(process):
    wait_until(lambda: not process.is_running(), "the saver to end")


def test_a_destroyed_host_costs_only_the_latest_cells_and_resume_names_them(start_stack):
    stack = start_stack({**OFTEN, **QUICK_DEATH, "store.variable_timeout_s": 600})
    client = stack.connect()
    behind, running, bare, restarted = (client.create(recovery=n != 2) for n in range(4))

    saved = run_and_back_up(
        stack, behind, "import random; random.seed(1); rows = [1]; gen = (n for n in rows)"
    )
    lost = [behind.run(code).done["execution"] for code in (GATED, "rows.append(2)")]

    before = run_and_back_up(stack, running, "n = 1")
    long_cell = running.start(
        "n = 2; input(); open('made.txt', 'w').write('mid-cell'); print('wrote'); input()"
    )
    prompt = running.wait("ask_user")["prompt"]
    made_at = described(stack, running)["checkpoint_at"]
    stack.http.put(f"/v1/sessions/{running.name}/files/sent.txt", content=b"uploaded").raise_for_status()
    await_newer_backup(stack, running, made_at)
    running.request("answer", prompt=prompt, value="")
    running.wait_for_output(long_cell, "wrote")

    only = bare.run("x = 1; open('kept.txt', 'w').write('kept')").done["execution"]
    run_and_back_up(stack, restarted, "old = 1")
    restarted.request("restart")
    await_backup(stack, restarted, None)
    let_backups_pass(stack)
    destroy_host(stack, behind, running, bare, restarted)

    reply = behind.request("resume")
    assert (reply["checkpoint_after"], reply["undone"]) == (saved, lost)
    assert [entry["name"] for entry in reply["skipped"]] == ["gen"]
    outcome = behind.run("rows, random.random() == random.Random(1).random()")
    assert outcome.result == "([1], True)"
    assert all(id in text for id in lost for text in (outcome.stderr, reply["message"]))
    assert outcome.of_type("started")[0]["count"] == 2

    reply = running.request("resume")
    assert (reply["checkpoint_after"], reply["undone"]) == (before, [long_cell])
    assert (
        running.value("n, open('made.txt').read(), open('sent.txt').read()") == "(1, 'mid-cell', 'uploaded')"
    )

    reply = bare.request("resume")
    assert reply["undone"] == [only] and "recovery: false" in reply["skipped"][0]["reason"]
    outcome = bare.run("'x' in globals(), open('kept.txt').read()")
    assert outcome.result == "(False, 'kept')" and "recovery: false" in outcome.stderr

    assert restarted.request("resume")["undone"] == []
    assert restarted.value("'old' in globals()") == "False"


MISCHIEF = """
import ctypes, mmap, os, signal, socket, subprocess, threading, time
kernel = os.getpid()
log = open('log.txt', 'w')
near, far = socket.socketpair()
with open('mapped', 'w+b') as file:
    file.write(b'a')
    file.flush()
    mapped = mmap.mmap(file.fileno(), 1)
class Does:
    def __init__(self, code): self.code = code
    def __reduce__(self):
        exec(self.code)
        return str, ('done',)
first = 1
prints = Does('print("noise"); os.write(2, b"noise"); display("noise")')
threads = Does('t = threading.Thread(target=int); t.start(); t.join()')
creates = Does('open("made", "w")')
deletes = Does('os.remove("mapped")')
writes = Does('log.write("noise"); log.flush()')
sends = Does('far.send(b"noise")')
connects = Does('socket.socket()')
spawns = Does('subprocess.run(["touch", "made"])')
kills = Does('os.kill(kernel, signal.SIGKILL)')
crashes = Does('ctypes.string_at(0)')
hangs = Does('time.sleep(1000)')
spins = Does('while True: pass')
last = 2
"""


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_pickling_code_has_no_effect_and_a_bad_variable_costs_no_other(start_stack, tier):
    stack = start_stack({**OFTEN, **QUICK_DEATH, "sandbox.tier": tier})
    session = stack.connect().create()
    # Under Landlock the saver cannot list its shared mappings, so it cannot protect them.
    scribbles = "scribbles = Does('mapped[0] = 98')" if tier == "bubblewrap" else ""
    saved = run_and_back_up(stack, session, MISCHIEF + scribbles)
    look = "sorted(os.listdir()), open('log.txt').read(), mapped[:], select.select([near], [], [], 0)[0]"
    execution = session.start(f"import select; print({look}); input()")
    session.wait("ask_user")
    printed = "".join(event["text"] for event in session.events if event["type"] == "stream")
    assert printed == "['log.txt', 'mapped']  b'a' []\n"
    assert not [event for event in session.events if event["type"] == "display"]

    destroy_host(stack, session)
    reply = session.request("resume")
    assert (reply["checkpoint_after"], reply["undone"]) == (saved, [execution])
    reasons = {entry["name"]: entry["reason"] for entry in reply["skipped"]}
    assert {"creates", "deletes", "writes", "sends", "connects", "spawns", "kills"} <= reasons.keys()
    assert "crashed" in reasons["crashes"]
    assert all("variable_timeout_s" in reasons[name] for name in ("hangs", "spins"))
    assert session.value("first, prints, threads, last") == "(1, 'done', 'done', 2)"


def test_only_a_change_is_saved_and_the_older_checkpoint_goes(stack):
    client = stack.connect()
    unused, session = client.create(), client.create()
    run_and_back_up(
        stack,
        session,
        "import subprocess; open('a', 'w').close(); child = subprocess.Popen('read x; rm a', shell=True, stdin=-1)",
    )
    let_backups_pass(stack, 1)
    made_at = described(stack, session)["checkpoint_at"]
    session.request("variables")
    let_backups_pass(stack)
    assert described(stack, session)["checkpoint_at"] == made_at
    assert "checkpoint_at" not in described(stack, unused)

    # No request tells the worker of this removal.
    [shell] = processes_where(stack.worker, lambda process: "read x; rm a" in process.cmdline())
    with open(f"/proc/{shell.pid}/fd/0", "w") as pipe:
        pipe.write("\n")
    await_newer_backup(stack, session, made_at)

    session.request("pause")
    session.request("resume")
    made_at = described(stack, session)["checkpoint_at"]
    let_backups_pass(stack)
    assert described(stack, session)["checkpoint_at"] == made_at
    session.request("close")
    wait_until(lambda: not any(path.is_file() for path in stack.store_dir.rglob("*")), "an empty store")


def test_cells_forks_interrupts_and_rollbacks_go_on_beside_a_save(stack):
    session, saver = held_in_a_save(stack)
    outcome = session.run("import time; time.sleep(0.5)")
    assert outcome.done["usage"]["cpu_ms"] < 100
    execution = session.start("input()")
    session.wait("ask_user")
    session.request("interrupt")
    assert session.finish(execution).status == "interrupted"
    session.value("del gated; n = 2")
    copy = session.client.attach(session.request("fork")["session"])
    assert copy.value("n") == "2"
    copy.request("close")
    assert session.run("os.abort()").done["variables"] == "rolled_back"
    assert savers(stack) == [saver]
    run_and_back_up(stack, session, "os.remove('gate')")
    assert session.run("os.wait()").error["ename"] == "ChildProcessError"
    session.request("close")


@pytest.mark.parametrize("request_type", ["pause", "restart", "close"])
def test_a_save_gives_way_to_a_request(stack, request_type):
    session, saver = held_in_a_save(stack)
    session.value("gated = None; n = 2")
    session.request(request_type)
    await_end(saver)
    if request_type != "close":
        assert session.value("globals().get('n', 0)") == {"pause": "2", "restart": "0"}[request_type]
        run_and_back_up(stack, session, "n = 3")
        session.request("close")


def test_a_drain_does_not_wait_for_a_save(start_stack):
    stack = start_stack({**OFTEN, "store.variable_timeout_s": 600})
    session, _ = held_in_a_save(stack)
    session.value("gated = None; n = 2")
    stack.add_worker()
    assert stack.worker.stop() == 0
    assert session.value("n") == "2"


def test_the_saver_counts_towards_no_limit_and_gives_way_when_it_is_too_large(stack):
    session = stack.connect().create(limits={"memory_mb": 200, "processes": 4})
    session.value("big = bytearray(b'a') * 120_000_000\n" + GATED)
    saver = wait_until(lambda: savers(stack), "a saver")[0]
    at_both_limits = """
import threading, time
del big; big = bytearray(b'b') * 120_000_000
threads = [threading.Thread(target=time.sleep, args=[1]) for _ in range(3)]
for thread in threads: thread.start()
for thread in threads: thread.join()
del big, thread, threads"""
    session.value(at_both_limits)
    assert savers(stack) == [saver]
    greedy = """
class Greedy:
    def __reduce__(self):
        self.held = b'a' * 450_000_000
        while True: pass
del gated; greedy = Greedy(); os.remove('gate')"""
    run_and_back_up(stack, session, greedy)
    assert session.run("n = 1").done["variables"] == "kept"
    session.request("close")


def test_saving_does_not_keep_a_session_from_idling(stack):
    session, saver = held_in_a_save(stack, idle_timeout_s=2, on_expiry="close")
    session.wait("status", state="closed")
    await_end(saver)


def test_the_user_is_told_while_the_store_fails(start_stack):
    stack = start_stack(OFTEN)
    session = stack.connect().create()
    away = stack.store_dir.rename(stack.folder / "away")
    stack.store_dir.touch()
    session.value("n = 1")
    wait_until(lambda: described(stack, session).get("backup_error"), "the warning")
    outcome = session.run("n = 2")
    assert "not being saved" in outcome.stderr
    stack.store_dir.unlink()
    away.rename(stack.store_dir)
    await_backup(stack, session, outcome.done["execution"])
    assert "backup_error" not in described(stack, session)
    assert session.run("n").stderr.endswith("this session's work is being saved again.\n")


def test_files_are_still_saved_when_the_variables_are_too_large(start_stack):
    stack = start_stack({**OFTEN, **QUICK_DEATH, "store.max_variables_mb": 1})
    session = stack.connect().create()
    saved = run_and_back_up(stack, session, "n = 1")
    session.value("import os; big = os.urandom(2_000_000); open('a.txt', 'w').write('new')")
    assert (
        "max_variables_mb"
        in wait_until(lambda: described(stack, session).get("backup_error"), "the warning")["hint"]
    )
    assert "its variables are not" in session.run("n").stderr
    destroy_host(stack, session)
    reply = session.request("resume")
    assert (reply["checkpoint_after"], len(reply["undone"])) == (saved, 2)
    assert session.value("n, open('a.txt').read()") == "(1, 'new')"


def test_a_stop_that_cannot_save_the_variables_keeps_those_of_the_last_checkpoint(start_stack):
    stack = start_stack({**OFTEN, "launcher.preload": [], "store.max_variables_mb": 1})
    session = stack.connect().create()
    saved = run_and_back_up(stack, session, "n = 1")
    late = session.run("import os; n = 2; big = os.urandom(2_000_000); open('a.txt', 'w').write('new')")
    stack.worker.stop()
    stack.worker.start()
    reply = session.request("resume")
    assert (reply.get("checkpoint_after"), reply.get("undone")) == (saved, [late.done["execution"]])
    assert reply["skipped"] == [] and "more than 1 MB" in reply["message"]
    outcome = session.run("n, open('a.txt').read()")
    assert outcome.result == "(1, 'new')"
    assert (
        "newest variables could not be saved" in outcome.stderr and late.done["execution"] in outcome.stderr
    )
    session.request("pause")
    assert "undone" not in session.request("resume")
    session.request("pause", variables=False)
    assert session.value("'n' in globals()") == "False"


def test_a_session_that_outlives_paused_ttl_s_still_has_a_whole_checkpoint(start_stack):
    ttl_s = 4
    stack = start_stack({**OFTEN, **QUICK_DEATH, "bus.paused_ttl_s": ttl_s, "store.sweep_interval_s": 0.2})
    client = stack.connect()
    still, busy = client.create(), client.create()
    for session in (still, busy):
        run_and_back_up(
            stack, session, "import os; old = os.urandom(3_000_000); open('old', 'wb').write(old)"
        )
    # A checkpoint that nobody kept up would be swept within twice the time.
    until = time.monotonic() + 2 * ttl_s + 1
    while time.monotonic() < until:
        run_and_back_up(stack, busy, "n = 1")
    destroy_host(stack, still, busy)
    for session in (still, busy):
        assert session.request("resume")["undone"] == []
    for session in (still, busy):
        assert session.value("open('old', 'rb').read() == old") == "True"


def test_the_preloaded_libraries_pickle_well_in_the_saver(start_stack):
    stack = start_stack({**QUICK_DEATH, "store.checkpoint_interval_s": 0.3, "launcher.preload": ["pandas"]})
    session = stack.connect().create()
    code = """
import numpy as np, pandas as pd
square = np.random.rand(500, 500); total = (square @ square).sum()
frame = pd.DataFrame({'text': ['x'] * 9, 'time': pd.date_range('2020', periods=9, tz='Europe/Paris')})
axes = frame.reset_index().plot(y='index')
import sqlite3
memory, disk = sqlite3.connect(':memory:'), sqlite3.connect('disk.db')
for db in (memory, disk): db.executescript('create table t (n); insert into t values (7)')
del db
log = open('log.txt', 'w'); log.write('buffered')"""
    run_and_back_up(stack, session, code)
    destroy_host(stack, session, settings={"launcher.preload": []})
    skipped = session.request("resume")["skipped"]
    assert [entry["name"] for entry in skipped] == ["log"]
    for name in ("memory", "disk"):
        assert session.value(f"{name}.execute('select n from t').fetchall()") == "[(7,)]"
    assert (
        session.value("bool(np.isclose((square @ square).sum(), total)), len(frame), len(axes.lines)")
        == "(True, 9, 1)"
    )
