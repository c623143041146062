"""What checkpoints in the background cost a session that is always busy."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from .drivers import NativeKernel

BUSY_S = 110  # Two saves, at the default interval.
STATE = """
import numpy as np, pandas as pd
arrays = [np.random.default_rng(n).random(12_500_000) for n in range(5)]
frame = pd.DataFrame({'v': range(200_000), 'label': [f'row {n}' for n in range(200_000)]})
frame.to_csv('frame.csv')
"""
WORK = "arrays[0][:1000] += 1; total = sum(n * n for n in range(1_000_000))"


def cpu_s(stack):
    """The worker's and all its descendants', with those that have ended."""
    total, worker = 0, psutil.Process(stack.worker.pid)
    for process in [worker, *worker.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def keep_busy(stack):
    """The cells run, and the processor time spent. The first save, which writes everything, is included."""
    with NativeKernel(stack) as kernel:
        kernel.run(STATE)
        cells, before_s, end = 0, cpu_s(stack), time.perf_counter() + BUSY_S
        while time.perf_counter() < end:
            kernel.run(WORK)
            cells += 1
        spent_s = cpu_s(stack) - before_s
        [session] = stack.http.get("/v1/sessions").json()["sessions"]
    return cells, spent_s, session.get("checkpoint_at")


def measure(bench):
    """The two run side by side, so that the machine's wandering speed is the same for both."""
    with bench.stack() as saving, bench.stack({"store.checkpoint_interval_s": 0}) as plain:
        with ThreadPoolExecutor() as pool:
            (cells, spent_s, saved_at), (plain_cells, plain_s, _) = pool.map(keep_busy, [saving, plain])
        assert time.time() - saved_at / 1000 < 60
    bench.record(
        "background saves: fewer cells in a busy session", 100 * (1 - cells / plain_cells), "%", at_most=5
    )
    added = (spent_s / cells) / (plain_s / plain_cells) - 1
    bench.record("background saves: more processor time for each cell", 100 * added, "%", at_most=5)
