"""Keeps a cell that ends above the memory limit from ending before the worker's watchdog has seen it.

The cell would count as done, and the standby from before it would give way to one that is too large to keep.
"""

import os
import resource
import time
from collections.abc import Callable
from pathlib import Path

_PATIENCE_S, _TICK_S = 5.0, 0.02


def make_hook() -> Callable[[], None]:
    """For the end of each cell."""
    limit_bytes = int(os.environ["SANDBOX_MEMORY_MB"]) * 10**6

    def await_watchdog() -> None:
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 <= limit_bytes:
            return
        deadline = time.monotonic() + _PATIENCE_S
        try:
            while _own_bytes() > limit_bytes and time.monotonic() < deadline:
                time.sleep(_TICK_S)
        except OSError:  # Under Landlock, a standby that took over cannot read its own size.
            time.sleep(5 * _TICK_S)

    return await_watchdog


def _own_bytes() -> int:
    """The watchdog's own measure; see proc_own_bytes in proc.c."""
    _, resident, with_file = Path("/proc/self/statm").read_bytes().split()[:3]
    return (int(resident) - int(with_file)) * resource.getpagesize()
