"""What it costs to keep state: the standby, pausing, resuming and forking."""

import contextlib
import pickle
import statistics
import subprocess
import threading
import time

import psutil
from harness import KERNEL_PYTHON

from .drivers import JupyterKernel, NativeKernel
from .timing import elapsed_ms, median

PERSON_S = 0.2
ARRAYS = "import numpy as np\narrays = [np.random.default_rng(n).random(12_500_000) for n in range(10)]"
# A checkpoint is on the disk when `pause` returns, so the pickle must be too.
PLAIN_PICKLE = f"""
import os, pickle, sys, time
{ARRAYS}
start = time.perf_counter()
with open(sys.argv[1], "wb") as file:
    pickle.dump(arrays, file, protocol={pickle.HIGHEST_PROTOCOL})
    file.flush()
    os.fsync(file.fileno())
saved = time.perf_counter()
del arrays
freed = time.perf_counter()
with open(sys.argv[1], "rb") as file:
    arrays = pickle.load(file)
print((saved - start + time.perf_counter() - freed) * 1000)
os.remove(sys.argv[1])
"""


def recovery_ms(stack):
    """From sending the cell that crashes to the result of the one after it."""
    session = stack.connect().create()
    session.value("import ctypes; kept = 1")

    def crash_and_go_on():
        assert session.run("ctypes.string_at(0)").done["variables"] == "rolled_back"
        assert session.value("kept") == "1"

    return median(time.sleep(PERSON_S) or elapsed_ms(crash_and_go_on) for _ in range(9))


def standby_cost_percent(stack):
    """Forks slow only a few cells. So the median gives the machine's speed, which wanders, and the mean the cost."""

    def evenness(**options):
        with NativeKernel(stack, **options) as kernel:
            # The first seconds are left out: they hold the opening burst of forks.
            begin, samples = time.perf_counter() + 2, []
            while (now := time.perf_counter()) < begin + 2:
                sample = elapsed_ms(lambda: kernel.run("x=1"))
                samples += [sample] * (now >= begin)
        return median(samples) / statistics.mean(samples)

    return median(100 * (1 - evenness() / evenness(recovery=False)) for _ in range(3))


def rewrite_cpu_ms(stack, **options):
    """The kernel's processor time for a cell that writes to every page of 400 MB: after a pause, and in a loop."""
    with NativeKernel(stack, **options) as kernel:
        kernel.run("import time, numpy as np\narray = np.ones(50_000_000)")

        def once():
            [(_, result)] = kernel.run("begun = time.process_time()\narray += 1\ntime.process_time() - begun")
            return float(result["text/plain"]) * 1000

        paused_ms = median(time.sleep(1) or once() for _ in range(7))
        # The first are left out: they hold the rest of the opening burst of forks.
        return paused_ms, statistics.mean([once() for _ in range(330)][30:])


def jupyter_start_ms(jupyter):
    def start():
        begun = time.perf_counter()
        with JupyterKernel(jupyter) as kernel:
            kernel.run("1")
            return (time.perf_counter() - begun) * 1000

    return median([start() for _ in range(4)][1:])


def small_session_ms(stack):
    samples = {"pause": [], "resume": [], "fork": []}
    with NativeKernel(stack) as kernel:
        kernel.run("import pandas as pd\nframe = pd.DataFrame({'v': range(1000)})\nframe.to_csv('frame.csv')")
        for _ in range(5):
            for request, taken in samples.items():
                time.sleep(PERSON_S)
                taken.append(elapsed_ms(lambda request=request: kernel.request(request)))
    return {request: median(taken) for request, taken in samples.items()}


def round_trip_of_a_gigabyte(kernel):
    kernel.request("pause")
    kernel.request("resume")


def resident_mb(stack):
    """The worker's and the kernel's. A sum over all would count pages twice when the standby forks meanwhile."""
    sizes = [0]
    for process in stack.worker.descendants():
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes.append(process.memory_info().rss)
    return (psutil.Process(stack.worker.pid).memory_info().rss + max(sizes)) / 1e6


def peak_mb(stack, action):
    peak, stop = [], threading.Event()

    def watch():
        while not stop.wait(0.02):
            peak.append(resident_mb(stack))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        action()
    finally:
        stop.set()
        watcher.join()
    return max(peak)


def measure_gigabyte(bench, stack):
    command = [KERNEL_PYTHON, "-c", PLAIN_PICKLE, stack.folder / "plain.pickle"]
    plain_ms = float(subprocess.run(command, capture_output=True, check=True).stdout)
    with NativeKernel(stack) as kernel:
        kernel.run(ARRAYS)
        ours_ms = elapsed_ms(lambda: round_trip_of_a_gigabyte(kernel))
        resting_mb = resident_mb(stack)
        extra_mb = peak_mb(stack, lambda: round_trip_of_a_gigabyte(kernel)) - resting_mb
        kernel.run("assert sum(array.nbytes for array in arrays) == 10 ** 9")
    bench.record("pause and resume 1 GB of arrays", ours_ms, "ms")
    bench.record("the same, against plain pickle", ours_ms / plain_ms, "x", at_most=2)
    bench.record("extra memory meanwhile", extra_mb, "MB", at_most=250)


def measure(bench):
    with bench.jupyter() as jupyter:
        peer_ms = jupyter_start_ms(jupyter)
    with bench.stack() as stack:
        bench.record("back in service after a segfault", recovery_ms(stack), "ms", at_most=50)
        bench.record("the standby's cost to a tight loop", standby_cost_percent(stack), "%", at_most=15)
        (paused_ms, looped_ms), (_, plain_ms) = rewrite_cpu_ms(stack), rewrite_cpu_ms(stack, recovery=False)
        bench.record("a cell that rewrites 400 MB after a fork, processor time", paused_ms, "ms")
        bench.record("the same, over that with no standby", paused_ms / plain_ms, "×")
        bench.record("the same, for a long loop of such cells", looped_ms / plain_ms, "×")
        for request, taken_ms in small_session_ms(stack).items():
            bench.record(f"{request} a small session, against a start", taken_ms, "ms", peer=peer_ms, times=2)
        measure_gigabyte(bench, stack)
