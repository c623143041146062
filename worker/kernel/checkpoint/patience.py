"""Decides that a variable's pickling code is stuck, with an allowance for a busy CPU."""

import resource
import time

TICK_S = 0.2
DEFAULT_TIMEOUT_S = 10.0
_BYTES_PER_TIMEOUT = 100e6
_ASLEEP_SHARE = 0.01  # Of a CPU.
_LEAST_SHARE = 0.2  # Code that gets less is charged as if it had this much.


class Patience:
    """Code may sleep for `timeout_s`, or compute that long for each 100 MB of the kernel, between two steps."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._step: object = None
        self._spent_s = self._cpu_s = self._looked_at = 0.0

    def has_run_out(self, step: object, cpu_s: float) -> bool:
        """Call it every tick. `step` is anything that changes with progress, or None for no limit."""
        now = time.monotonic()
        passed_s = min(now - self._looked_at, 2 * TICK_S)  # Longer, and this process was held up too.
        used_s = cpu_s - self._cpu_s
        if step is None or step != self._step:
            self._spent_s = 0
        elif used_s < passed_s * _ASLEEP_SHARE:
            self._spent_s += passed_s
        else:
            size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / _BYTES_PER_TIMEOUT
            self._spent_s += max(used_s, passed_s * _LEAST_SHARE) / max(size, 1)
        self._step, self._cpu_s, self._looked_at = step, cpu_s, now
        return self._spent_s > self._timeout_s
