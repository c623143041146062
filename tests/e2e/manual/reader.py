"""Someone who follows a page from top to bottom, in one folder and one shell."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from harness import (
    BINARY,
    KERNEL_PYTHON,
    ROOT,
    TIMEOUT_S,
    Process,
    new_id,
    public_folder,
    python_environment,
    wait_until,
)
from harness.process import clean_environment
from harness.stack import free_port
from kernelgate import Client

# A block that imports one of these runs in the environment that the tests of that SDK use.
_SDKS = {
    "jupyter_kernel_client": ("jupyter", "jupyter/requirements.txt"),
    "mcp": ("mcp-modern", "mcp/requirements-modern.txt"),
    "sandbox_fusion": ("sandbox-fusion", "sandbox_fusion/requirements.txt"),
    "together": ("together-2", "together/requirements-2.txt"),
}
_SCOPES = ["execute", "watch", "answer", "approve", "admin"]


def looks_like(printed, shown):
    """… stands for anything. The amount of space does not count, and a page may break a long line anywhere."""
    pattern = r"\s*".join(r"\s+".join(map(re.escape, line.split())) for line in shown.strip().splitlines())
    return re.fullmatch(pattern.replace("…", ".*"), printed.strip(), re.S) is not None


def _python_for(code):
    for module, (name, requirements) in _SDKS.items():
        if re.search(rf"(?m)^(from|import) {module}\b", code):
            return python_environment(name, ROOT / "tests/e2e" / requirements)
    return sys.executable


class Reader(contextlib.ExitStack):
    """With `up`, a new user of that server. With None, the page must start its own."""

    def __init__(self, up):
        super().__init__()
        self.home = public_folder()
        self.callback(shutil.rmtree, self.home, ignore_errors=True)
        self.folder = self.home / "project"
        self.folder.mkdir()
        self.folder.chmod(0o777)  # A server that root starts becomes another user.
        (self.folder / "examples").symlink_to(ROOT / "examples")
        (self.home / ".local/state").mkdir(parents=True)
        (self.home / ".curlrc").write_text("silent\nshow-error\nfail\n")
        self.port = up.url.rpartition(":")[2] if up else free_port()
        self.url, self.token = (
            f"http://127.0.0.1:{self.port}",
            up and up.make_token(new_id(), _SCOPES)["token"],
        )
        self.session = None

        # An SDK that the page failed to point at kernelgate meets a proxy that refuses, and not its vendor.
        refusing = self.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{refusing.getsockname()[1]}"
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,.localhost,127.0.0.1"}
        self.variables = clean_environment(
            proxies
            | {name.upper(): value for name, value in proxies.items()}
            | {
                "HOME": str(self.home),
                "PATH": os.pathsep.join(
                    [str(BINARY.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
                ),
                "PYTHONPATH": str(ROOT / "client/src"),
                "PYTHONUNBUFFERED": "1",
                "BROWSER": "true",
                "KERNELGATE_STATE_DIR": str(self.home / ".local/state/kernelgate"),
                "KERNELGATE_GATEWAY_LISTEN": f"127.0.0.1:{self.port}",
                "KERNELGATE_PYTHON_PATH": str(KERNEL_PYTHON),
            }
            | ({"KERNELGATE_URL": self.url, "KERNELGATE_TOKEN": self.token} if up else {})
        )

    def follow(self, block):
        """Runs a block, and fails unless it ends well and prints what the page shows."""
        code, shown = (text.replace(":8787", f":{self.port}") for text in (block.text, block.output or "…"))
        typed = block.marked("typed")
        match block.marked("run"), block.language:
            case "run as a server", _:
                ok, printed = self._serve(code, shown)
            case "run as a cell", _:
                ok, printed = self._run_cell(code, typed, may_fail=block.output is not None)
            case _, "python":
                ok, printed = self._run([_python_for(code), "-c", code], typed, stderr=subprocess.PIPE)
            case _:
                ok, printed = self._run_script(code, typed)
        assert ok, f"{block} failed:\n{printed}"
        assert looks_like(printed, shown), f"{block} shows:\n{shown}\nbut it printed:\n{printed}"

    def _run(self, command, typed, stderr=subprocess.STDOUT):
        """With a pipe for `stderr`, that counts only in a failure: SDKs log warnings there on a busy machine."""
        done = subprocess.run(
            command,
            input=f"{typed}\n" if typed else "",
            cwd=self.folder,
            env=self.variables,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            timeout=2 * TIMEOUT_S,
        )
        return (True, done.stdout) if done.returncode == 0 else (False, done.stdout + (done.stderr or ""))

    def _run_script(self, script, typed):
        """Later blocks get the variables that it sets."""
        saved = self.home / "variables"
        ok, printed = self._run(["bash", "-aeo", "pipefail", "-c", f"{script}\nenv -0 >{saved}"], typed)
        if ok:
            self.variables = dict(entry.split("=", 1) for entry in saved.read_text().split("\0") if entry)
        return ok, printed

    def _run_cell(self, code, typed, may_fail):
        if self.session is None:
            client = self.enter_context(Client(self.url, self.token))
            self.session = self.enter_context(client.session(history=30))  # As the notebook makes one.
        result = self.session.run(code, on_prompt=lambda _: typed, interactive=bool(typed))
        ending = "" if result.ok else result.cause or result.explanation
        return result.ok or may_fail, "\n".join([result.stdout, result.stderr, result.text or "", ending])

    def _serve(self, script, shown):
        """The script's last command is the server. It is ready once it has printed its link."""
        *before, last = script.replace("\\\n", " ").splitlines()
        command = ["bash", "-ec", "\n".join([*before, f"exec {last}"])]
        server = Process(command, self.home / "server.log", env=self.variables, cwd=self.folder).start()
        self.callback(server.close)
        self.token = server.wait_for_log(r"http://\S+token=(\w+)\S*\n")[1]
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: looks_like(server.log, shown))
        return True, server.log
