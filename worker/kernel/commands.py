"""Shell commands that write straight to the session's pipes, read no input, and end the cell on an interrupt."""

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import time
from typing import Any

from .packages import live
from .prompts import flush_replaced_streams
from .streams import TextStream

_CLEAN_UP_S = 1.0


def run(command: str) -> int:
    """For `!command`. Under %%capture or redirect_stdout, the output goes where print's does."""
    flush_replaced_streams()
    if isinstance(sys.stdout, TextStream) and isinstance(sys.stderr, TextStream):
        return _run(command, _shell())[0]
    code, output, errors = _run(command, _shell(), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    sys.stdout.write(output)
    sys.stderr.write(errors)
    return code


def capture(command: str) -> tuple[int, str]:
    """For `lines = !command`."""
    return _run(command, _shell(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT)[:2]


@functools.wraps(os.system)
def system(command: Any) -> int:
    # C's system() ignores SIGINT while it waits, so the cell would carry on as if nothing had happened.
    sys.audit("os.system", command)
    code = _run(os.fsdecode(command), "/bin/sh", close_fds=False)[0]
    return -code if code < 0 else code << 8


def _shell() -> str:
    return shutil.which("bash") or "/bin/sh"


def _run(command: str, shell: str, **options: Any) -> tuple[int, str, str]:
    began_ns = time.time_ns()
    child = subprocess.Popen([shell, "-c", command], encoding="utf-8", errors="replace", **options)
    try:
        output, errors = child.communicate()
    except BaseException:
        # The child got the signal too. Give it a moment, so that its last words belong to this cell.
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_CLEAN_UP_S)
        finally:
            child.kill()
            child.wait()
        raise
    live.after_command(began_ns)
    return child.returncode, output, errors
