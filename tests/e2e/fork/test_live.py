"""Live copies are exact, and each is a whole session of its own."""

import json
import shutil

import pytest
from e2e.folders.steps import download, kill_everything, upload, wait_for_state
from e2e.fork.steps import BULK, GENERATOR, LIGHT, close, fork, live_copy, on_disk
from harness import offer_packages, wait_until
from harness.cluster import is_alive, processes_where
from harness.ports import Visitor, open_port, start_server
from harness.terminal import Terminal

both_folders = pytest.mark.parametrize("bulk", ["pass", BULK], ids=["copied", "layered"])


def test_copies_have_everything_and_then_go_their_own_ways(session):
    session.value(f"import numpy as np, random\n{GENERATOR}\nones = np.ones((300, 300)); _ = ones @ ones")
    session.value("open('note', 'w').write('original'); open('/tmp/scratch', 'w').write('temporary')")
    reply, copies = fork(session, live=True, count=3, into="branch")
    assert reply["sessions"] == ["branch-1", "branch-2", "branch-3"] and reply["session"] == "branch-1"
    assert (reply["exact"], reply["skipped"]) == (True, []) and "reason" not in reply

    for number, copy in enumerate(copies):
        outcome = copy.run(
            f"ones += {number}; open('note', 'a').write(' {number}'); print('out')\n"
            "next(rows), int((ones @ ones)[0, 0]), open('/tmp/scratch').read()"
        )
        assert (outcome.stdout, outcome.stderr) == ("out\n", "")
        assert outcome.result == f"(1, {300 * (1 + number) ** 2}, 'temporary')"
        assert outcome.of_type("started")[0]["count"] == 3 and outcome.done["files"] == ["note"]
    assert [copy.value("open('note').read()") for copy in copies] == [f"'original {n}'" for n in range(3)]
    outcome = session.run("next(rows), int(ones[0, 0]), open('note').read()")
    assert (outcome.result, outcome.stdout) == ("(1, 1, 'original')", "")
    assert len({member.value("random.random()") for member in (session, *copies)}) == 1
    close(*copies)


def test_a_mapped_file_is_found_whatever_its_name(session):
    """Linux's list of mappings writes the first two names alike."""
    session.value(
        r"""import numpy as np
names = ['a\nb', 'a\\012b', 'c\\012\n']
mapped = [np.memmap(name, 'int8', 'w+', shape=1) for name in names]"""
    )
    _, [copy] = fork(session, live=True, count=1)
    copy.value("for n, each in enumerate(mapped, 1): each[0] = n")
    on_disk_now = "[open(name, 'rb').read()[0] for name in names]"
    assert (copy.value(on_disk_now), session.value(on_disk_now)) == ("[1, 2, 3]", "[0, 0, 0]")
    close(copy)


OPEN_THINGS = """
import mmap, multiprocessing, os, sqlite3, tempfile
import numpy as np
os.makedirs('deep/er'); os.chdir('deep')
log = open('log', 'w', buffering=1); log.write('before\\n')
of_a_process, of_the_system = open('/proc/self/status'), open('/etc/passwd')
db = sqlite3.connect('plain.db', isolation_level=None); db.execute('create table t (v)')
wal = sqlite3.connect('wal.db', isolation_level=None); wal.execute('pragma journal_mode=wal')
wal.execute('create table t (v)')
mapped = np.memmap('mapped', 'int8', 'w+', shape=9000)
private = np.memmap('mapped', 'int8', 'c'); private[8999] = 7
nameless = tempfile.TemporaryFile(buffering=0); nameless.write(b'a')
shared = multiprocessing.Value('i', 0)
anonymous = mmap.mmap(-1, 10)
def change(n):
    log.write(f'{n}\\n'); nameless.write(b'%d' % n)
    for connection in db, wal:
        connection.execute('insert into t values (?)', (n,))
    mapped[0] += n; shared.value += n; anonymous[0] += n
def look():
    return (open('log').read(), os.pread(nameless.fileno(), 9, 0),
        [sqlite3.connect(name).execute('select v from t').fetchall() for name in ('plain.db', 'wal.db')],
        open('mapped', 'rb').read(1)[0], int(private[0]), int(private[-1]), shared.value, anonymous[0])
"""


@both_folders
def test_what_was_open_or_mapped_is_the_copys_own(session, bulk):
    session.value(f"{bulk}\n{OPEN_THINGS}")
    reply, copies = fork(session, live=True, count=2)
    assert (reply["exact"], reply["skipped"]) == (True, [])
    for n, member in enumerate((session, *copies), 1):
        member.value(f"change({n})")
    for n, member in enumerate((session, *copies), 1):
        assert member.value("print(look())") is None
        expected = (f"before\n{n}\n", b"a%d" % n, [[(n,)], [(n,)]], n, n, 7, n, n)
        assert member.value("repr(look())") == repr(repr(expected))
    close(*copies)


def test_large_files_are_stored_once_and_count_in_each_copy(stack, client):
    session = client.create(limits={"disk_mb": 12})
    session.value(f"{BULK}\nimport os; os.makedirs('data/inner'); open('data/inner/file', 'w').write('one')")
    first, second = live_copy(session), live_copy(session)
    third = live_copy(first)
    stored = {path.stat().st_ino for path in on_disk(stack.worker, "snapshots/*/files/bulk")}
    assert int(third.value("os.stat('bulk').st_ino")) == int(second.value("os.stat('bulk').st_ino")) in stored

    first.value("open('bulk', 'r+b').write(b'y'); os.rename('data', 'moved')")
    assert (
        first.value("open('moved/inner/file').read(), sorted(os.listdir())") == "('one', ['bulk', 'moved'])"
    )
    reply = stack.http.post(f"/v1/sessions/{third.name}/files/data", json={"move_to": "elsewhere"})
    assert reply.is_success, reply.text
    assert download(stack, third, "elsewhere/inner/file") == "one" and not download(
        stack, third, "data/inner/file"
    )
    for untouched in session, second, third:
        assert untouched.value("open('bulk').read(1)") == "'x'"
    over = second.run("open('more', 'wb').write(b'x' * 8_000_000); import time; time.sleep(60)")
    assert "disk" in over.done["error"]["message"]
    close(session, first, second, third)


@both_folders
def test_a_copy_crashes_restarts_forks_and_outlives_its_original(stack, client, bulk):
    session = client.create()
    session.value(f"{bulk}\n{GENERATOR}\nimport os, subprocess; open('note', 'w').write('kept')")
    copy = live_copy(session)
    assert copy.run("next(rows); os._exit(1)").done["variables"] == "rolled_back"
    grandchild = live_copy(copy)
    for member in session, copy:
        member.value(
            f"subprocess.Popen(['{session.name}', '600'], executable='sleep', start_new_session=True)"
        )
        member.value(f"open('{session.name}', 'w').close()")
    sleepers = processes_where(stack.worker, lambda process: process.cmdline() == [session.name, "600"])
    assert len(sleepers) == len(on_disk(stack.worker, f"volumes/*/home/{session.name}")) == 2
    close(session, copy)
    wait_until(lambda: not any(map(is_alive, sleepers)), "the closed sessions' processes to end")
    wait_until(lambda: not on_disk(stack.worker, f"volumes/*/home/{session.name}"), "their folders to go")

    assert grandchild.value("next(rows), open('note').read()") == "(1, 'kept')"
    child = client.create(parent=grandchild.name)
    assert child.value("open('note', 'a').write('!'); open('note').read()") == "'kept!'"
    grandchild.request("restart")
    assert grandchild.value("x = 5; 'rows' in dir(), open('note').read()") == "(False, 'kept!')"
    grandchild.request("pause")
    assert grandchild.value("x, open('note').read()") == "(5, 'kept!')"
    close(grandchild)


def test_each_copy_has_its_own_limits(client):
    session = client.create(limits={"processes": 12, "memory_mb": 300})
    session.value(f"import subprocess, time\n{GENERATOR}")
    _, copies = fork(session, live=True, count=6)
    for member in *copies, session:  # Together, far more than one of them may have.
        member.value("kept = [subprocess.Popen(['sleep', '600']) for _ in range(7)]")
    over = copies[0].run("hog = b'x' * 400_000_000; time.sleep(60)")
    assert "memory" in over.done["error"]["message"] and over.done["variables"] == "rolled_back"
    for member in copies[1], session:
        over = member.run("more = [subprocess.Popen(['sleep', '600']) for _ in range(12)]; time.sleep(60)")
        assert "processes" in over.done["error"]["message"]
    assert copies[2].value("next(rows), [child.poll() for child in kept]") == f"(1, {[None] * 7})"
    close(session, *copies)


def test_a_copy_is_told_what_did_not_come_along(session):
    session.value(
        "import asyncio, subprocess, threading, time\n"
        "threading.Thread(target=time.sleep, args=[600], name='poller', daemon=True).start()\n"
        "child = subprocess.Popen(['sleep', '600']); open('/tmp/huge', 'w').truncate(100_000_000)\n"
        "await asyncio.sleep(0)"
    )
    reply, [copy] = fork(session, live=True)
    assert {entry["name"] for entry in reply["skipped"]} == {"thread poller", "process sleep", "/tmp/huge"}
    outcome = copy.run("child.kill(); child.wait(), await asyncio.to_thread(lambda: 'woken')")
    assert outcome.result == "(255, 'woken')"
    assert all(word in outcome.stderr for word in ("poller", "sleep", "/tmp/huge"))
    assert session.value("child.poll()") is None
    close(copy)


@pytest.mark.parametrize("live", [True, False])
def test_a_mark_is_forked_with_its_files(session, live):
    session.value(f"{GENERATOR}\nimport os; x = 1; log = open('log', 'w', buffering=1); log.write('then')")
    session.value("log.flush()")
    session.request("mark", mark="then")
    session.value("x = 2; next(rows); os.remove('log'); open('later', 'w').close()")
    reply, copies = fork(session, live=live, mark="then", count=2)
    assert reply["exact"] is live and ("rows" in [entry["name"] for entry in reply["skipped"]]) is not live
    for copy in copies:
        outcome = copy.run("x, os.listdir(), open('log').read()")
        assert (outcome.result, outcome.of_type("started")[0]["count"]) == ("(1, ['log'], 'then')", 3)
    if live:
        assert copies[0].value("log.write('!\\n'); next(rows), open('log').read()") == "(1, 'then!\\n')"
    assert session.value("x, os.listdir()") == "(2, ['later'])"
    assert session.refusal("fork", live=live, mark="never", into="unmade")["code"] == "conflict"
    assert session.client.refusal("attach", session="unmade")["code"] == "not_found"
    close(*copies)


def test_a_layered_copy_is_marked_and_rewound(session):
    session.value(f"{BULK}\nimport os; os.mkdir('data'); open('data/file', 'w').write('one')")
    copy = live_copy(session)
    assert copy.request("mark", mark="start")["files"]
    copy.value(
        "import shutil; shutil.rmtree('data'); open('bulk', 'r+').write('y'); open('new', 'w').close()"
    )
    assert copy.request("rewind", mark="start", files=True)["skipped"] == []
    look = "sorted(os.listdir()), open('data/file').read(), open('bulk').read(1)"
    assert copy.value(look) == "(['bulk', 'data'], 'one', 'x')"
    close(copy)


def test_a_workspace_stays_shared(client):
    session = client.create(workspace="forked", cwd="/app")
    session.value(f"{GENERATOR}\nopen('here', 'w').write('app')")
    reply, [copy] = fork(session, live=True)
    assert reply["exact"] and reply["workspace"] == "forked"
    copy.value("open('/home/user/note', 'w').write('shared'); open('here', 'a').write('!')")
    assert copy.value("open('/app/here').read()") == "'app!'"
    assert session.value("open('/home/user/note').read(), open('here').read()") == "('shared', 'app')"
    close(session, copy)


def test_commands_terminals_and_ports_work_in_a_copy_whose_original_has_gone(stack, client):
    session = client.create()
    session.value(BULK)
    copy = live_copy(session)
    close(session)
    upload(stack, copy, "note", "uploaded")
    ran = stack.http.post(f"/v1/sessions/{copy.name}/exec", json={"command": "cat /workspace/note"}).json()
    assert ran["stdout"] == "uploaded"
    with Terminal(stack.gateway, copy.name) as terminal:
        assert (
            terminal.run("cat note; test -t 0 && test -c $(tty) && echo ' on a terminal'")
            == "uploaded on a terminal"
        )
    url = open_port(stack.http, copy.name, start_server(copy))["url"]
    with Visitor(stack.gateway, url) as visitor:
        assert visitor.get("/").status_code == 200
    close(copy)


def test_a_frozen_original_leaves_its_copy_running(stack, client):
    session = client.create(idle_timeout_s=2)
    session.value(GENERATOR)
    copy = live_copy(session, lifetime_s=600)
    wait_for_state(stack, session, "paused")
    assert copy.value("next(rows)") == "1"
    close(session, copy)


def test_files_survive_the_worker_and_a_copy_moves(start_stack):
    stack = start_stack(LIGHT | {"store.checkpoint_interval_s": 0})
    client = stack.connect()
    session = client.create()
    session.value(f"{BULK}\nimport os; x = 1; open('kept', 'w').write('old'); open('gone', 'w').close()")
    session.value("os.mkdir('data')")
    copy = live_copy(session)
    close(session)
    copy.value("os.remove('gone'); open('new', 'w').write('new')")
    kill_everything(stack.worker)
    stack.worker.start()
    wait_for_state(stack, copy, "lost")
    assert "files were kept" in copy.request("resume")["message"]
    look = "import os; sorted(os.listdir()), os.path.getsize('bulk'), open('kept').read()"
    assert copy.value(look) == "(['bulk', 'data', 'kept', 'new'], 5000000, 'old')"

    copy.value("y = 2; os.rename('data', 'moved'); os.rmdir('moved')")
    moving = live_copy(copy)
    second = stack.add_worker()
    stack.http.post(f"/v1/workers/{stack.worker.name}/drain").raise_for_status()
    moving.wait("status", state="ready", worker=second.name)
    assert moving.value("y") == "2" and moving.value(look) == "(['bulk', 'kept', 'new'], 5000000, 'old')"
    wait_until(lambda: not on_disk(stack.worker, "snapshots/*"), "the snapshots to go")


def has_saved_variables(stack, session):
    stored = stack.redis.db.hget(f"kernelgate:session:operator:{session.name}", "checkpoint")
    return stored and "variables" in json.loads(stored)["parts"]


def test_copies_are_backed_up_before_they_run_a_cell(start_stack):
    stack = start_stack(LIGHT)
    session = stack.connect().create()
    session.value(f"{BULK}\nx = 1")
    copies = [live_copy(session), *fork(session, count=2)[1]]
    for copy in copies:
        wait_until(lambda copy=copy: has_saved_variables(stack, copy), "a checkpoint with the variables")
    kill_everything(stack.worker)
    shutil.rmtree(stack.worker.state_dir / "worker/launcher/volumes", ignore_errors=True)
    stack.worker.start()
    for copy in copies:
        wait_for_state(stack, copy, "lost")
        copy.request("resume")
        assert copy.value("x, len(open('bulk').read())") == "(1, 5000000)"


def test_each_copy_has_packages_of_its_own(start_stack):
    stack = start_stack(LIGHT | offer_packages("emoji", "dill"))
    session = stack.connect().create(dependencies=["dill"])
    session.value(
        f"import importlib.util, os; os.chdir(os.environ['SANDBOX_PACKAGES']); {BULK}; os.chdir('/')"
    )
    installer, by_pip = fork(session, live=True, count=2)[1]
    assert on_disk(stack.worker, "volumes/*/packages-base")
    assert installer.run("import emoji", dependencies=["emoji"]).status == "ok"
    look = "importlib.invalidate_caches(); [bool(importlib.util.find_spec(n)) for n in ('emoji', 'dill')]"
    assert session.value(look) == "[False, True]"
    close(session)
    changes = "pip install -q emoji && pip uninstall -qy dill"
    ran = stack.http.post(f"/v1/sessions/{by_pip.name}/exec", json={"command": changes}, timeout=120).json()
    assert ran["exit_code"] == 0, ran
    assert (installer.value(look), by_pip.value(look)) == ("[True, True]", "[True, False]")


def test_a_ports_url_neither_stops_live_forks_nor_is_stopped_by_them(stack, session):
    url = open_port(stack.http, session.name, start_server(session))["url"]
    with Visitor(stack.gateway, url) as visitor:
        assert visitor.get("/").status_code == 200
        copy = live_copy(session)
        assert visitor.get("/").status_code == 200
    with Visitor(stack.gateway, open_port(stack.http, copy.name, start_server(copy, 8001))["url"]) as visitor:
        assert visitor.get("/").status_code == 200
    close(copy)


def test_a_copy_whose_sandbox_is_killed_by_its_original_goes_on_alone(stack, client):
    session = client.create()
    session.value(f"{BULK}\nimport os; x = 1")
    copy = live_copy(session)
    copy.value("open('note', 'w').write('kept')")
    session.value(
        "for pid in filter(str.isdigit, os.listdir('/proc')):\n"
        "    try: status = open(f'/proc/{pid}/status').read()\n"
        "    except OSError: continue\n"
        "    if f'NSpid:\\t{pid}\\t1\\n' in status: os.kill(int(pid), 9)"
    )
    copy.wait("status", state="starting", fresh=True)
    look = "import os; 'x' in dir(), sorted(os.listdir())"
    wait_until(
        lambda: "error" not in client.reply(client.send("variables", session=copy.name)), "a new kernel"
    )
    assert copy.value(look) == "(False, ['bulk', 'note'])"
    again = live_copy(copy)
    assert again.value(look) == "(False, ['bulk', 'note'])"
    close(session, copy, again)


def test_a_copys_kernel_is_not_among_its_originals_pythons(session):
    copy = live_copy(session)
    session.value(
        "import os, subprocess\n"
        "def named(name): return set(map(int, subprocess.getoutput(f'pgrep {name}').split()))"
    )
    assert session.value("os.getpid() in named('python'), bool(named('live-copy'))") == "(True, True)"
    assert copy.value("open('/proc/self/comm').read()") == repr("live-copy\n")
    close(copy)
