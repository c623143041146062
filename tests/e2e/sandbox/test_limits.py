"""Memory, processes and disk: passing one ends the cell, names the limit, and leaves the neighbours alone."""

import contextlib

import psutil
import pytest
from harness import Stack, wait_until

WAIT = "\nimport time; time.sleep(600)"


@pytest.fixture(scope="module", params=["bubblewrap", "landlock"])
def stack(request):
    with Stack({"sandbox.tier": request.param, "launcher.preload": [], "launcher.spares": 2}) as stack:
        yield stack


@pytest.fixture
def limited(client, session):
    """Makes sessions with limits, beside a neighbour that must come through untouched."""
    made = []

    def create(**limits):
        made.append(client.create(limits=limits))
        made[-1].value("import os, subprocess, sys, time; kept = 42")
        return made[-1]

    session.value("neighbour = 1")
    yield create
    assert session.value("neighbour") == "1"
    for each in made:
        each.request("close")


def assert_passed(outcome, limit):
    assert outcome.status in ("crashed", "error"), outcome.done
    assert f"limits.{limit}" in outcome.done["error"]["message"], outcome.done


def is_large(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.memory_info().rss > 200e6


def test_memory(limited):
    session = limited(memory_mb=150)
    for _ in range(2):
        outcome = session.run("big = b'x' * 400_000_000" + WAIT)
        assert_passed(outcome, "memory_mb")
        assert (outcome.status, outcome.done["variables"]) == ("crashed", "rolled_back")
        assert session.value("kept") == "42"


def test_a_cell_that_passes_the_memory_limit_as_it_ends_is_undone(limited):
    session = limited(memory_mb=100)
    session.value(
        "_, resident, with_file, *_ = map(int, open('/proc/self/statm').read().split())\n"
        "most = b'x' * (94_000_000 - (resident - with_file) * os.sysconf('SC_PAGE_SIZE'))"
    )
    outcome = session.run("rest = b'x' * 8_000_000")
    assert_passed(outcome, "memory_mb")
    assert outcome.done["variables"] == "rolled_back" and session.value("kept") == "42"


def test_a_standby_that_a_busy_worker_has_yet_to_hear_of_is_spared(stack, limited):
    session = limited(memory_mb=150)
    # Delays the next fork, so that the worker is frozen by the time that the kernel announces it.
    session.start(
        "import random; state = random.getstate; kept = 43\n"
        "def once(): random.getstate = state; time.sleep(1); return state()\n"
        "random.getstate = once"
    )
    growing = session.start("big = b'x' * 200_000_000" + WAIT)
    session.wait("started", execution=growing)
    stack.worker.freeze()
    try:
        wait_until(lambda: any(map(is_large, stack.worker.descendants())), "the kernel to grow")
    finally:
        stack.worker.thaw()
    assert_passed(session.finish(growing), "memory_mb")
    assert session.value("kept") == "43"


def test_the_memory_of_children_counts_even_when_they_detach(limited):
    session = limited(memory_mb=150)
    hog = "import time; big = b'x' * 50_000_000; time.sleep(600)"
    code = f"for _ in range(4): subprocess.run(['setsid', '--fork', sys.executable, '-c', {hog!r}])"
    assert_passed(session.run(code + WAIT), "memory_mb")
    assert session.value("time.sleep(0.4); kept") == "42"


def test_reserved_shared_and_standby_memory_does_not_count(limited):
    session = limited(memory_mb=200)
    session.value(
        "import mmap; reserved = mmap.mmap(-1, 10**9, mmap.MAP_PRIVATE); big = bytearray(b'x') * 110_000_000"
    )
    # The standby now keeps the old bytes, while the kernel and its forks share the new ones.
    code = (
        "for i in range(0, len(big), 4096): big[i] = 0\n"
        "for _ in range(3):\n"
        "    if os.fork() == 0: time.sleep(0.7); os._exit(0)\n"
        "[os.wait()[1] for _ in range(3)]"
    )
    assert session.value(code) == "[0, 0, 0]"


def test_processes(limited):
    session = limited(processes=10)
    assert session.value("[p.wait() for p in [subprocess.Popen(['sleep', '0.3']) for _ in range(5)]]") == str(
        [0] * 5
    )
    assert_passed(session.run("for _ in range(80): subprocess.Popen(['sleep', '600'])" + WAIT), "processes")
    assert session.value("time.sleep(0.3); subprocess.call(['true']), kept") == "(0, 42)"


def test_a_quick_cell_cannot_slip_past_the_process_limit(limited):
    session = limited(processes=5)
    assert_passed(session.run("for _ in range(8): subprocess.Popen(['sleep', '600'])"), "processes")
    assert session.value("subprocess.call(['sleep', '0.3']), kept") == "(0, 42)"


def test_processes_that_a_limit_killed_do_not_count_against_the_next_cell(limited):
    session = limited(processes=5)
    code = "children = [subprocess.Popen(['sleep', '600']) for _ in range(8)]"
    # Only a cell that ends before the watchdog looks keeps its kernel, and so has children to wait for.
    wait_until(lambda: session.run(code).done["variables"] == "kept", "a quick cell")
    assert session.value("[time.sleep(0.01) for _ in range(100)]; kept") == "42"


def test_threads_count_as_processes(limited):
    session = limited(processes=10)
    code = "import threading\nfor _ in range(20): threading.Thread(target=time.sleep, args=[600]).start()"
    assert_passed(session.run(code + WAIT), "processes")
    assert session.value("kept") == "42"


def test_one_large_file(limited):
    session = limited(disk_mb=5)
    assert_passed(session.run("with open('big', 'wb') as file: file.write(b'x' * 20_000_000)"), "disk_mb")
    assert (
        session.value("time.sleep(0.6); os.remove('big'); open('small', 'w').write('ok'), kept") == "(2, 42)"
    )


def test_a_quick_cell_in_a_crowded_folder_is_still_held_to_the_disk_limit(stack, limited):
    session = limited(disk_mb=8)
    session.value("for i in range(6000): open(str(i), 'w').close()")
    for _ in range(2):
        assert_passed(session.run("with open('big', 'wb') as file: file.write(bytes(8_500_000))"), "disk_mb")
        stack.http.delete(f"/v1/sessions/{session.name}/files/big").raise_for_status()
        assert "error" not in session.run("1 / 0").done


def test_cell_after_cell_cannot_creep_past_the_disk_limit(stack, limited):
    session = limited(disk_mb=2)
    folder = f"/v1/sessions/{session.name}/files/heap"
    session.value("os.mkdir('heap')")
    for i in range(12):
        outcome = session.run(f"with open('heap/{i}', 'wb') as file: file.write(b'x' * 2_500_000)")
    assert_passed(outcome, "disk_mb")
    assert "until files are deleted" in outcome.done["error"]["message"]
    assert len(stack.http.get(folder).json()["entries"]) < 12
    stack.http.delete(folder).raise_for_status()
    assert session.value("open('small', 'w').write('ok'), kept") == "(2, 42)"


@pytest.mark.parametrize(
    "opener",
    ["open(f'{i}', 'wb')", "open(f'{tempfile.gettempdir()}/{i}', 'wb')", "tempfile.TemporaryFile(dir='.')"],
    ids=["home", "tmp", "nameless"],
)
def test_many_files(limited, opener):
    session = limited(disk_mb=5)
    code = (
        f"import tempfile\nfiles = [{opener} for i in range(12)]\nfor file in files: file.write(b'x' * 10**6)"
    )
    assert_passed(session.run(code + WAIT), "disk_mb")
    assert session.value("kept") == "42"


def test_a_quiet_sessions_background_process_is_still_watched(stack, limited, find):
    session = limited(memory_mb=150)
    hog = (
        "import os, time; os.kill(os.getpid(), 19); time.sleep(1); big = b'x' * 300_000_000; time.sleep(600)"
    )
    session.value(f"subprocess.Popen([sys.executable, '-c', {hog!r}]);")
    (child,) = wait_until(
        lambda: find(stack.worker, lambda p: hog in p.cmdline() and p.status() == "stopped")
    )
    child.resume()
    wait_until(lambda: not child.is_running(), "the process to be killed")
    wait_until(lambda: session.run("kept").result == "42")


def test_sessions_yield_to_the_worker_and_go_first_when_memory_is_short(stack, session):
    assert int(session.value("import os; os.nice(0)")) >= 10
    assert session.value("int(open('/proc/self/oom_score_adj').read())") == "500"


def test_sessions_go_first_also_when_the_workers_own_score_is_high(start_stack):
    stack = start_stack({"launcher.preload": []}, workers=0)
    stack.add_worker(prefix=["choom", "--adjust", "875", "--"])
    stack.gateway.wait_until_ready()
    session, score = stack.connect().create(), "int(open('/proc/self/oom_score_adj').read())"
    assert session.value(score) == "937"
    session.run("import os; os.abort()")
    assert session.value(score) == "937"


def test_the_disk_limit_does_not_bind_a_checkpoints_variables(limited):
    session = limited(disk_mb=2)
    session.value("big = os.urandom(8_000_000)")
    assert session.request("pause")["skipped"] == []
    assert session.value("len(big)") == "8000000"


def test_a_purge_during_the_standbys_fork_spares_the_kernel(client):
    session = client.create(limits={"disk_mb": 1}, history=1)
    # Much memory makes the fork slow, and a cell's files make the check slow enough to end within it.
    session.value("import os, time; bulk = b'x' * 800_000_000")
    for files in range(0, 2000, 200):
        session.value(f"[open(str(n), 'w').close() for n in range({files})]; time.sleep(0.3)")
        outcome = session.run("with open('big', 'wb') as file: file.write(bytes(1_500_000))")
        assert_passed(outcome, "disk_mb")
        assert session.value("os.remove('big'); len(bulk)") == "800000000"
    session.request("close")


def test_a_process_that_looks_like_the_standbys_go_between_starts_nothing_in_a_purge(limited):
    session = limited(memory_mb=200)
    impostor = """
import ctypes, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
clone = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
if ctypes.PyDLL(None).syscall(clone, 0, 0, 0, 0, 0) == 0:
    signal.sigwait([signal.SIGCONT])
    os.mkdir("survived")
    os._exit(0)
x = b"x" * 300_000_000"""
    assert_passed(session.run(impostor + WAIT), "memory_mb")
    assert session.value("os.path.exists('survived')") == "False"
