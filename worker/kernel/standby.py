"""When to fork a point: a sleeping copy of the kernel, which takes over after a crash or for a rewind.

The newest is the standby. The worker decides which of the older ones to keep.
"""

import _imp
import _signal  # type: ignore[import-not-found]  # As in interrupts.py.
import array
import contextlib
import ctypes
import enum
import gc
import math
import os
import random
import resource
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from . import live_copy, open_files, pages, takeover
from .channel import Channel

BUDGET_SHARE = 1 / 20  # Of the elapsed time.
BUDGET_BURST = 25  # Forks.
_COST_FACTOR = 3  # The old copy's exit, and the next cell's page faults, each cost about as much as the fork.
_MANY_PAGES = 10_000  # More than running code copies: a cell that does is rewriting its data.
_PAGE_COPY_S = 2.5e-6
_THREAD_BUSY = -2
_BUSY_TRIES = 4
_LINGER_MS = (
    3  # Before a fork, which would compete for a CPU with the cell's `done` on its way to the client.
)
_TIGHT_LOOP_S = 0.05  # From one cell to the next.
_COPIED_AHEAD_S = 30.0  # How long an idle kernel keeps the pages that it has copied for its next cell.
_RETRY_S = (0.02, 30.0)  # First and longest.
_IDLE_IN = {("threading", "wait"), ("selectors", "select"), ("concurrent.futures.thread", "_worker")}

_library = ctypes.PyDLL(str(Path(__file__).with_name("libstandby.so")))
if _library.orphan_install() != 0:  # At import, which is before any preloaded library registers its own.
    raise MemoryError("cannot register the standby's fork handlers")
_fork, _refresh = _library.standby_fork, _library.standby_refresh
_after_fork = ctypes.pythonapi.PyOS_AfterFork_Child

forking = False  # Tells fork hooks that this is no child of the user's.


class WokeAs(enum.IntEnum):
    """See native/standby.h."""

    KERNEL = 0
    SEALED_COPY = -3
    KERNEL_WITH_TWIN = -4  # Another process stands for the point that this one was.
    LIVE_COPY = -5  # The kernel of another session.


class Waking(NamedTuple):
    control: socket.socket  # To the worker.
    kind: WokeAs


class _Refresh(ctypes.Structure):
    """See native/refresh.c."""

    _fields_ = (
        ("control", ctypes.c_int),
        ("rebuilds", ctypes.c_bool),
        ("may_sleep", ctypes.c_bool),
        ("heap", ctypes.c_void_p),
        ("heap_count", ctypes.c_int),
        ("copied_ahead", ctypes.c_bool),
        ("made_at", ctypes.c_double),
        ("socket", ctypes.c_int),
    )


class Standby:
    def __init__(self, channel: Channel) -> None:
        self.enabled = False
        self.has_history = False  # Every cell gets a point, whatever that costs.
        self.is_current = False
        self._channel = channel
        self._due_at: float | None = None
        self._retry_s = _RETRY_S[0]
        self._forks_left = float(BUDGET_BURST)
        self._counted_at = 0.0
        self._seconds_per_fork = 0.1
        self._at_fork: resource.struct_rusage | None = None
        self._changed_at = math.inf
        self._expects_cell = False

    def note_change(self, by_cell: bool = False) -> None:
        """The state has moved on from the standby's."""
        self.is_current = False
        if self.enabled:
            self._seconds_per_fork = max(self._seconds_per_fork, self._copying_s() / BUDGET_SHARE)
            self._due_at = self._counted_at + (1 - self._forks_left) * self._seconds_per_fork
            if by_cell and self.has_history:
                self.make_due()
            self._retry_s = _RETRY_S[0]
            # Many sessions run only one cell, and a tight loop leaves no time to prepare for the next.
            now = time.monotonic()
            self._expects_cell, self._changed_at = now - self._changed_at > _TIGHT_LOOP_S, now

    def make_due(self) -> None:
        self._due_at = 0.0

    def _copying_s(self) -> float:
        """About what the last fork has cost in pages of large data that were shared and then written to."""
        if self._at_fork is None:
            return 0.0
        before, now = self._at_fork, resource.getrusage(resource.RUSAGE_SELF)
        page_kb = resource.getpagesize() // 1024
        new_pages = (now.ru_maxrss - before.ru_maxrss) // page_kb
        copied = min(now.ru_minflt - before.ru_minflt - new_pages, before.ru_maxrss // page_kb)
        return copied * _PAGE_COPY_S if copied >= _MANY_PAGES else 0.0

    def due_in_s(self) -> float | None:
        """How long until the budget allows the next fork; None if none is needed."""
        return None if self._due_at is None else max(self._due_at - time.monotonic(), 0.0)

    def refresh(
        self, kept_fds: Sequence[int], must_rebuild: bool, is_idle: bool, is_awaited: bool
    ) -> Waking | None:
        """Returns None, and if the kernel `is_idle`, perhaps only when a request or a signal has come.

        `is_awaited`: the caller holds a request that must wait for this.
        Much later it may return again, in the standby or in a copy of that.
        """
        has_request = is_awaited or self._channel.await_input(_LINGER_MS)
        handled = [number for number in range(1, _signal.NSIG) if callable(_signal.getsignal(number))]
        blocked = _signal.pthread_sigmask(_signal.SIG_BLOCK, ())
        try:
            _signal.pthread_sigmask(_signal.SIG_BLOCK, handled)
            return self._fork(kept_fds, must_rebuild, is_idle, has_request)
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, blocked)

    def _fork(
        self, kept_fds: Sequence[int], must_rebuild: bool, is_idle: bool, has_request: bool
    ) -> Waking | None:
        started = time.monotonic()
        earned = (started - self._counted_at) / self._seconds_per_fork
        self._forks_left, self._counted_at = min(self._forks_left + earned, BUDGET_BURST), started
        refresh = _Refresh(self._channel.socket.fileno(), must_rebuild, is_idle and not has_request)
        if self._expects_cell and not has_request:
            refresh.heap = pages.heap.buffer_info()[0]
            refresh.heap_count = len(pages.heap) // 2
        files, seed = open_files.look(), random.getstate()
        usage = resource.getrusage(resource.RUSAGE_SELF)
        with self._channel.between_frames():
            pid = _fork_when_idle(_refresh, ctypes.byref(refresh), kept_fds)
        if _has_woken(pid):
            random.setstate(seed)  # A fork hook has just reseeded it.
            if pid == WokeAs.LIVE_COPY:
                live_copy.settle(files)
            elif pid != WokeAs.SEALED_COPY:
                takeover.repair(files)
            if pid != WokeAs.SEALED_COPY:
                self._at_fork = None  # A new process counts from nothing.
                self._forks_left = max(self._forks_left, 1.0)
                self.note_change()
            if pid == WokeAs.KERNEL_WITH_TWIN:
                self.is_current, self._due_at = True, None
            return Waking(socket.socket(fileno=refresh.socket), WokeAs(pid))
        if pid < 0:
            self._try_later()
            return None
        self._seconds_per_fork = (refresh.made_at - started) * _COST_FACTOR / BUDGET_SHARE
        self._forks_left = max(self._forks_left - 1, 0.0)
        self.is_current = True
        self._at_fork = usage
        self._expects_cell = False
        # Another fork makes one of each page that is held twice.
        self._due_at = started + _COPIED_AHEAD_S if refresh.copied_ahead else None
        return None

    def _try_later(self) -> None:
        self._due_at = time.monotonic() + self._retry_s
        self._retry_s = min(self._retry_s * 2, _RETRY_S[1])
        self._forks_left -= 1 if self._forks_left >= 1 else 0


def fork_asleep(socket_fd: int, kept_fds: list[int]) -> int:
    """Forks a sleeping copy, as `standby_fork` in native/standby.h describes."""
    return _fork_when_idle(_fork, socket_fd, kept_fds)


def _has_woken(result: int) -> bool:
    """A pid would not tell, since a live copy's is of another namespace."""
    return result == WokeAs.KERNEL or result < _THREAD_BUSY


def _fork_when_idle(fork: Callable[..., int], subject: object, kept_fds: Sequence[int]) -> int:
    global forking
    for _ in range(_BUSY_TRIES):
        _imp.acquire_lock()  # As os.fork does; the copy's own after-fork step releases it there.
        forking, pid = True, -1
        try:
            threads = _threads_that_must_be_idle()
            pid = fork(subject, *_array(kept_fds), *_array(threads), _after_fork)
        finally:
            forking = False
            if not _has_woken(pid):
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
    if threading.active_count() == 1:
        return []
    threads = {thread.native_id or 0 for thread in threading.enumerate()}
    if not _where_other_threads_are() <= _IDLE_IN:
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


def _array(numbers: Sequence[int]) -> tuple[bytes, int]:
    """As bytes, since ctypes would make a class for each length."""
    return array.array("i", numbers).tobytes(), len(numbers)
