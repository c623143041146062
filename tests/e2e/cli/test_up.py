import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import KERNEL_PYTHON, public_folder, wait_until


@pytest.fixture
def state():
    folder = public_folder()
    yield folder / "state"
    shutil.rmtree(folder)


def part(up, word):
    """The child of `up` whose command line has `word`, or None."""
    for child in psutil.Process(up.pid).children():
        try:
            if word in " ".join(child.cmdline()[:2]):
                return child
        except psutil.NoSuchProcess:
            continue
    return None


def living(processes):
    def is_alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if is_alive(process)]


def one_line(result):
    assert result.returncode != 0
    assert result.stderr.count("\n") == 1, result.stderr
    return result.stderr


def test_stopping_leaves_no_process_and_starting_brings_the_sessions_back(start_up):
    up = start_up()
    link = up.link
    assert int(up.token, 16) and up.token.islower()
    assert (up.state_dir / "token").stat().st_mode & 0o777 == 0o600
    up.connect().create(session="work").value("total = 42")
    family = up.descendants()
    assert all(process.uids().real != 0 for process in family)
    assert not any(up.token in " ".join(process.cmdline()) for process in living(family))

    assert up.stop() == 0
    assert living(family) == []
    assert up.start().link == link
    assert up.connect().attach("work").value("total") == "42"


def test_a_hangup_under_nohup_does_not_stop_it(start_up):
    up = start_up({"launcher.preload": []}, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    up.signal(signal.SIGHUP)
    assert up.connect().create().value("6 * 7") == "42"
    assert "stopping" not in up.log


def test_killing_up_leaves_no_process(start_up):
    up = start_up()
    up.connect().create().value(
        "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)"
    )
    family = up.descendants()
    up.kill()
    wait_until(lambda: not living(family), "every process to end")


def test_a_part_that_dies_is_started_again(start_up):
    up = start_up({"worker.heartbeat_timeout_s": 20})
    up.connect().create(session="work").value("total = 42")
    for word in ("redis", "gateway", "worker"):
        before = part(up, word)
        before.kill()
        wait_until(lambda word=word, before=before: part(up, word) not in (None, before), f"a new {word}")
        wait_until(
            lambda: up.http.post("/v1/execute", json={"code": "1"}).json().get("status") == "ok", "service"
        )
        if word != "worker":
            assert up.connect().attach("work").value("total") == "42"
    assert "The worker ended (Killed). Starting it again." in up.log


def test_a_second_up_on_one_state_folder_points_to_the_first(start_up, kernelgate):
    up = start_up()
    assert f"already up at {up.url}" in one_line(kernelgate("up", "--state-dir", up.state_dir))
    assert kernelgate("run", "--state-dir", up.state_dir, "-c", "6 * 7").stdout == "42\n"
    assert up.link in kernelgate("status", "--state-dir", up.state_dir).stdout
    assert up.running


def test_run_starts_a_private_up_and_the_last_one_out_stops_it(kernelgate, state):
    def run(*words):
        result = kernelgate("run", "--state-dir", state, "--python", KERNEL_PYTHON, *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda n: run("--session", f"s{n}", "-c", f"n = {n}; n"), range(2))) == [
            "0\n",
            "1\n",
        ]
    assert run("--session", "s1", "-c", "n") == "1\n"
    wait_until(lambda: not (state / "redis/redis.sock").exists(), "Redis to stop")


def test_a_state_folder_may_be_too_deep_for_a_socket(kernelgate, state):
    deep = state / ("d" * 100)
    assert kernelgate("run", "--state-dir", deep, "--python", KERNEL_PYTHON, "-c", "6 * 7").stdout == "42\n"


def test_a_taken_port_says_what_to_do(kernelgate, state):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = one_line(kernelgate("up", "--state-dir", state, "--listen", address))
    assert address in line and "already in use" in line and "--listen" in line


@pytest.mark.parametrize("command", ["gateway", "worker"])
def test_no_redis_says_what_to_do(kernelgate, state, command):
    flags = ["--state-dir", state, "--python", KERNEL_PYTHON, "--listen", "127.0.0.1:0", "--token", "t" * 32]
    assert "--redis" in one_line(kernelgate(command, *flags))
    assert f"{state}/none.sock" in one_line(
        kernelgate(command, *flags, "--redis", f"unix://{state}/none.sock")
    )


def test_no_redis_server_says_what_to_do(kernelgate, state):
    result = kernelgate("up", "--state-dir", state, "--listen", "127.0.0.1:0", env={"PATH": str(state)})
    assert "apt-get install redis-server" in one_line(result)


def test_a_python_without_ipython_says_what_to_do(kernelgate, state):
    bare = state.parent / "bare"
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", bare], check=True)
    flags = ["--state-dir", state, "--python", bare / "bin/python", "--listen", "127.0.0.1:0"]
    for command in (["up"], ["run", "-c", "1"]):
        assert "pip install ipython" in one_line(kernelgate(*command, *flags))
    doctor = kernelgate("doctor", *flags)
    assert doctor.returncode == 1
    assert "FAIL  Python" in doctor.stdout and "pip install ipython" in doctor.stdout


def test_a_private_state_folder_is_refused_only_where_the_user_changes(kernelgate, tmp_path):
    tmp_path.chmod(0o700)
    result = kernelgate("run", "--state-dir", tmp_path / "state", "--python", KERNEL_PYTHON, "-c", "1")
    if os.geteuid() == 0:
        assert "choose a --state-dir outside any private folder" in one_line(result)
    else:
        assert result.stdout == "1\n"


def test_root_leaves_the_state_of_another_user_alone(kernelgate, state):
    (state / "worker").mkdir(parents=True)
    state.chmod(0o700)
    flags = ["--state-dir", state, "--python", KERNEL_PYTHON]
    if os.geteuid() != 0:
        assert kernelgate("prepare", *flags).returncode == 0
        return
    shutil.chown(state / "worker", "daemon")
    for command in (
        ["up"],
        ["doctor"],
        ["prepare"],
        ["status"],
        ["worker", "--redis", f"unix://{state}/none"],
    ):
        assert "the data of the user daemon" in one_line(kernelgate(*command, *flags))
    assert state.stat().st_mode & 0o777 == 0o700
