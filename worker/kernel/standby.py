"""When to fork a sleeping copy of the kernel, which takes over if a later cell kills this one."""

import _imp
import contextlib
import ctypes
import gc
import os
import random
import socket
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from . import takeover
from .channel import Channel

BUDGET_SHARE = 1 / 20  # Of the elapsed time.
BUDGET_BURST = 25  # Forks.
_COST_FACTOR = 3  # The old copy's exit, and the next cell's page faults, each cost about as much as the fork.
_PROMOTED, _THREAD_BUSY, _SEALED_COPY = 0, -2, -3
_BUSY_TRIES = 4
_RETRY_S = (0.02, 30.0)  # First and longest.
_IDLE_IN = {("threading", "wait"), ("selectors", "select"), ("concurrent.futures.thread", "_worker")}

_library = ctypes.PyDLL(str(Path(__file__).with_name("libstandby.so")))
if _library.orphan_install() != 0:  # At import, which is before any preloaded library registers its own.
    raise MemoryError("cannot register the standby's fork handlers")
_fork, _after_fork = _library.standby_fork, ctypes.pythonapi.PyOS_AfterFork_Child

forking = False  # Tells fork hooks that this is no child of the user's.


class Waking(NamedTuple):
    control: socket.socket  # To the worker.
    is_sealed_copy: bool  # Otherwise this is the standby itself, and now the kernel.


class Standby:
    def __init__(self, channel: Channel) -> None:
        self.enabled = False
        self._channel = channel
        self._due_at: float | None = None
        self._retry_s = _RETRY_S[0]
        self._forks_left = float(BUDGET_BURST)
        self._counted_at = 0.0
        self._seconds_per_fork = 0.1

    def note_change(self) -> None:
        """The state has moved on from the standby's."""
        if self.enabled:
            self._due_at = self._counted_at + (1 - self._forks_left) * self._seconds_per_fork
            self._retry_s = _RETRY_S[0]

    def due_in_s(self) -> float | None:
        """How long until the budget allows the next fork; None if none is needed."""
        return None if self._due_at is None else max(self._due_at - time.monotonic(), 0.0)

    def refresh(self, kept_fds: Sequence[int], must_rebuild: bool) -> Waking | None:
        """Returns None. Much later it may return again, in the standby or in a copy of that."""
        started = time.monotonic()
        earned = (started - self._counted_at) / self._seconds_per_fork
        self._forks_left, self._counted_at = min(self._forks_left + earned, BUDGET_BURST), started
        try:
            workers_end, copys_end = socket.socketpair()
        except OSError:  # The user's code has used up the descriptors.
            self._try_later()
            return None
        with workers_end:
            locks, seed = takeover.held_locks(), random.getstate()
            pid = fork_asleep(copys_end.fileno(), [*kept_fds, copys_end.fileno()])
            if pid in (_PROMOTED, _SEALED_COPY):
                random.setstate(seed)  # A fork hook has just reseeded it.
            if pid == _SEALED_COPY:
                return Waking(copys_end, is_sealed_copy=True)
            if pid == _PROMOTED:
                takeover.repair(locks)
                self._forks_left = max(self._forks_left, 1.0)
                self.note_change()
                return Waking(copys_end, is_sealed_copy=False)
            copys_end.close()
            workers_end.setblocking(True)
            # The next cell may start only when the copy has let go of the user's pipes, ports and locks.
            if pid < 0 or not workers_end.recv(1):
                self._try_later()
                return None
            self._channel.send(
                {"type": "standby", "pid": pid, "rebuilds": must_rebuild}, workers_end.fileno()
            )
        self._seconds_per_fork = (time.monotonic() - started) * _COST_FACTOR / BUDGET_SHARE
        self._forks_left -= 1
        self._due_at = None
        return None

    def _try_later(self) -> None:
        self._due_at = time.monotonic() + self._retry_s
        self._retry_s = min(self._retry_s * 2, _RETRY_S[1])
        self._forks_left -= 1 if self._forks_left >= 1 else 0


def fork_asleep(socket_fd: int, kept_fds: list[int]) -> int:
    """Forks a sleeping copy, as `standby_fork` in native/standby.c describes."""
    global forking
    my_pid = os.getpid()
    for _ in range(_BUSY_TRIES):
        _imp.acquire_lock()  # As os.fork does; the copy's own after-fork step releases it there.
        forking = True
        try:
            threads = _threads_that_must_be_idle()
            pid: int = _fork(socket_fd, *_array(kept_fds), *_array(threads), _after_fork)
        finally:
            forking = False
            if os.getpid() == my_pid:
                _imp.release_lock()
        if pid != _THREAD_BUSY:
            break
        time.sleep(0.001)  # It may only have been on its way to sleep.
    return pid


def _threads_that_must_be_idle() -> list[int]:
    """A library's fork handler stops its pool, which hangs or fails a call that another thread has under way.

    We fork with the GIL held, so a Python thread that runs then is inside a library. One that sleeps may be waiting
    for the library's pool. Pools count only in that case, since they also spin for a while when they have no work.
    """
    threads = {thread.native_id or 0 for thread in threading.enumerate()}
    if len(threads) > 1 and not _where_other_threads_are() <= _IDLE_IN:
        with contextlib.suppress(OSError):  # Out of descriptors; then no thread passes for idle either.
            threads.update(map(int, os.listdir("/proc/self/task")))
    return list(threads - {threading.get_native_id()})


def _where_other_threads_are() -> set[tuple[object, str]]:
    """The module and the function of each."""
    collecting = gc.isenabled()
    gc.disable()  # A collection inside _current_frames can deadlock early releases of Python 3.11.
    try:
        frames = sys._current_frames()
    finally:
        if collecting:
            gc.enable()
    del frames[threading.get_ident()]
    return {(frame.f_globals.get("__name__"), frame.f_code.co_name) for frame in frames.values()}


def _array(numbers: list[int]) -> tuple[object, int]:
    return (ctypes.c_int * len(numbers))(*numbers), len(numbers)
