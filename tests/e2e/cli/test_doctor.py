"""Whatever keeps `up` from starting, `doctor` names."""

import os
import shutil
import socket
import subprocess

import pytest
from harness import BINARY, KERNEL_PYTHON, public_folder
from harness.model import ScriptedModel, say
from harness.process import setting_flags

SUBJECTS = ["Python", "State", "Port", "Redis", "Sandbox", "Store", "Disk", "Memory", "Kernel"]


class Host:
    """A state folder and settings that work, until a test breaks them."""

    def __init__(self, kernelgate, folder):
        self._kernelgate, self.folder, self.state, self.env = kernelgate, folder, folder / "state", {}
        self.settings = {
            "state.dir": self.state,
            "python.path": KERNEL_PYTHON,
            "gateway.listen": "127.0.0.1:0",
            "launcher.preload": [],
            "launcher.spares": 0,
        }

    def run(self, *words):
        return self._kernelgate(*words, *setting_flags(self.settings), env=self.env)

    def findings(self, status):
        result = self.run("doctor")
        assert result.returncode == status, result.stdout + result.stderr
        return {line.split()[1]: line for line in result.stdout.splitlines()}

    def check_named(self, subject, *words):
        failures = [line for line in self.findings(1).values() if line.startswith("FAIL")]
        assert failures[0].split()[1] == subject and all(word in failures[0] for word in words), failures
        assert self.run("up").returncode == 78

    def python_with(self, **modules):
        """Uses a Python that has the usual packages, with these modules ahead of them."""
        subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", self.folder / "venv"], check=True)
        [own] = self.folder.glob("venv/lib/*/site-packages")
        [usual] = KERNEL_PYTHON.parents[1].glob("lib/*/site-packages")
        (own / "usual.pth").write_text(str(usual))
        for name, code in modules.items():
            (own / f"{name}.py").write_text(code)
        self.settings["python.path"] = self.folder / "venv/bin/python"


@pytest.fixture
def host(kernelgate):
    folder = public_folder()
    yield Host(kernelgate, folder)
    shutil.rmtree(folder)


def test_it_tries_the_models_endpoint(host):
    with ScriptedModel("sk-the-right-key") as model:
        host.settings |= model.settings
        model.script(say("Yes."))
        assert (
            "scripted answers a request with tools; scripted-vectors gives vectors of 256"
            in host.findings(0)["Model"]
        )
        host.settings |= {"model.api_key": "sk-a-wrong-key"}
        host.settings["gateway.listen"] = "nowhere"  # Which spares the trial of a kernel.
        finding = host.findings(1)["Model"]
        assert "refused model.api_key" in finding and "wrong-key" not in finding
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host.settings["model.url"] = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        assert "cannot be reached (Connection refused)" in host.findings(1)["Model"]
    host.settings["model.url"] = "127.0.0.1/v1"
    assert "model.url must be" in host.findings(1)["Model"]


def test_a_sound_host_passes_and_keeps_its_sessions(host):
    assert host.run("run", "--session", "kept", "-c", "answer = 42").returncode == 0
    findings = host.findings(0)
    assert [subject for subject in findings if subject in SUBJECTS] == SUBJECTS
    assert findings["Kernel"].startswith("ok") and "ran a cell" in findings["Kernel"]
    assert not (host.state / "trial").exists()
    assert host.run("run", "--session", "kept", "-c", "answer").stdout == "42\n"


def test_it_runs_beside_up_without_disturbing_it(host, start_up):
    up = start_up({"launcher.preload": []})
    session = up.connect().create()
    session.run("answer = 42")
    host.settings |= {"state.dir": up.state_dir, "gateway.listen": up.url.removeprefix("http://")}
    findings = host.findings(0)
    assert f"is up at {up.url}" in findings["Port"] and "ran a cell" in findings["Kernel"]
    assert session.value("answer") == "42"


@pytest.mark.parametrize(
    ("name", "value", "subject", "word"),
    [
        ("python.path", "/nowhere/python", "Python", "/nowhere/python"),
        ("python.path", "/bin/false", "Python", "not a working Python"),
        ("gateway.listen", "8787", "Port", "HOST:PORT"),
        ("redis.url", "unix:///nowhere/redis.sock", "Redis", "/nowhere/redis.sock"),
        ("store.url", "ftp://files", "Store", "store.url"),
        ("gateway.public_url", "example.org", "Kernel", "gateway.public_url"),
        ("mcp.default_session", "two words", "Kernel", "mcp.default_session"),
        ("auth.token", "spaced ", "Kernel", "token"),
    ],
)
def test_a_wrong_setting(host, name, value, subject, word):
    host.settings[name] = value
    host.check_named(subject, word)


def test_a_port_in_use(host):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        host.settings["gateway.listen"] = f"127.0.0.1:{taken.getsockname()[1]}"
        host.check_named("Port", "already in use")


@pytest.mark.parametrize(("name", "subject"), [("worker", "State"), ("redis", "State"), ("store", "Store")])
def test_a_file_in_place_of_a_folder(host, name, subject):
    host.state.mkdir()
    (host.state / name).touch()
    host.check_named(subject, str(host.state / name))


def test_a_token_that_cannot_be_read(host):
    (host.state / "token").mkdir(parents=True)
    host.check_named("Kernel", str(host.state / "token"))


def test_no_redis_server(host):
    (host.folder / "bwrap").symlink_to(shutil.which("bwrap"))
    host.env["PATH"] = str(host.folder)
    host.check_named("Redis", "apt-get install redis-server")


def test_an_append_only_file_that_is_damaged(host):
    assert host.run("run", "--session", "kept", "-c", "1").returncode == 0
    [log] = host.state.glob("redis/appendonlydir/*.incr.aof")
    damaged = b"garbage\r\n" + log.read_bytes()
    log.write_bytes(damaged)
    host.check_named("Redis", log.name, "check-aof")
    assert log.read_bytes() == damaged


def test_a_sandbox_that_cannot_be_built(host):
    (host.folder / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces today' >&2; exit 1")
    (host.folder / "bwrap").chmod(0o755)
    host.env["PATH"] = f"{host.folder}:{os.environ['PATH']}"
    host.settings["sandbox.tier"] = "bubblewrap"
    host.check_named("Sandbox", "no namespaces today")


def test_a_preloaded_module_that_raises(host):
    host.python_with(broken="raise RuntimeError('no licence')")
    host.settings["launcher.preload"] = ["broken"]
    host.check_named("Kernel", "no licence")


def test_an_ipython_that_is_damaged(host):
    host.python_with(traitlets="raise ImportError('half installed')")
    host.check_named("Kernel", "half installed")


def test_kernels_that_die_in_their_first_cell(host):
    host.python_with(
        fatal="import os; from IPython import get_ipython; template = os.getpid()\n"
        "get_ipython().events.register('pre_execute', lambda: os.getpid() == template or os._exit(9))"
    )
    host.settings["launcher.preload"] = ["fatal"]
    assert "exited with code 9" in host.findings(1)["Kernel"]


def test_a_preloaded_module_that_holds_up_the_scout(host):
    mark = host.folder / "hung"  # No session can reach it.
    mark.touch()
    mark.chmod(0o666)
    host.python_with(
        stuck="import os, signal, time; from IPython import get_ipython; template = os.getpid()\n"
        "signal.signal(signal.SIGALRM, lambda *_: None)\n"
        "def hang_in_scout():\n"
        f"    while os.getpid() != template and os.path.exists('{mark}'):\n"
        f"        os.truncate('{mark}', 1); time.sleep(1)\n"
        "get_ipython().events.register('pre_execute', hang_in_scout)"
    )
    host.settings["launcher.preload"] = ["stuck"]
    assert "ran a cell" in host.findings(0)["Kernel"]
    assert mark.stat().st_size == 1


@pytest.mark.full
def test_packages_that_cannot_be_installed(host):
    host.settings["python.path"] = ""
    host.env["PIP_NO_INDEX"] = "1"
    host.check_named("Python", "python.packages")


def test_a_nearly_full_disk_and_a_cgroup_that_dies_whole_are_pointed_out(host):
    """Both are made up, in a mount namespace of the test's own."""
    host.state.mkdir()
    host.settings["python.path"] = "/no/such/python"  # This spares the trial.
    prepare = (
        'mount -t tmpfs -o size=40m tmpfs "$0" && fallocate --length 39MiB "$0/big" && '
        "mount -t tmpfs tmpfs /sys/fs/cgroup && echo 1 >/sys/fs/cgroup/memory.oom.group && "
        'exec unshare --map-user=1000 --map-group=1000 "$@"'
    )
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", prepare, host.state, BINARY, "doctor"]
    result = subprocess.run([*command, *setting_flags(host.settings)], capture_output=True, text=True)
    assert "weak  Disk     The state folder has 1 MB free" in result.stdout, result
    assert "weak  Memory   This cgroup has memory.oom.group set" in result.stdout
