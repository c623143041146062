"""The warm interpreter that every process in a sandbox is forked from.

A request is one byte and some descriptors, so nothing of a session is ever in the template's memory. The
fork reads its plan, enters the sandbox and splits in two: the parent becomes the keeper (native/keeper/), and
the child shuts itself in and waits for its task. A spare is a child that is still waiting.
"""

import _signal  # type: ignore[import-not-found]  # As in interrupts.py.
import contextlib
import json
import os
import platform
import select
import signal
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from . import confine, handover, pages, scout, server, start_method, tasks

_RUNTIME = Path(__file__).parent.parent
_SPARE_AFTER_S = 0.05  # A fork that has had no task by then has time to spare.
_NAMESPACES_INDEX = 5  # Among a request's descriptors, the one by which to enter a bubblewrap sandbox.
_KEEP_HOST_NETWORK = b"h"
_REPORTS_FD = tasks.CONTROL_FD + 1

# Python's fork hooks cost each session most of a megabyte of copied pages. With one thread, those of these
# libraries and of the standard one do nothing that `serve` does not do itself. Another's might.
_SAFE_WITHOUT_FORK_HOOKS = {"numpy", "pandas", "matplotlib"}
_needs_fork_hooks = True


def run(preload: Sequence[str]) -> NoReturn:
    global _needs_fork_hooks
    _needs_fork_hooks = not {name.partition(".")[0] for name in preload} <= _SAFE_WITHOUT_FORK_HOOKS
    confine.die_with_parent()
    worker = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    filters = {path.stem: path.read_bytes() for path in _RUNTIME.glob("*.bpf")}
    with pages.side_by_side():
        server.prepare(preload)
    tasks.remember_modules()

    # Keepers become our children, and Linux reaps them for us.
    confine.adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if os.fork() == 0:  # OpenBLAS ends its threads at the first fork.
        os._exit(0)
    greeting = json.dumps({"version": platform.python_version(), "paths": _python_paths()}).encode()
    pages.gather_into_huge_pages()
    confine.fill_heap_holes()  # Late, since most steps leave new ones.
    scout.explore(str(_RUNTIME))
    worker.send(greeting)
    while True:
        packet, fds, _, _ = socket.recv_fds(worker, 1, 8)
        if not packet:
            os._exit(0)
        try:
            if _fork(packet, fds):
                worker.close()
                _launch(filters, *fds[:_NAMESPACES_INDEX])
        except OSError as error:
            _report_failure(fds[0], error)
        for fd in fds:
            os.close(fd)


def _fork(packet: bytes, fds: list[int]) -> bool:
    if len(fds) > _NAMESPACES_INDEX:
        return confine.fork_inside(fds[_NAMESPACES_INDEX], with_network=packet != _KEEP_HOST_NETWORK)
    return confine.fork_quietly() == 0


def _python_paths() -> list[str]:
    """What a sandbox must be able to read to run this Python."""
    places = [sys.prefix, sys.base_prefix, sys.executable, *sys.path]
    # An environment's interpreter is a chain of links, and each of them has to be there.
    link = sys.executable
    while os.path.islink(link):
        link = os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link)))
        places.append(link)
    found = {
        form(path) for path in places if os.path.exists(path) for form in (os.path.abspath, os.path.realpath)
    }
    return sorted(found - {str(_RUNTIME)})


def _report_failure(reports: int, error: BaseException) -> None:
    with contextlib.suppress(OSError):  # The worker may have lost interest.
        os.write(reports, f"{type(error).__name__}: {error}".encode(errors="replace"))


def _launch(
    filters: dict[str, bytes], reports: int, plan_fd: int, control: int, output: int, errors: int
) -> NoReturn:
    try:
        plan = tasks.read_json(plan_fd)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        if plan["tier"] == "bubblewrap":
            confine.drop_capabilities()
            confine.load_filter(filters[plan["filter"]])
        elif plan["tier"] == "landlock":
            start_method.default_to_fork()
        _split(plan, filters, reports)
        tasks.keep_only([output, errors, control, reports], first=1)
        reports = _REPORTS_FD
        task = _await_task(plan)
        if cpus := task["env"].get("SANDBOX_CPUS"):
            confine.keep_to_cpus(cpus, filters.get("pinning"))
    except BaseException as error:
        _report_failure(reports, error)
        os._exit(1)
    tasks.perform(task)


def _split(plan: dict[str, Any], filters: dict[str, bytes], reports: int) -> None:
    """Returns in the child only."""
    os.setsid()
    confine.adopt_orphans()
    os.write(reports, b"keeper")
    keeper = f"{plan['runtime']}/{__package__}/keeper"
    supervised = plan["tier"] == "landlock"
    to_keeper = None
    # A keeper that supervises can start only once its child has run.
    if supervised or _needs_fork_hooks or not handover.run_keeper(keeper, reports):
        to_keeper = _fork_from_keeper(keeper, plan, reports, supervised)

    os.setsid()
    os.nice(plan["nice"])
    with contextlib.suppress(OSError):  # Some container runtimes lack the file.
        os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"%d" % plan["oom_score"])
    if to_keeper:
        with to_keeper:
            if supervised:
                confine.drop_capabilities()
                confine.restrict_paths(plan["grants"])
                listener = confine.load_filter(filters[plan["filter"]], supervised=True)
                socket.send_fds(to_keeper, [b"."], [listener])


def _fork_from_keeper(keeper: str, plan: dict[str, Any], reports: int, supervised: bool) -> socket.socket:
    keeper_end, child_end = socket.socketpair()
    if (os.fork() if _needs_fork_hooks else confine.fork_quietly()) != 0:
        child_end.close()
        listener = socket.recv_fds(keeper_end, 1, 1)[1] if supervised else []
        null = os.open(os.devnull, os.O_RDWR)
        tasks.keep_only([reports, null, null, *listener], first=0)
        writable = [path for path, access in plan.get("grants", ()) if access == "write"]
        os.execve(keeper, ["kernelgate-keeper", "supervise" if listener else "keep", *writable], {})
    keeper_end.close()
    return child_end


def _await_task(plan: dict[str, Any]) -> dict[str, Any]:
    tasks.move_runtime(str(_RUNTIME), plan["runtime"])
    with socket.socket(fileno=_REPORTS_FD) as worker:
        worker.send(b"started %d" % os.getpid())
        if not select.select([worker], [], [], _SPARE_AFTER_S)[0]:
            pages.copy_hot()
            server.limber_up()
        _, fds, _, _ = socket.recv_fds(worker, 1, 1)
    if not fds:
        os._exit(0)
    return tasks.read_json(fds[0])
