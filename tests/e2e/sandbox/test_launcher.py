"""The template, its forks, and the processes that they leave."""

import ast
import contextlib

import psutil
import pytest
from harness import wait_until

LIGHT = {"launcher.preload": [], "launcher.spares": 1}


def template_of(worker):
    for child in psutil.Process(worker.pid).children():
        with contextlib.suppress(psutil.Error):
            if "template" in child.cmdline():
                return child


def alive(processes):
    living = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                living.append(process)
    return living


def test_sessions_are_warm_and_draw_their_own_numbers(client):
    draws = set()
    for _ in range(7):  # More than there are spares.
        session = client.create()
        assert session.value("import sys; 'pandas' in sys.modules") == "True"
        draws |= {
            session.value("import random; random.random()"),
            session.value("import numpy; numpy.random.rand()"),
        }
        session.request("close")
    assert len(draws) == 14


def test_a_fork_knows_its_own_thread(session):
    assert session.value("import os, threading; threading.main_thread().native_id == os.getpid()") == "True"


def test_a_session_gets_its_own_variables_and_none_of_the_workers(client):
    session = client.create(env={"GREETING": "h\u00e9 $HOME; `id`", "TZ": "UTC-9"})
    assert session.run("!printenv GREETING").stdout.strip() == "h\u00e9 $HOME; `id`"
    assert session.value("import time; time.timezone") == "-32400"
    assert (
        session.value("import os; [name for name in os.environ if name.startswith(('KG_', 'PYTEST'))]")
        == "[]"
    )
    assert client.create().value("import os; os.getenv('GREETING', 'unset')") == "'unset'"
    assert "A=B" in client.refusal("create", env={"A=B": "c"})["message"]


def test_each_session_has_random_numbers_of_its_own(client):
    draw = "import random, numpy as np; random.random(), np.random.random(), np.random.standard_normal()"
    assert len({number for _ in range(6) for number in ast.literal_eval(client.create().value(draw))}) == 18


def test_the_c_library_knows_which_thread_a_kernel_is(session):
    """Its memory came from another process. The first call names the thread by the id that the library keeps."""
    session.value("import ctypes, os, threading, time")
    assert (
        session.value("time.clock_gettime(time.pthread_getcpuclockid(threading.get_ident())) > 0") == "True"
    )
    for cpu in ast.literal_eval(session.value("os.sched_getaffinity(0)")):
        assert session.value(f"os.sched_setaffinity(0, [{cpu}]); ctypes.CDLL(None).sched_getcpu()") == str(
            cpu
        )


def test_a_variable_that_is_read_at_start_gets_a_cold_interpreter(client):
    hashes = {client.create(env={"PYTHONHASHSEED": seed}).value("hash('a')") for seed in ("1", "2")}
    assert len(hashes) == 2
    session = client.create(env={"OMP_NUM_THREADS": "1"})
    assert session.value("import os, sys; 'numpy' in sys.modules, os.getcwd()") == "(False, '/home/user')"


def test_an_interrupt_reaches_only_the_children_of_its_own_cell(session):
    session.value(
        "import subprocess; old = subprocess.Popen(['sh', '-c', 'read a; sleep 600; exit 5'], stdin=-1)"
    )
    cell = session.start(
        "new = subprocess.Popen(['sleep', '600'], start_new_session=True)\n"
        "old.stdin.close()\n"
        "while not open(f'/proc/{old.pid}/task/{old.pid}/children').read(): pass\n"
        "print('waiting'); input()"
    )
    session.wait_for_output(cell, "waiting")
    session.request("interrupt")
    assert session.finish(cell).status == "interrupted"
    assert session.value("new.wait(), old.poll()") == "(-2, None)"


def test_a_restart_ends_the_old_kernels_processes_and_keeps_the_files(session):
    session.run("!setsid sleep 600 >/dev/null 2>&1 & echo $! >pid; echo kept >/tmp/note")
    session.request("restart")
    assert session.value("open('/tmp/note').read()") == r"'kept\n'"
    wait_until(
        lambda: session.value("import os; os.path.exists(f'/proc/{int(open(\"pid\").read())}')") == "False"
    )


def test_a_child_session_shares_its_parents_folder(client):
    parent = client.create()
    parent.value("open('note', 'w').write('hello')")
    child = client.create(parent=parent.name)
    assert child.value("open('note').read()") == "'hello'"
    child.request("close")
    assert parent.value("open('note').read()") == "'hello'"


def test_closing_removes_folders_of_any_depth_and_permission(stack, client):
    session = client.create()
    session.value("import os; open('deep-marker', 'w').close(); os.makedirs('shut/in'); os.chmod('shut', 0)")
    (marker,) = stack.worker.state_dir.glob("worker/launcher/volumes/*/home/deep-marker")
    session.run("for _ in range(400): os.mkdir('d'); os.chdir('d')")
    session.request("close")
    wait_until(lambda: not marker.parent.parent.exists(), "the folder to go")


def test_a_session_survives_the_killing_of_its_keeper(session):
    outcome = session.run("import os, time; os.kill(os.getppid(), 9); time.sleep(600)")
    assert outcome.status == "crashed"
    assert session.value("1 + 1") == "2"


def test_a_dead_template_is_replaced_and_sessions_carry_on(start_stack):
    stack = start_stack(LIGHT)
    client = stack.connect()
    old = client.create()
    old.value("x = 41")
    template = template_of(stack.worker)
    template.kill()
    stack.worker.wait_for_log("the template died")
    assert [client.create().value("1 + 1") for _ in range(3)] == ["2"] * 3
    assert old.value("x + 1") == "42"
    assert template_of(stack.worker).pid != template.pid


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock", "none"])
def test_a_killed_worker_leaves_no_process(start_stack, tier, find):
    stack = start_stack(LIGHT | {"sandbox.tier": tier})
    session = stack.connect().create()
    assert session.info["sandbox"] == tier
    session.value("import subprocess; subprocess.run('setsid sleep 600 &', shell=True);")
    cell = session.start(
        "import itertools, os; sum(itertools.chain(map(os.write, [1], [b'stuck\\n']), range(10**13)))"
    )
    session.wait_for_output(cell, "stuck")
    wait_until(lambda: find(stack.worker, lambda process: process.name() == "sleep"), "the daemon")
    family = stack.worker.descendants()
    stack.worker.kill()
    wait_until(lambda: not alive(family), "every process to end")


def test_a_python_that_cannot_run_a_kernel_is_named(start_stack):
    stack = start_stack(workers=0, gateways=0)
    python = stack.folder / "python"
    real = stack.settings["python.path"]
    python.write_text(
        f'#!/bin/sh\ncase "$*" in *template*) echo "no luck" >&2; exit 1;; esac\nexec {real} "$@"\n'
    )
    python.chmod(0o755)
    with pytest.raises(AssertionError, match="could not start a kernel: no luck"):
        stack.add_worker({"python.path": python})


def test_standbys_go_when_the_host_is_short_of_memory(start_stack):
    stack = start_stack(LIGHT | {"sandbox.host_reserve_mb": 100_000_000})
    session = stack.connect().create()
    session.value("import os; x = 42")
    stack.worker.wait_for_log("ended a standby")
    assert session.value("x") == "42"


def test_where_user_namespaces_are_forbidden_the_weaker_tier_is_used_and_reported(start_stack):
    stack = start_stack(LIGHT, workers=0)
    forbid = ["bwrap", "--unshare-user", "--disable-userns", "--uid", "1000", "--dev-bind", "/", "/"]
    with pytest.raises(AssertionError, match="bubblewrap cannot build a sandbox"):
        stack.add_worker({"sandbox.tier": "bubblewrap"}, prefix=forbid)
    worker = stack.add_worker(prefix=forbid)
    assert "the sandbox is landlock" in worker.log and "user namespaces" in worker.log
    stack.gateway.wait_until_ready()
    client = stack.connect()
    session = client.create()
    assert (session.info["sandbox"], session.value("1 + 1")) == ("landlock", "2")
    assert "bubblewrap" in client.refusal("create", mounts=[{"host_path": "/srv", "path": "/mnt"}])["message"]
