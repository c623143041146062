"""What each tier keeps from a session, and what still works inside it."""

import os
import socket

import pytest
from harness import Stack, wait_until

# Only root can start the services both ways.
STARTERS = [None, "daemon"] if os.geteuid() == 0 else [None]


@pytest.fixture(
    scope="module",
    params=[(tier, user) for tier in ("bubblewrap", "landlock") for user in STARTERS],
    ids=lambda param: f"{param[0]}-{param[1] or 'self'}",
)
def stack(request):
    tier, user = request.param
    with Stack({"sandbox.tier": tier, "launcher.preload": [], "launcher.spares": 2}, user=user) as stack:
        stack.tier = tier
        yield stack


def test_code_runs_without_root_or_capabilities(stack, session, find):
    assert session.info["sandbox"] == stack.tier
    status = session.run("print(open('/proc/self/status').read())").stdout
    assert "CapEff:\t0000000000000000" in status and "NoNewPrivs:\t1" in status and "Seccomp:\t2" in status
    assert not find(stack.worker, lambda process: 0 in process.uids())


def test_the_hosts_files_are_out_of_reach(stack, session, attempt):
    public = stack.folder / "public"
    public.mkdir(exist_ok=True)
    public.chmod(0o777)
    (public / "note").write_text("for the host")
    (public / "note").chmod(0o666)
    for code in (
        "open(p + '/note')",
        "open(p + '/new', 'w')",
        "os.listdir(p)",
        "os.truncate(p + '/note', 0)",
    ):
        assert attempt(session, f"p = {str(public)!r}; {code}") in ("ENOENT", "EACCES", "EPERM"), code
    assert attempt(session, f"os.listdir({str(stack.worker.state_dir)!r})")
    assert (public / "note").read_text() == "for the host"


def test_only_a_sessions_own_files_change_their_modes(stack, session, attempt):
    session.value("import os, shutil, kernelgate_kernel as shared; open('own', 'w').close()")
    mine = stack.worker.state_dir / "note"
    mine.write_text("of the worker's user")
    os.chown(mine, stack.worker.state_dir.stat().st_uid, -1)
    before = mine.stat().st_mode
    for code in (
        f"os.chmod({str(mine)!r}, 0o777)",
        f"os.symlink({str(mine)!r}, 'link'); os.chmod('link', 0o777)",
        f"os.chmod('note', 0o777, dir_fd=os.open({str(mine.parent)!r}, os.O_PATH))",
        f"os.setxattr({str(mine)!r}, 'user.note', b'x')",
        "with open(shared.__file__) as file: os.fchmod(file.fileno(), 0o755)",
    ):
        assert attempt(session, code) in ("ENOENT", "EPERM", "EROFS", "ENOTSUP"), code
    assert mine.stat().st_mode == before
    assert attempt(session, "os.chmod('missing', 0o600)") == "ENOENT"

    outcome = session.run(
        "os.chmod('own', 0o741); shutil.copy2('own', 'a')\n"
        "!cp -p a b && tar cf t b && mkdir d && tar xpf t -C d && chmod -R o+r d && stat -c %a a b d/b"
    )
    assert (outcome.stdout.split(), outcome.stderr) == (["741", "741", "745"], "")


def test_shared_code_cannot_be_changed(session, attempt):
    session.value("import kernelgate_kernel, os, sys")
    for folder in (
        "kernelgate_kernel.__path__[0]",
        "os.environ['SANDBOX_PIP']",
    ):
        assert attempt(session, f"open({folder} + '/planted.py', 'w')") in ("EROFS", "EACCES"), folder


def test_another_sessions_files_and_processes_are_out_of_reach(stack, client, session, attempt, find):
    other = client.create()
    other.value(
        f"import subprocess; open('{other.name}', 'w').close(); child = subprocess.Popen(['sleep', '601'])"
    )
    (secret,) = stack.worker.state_dir.glob(f"worker/launcher/volumes/*/home/{other.name}")
    (child,) = wait_until(lambda: find(stack.worker, lambda process: process.name() == "sleep"))
    assert attempt(session, f"open({str(secret)!r})") in ("ENOENT", "EACCES")
    assert attempt(session, f"os.kill({child.pid}, 0)") in ("ESRCH", "EPERM")
    assert attempt(session, f"os.setpriority(os.PRIO_PROCESS, {child.pid}, 19)") in ("ESRCH", "EPERM")
    assert attempt(session, f"import resource; resource.prlimit({child.pid}, 7, (1, 1))") in (
        "ESRCH",
        "EPERM",
    )
    assert other.value("child.poll(), child.kill(), child.wait()") == "(None, None, -9)"
    other.request("close")


def test_the_services_and_the_token_are_out_of_reach(stack, session, attempt):
    for process in (stack.worker, stack.gateway):
        assert attempt(session, f"os.kill({process.pid}, 0)") in ("ESRCH", "EPERM")
        assert attempt(session, f"open('/proc/{process.pid}/cmdline')") in ("ENOENT", "EACCES")
    assert stack.token not in session.run("!env").stdout
    assert attempt(
        session, f"import socket; socket.socket(socket.AF_UNIX).connect({str(stack.redis.socket_path)!r})"
    )
    assert attempt(session, f"socket.create_connection(('127.0.0.1', {stack.gateway.port}))")


def test_the_hosts_datagram_sockets_are_out_of_reach(stack, session, attempt):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        path = stack.folder / "datagrams"
        listener.bind(str(path))
        path.chmod(0o777)
        assert attempt(
            session, f"import socket; socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', '{path}')"
        )


def test_no_namespace_can_be_made(session):
    assert "Operation not permitted" in session.run("!unshare --user true 2>&1").stdout


def test_ordinary_work_goes_on_inside(session):
    outcome = session.run(
        "import asyncio, math, multiprocessing, subprocess, tempfile, pandas\n"
        "pandas.DataFrame({'a': [1, 2]}).to_csv('table.csv')\n"
        "print(pandas.read_csv('table.csv').a.sum())\n"
        "for method in ('fork', 'spawn'):\n"
        "    with multiprocessing.get_context(method).Pool(1) as pool:\n"
        "        print(pool.map(math.isqrt, [4, 9]))\n"
        "child = subprocess.Popen(['sleep', '600']); child.terminate(); print(child.wait())\n"
        "with tempfile.TemporaryDirectory() as folder:\n"
        "    !mv table.csv {folder} && wc -l <{folder}/table.csv\n"
        "print(await asyncio.sleep(0, 'async'))\n"
        "!git init --quiet --initial-branch=main && git branch --show-current"
    )
    assert outcome.stdout.split("\n") == ["3", "[2, 3]", "[2, 3]", "-15", "3", "async", "main", ""], (
        outcome.error
    )


def test_the_standby_takes_over_inside(session):
    session.value("import os; x = 42")
    for code in ("os.abort()", "os._exit(3)"):
        assert session.run(code).done["variables"] == "rolled_back"
        assert session.value("x") == "42"
