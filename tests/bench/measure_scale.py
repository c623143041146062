"""Many idle sockets on one gateway, and many live sessions on one worker."""

import contextlib
import resource
import time

import psutil

from .drivers import NativeKernel, Socket
from .timing import elapsed_ms, family_pss_mb, median

SOCKETS, SESSIONS = 10_000, 1_000
IDLE_S = 10
SAVED_WITHIN_S = 45


def idle_sockets(bench):
    with bench.stack() as stack, contextlib.ExitStack() as sockets:
        before = family_pss_mb(stack.gateway)
        for _ in range(SOCKETS):
            sockets.callback(Socket(stack, "/v1/ws").close)
        size_kb = (family_pss_mb(stack.gateway) - before) * 1000 / SOCKETS
    bench.record("an idle socket, of 10,000", size_kb, "kB", at_most=20)


def cpu_seconds(stack):
    processes = [psutil.Process(part.pid) for part in stack.processes] + stack.worker.descendants()
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def percent_of_core(stack):
    before = cpu_seconds(stack)
    time.sleep(IDLE_S)
    return (cpu_seconds(stack) - before) / IDLE_S * 100


def round_trip_ms(kernel):
    time.sleep(2)  # Spares are still being made.
    return median([elapsed_ms(lambda: kernel.run("x=1")) for _ in range(1500)][100:])


def live_sessions(bench):
    with bench.stack({"worker.max_sessions": SESSIONS}) as stack:
        kernels = []

        def grow_to(count):
            while len(kernels) < count:
                kernels.append(NativeKernel(stack))
                kernels[-1].run("x=1")

        grow_to(10)
        few_ms = round_trip_ms(kernels[0])
        grow_to(SESSIONS)
        many_ms = round_trip_ms(kernels[1])
        time.sleep(5)
        busy_percent = percent_of_core(stack)
        bench.record("1,000 live sessions, memory", family_pss_mb(stack.worker) / 1000, "GB", at_most=8)
        bench.record("1,000 live sessions, Redis's memory", stack.redis.db.info()["used_memory"] / 1e6, "MB")
        bench.record("1,000 idle sessions, share of a core", busy_percent, "%", at_most=5)
        time.sleep(SAVED_WITHIN_S)
        bench.record("the same, once all have been saved", percent_of_core(stack), "%")
        bench.record("round trip at 1,000 sessions over that at 10", many_ms / few_ms, "×", at_most=1.5)


def measure(bench):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    idle_sockets(bench)
    live_sessions(bench)
