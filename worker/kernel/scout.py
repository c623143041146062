"""Finds the pages that a session's start and first cell write to, by trying them in a fork that is thrown away."""

import json
import os
import resource
import select
import signal
import socket
from typing import Any, NoReturn

from . import confine, pages, tasks, wire

_PATIENCE_S = 5  # A preloaded library's thread may have held a lock at the fork.
_REPORT_FD = tasks.CONTROL_FD + 1
_REPORT = f"__import__('sys').modules[{__name__!r}].report()"


def explore(runtime: str) -> None:
    """Leaves what it found in `pages`. Each step of the template's after this makes that less true."""
    reading, writing = os.pipe()
    if confine.fork_quietly() == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)  # A preloaded library may handle it.
            signal.alarm(_PATIENCE_S)
            _play_session(runtime, writing)
        finally:
            os._exit(1)
    os.close(writing)
    # The pipe may outlast the scout, in a process that such a library has forked.
    if select.select([reading], [], [], _PATIENCE_S)[0]:
        pages.read_hot(reading)
    os.close(reading)


def _play_session(runtime: str, report_fd: int) -> NoReturn:
    ours, workers = socket.socketpair()
    socket.send_fds(workers, [_frame({"type": "start", "recovery": False})], [os.pipe()[1]])
    for count, code in enumerate(("1 + 1", _REPORT), 1):
        workers.send(_frame({"type": "execute", "code": code, "count": count, "serial": count}))
    # With the worker's end shut, the kernel ends even if the last cell fails.
    workers.shutdown(socket.SHUT_WR)
    null = os.open(os.devnull, os.O_WRONLY)
    tasks.keep_only([null, null, ours.detach(), report_fd, workers.detach()], first=1)
    empty = f"{runtime}/bin"  # Of packages.
    variables = {"SANDBOX_MEMORY_MB": "1000000", "SANDBOX_PACKAGES": empty, "SANDBOX_SITE": empty}
    task = {"kind": "kernel", "cwd": "/", "packages": empty, "cold": False, "layered": False}
    task |= {"env": {**os.environ, **variables}, "limits": {"CORE": resource.getrlimit(resource.RLIMIT_CORE)}}
    task = json.loads(json.dumps(task))
    # No session writes to the pages that setting the stage did, so count from a fork of this.
    if pid := confine.fork_quietly():
        os.waitpid(pid, 0)
        os._exit(0)
    signal.alarm(_PATIENCE_S)
    tasks.perform(task)


def _frame(message: dict[str, Any]) -> bytes:
    body = json.dumps(message).encode()
    return wire.HEAD.pack(len(body), wire.Kind.MESSAGE) + body


def report() -> NoReturn:
    pages.write_hot(_REPORT_FD)
    os._exit(0)
