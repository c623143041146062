"""Python heeds PYTHON_CPU_COUNT only from 3.13 on, and only as it starts, which a fork of the template never does."""

import os


def cpu_count() -> int:
    return _count


def heed_variable() -> None:
    global _count
    wanted = os.environ.get("PYTHON_CPU_COUNT", "")
    _count = int(wanted) if wanted.isdecimal() else 0
    if _count > 0:
        vars(os).update({name: cpu_count for name in ("cpu_count", "process_cpu_count") if name in vars(os)})


_count = 0
