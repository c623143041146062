"""The magic `%%bash_session`: cells that share one bash, with its folder, variables, functions and jobs."""

from __future__ import annotations

import contextlib
import os
import re
import select
import shlex
import signal
import subprocess
import sys
import tempfile
from typing import Any

from .prompts import flush_replaced_streams

_MAGIC = "bash_session"
_POLL_S = 0.1
_INTERRUPT_TRIES = 10
# After an interrupt, each function and then the cell returns in place of its next command. The shell lives on.
_SET_UP = r"""
shopt -s expand_aliases
set -o functrace
trap 'trap "[[ \${#BASH_SOURCE[@]} = 0 ]] && trap - DEBUG || return 130" DEBUG' INT
"""


class ExitStatus(Exception):
    """A cell's last command failed. The value is its status."""

    def _render_traceback_(self) -> list[str]:
        return [f"ExitStatus: {self}"]


class _Bash:
    def __init__(self, env: dict[str, str], cwd: str) -> None:
        self._statuses, self._status_fd = os.pipe()
        self.process = subprocess.Popen(
            ["bash", "--norc"],
            bufsize=0,
            stdin=subprocess.PIPE,
            env=env,
            cwd=cwd,
            pass_fds=[self._status_fd],
            start_new_session=True,
        )
        os.close(self._status_fd)
        self._send(_SET_UP)

    def _send(self, line: str) -> None:
        assert self.process.stdin
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(os.fsencode(f"{line}\n"))

    def _take_status(self) -> int | None:
        """Waits briefly. The pipe may outlast the shell, in a job that it left."""
        poller = select.poll()  # `select` refuses descriptors past 1,023.
        poller.register(self._statuses, select.POLLIN)
        if poller.poll(_POLL_S * 1000):
            line = os.read(self._statuses, 64)
            return int(line) if line else self.process.wait()
        return self.process.poll()

    def run(self, script: str, env: dict[str, str]) -> int:
        assignments = "".join(f"{name}={shlex.quote(value)} " for name, value in env.items())
        report = f"{{ echo $? >&{self._status_fd}; }} 2>/dev/null"  # Even under `set -x`, it prints nothing.
        try:
            self._send(f"{assignments}source {shlex.quote(script)} </dev/null; {report}")
            while (status := self._take_status()) is None:
                pass
            return status
        except BaseException:
            self._interrupt()
            raise

    def _interrupt(self) -> None:
        """A program that was just starting may have missed a signal, so there are several."""
        stopped = False
        try:
            for _ in range(_INTERRUPT_TRIES):
                self._signal(signal.SIGINT)
                if stopped := self._take_status() is not None:
                    break
        finally:
            if not stopped:
                self._signal(signal.SIGKILL)
                self.process.wait()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def close(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        os.close(self._statuses)


class _Session:
    def __init__(self) -> None:
        self._env, self._cwd = dict(os.environ), os.getcwd()
        self._bash: _Bash | None = None

    def run(self, line: str, cell: str) -> None:
        """Runs the cell in bash. The line names the environment variables that it takes from this cell."""
        flush_replaced_streams()
        # In a fork of the kernel, too, the shell counts as ended, since it is no child of that.
        if self._bash and self._bash.process.poll() is not None:
            self._bash.close()
            self._bash = None
            print("[The last shell has ended. This one lacks its variables and folder.]", file=sys.stderr)
        self._bash = self._bash or _Bash(self._env, self._cwd)
        names = [name for name in line.split() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)]
        with tempfile.NamedTemporaryFile(prefix="cell-", suffix=".sh", buffering=0) as script:
            script.write(os.fsencode(cell))
            status = self._bash.run(script.name, {name: os.environ.get(name, "") for name in names})
        if status != 0:
            raise ExitStatus(status)


def _call_magic(lines: list[str]) -> list[str]:
    """IPython's own steps would first take what looks like a prompt out of the script's here-documents."""
    words = lines[0].split() if lines else []
    if words[:1] != [f"%%{_MAGIC}"]:
        return lines
    arguments = _MAGIC, " ".join(words[1:]), "".join(lines[1:]) or "\n"
    return [f"get_ipython().run_cell_magic{arguments!r}\n"]


def install(shell: Any) -> None:
    shell.register_magic_function(_Session().run, "cell", _MAGIC)
    shell.input_transformers_cleanup.insert(0, _call_magic)
