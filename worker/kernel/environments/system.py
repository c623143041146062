"""What an environment's sandboxes show, and running its Python in one. Nothing of it ever runs outside."""

import contextlib
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

# As in worker/sandbox/confinement.c.
HOST_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
HOST_ETC = ("/etc/alternatives", "/etc/ld.so.cache")
INNER_RUNTIME = "/opt/kernelgate/runtime"
INNER_PYTHON = "/opt/kernelgate/python"
_MAX_OUTPUT_BYTES = 4_000_000


class Refusal(Exception):
    """Why the environment cannot be offered, for the operator."""


@dataclass
class System:
    """Each mapping is by the path that a sandbox shows."""

    python: str = ""
    is_image: bool = False
    binds: dict[str, str] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    # Sessions may be able to write above these, so the worker opens them anew each time and follows no link.
    foreign: dict[str, str] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Sandbox:
    bwrap: str
    seccomp: Path
    system: System
    scratch: Path

    def run(self, argv: Sequence[str], mounts: Sequence[str] = (), timeout_s: float = 120) -> str:
        """Returns the last line of its output. `mounts` are further options for bubblewrap."""
        with contextlib.ExitStack() as files:
            seccomp = files.enter_context(self.seccomp.open("rb")).fileno()
            # Files, so that endless output cannot fill our memory.
            output, errors = (files.enter_context((self.scratch / name).open("w+b")) for name in "12")
            command = [self.bwrap, *self._options(), *mounts, "--seccomp", str(seccomp), "--", *argv]
            try:
                status = subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    env={},
                    pass_fds=[seccomp],
                    timeout=timeout_s,
                ).returncode
            except subprocess.TimeoutExpired:
                raise Refusal(f"{self.system.python} did not finish within {timeout_s:g} s") from None
            told = errors if status != 0 else output
            text = os.pread(told.fileno(), _MAX_OUTPUT_BYTES, 0).decode(errors="replace")
        line = text.strip().rpartition("\n")[2]
        if status != 0:
            reason = "".join(filter(str.isprintable, line[:400])) or f"it ended with status {status}"
            raise Refusal(f"{self.system.python} cannot run a kernel: {reason}")
        return line

    def _options(self) -> list[str]:
        system = self.system
        options = ["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--chdir", "/"]
        options += ["--uid", "1000", "--gid", "1000", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for path in () if system.is_image else HOST_SYSTEM + HOST_ETC:
            options += ["--ro-bind-try", path, path]
        for inner, host in (system.binds | system.foreign).items():
            options += ["--ro-bind", host, inner]
        for inner, target in system.links.items():
            options += ["--symlink", target, inner]
        for name, value in (system.variables | {"HOME": "/tmp", "LANG": "C.UTF-8"}).items():
            options += ["--setenv", name, value]
        return options
