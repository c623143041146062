"""Clocks and memory."""

import contextlib
import statistics
import time

import psutil

median = statistics.median


def elapsed_ms(action):
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def percentile(samples, percent):
    return statistics.quantiles(samples, n=100, method="inclusive")[percent - 1]


def family_pss_mb(*processes):
    """The proportional set size of harness processes and all their descendants."""
    total = 0
    for process in processes:
        for member in [psutil.Process(process.pid), *process.descendants()]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += member.memory_full_info().pss
    return total / 1e6
