"""A crash costs one cell, and the copy that makes it so is never felt."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import offer_packages, wait_until

SEGFAULT = "import ctypes\nctypes.string_at(0)"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages("h5py"))


def crash(session, code=SEGFAULT):
    """Rolls back exactly one cell. The budget allows a standby after each of a session's first 25."""
    done = session.run(code).done
    assert (done["status"], done["variables"], done.get("undone", [])) == ("crashed", "rolled_back", [])
    return done["error"]["message"]


def test_each_kind_of_death_is_named_and_rolled_back_in_a_row(session):
    session.run(
        "import os, signal, sqlite3; db = sqlite3.connect(':memory:'); db.execute('create table t (n)')"
    )
    deaths = {
        SEGFAULT: "SIGSEGV (Segmentation fault) at Cell In[2], line 3",
        "os._exit(7)": "exited with code 7",
        "os.abort()": "SIGABRT",
        "os.kill(os.getpid(), signal.SIGKILL)": "SIGKILL",
        "import threading, ctypes; t = threading.Thread(target=ctypes.string_at, args=[0]); t.start(); t.join()": "SIGSEGV",
        "get_ipython().channel.socket.send(b'not a frame'); signal.pause()": "sent the worker",
    }
    for code, cause in deaths.items():
        assert cause in crash(session, f"db.execute('insert into t values (1)')\n{code}")
    assert session.value("db.execute('select count(*) from t').fetchone()") == "(0,)"
    assert session.run("input()", ["still asks"]).result == "'still asks'"


def test_sessions_that_start_together_each_have_a_standby(stack):
    def start_and_crash(number):
        with stack.connect() as client:
            session = client.create()
            session.run(f"kept = {number}")
            crash(session)
            assert session.value("kept") == str(number)
            session.request("close")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(start_and_crash, range(16)))


def test_a_memory_kill_rolls_back(client):
    session = client.create(limits={"memory_mb": 200})
    session.run("kept = 1")
    assert "memory" in crash(session, "hog = []\nwhile True: hog.append(b'x' * 5_000_000)")
    assert session.value("kept, 'hog' in globals()") == "(1, False)"


def test_a_timeout_in_native_code_rolls_back(session):
    session.run("kept = 1")
    done = session.run("kept = 2; sum(range(10**13))", timeout_s=0.2).done
    assert (done["status"], done["variables"]) == ("timeout", "rolled_back")
    assert session.value("kept") == "1"


def test_without_a_standby_the_variables_are_lost(client):
    session = client.create(recovery=False)
    session.run("gone = 1")
    assert session.run(SEGFAULT).done["variables"] == "lost"
    assert session.value("'gone' in globals()") == "False"


def test_a_tight_loop_is_told_exactly_what_was_undone(session):
    session.run("ran = []")
    ids = [
        session.client.send("execute", session=session.name, code=f"ran.append({n})", silent=n % 3 > 0)
        for n in range(150)
    ]
    done = session.run(SEGFAULT).done
    kept = int(session.value("len(ran)"))
    assert done["variables"] == "rolled_back"
    assert done.get("undone", []) == ids[kept:]


def test_the_budget_counts_the_pages_that_cells_have_to_copy(session):
    session.run(
        "import resource, time, numpy as np\narray = np.ones(2560 * resource.getpagesize()); copies = 0\n"
        "faults = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_minflt; begun = time.monotonic()"
    )
    for _ in range(80):
        session.run("before = faults(); array += 1; copies += faults() - before > 20_000")
    # Each copy of these 20,480 pages is charged a twentieth of a second.
    assert 20 <= int(session.value("copies")) <= 26 + float(session.value("time.monotonic() - begun"))


def test_the_standby_is_not_felt(session):
    session.run(
        "import fcntl, os, signal, socket, subprocess\n"
        "heard = []; signal.signal(signal.SIGCHLD, lambda *_: heard.append('child'))\n"
        "os.register_at_fork(before=lambda: heard.append('fork'))\n"
        "server = socket.create_server(('127.0.0.1', 0)); address = server.getsockname()\n"
        "locked = open('lock', 'w'); fcntl.flock(locked, fcntl.LOCK_EX)\n"
        "cat = subprocess.Popen(['cat'], stdin=subprocess.PIPE)"
    )
    assert session.value("heard") == "[]"
    assert session.value("cat.stdin.close(); cat.wait(20)") == "0"
    assert session.run("os.wait()").error["ename"] == "ChildProcessError"
    session.value("server.close(); socket.create_server(address).close()")
    session.value("locked.close(); fcntl.flock(open('lock'), fcntl.LOCK_EX | fcntl.LOCK_NB)")


def new_kernel(stack, client):
    """A session that has run one cell, and its kernel's process, once that has a standby."""
    session = client.create()
    session.run(f"open('/proc/self/comm', 'w').write('{session.name[:15]}')")

    def both():
        named = [process for process in stack.worker.descendants() if has_name(process, session.name[:15])]
        return len(named) == 2 and all(process.status() == "sleeping" for process in named) and named

    return session, max(wait_until(both), key=lambda process: process.memory_info().shared)


def has_name(process, name):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.name() == name


def test_an_idle_kernel_shares_nearly_all_its_pages_with_its_standby(stack, client):
    _, kernel = new_kernel(stack, client)
    assert kernel.memory_full_info().uss < 400_000


def test_pages_are_copied_ahead_of_a_third_cell_and_given_back_if_none_comes(stack, client):
    session, kernel = new_kernel(stack, client)
    session.run("import time; time.sleep(0.1); x = 1")
    wait_until(lambda: kernel.memory_full_info().uss > 1_800_000)
    session.run("import sys; time.sleep(0.1); sys.modules['kernelgate_kernel.standby']._COPIED_AHEAD_S = 0.1")
    wait_until(lambda: kernel.memory_full_info().uss < 400_000)
    crash(session, "x = 2\n" + SEGFAULT)
    assert session.value("x") == "1"


def test_a_signal_is_handled_while_the_kernel_sleeps_after_its_fork(session):
    session.run(
        "import signal; signal.signal(signal.SIGALRM, lambda *_: print('rang'))\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.2)"
    )
    session.wait_for_output(None, "rang")
    assert session.value("signal.pthread_sigmask(signal.SIG_BLOCK, [])") == "set()"


def test_no_thread_hears_of_the_standby(session):
    session.run(
        "import os, signal, subprocess, threading\n"
        "heard = []; signal.signal(signal.SIGCHLD, lambda *_: heard.append('signal'))\n"
        "cat = subprocess.Popen(['cat'], stdin=subprocess.PIPE)\n"
        "waiter = threading.Thread(target=lambda: heard.append(os.wait()[0] == cat.pid)); waiter.start()"
    )
    assert [session.value("heard") for _ in range(5)] == ["[]"] * 5
    assert session.value("cat.stdin.close(); waiter.join(); True in heard") == "True"


def test_threads_that_fork_handlers_restart_live_on_in_the_kernel_and_after_a_rollback(session):
    session.run(
        "import ctypes, os\nlibc = ctypes.CDLL(None); started = []\n"
        "@ctypes.PYFUNCTYPE(None)\n"
        "def restart():\n"
        " libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None); started.append(os.getpid())\n"
        "libc.__register_atfork(None, restart, restart, None); before = len(os.listdir('/proc/self/task'))"
    )
    assert (
        session.value("started == [os.getpid()], len(os.listdir('/proc/self/task')) - before") == "(True, 1)"
    )
    crash(session)
    assert session.value("started.count(os.getpid()), len(os.listdir('/proc/self/task'))") == "(2, 3)"


def test_a_child_is_still_followed_after_a_rollback(session):
    session.run("import subprocess; child = subprocess.Popen(['sleep', '600'])")
    for _ in range(2):
        crash(session)
        assert session.value("child.poll()") is None
    assert session.run("child.wait(0.05)").error["ename"] == "TimeoutExpired"
    outcome = session.run("child.terminate(); child.wait(), child.poll()")
    assert outcome.result == "(255, 255)" and "exit status" in outcome.stderr


def test_a_child_that_failed_is_no_success_after_a_rollback(session):
    session.run("import subprocess; child = subprocess.Popen('read line; exit 3', shell=True, stdin=-1)")
    crash(session, "child.communicate()\n" + SEGFAULT)
    assert session.value("child.poll()") == "255"


@pytest.mark.full
def test_one_interrupt_keeps_a_long_cells_work(session):
    session.run("import itertools, os, time")
    # It prints from inside the native call, so the interrupt cannot land between the two.
    execution = session.start(
        "time.sleep(10.5); sum(itertools.chain(map(os.write, [1], [b'trained']), range(10**13)))"
    )
    session.wait_for_output(execution, "trained")
    session.request("interrupt")
    session.wait_for_output(execution, "Interrupt again")
    session.request("interrupt")
    done = session.finish(execution).done
    assert (done["status"], done["variables"]) == ("interrupted", "rolled_back")


def test_open_files_keep_their_place_and_their_locks(session):
    session.run(
        "import fcntl, h5py, sqlite3\nopen('rows', 'w').write('abcdef'); rows = open('rows', 'rb', 0); rows.read(2)\n"
        "db = sqlite3.connect('a.db'); db.execute('pragma journal_mode=wal')\n"
        "db.execute('create table t (n)'); db.execute('insert into t values (1)'); db.commit()\n"
        "store = h5py.File('a.h5', 'w'); store['x'] = [1, 2, 3]; store.flush()",
        dependencies=["h5py"],
    )
    crash(session, "rows.read(3)\n" + SEGFAULT)
    assert session.value("rows.read()") == "b'cdef'"
    assert (
        session.run("fcntl.flock(open('a.h5'), fcntl.LOCK_EX | fcntl.LOCK_NB)").error["ename"]
        == "BlockingIOError"
    )
    session.value(
        "db.execute('insert into t values (2)'); db.commit(); db.close(); store['y'] = [4]; store.close()"
    )
    assert session.value("sqlite3.connect('a.db').execute('select sum(n) from t').fetchone()") == "(3,)"
    assert session.value("sorted(h5py.File('a.h5', 'a'))") == "['x', 'y']"


def test_pools_work_or_fail_but_never_hang(session):
    session.run(
        "import asyncio, multiprocessing\nfrom concurrent.futures import *\n"
        "threads, processes, pool = ThreadPoolExecutor(1), ProcessPoolExecutor(1), multiprocessing.Pool(1)\n"
        "threads.submit(abs, 1).result(), processes.submit(abs, 1).result(), await asyncio.to_thread(abs, 1)"
    )
    crash(session)
    assert session.value("threads.submit(abs, -2).result(), await asyncio.to_thread(abs, -3)") == "(2, 3)"
    assert "rolled back" in session.run("processes.submit(abs, 1).result()").error["evalue"]
    assert session.run("pool.map(abs, [1])").error["ename"] == "ValueError"
    assert (
        session.value("with ProcessPoolExecutor(1) as new: value = new.submit(abs, -4).result()\nvalue")
        == "4"
    )


def test_a_sleeping_thread_costs_nothing(session):
    session.run("from tqdm import tqdm; total = sum(tqdm(range(5)))")
    crash(session)
    assert session.value("total + sum(tqdm(range(3)))") == "13"


def test_a_thread_that_computes_never_hangs_the_kernel(client):
    session = client.create(env={"OPENBLAS_NUM_THREADS": "2"})
    session.run(
        "import threading, numpy as np\nstop = threading.Event(); m = np.ones((400, 400))\n"
        "def spin():\n while not stop.is_set(): m @ m\n"
        "thread = threading.Thread(target=spin); thread.start()"
    )
    assert [session.value(f"{n}") for n in range(8)] == [f"{n}" for n in range(8)]
    session.value("stop.set(); thread.join()")
    crash(session)
    assert session.value("float((m @ m)[0, 0])") == "400.0"


def test_a_background_task_that_always_crashes_does_not_loop_for_ever(session):
    session.run(
        "import asyncio, os\nasync def die():\n await asyncio.sleep(0.3); os.abort()\n"
        "task = asyncio.create_task(die())"
    )
    start = len(session.client.events)
    session.wait("status", state="starting", start=start)
    assert session.value("'task' in globals()") == "False"


@pytest.mark.full
def test_scikit_learn_works_after_a_rollback(start_stack):
    client = start_stack(offer_packages("scikit-learn")).connect()
    env = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    session = client.create(env=env, dependencies=["scikit-learn"])
    fit = (
        "model = KMeans(3, n_init=1, random_state=0).fit(X); HistGradientBoostingRegressor(max_iter=3).fit(X, X[:, 0])\n"
        "len(cross_val_score(KMeans(2, n_init=1), X[:50], cv=2, n_jobs=2)), round(model.inertia_)"
    )
    first = session.value(
        "import numpy as np\nfrom sklearn.cluster import KMeans\nfrom sklearn.model_selection import cross_val_score\n"
        "from sklearn.ensemble import HistGradientBoostingRegressor\n"
        "X = np.random.default_rng(0).random((3000, 8))\n" + fit
    )
    crash(session)
    assert session.value(fit) == first


@pytest.mark.full
def test_a_gigabyte_array_is_rolled_back_within_the_default_limit(session):
    session.value("import numpy as np; big = np.ones(125_000_000)")
    crash(session, "big[::1000] = 0\n" + SEGFAULT)
    assert session.value("int(big.sum())") == "125000000"
