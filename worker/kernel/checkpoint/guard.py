"""Keeps code that crashes or hangs in loading from costing more than its own variable.

Such code ends the kernel, and the worker loads the checkpoint again in a new one. A file tells that kernel
which calls ended the earlier ones, and it does not make those calls.
"""

import contextlib
import hashlib
import io
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .patience import TICK_S, Patience

_LINE_BYTES = 1024
_TIMEOUTS_WITH_THE_GIL = 6


class Fatal(Exception):
    """Its text is the whole reason."""


class Guard:
    """The file has a line for each kernel that has tried: the variable and the callee that it was last in."""

    def __init__(self, folder: str, header: bytes, timeout_s: float) -> None:
        self._path = Path(folder, f".loading-{hashlib.sha256(header).hexdigest()[:16]}")
        self._timeout_s = timeout_s
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        self._deaths = [json.loads(line) for line in self._path.read_bytes().splitlines()]
        self._position: list[str | None] | None = None
        self._steps = 0
        self._is_reading = False
        self.enter(None, None)

    @property
    def follows_a_death(self) -> bool:
        return bool(self._deaths)

    def advance(self) -> None:
        self._steps += 1

    def enter(self, variable: str | None, callee: str | None) -> None:
        """Raises if that call has ended a kernel: for this variable, or for two others."""
        self.advance()
        position = [variable and ascii(variable)[:200], callee and ascii(callee)[:200]]
        if position == self._position:
            return
        if callee and (position in self._deaths or [each for _, each in self._deaths].count(position[1]) > 1):
            raise Fatal(f"{callee} crashed, or did not finish within store.variable_timeout_s")
        line = json.dumps(position).ljust(_LINE_BYTES - 1).encode() + b"\n"
        os.pwrite(self._fd, line, len(self._deaths) * _LINE_BYTES)
        self._position = position

    def reader(self, stream: IO[bytes]) -> IO[bytes]:
        """Waiting for the store is no fault of a variable's."""
        guard = self

        class Watched(io.RawIOBase):
            def readable(self) -> bool:
                return True

            def readinto(self, buffer: Any) -> int:
                guard._is_reading = True
                try:
                    return stream.readinto(buffer)  # type: ignore[attr-defined, no-any-return]
                finally:
                    guard._is_reading = False
                    guard.advance()

        return io.BufferedReader(Watched(), 1 << 16)

    def _wind_timer(self) -> None:
        """Native code that keeps the GIL stops the watching thread. This timer's signal needs no GIL to kill."""
        signal.setitimer(signal.ITIMER_REAL, max(self._timeout_s * _TIMEOUTS_WITH_THE_GIL, 5))

    def _watch(self, ended: threading.Event) -> None:
        patience = Patience(self._timeout_s)
        while not ended.wait(TICK_S):
            self._wind_timer()
            step = None if self._is_reading else (self._steps, len(sys.modules))
            if patience.has_run_out(step, time.process_time() - time.thread_time()):
                os.kill(os.getpid(), signal.SIGKILL)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        ended = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[ended])
        self._wind_timer()
        watcher.start()
        try:
            yield
        finally:
            ended.set()
            watcher.join()
            signal.setitimer(signal.ITIMER_REAL, 0)
            os.close(self._fd)
            self._path.unlink()
