"""An idle session is saved and then only frozen, so it wakes with all that no checkpoint holds."""

import time

import pytest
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
from harness.cluster import assert_unbroken

UNPICKLABLE = f"""
import decimal, os, socket, sqlite3, subprocess, tempfile, threading, time
{LAZY}
decimal.getcontext().prec = 7
database = sqlite3.connect(":memory:"); database.execute("create table t as select 5")
near, far = socket.socketpair(); near.send(b"in flight")
log = open("log", "w"); log.write("before ")
scratch = os.path.join(tempfile.gettempdir(), "scratch"); open(scratch, "w").write("temporary")
ticks = 0
def spin():
    global ticks
    while True:
        ticks += 1
        time.sleep(0.002)
threading.Thread(target=spin, daemon=True).start()
child = subprocess.Popen("while :; do echo >>beats; sleep 0.02; done", shell=True)
subprocess.run("setsid sh -c 'while :; do sleep 0.02; done' >/dev/null 2>&1 &", shell=True)
suspended = subprocess.Popen(["sleep", "600"]); suspended.send_signal(19)
"""
CHECK = """
log.write("after"); log.close()
seen, beats = ticks, os.path.getsize("beats")
while ticks == seen or os.path.getsize("beats") == beats:
    time.sleep(0.01)
last_change = os.waitid(os.P_PID, suspended.pid, os.WSTOPPED | os.WCONTINUED)
print(next(lazy), decimal.Decimal(1) / 3, database.execute("select * from t").fetchone(), far.recv(99))
print(open("log").read(), open(scratch).read(), child.poll(), last_change.si_code == os.CLD_STOPPED)
"""
# Linux sends the signal, so no process needs to be running.
THAWS_ITSELF = f"""
import ctypes, signal, struct, threading
{LAZY}
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
signal.signal(signal.SIGCONT, lambda *_: None)
for period_ns in (800_000_000, 900_000_000):
    assert libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
    assert libc.timer_settime(timer, 0, struct.pack("4q", 0, period_ns, 0, period_ns), None) == 0
threading.Thread(target=threading.Event().wait, name="waiter", daemon=True).start()
"""
THAW_EACH_OTHER = f"""
import os, subprocess, sys
{LAZY}
program = '''
import os, signal, time
os.fork(); os.fork()
while True:
    os.kill(0, signal.SIGCONT)
    time.sleep(0.0005)
'''
ring = subprocess.Popen([sys.executable, "-c", program], start_new_session=True)
"""


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(LIGHT | {"quota.live_sessions": 2}, workers=2)


@pytest.fixture(scope="module", params=["bubblewrap", "landlock"])
def tier(start_module_stack, request):
    return start_module_stack(LIGHT | {"sandbox.tier": request.param})


def processes_of(stack):
    return [process for worker in stack.workers for process in stopped(worker)]


@pytest.fixture(autouse=True)
def close_sessions(request):
    stack = request.getfixturevalue("tier" if "tier" in request.fixturenames else "stack")
    yield
    for session in stack.http.get("/v1/sessions").json()["sessions"]:
        stack.http.delete(f"/v1/sessions/{session['session']}")
    wait_until(lambda: not processes_of(stack), "closed sessions' processes to end")


def assert_still(processes):
    """Nothing can be waited for here: the claim is that nothing happens."""
    switches = [process.num_ctx_switches() for process in processes]
    time.sleep(0.3)
    assert [process.num_ctx_switches() for process in processes] == switches


def test_nothing_runs_and_nothing_is_lost(tier):
    session = frozen_session(tier.connect(), UNPICKLABLE)
    frozen = processes_of(tier)
    assert [process.name() for process in frozen].count("sh") == 2
    assert_still(frozen)
    outcome = session.run(CHECK)
    assert outcome.stdout == "1 0.3333333 (5,) b'in flight'\nbefore after temporary None True\n"
    assert outcome.stderr == ""
    assert_unbroken(session.events)


def test_processes_that_continue_each_other_are_all_stopped(tier):
    session = frozen_session(tier.connect(), THAW_EACH_OTHER)
    frozen = processes_of(tier)
    assert len(frozen) >= 5
    assert_still(frozen)
    assert_kept_its_processes(session)


def test_a_session_that_thaws_itself_loses_its_processes(tier):
    session = tier.connect().create(idle_timeout_s=0.3)
    before = len(tier.worker.log)
    fall_idle(session, THAWS_ITSELF)
    wait_until(lambda: "would not stay frozen" in tier.worker.log[before:], "the worker to notice")
    outcome = session.run("'lazy' in dir()")
    assert outcome.result == "False" and "threads (waiter)" in outcome.stderr


def test_it_is_paused_to_all_and_wakes_on_its_own_worker(stack):
    token = stack.make_token("ada")["token"]
    ada, http = stack.connect(token), stack.http_as(token)
    session = frozen_session(ada, session="idle")
    record = http.get("/v1/sessions/idle").json()
    assert (record["state"], record["worker"]) == ("paused", None)
    assert [lost["name"] for lost in record.pop("skipped")] == ["lazy"]
    assert http.get("/v1/sessions").json()["sessions"] == [record]
    assert stack.connect(token).attach("idle").info["state"] == "paused"
    watcher = stack.connect(stack.make_token("ada", ["watch"])["token"])
    assert "cannot wake" in watcher.refusal("variables", session="idle")["message"]
    assert session.refusal("variables", wake=False)["code"] == "conflict"
    for path in ["?", "note?", "note?stat=true&"]:
        assert http.get(f"/v1/sessions/idle/files/{path}wake=false").status_code == 409
    assert http.get("/v1/sessions/idle").json()["state"] == "paused"

    # It holds none of the quota, and needs some to wake. Its own worker is then the fuller one.
    others = [ada.create(), ada.create()]
    assert session.refusal("execute", code="1")["code"] == "rate_limited"
    next(other for other in others if other.info["worker"] != session.info["worker"]).request("close")
    assert http.put("/v1/sessions/idle/files/note", content=b"x").is_success
    fall_idle(session, "pass")
    assert session.request("resume")["skipped"] == []
    assert_kept_its_processes(session)

    fall_idle(session, "pass")
    frozen = processes_of(stack)
    assert stack.http.delete("/v1/sessions/idle", params={"user": "ada"}).is_success
    wait_for_end(frozen)


def test_requests_that_race_the_freeze_lose_nothing(client):
    session = client.create(idle_timeout_s=0.1)
    session.value(LAZY)
    for turn in range(1, 25):
        time.sleep(0.095 + turn * 0.003)
        outcome = session.run("next(lazy)")
        assert (outcome.result, outcome.stderr) == (str(turn), "")
    assert_unbroken(session.events)


def test_a_rollback_works_after_waking(client):
    session = frozen_session(client)
    assert session.run("import os; os._exit(1)").done["variables"] == "rolled_back"
    assert_kept_its_processes(session)


def test_pause_ends_the_processes(stack, client):
    session = frozen_session(client)
    frozen = processes_of(stack)
    assert [entry["name"] for entry in session.request("pause")["skipped"]] == ["lazy"]
    wait_for_end(frozen)
    assert_came_from_its_checkpoint(session)


def test_a_new_session_of_the_same_name_is_not_the_frozen_one(client):
    frozen_session(client, session="again").request("close")
    assert client.create(session="again").value("'lazy' in dir()") == "False"


def test_children_freeze_with_their_parent(stack, client):
    parent = client.create(idle_timeout_s=1)
    child = client.create(parent=parent.name)
    parent.value(LAZY)
    fall_idle(child)
    wait_until(lambda: stack.http.get(f"/v1/sessions/{parent.name}").json()["state"] == "paused")
    assert_kept_its_processes(child)
    assert_kept_its_processes(parent)

    fall_idle(child, "pass")
    parent.request("pause")
    assert "parent" in child.wait("status", state="closed")["reason"]
