"""SIGINT raises KeyboardInterrupt inside a cell or a query, and nowhere else."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums that cost more than the call.
import contextlib
import os
import signal
from types import FrameType
from typing import Any

TAKEN = b"\x01"
# The worker sends this just before SIGINT. Python runs its handler only outside native code, which shows that
# the cell is not stuck even when the user has replaced the SIGINT handler.
PROBE = signal.SIGURG


class Interrupts:
    def __init__(self) -> None:
        self.notice_fd: int | None = None
        self.armed = False
        self.count = 0  # How many were raised.
        self.missed = False
        self._users_handler: Any = None
        self._handler = self._on_interrupt

    def install(self) -> None:
        signal.signal(signal.SIGINT, self._handler)
        signal.signal(PROBE, self._on_probe)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, PROBE])

    def arm(self) -> None:
        if self._users_handler is not None:
            _signal.signal(_signal.SIGINT, self._users_handler)
        self.armed = True

    def restore(self) -> None:
        """After a cell. The user's own handler is kept for later cells; an ignored or fatal SIGINT is not."""
        previous = _signal.signal(_signal.SIGINT, self._handler)
        self._users_handler = previous if callable(previous) and previous is not self._handler else None

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        self._tell_worker()
        if not self.armed:
            self.missed = True
            return
        self.count += 1
        raise KeyboardInterrupt

    def _on_probe(self, number: int, frame: FrameType | None) -> None:
        if callable(signal.getsignal(signal.SIGINT)):
            self._tell_worker()

    def _tell_worker(self) -> None:
        if self.notice_fd is not None:
            with contextlib.suppress(OSError):  # Full, so it has been told; or the user closed it.
                os.write(self.notice_fd, TAKEN)
