"""What a program can reach, what it leaves behind, and the limits that end it."""

import base64
import contextlib
import os
import signal
import socket
import subprocess
import textwrap
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import BINARY, wait_until
from harness.process import setting_flags

LIMITS = {"limits.processes": 20, "limits.disk_mb": 20, "limits.output_mb": 1, "launcher.spares": 0}


@pytest.fixture(scope="module", params=["bubblewrap", "landlock"])
def stack(request, start_module_stack):
    stack = start_module_stack({"sandbox.tier": request.param, "launcher.preload": [], **LIMITS})
    stack.tier = request.param
    return stack


def post(stack, code=None, **request):
    return stack.http.post("/v1/run", json={**({"code": textwrap.dedent(code)} if code else {}), **request})


def run_all(stack, code=None, **request):
    reply = post(stack, code, **request)
    assert reply.status_code == 200, reply.text
    return reply.json()["results"]


def run(stack, code=None, **request):
    (result,) = run_all(stack, code, **request)
    return result


def printed(stack, code=None, **request):
    result = run(stack, code, **request)
    assert (result["status"], result["exit_code"], result["stderr"]) == ("exited", 0, "")
    return result["stdout"].strip()


def attempt(stack, statement):
    """The name of the OSError that it raises, or nothing."""
    return printed(
        stack,
        f"import errno, os, socket\ntry:\n    {statement}\nexcept OSError as e:\n    print(errno.errorcode[e.errno])",
    )


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def descendants(stack, test):
    found = []
    for process in stack.worker.descendants():
        try:
            found += [process] if test(process) else []
        except psutil.NoSuchProcess:
            continue
    return found


def test_a_program_has_no_privilege_and_only_its_own_descriptors(stack):
    status = printed(stack, "print(open('/proc/self/status').read())")
    for line in ("CapEff:\t0000000000000000", "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert printed(stack, "import os; print(sorted(os.listdir('/proc/self/fd')))") == "['0', '1', '2', '3']"
    assert printed(stack, "import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))") == "-1"
    assert attempt(stack, "os.write(0, b'x')") == "EPERM"


def test_the_host_is_out_of_reach(stack):
    note = stack.folder / "note"
    note.write_text("for the host")
    note.chmod(0o666)
    with socket.create_server(("127.0.0.1", 0)) as server:
        for statement in (
            f"open({str(note)!r})",
            f"os.chmod({str(note)!r}, 0)",
            f"os.listdir({str(stack.worker.state_dir)!r})",
            "import json; open(json.__file__, 'a')",
            "open('/etc/new', 'w')",
            "open('/new', 'w')",
            f"os.kill({stack.worker.pid}, 0)",
            f"socket.create_connection({server.getsockname()!r})",
            "open(f'/proc/{os.getppid()}/mem', 'rb')",
            "os.listdir(f'/proc/{os.getppid()}/root')",
            "os.readlink(f'/proc/{os.getppid()}/fd/3')",
        ):
            assert attempt(stack, statement), statement
    assert stack.token not in printed(stack, "import os; print(os.environ)")


def test_a_program_can_change_its_own_files_and_signal_its_children(stack):
    code = """
        import os, subprocess
        open("tool", "w").write("#!/bin/sh\\nexec sleep 100")
        os.chmod("tool", 0o755)
        child = subprocess.Popen("./tool")
        child.terminate()
        print(child.wait())
    """
    assert printed(stack, code) == "-15"


def test_nothing_of_one_run_reaches_the_next(stack):
    code = """
        import builtins, contextlib, json, os, subprocess, sys, tempfile
        from multiprocessing.shared_memory import _posixshmem
        folders = [".", tempfile.gettempdir(), "/dev/shm"]
        print([os.path.exists(f"{folder}/left-by-a-run") for folder in folders], hasattr(json, "mark"), os.umask(0o77))
        json.mark = True
        for folder in folders:
            with contextlib.suppress(PermissionError):
                os.makedirs(f"{folder}/left-by-a-run/deeper")
                os.chmod(f"{folder}/left-by-a-run", 0)
        _posixshmem.shm_open("/left-by-a-run-too", os.O_CREAT | os.O_EXCL | os.O_RDWR)
        subprocess.Popen(["sleep", "4321"], start_new_session=True)
    """
    results = run_all(stack, code, cases=[{"stdin": ""}] * (2 * os.cpu_count() + 1))
    assert {(result["stdout"], result["stderr"]) for result in results} == {
        ("[False, False, False] False 18\n", "")
    }
    assert not descendants(stack, lambda process: process.name() == "sleep")


def test_a_run_cannot_leave_a_mark_on_terminals_or_settings(start_stack):
    stack = start_stack({"sandbox.tier": "bubblewrap", "launcher.preload": [], **LIMITS})
    code = """
        import os
        print(os.ttyname(os.openpty()[1]), *(oct(os.stat(path).st_mode) for path in ("/dev/pts", "/dev/ptmx")))
        os.system("chmod 0 /dev/ptmx /dev/pts 2>/dev/null")
    """
    assert [printed(stack, code) for _ in range(2)] == ["/dev/pts/0 0o40755 0o20666"] * 2
    assert printed(stack, command="find /proc/sys -writable") == ""


def test_a_run_finds_nothing_of_the_last_in_its_memory(stack):
    first = "import os; open('SECRET-OF-A-RUN', 'w'); os.chmod('SECRET-OF-A-RUN', 0o600); print(input())"
    search = """
        import ctypes, re
        for line in open("/proc/self/maps").readlines():
            if " rw" in line:
                start, end = (int(text, 16) for text in line.split()[0].split("-"))
                if re.search(b"SECRET.OF.A.RUN(?<=-RUN)", (ctypes.c_char * (end - start)).from_address(start)):
                    print(line)
    """
    cases = [{"stdin": "SECRET-OF-A-RUN"}] * (2 * os.cpu_count())
    run_all(
        stack,
        first,
        cases=cases,
        files={"a/SECRET-OF-A-RUN": encoded("SECRET-OF-A-RUN")},
        fetch=["SECRET-OF-A-RUN"],
    )
    assert printed(stack, search) == ""
    assert printed(stack, "kept = input()\n" + textwrap.dedent(search), stdin="SECRET-OF-A-RUN") != ""


def test_each_run_finds_its_network_unused(start_stack):
    stack = start_stack({"sandbox.tier": "bubblewrap", "launcher.preload": [], **LIMITS})
    code = """
        import socket, sys
        print(open("/proc/net/dev").read().split()[-16:-14], len(open("/proc/net/tcp").readlines()))
        if input() == "talk":
            server = socket.create_server(("127.0.0.1", 5000))
            client = socket.create_connection(("127.0.0.1", 5000))
            server.accept()[0].close()
    """
    for words in ("quiet", "talk", "talk", "quiet"):
        assert printed(stack, code, stdin=words) == "['0', '0'] 1"


FORK_BOMB = """
    import os, time
    for _ in range(6):
        if os.fork() == 0:
            os.setsid()
    time.sleep(100)
"""
PAST_LIMITS = {
    "endless loop": ("while True: pass", "timeout", "timeout_s"),
    "long sleep": ("import time; time.sleep(100)", "timeout", "timeout_s"),
    "stopped": ("import os, signal; os.kill(os.getpid(), signal.SIGSTOP)", "timeout", "timeout_s"),
    "memory hog": ("import time; x = b'x' * 300_000_000; time.sleep(100)", "memory", "memory_mb"),
    "brief memory hog": ("b'x' * 140_000_000", "memory", "memory_mb"),
    "memory in children": (
        "import os, time\nos.fork(); os.fork(); x = b'x' * 40_000_000; time.sleep(100)",
        "memory",
        "memory_mb",
    ),
    "fork bomb": (textwrap.dedent(FORK_BOMB), "memory", "limits.processes"),
    "many threads": (
        "import threading as t\nfor _ in range(60): t.Thread(target=t.Event().wait).start()",
        "memory",
        "limits.processes",
    ),
    "endless output": ("for _ in range(10**6): print('x' * 99)", "output", "limits.output_mb"),
    "one large file": ("open('big', 'wb').write(bytes(30_000_000))", "output", "limits.disk_mb"),
    "many files": (
        "import tempfile\nfor _ in range(40): tempfile.NamedTemporaryFile(delete=False).write(bytes(10**6))",
        "output",
        "limits.disk_mb",
    ),
    "nameless files": (
        "import os, time\nfor _ in range(4): os.write(os.memfd_create(''), bytes(10**7))\ntime.sleep(100)",
        "output",
        "limits.disk_mb",
    ),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_passing_a_limit_ends_that_run_alone(stack, name):
    code, status, limit = PAST_LIMITS[name]
    code = f"print('begun', flush=True)\nif input() == 'bad':\n{textwrap.indent(code, '    ')}"
    cases = [{"stdin": "bad"}, *[{"stdin": "good"}] * 3]
    bad, *good = run_all(
        stack, code, cases=cases, memory_mb=100, timeout_s=0.5 if status == "timeout" else 20
    )
    assert (bad["status"], bad["exit_code"]) == (status, None) and limit in bad["message"], bad["stderr"]
    assert bad["stdout"].startswith("begun\n") and len(bad["stdout"]) <= 10**6
    assert [(result["exit_code"], result["stdout"]) for result in good] == [(0, "begun\n")] * 3


def test_a_program_near_its_memory_limit_always_gets_the_same_verdict(stack):
    for size, status in (60_000_000, "exited"), (99_000_000, "memory"):
        results = run_all(stack, f"b'x' * {size}", cases=[{}] * 20, memory_mb=100)
        assert {result["status"] for result in results} == {status}


def test_a_host_that_is_short_of_memory_ends_a_large_run_with_an_error(start_stack):
    stack = start_stack(
        {"sandbox.tier": "bubblewrap", "launcher.preload": [], "sandbox.host_reserve_mb": 10**8}
    )
    for hold in ("x = b'x' * 10**8", "for name in range(100): open(str(name), 'wb').write(bytes(10**6))"):
        error = post(stack, f"{hold}\nimport time; time.sleep(100)", timeout_s=5).json()["error"]
        assert error["code"] == "unavailable" and "short of memory" in error["message"]
    assert run(stack, "import time; time.sleep(100)", timeout_s=0.2)["status"] == "timeout"


def test_a_kill_for_lack_of_memory_is_no_verdict(start_stack):
    """The worker sees a folder of ours in place of its cgroups, and the test plays Linux's part."""
    stack = start_stack({"sandbox.tier": "landlock", "launcher.preload": [], "launcher.spares": 0}, workers=0)
    events = stack.make_folder("groups") / "memory.events"
    events.write_text("oom 0\noom_kill 0\n")
    view = ["bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]
    worker = stack.add_worker(prefix=[*view, "--ro-bind", events.parent, "/sys/fs/cgroup"])
    stack.gateway.wait_until_ready()

    def sleepers():
        with contextlib.suppress(psutil.NoSuchProcess):
            return [process for process in worker.descendants() if process.name() == "sleep"]

    for kills, command in enumerate(["exec sleep 100", "sleep 100 || exit 1"], 1):
        with ThreadPoolExecutor(1) as pool:
            call = pool.submit(post, stack, command=command, timeout_s=100)
            [victim] = wait_until(sleepers, "the program to start")
            events.write_text(f"oom 0\noom_kill {kills}\n")
            victim.kill()
            error = call.result().json()["error"]
        assert error["code"] == "unavailable" and "short of memory" in error["message"]
    result = run(stack, "import os; os.kill(os.getpid(), 9)")
    assert (result["status"], result["exit_code"]) == ("signal", -9)


def test_time_spent_waiting_for_a_cpu_does_not_count(stack):
    """The neighbours are this test's own, on the one CPU that the program keeps itself to."""
    cpu = min(os.sched_getaffinity(0))
    code = f"import os, time\nos.sched_setaffinity(0, [{cpu}])\nwhile time.process_time() < 0.2: pass"
    spin = f"import os, time\nos.sched_setaffinity(0, [{cpu}]); os.nice(10)\nwhile time.process_time() < 0.4: pass"
    neighbours = [
        psutil.Popen([psutil.Process().exe(), "-c", spin], start_new_session=True) for _ in range(5)
    ]
    try:
        result = run(stack, code, timeout_s=0.4)
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()
    assert result["status"] == "exited" and result["usage"]["wall_ms"] > 400


def test_a_crowd_of_threads_is_kept_to_one_cpu(start_stack):
    stack = start_stack({"launcher.preload": [], "launcher.spares": 0})
    code = """
        import os
        for _ in range(os.cpu_count() + 4):
            if os.fork() == 0:
                break
        while len(os.sched_getaffinity(0)) > 1:
            pass
    """
    assert run(stack, code, timeout_s=10)["status"] == "exited"


def test_a_command_runs_in_bash_with_this_python(stack):
    result = run(
        stack, command='read -r a; python -c "print($a + 1)"; yes | head -1; echo $0 >&2; exit 4', stdin="2"
    )
    assert (result["exit_code"], result["stdout"]) == (4, "3\ny\n") and result["stderr"].endswith(
        "__program__.sh\n"
    )


def test_files_go_in_and_come_back(stack):
    code = """
        import os, tempfile
        open("out", "w").write(open("in/a").read() + open(tempfile.gettempdir() + "/b").read())
        open("empty", "w")
        os.mkfifo("pipe")
        os.symlink(input(), "link")
    """
    private = stack.folder / "private"
    private.write_text("for the host")
    wanted = ["out", "/home/user/in/a", "empty", "missing", "in", "pipe", "link"]
    result = run(
        stack, code, stdin=str(private), files={"in/a": encoded("1"), "/tmp/b": encoded("2")}, fetch=wanted
    )
    assert result["stderr"] == ""
    assert result["files"] == {"out": encoded("12"), "/home/user/in/a": encoded("1"), "empty": ""}


def test_large_input_and_files_arrive_whole(stack):
    code = "import sys; print(len(sys.stdin.read()), len(open('a').read()))"
    cases = [{"stdin": "x" * size} for size in (10**6, 2, 3)]
    results = run_all(stack, code, cases=cases, files={"a": encoded("y" * 3 * 10**6)})
    assert [result["stdout"] for result in results] == [f"{size} 3000000\n" for size in (10**6, 2, 3)]


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"files": {"../up": ""}}, "bad_request", "../up"),
        ({"files": {"/etc/x": ""}}, "bad_request", "/etc/x"),
        ({"files": {"a": "not base64!"}}, "bad_request", "base64"),
        ({"files": {"a": "!" * 10**6}}, "bad_request", "base64"),
        ({"files": {"a": "", "a/b": ""}}, "bad_request", "a/b"),
        ({"files": {"__program__.py": ""}}, "bad_request", "__program__.py"),
        ({"fetch": ["/etc/passwd"]}, "bad_request", "/etc/passwd"),
        ({"fetch": ["big"]}, "too_large", "1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_that_cannot_be_served_are_refused(stack, fields, code, words):
    error = post(stack, "open('big', 'w').truncate(2_000_000)", **fields).json()["error"]
    assert error["code"] == code and words in error["message"]


def test_a_template_that_dies_gives_an_error_and_is_replaced(stack):
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(post, stack, "import os; os.execlp('sleep', 'sleep', '100')")
        (program,) = wait_until(lambda: descendants(stack, lambda process: process.name() == "sleep"))
        program.parent().send_signal(signal.SIGKILL)
        assert reply.result().json()["error"]["code"] == "unavailable"
    wait_until(lambda: not program.is_running())
    assert printed(stack, "print(1)") == "1"


def test_programs_run_without_a_sandbox_too(start_stack):
    stack = start_stack({"sandbox.tier": "none", "launcher.preload": [], **LIMITS})
    result = run(stack, "open('a', 'w').write(input())", stdin="x", fetch=["a"])
    assert result["files"] == {"a": encoded("x")}
    assert run(stack, "while True: pass", timeout_s=0.1)["status"] == "timeout"


@pytest.mark.parametrize("tier", ["bubblewrap", "landlock"])
def test_a_killed_worker_leaves_no_program_and_a_shared_path_in_tmp_is_seen(start_stack, tier):
    stack = start_stack({"sandbox.tier": tier, "launcher.preload": []}, workers=0)
    shared = stack.make_folder("shared")
    (stack.folder / "shared/data").write_text("shared")
    worker = stack.add_worker({"sandbox.read_paths": [str(stack.folder / "shared")]})
    stack.gateways[0].wait_until_ready()
    assert printed(stack, f"print(open({str(shared / 'data')!r}).read())") == "shared"
    assert attempt(stack, f"open({str(shared / 'data')!r}, 'w')")
    with ThreadPoolExecutor() as pool:
        pool.submit(post, stack, command="setsid sleep 100 & sleep 100")
        wait_until(lambda: len(descendants(stack, lambda process: process.name() == "sleep")) == 2)
        left = worker.descendants()
        worker.kill()
        wait_until(lambda: not any(process.is_running() and process.status() != "zombie" for process in left))
        stack.gateways[0].kill()


def test_a_worker_that_is_root_under_another_number_says_that_it_cannot_run_programs(start_stack):
    """Only root can start such a worker. For anybody else, this tests that the same one runs them."""
    is_root = os.geteuid() == 0
    renumbered = ["unshare", "--map-user=1000", "--map-group=1000"]
    stack = start_stack({"launcher.preload": [], "launcher.spares": 0}, workers=0)
    worker = stack.add_worker(prefix=renumbered)
    stack.gateway.wait_until_ready()
    assert stack.connect().create().value("1 + 1") == "2"
    reply = post(stack, "print(1)")
    assert reply.is_success != is_root, reply.text
    assert ("is the host's root" in worker.log) == is_root, reply.text
    assert ("kernelgate doctor" in reply.text) == is_root
    flags = setting_flags(
        {
            "state.dir": stack.make_folder("doctor"),
            "gateway.listen": "127.0.0.1:0",
            "python.path": "/no/python",
        }
    )
    doctor = subprocess.run([*renumbered, BINARY, "doctor", *flags], capture_output=True, text=True)
    assert ("weak  Sandbox  bubblewrap." if is_root else "ok    Sandbox  bubblewrap") in doctor.stdout, doctor
