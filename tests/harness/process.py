"""Child processes with a log, and waiting for things to happen."""

import contextlib
import hashlib
import json
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("KG_BINARY", ROOT / "build/kernelgate"))
SANITIZED = BINARY.exists() and b"__asan_init" in BINARY.read_bytes()
_CACHE = Path("/var/cache") if os.geteuid() == 0 else Path.home() / ".cache"
DEV_HOME = Path(os.environ.get("KG_DEV_HOME", _CACHE / "kernelgate-dev"))
# What `up` builds with the default settings, and nothing more. mk/core/environment.mk names it in the same way.
[_PACKAGES] = re.findall(rb'.*"python.packages".*\n', (ROOT / "common/settings/python.def").read_bytes())
KERNEL_PYTHON = DEV_HOME / f"default-{hashlib.sha256(_PACKAGES).hexdigest()[:16]}/python/bin/python"

# Only a failing test waits this long.
TIMEOUT_S = 60
_UNHURRIED_STOP_S = 3

_FAULT = re.compile(r"(Address|Leak)Sanitizer|runtime error: |Assertion .* failed|the table has no setting")
_CRASHES = {-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGFPE, -signal.SIGPIPE}


def wait_until(condition, what="the condition", timeout=TIMEOUT_S):
    """Returns the first true value of `condition()`. For states that send no event."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


def public_folder():
    """A new folder that the unprivileged services can reach, unlike pytest's tmp_path."""
    folder = Path(tempfile.mkdtemp(prefix="kg-"))
    folder.chmod(0o755)
    return folder


def remove_folder(folder):
    """Also what its owner may not read, such as an overlay's work folder. It may be gone already."""
    subprocess.run(["chmod", "-fR", "u+rwX", folder])
    shutil.rmtree(folder, ignore_errors=True)


def clean_environment(extra=None):
    return {name: value for name, value in os.environ.items() if not name.startswith("KERNELGATE_")} | (
        extra or {}
    )


def setting_flags(settings):
    return [
        word
        for name, value in settings.items()
        for word in ("--set", f"{name}={value if isinstance(value, str | Path) else json.dumps(value)}")
    ]


class Process:
    """A program that can be stopped, killed, frozen and started again. Its output goes to `log_path`."""

    def __init__(self, command, log_path, *, env=None, user=None, **popen):
        self.command = [str(word) for word in command]
        self.log_path = Path(log_path)
        self._options = {"stdin": subprocess.DEVNULL, "env": clean_environment(env), **popen}
        if user is not None:
            account = pwd.getpwnam(user)
            self._options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "cwd": "/"}
        self._log_start = 0
        self.popen = None

    def start(self):
        with self.log_path.open("ab") as log:
            self._log_start = log.tell()
            self.popen = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **self._options
            )
        return self

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def log(self):
        """The output of every run."""
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, pattern, timeout=TIMEOUT_S):
        """Returns the first match of a regular expression in this run's output."""

        def search():
            was_running = self.running
            match = re.search(pattern, self.log_path.read_bytes()[self._log_start :].decode(errors="replace"))
            assert match or was_running, (
                f"{self.log_path.stem} ended with {self.popen.returncode}:\n{self.log}"
            )
            return match

        return wait_until(search, f"{pattern!r} in {self.log_path}", timeout)

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def signal(self, number):
        self.popen.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def wait(self, timeout=TIMEOUT_S):
        return self.popen.wait(timeout)

    def kill(self):
        self.signal(signal.SIGKILL)
        return self.wait()

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.signal(signal.SIGTERM)
        self.thaw()
        return self.wait()

    def discard(self):
        """Ends it and its descendants, whatever their state. A sanitized kernelgate must exit by itself."""
        if not self.running:
            return
        family = self.descendants()
        try:
            if SANITIZED and any(Path(word).name == BINARY.name for word in self.command):
                self._stop_for_leak_check()
        finally:
            self.kill()
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()

    def _stop_for_leak_check(self):
        """LeakSanitizer looks only at a normal exit. A second signal ends the wait for running cells."""
        for timeout in (_UNHURRIED_STOP_S, TIMEOUT_S):
            self.signal(signal.SIGTERM)
            self.thaw()
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.wait(timeout)
        raise AssertionError(f"{self.log_path.stem} did not stop:\n{self.log[-8000:]}")

    def close(self):
        """Ends it, and fails if it crashed, before or in stopping."""
        self.discard()
        self.check_sound()

    def check_sound(self):
        """Fails if it crashed, or if its log shows a fault."""
        if self.popen is not None:
            assert self.popen.poll() not in _CRASHES and not _FAULT.search(self.log), (
                f"{self.log_path.stem} (status {self.popen.returncode}):\n{self.log[-8000:]}"
            )
