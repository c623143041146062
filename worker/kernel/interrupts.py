"""SIGINT raises KeyboardInterrupt inside a cell, a query or a background task, and nowhere else."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums that cost more than the call.
import asyncio
import contextlib
import os
import signal
import sys
import time
from types import FrameType
from typing import Any

TAKEN = b"\x01"
# The worker sends this just before SIGINT. Python runs its handler only outside native code, which shows that
# the cell is not stuck even when the user has replaced the SIGINT handler.
PROBE = signal.SIGURG
_FOLLOW_UP_MS = 50  # How long after the probe its SIGINT is watched for.
_LOOP_MODULES = {"asyncio", "selectors", "weakref", "_weakrefset", "contextlib", __package__}


class Interrupts:
    def __init__(self) -> None:
        self.notice_fd: int | None = None
        self.armed = False
        self.count = 0  # How many were raised.
        self.missed = False
        self._users_handler: Any = None
        self._handler = self._on_interrupt
        self._deferred = False
        self._handled_at = 0.0
        self._count_when_armed: int | None = None

    def install(self) -> None:
        signal.signal(signal.SIGINT, self._handler)
        signal.signal(PROBE, self._on_probe)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, PROBE])
        sys.unraisablehook = self._on_unraisable

    def arm(self) -> None:
        if self._users_handler is not None:
            _signal.signal(_signal.SIGINT, self._users_handler)
        self._count_when_armed = self.count
        self.armed = True

    def begin_users_code(self) -> None:
        """IPython's hooks before a cell catch every exception, so an interrupt among them is raised again."""
        before, self._count_when_armed = self._count_when_armed, None
        if before is not None and before != self.count:
            raise KeyboardInterrupt

    def restore(self) -> None:
        """After a cell. The user's own handler is kept for later cells; an ignored or fatal SIGINT is not."""
        self._deferred = False
        self._count_when_armed = None
        previous = _signal.signal(_signal.SIGINT, self._handler)
        self._users_handler = previous if callable(previous) and previous is not self._handler else None

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        self._handled_at = time.monotonic()
        self._tell_worker()
        loop: Any = asyncio._get_running_loop()
        between_steps = loop is not None and _is_loops_own(frame)
        if not self.armed:
            self.missed = True
            if loop is not None and not between_steps:  # A background task keeps the next cell from starting.
                raise KeyboardInterrupt
        elif between_steps and not self._deferred and not loop._stopping:
            self._deferred = True
            loop.call_soon_threadsafe(self._raise_deferred)
        else:
            self._raise()

    def _raise_deferred(self) -> None:
        if self._deferred:
            self._raise()

    def _raise(self) -> None:
        self._deferred = False
        self.count += 1
        raise KeyboardInterrupt

    def _on_probe(self, number: int, frame: FrameType | None) -> None:
        if not callable(_signal.getsignal(_signal.SIGINT)):
            return
        self._tell_worker()
        # The call that the probe woke is about to block again, and would sleep through a SIGINT that came just
        # before it did, or that another thread received.
        for _ in range(_FOLLOW_UP_MS):
            if not self.armed or time.monotonic() - self._handled_at < _FOLLOW_UP_MS / 1000:
                break
            time.sleep(0.001)

    def _on_unraisable(self, report: Any) -> None:
        """Python discards what a __del__ or a weak reference's callback raises, so it is raised again after it."""
        frame = sys._getframe().f_back
        if report.exc_type is KeyboardInterrupt and self.armed and frame is not None:
            frame.f_trace, frame.f_trace_opcodes = self._on_next_opcode, True
            sys.settrace(lambda *_: None)
        else:
            sys.__unraisablehook__(report)

    def _on_next_opcode(self, frame: FrameType, event: str, argument: object) -> None:
        sys.settrace(None)
        frame.f_trace, frame.f_trace_opcodes = None, False
        self._on_interrupt(signal.SIGINT, frame)

    def _tell_worker(self) -> None:
        if self.notice_fd is not None:
            with contextlib.suppress(OSError):  # Full, so it has been told; or the user closed it.
                os.write(self.notice_fd, TAKEN)


def _is_loops_own(frame: FrameType | None) -> bool:
    """Whether the event loop is between two steps. An exception there can drop a task, which then never ends."""
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] in _LOOP_MODULES:
        if frame.f_code is asyncio.BaseEventLoop.run_forever.__code__:
            return True
        frame = frame.f_back
    return False
