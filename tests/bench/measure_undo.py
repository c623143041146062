"""Rewinding, and what a history costs, in a session that holds 1 GB of arrays and 200,000 small objects."""

import time

from .drivers import NativeKernel
from .measure_state import ARRAYS, PERSON_S
from .timing import elapsed_ms, median

LOAD = f"{ARRAYS}\nsmall = [{{'n': n}} for n in range(200_000)]\nx = 0"
CELLS = 40


def rewind_ms(kernel):
    def rewind_and_run():
        kernel.request("rewind")
        kernel.run("len(arrays)")

    samples = []
    for _ in range(9):
        kernel.run("arrays.pop()\nNone")
        time.sleep(PERSON_S)
        samples.append(elapsed_ms(rewind_and_run))
    return median(samples)


def small_cell_ms(kernel):
    return [time.sleep(PERSON_S) or elapsed_ms(lambda: kernel.run("x += 1")) for _ in range(CELLS // 2)]


def measure(bench):
    with bench.stack() as stack, NativeKernel(stack, history=30) as kept, NativeKernel(stack) as plain:
        for kernel in (kept, plain):
            kernel.run(LOAD)
        # In turns, since the machine's speed wanders.
        rounds = [(small_cell_ms(kept), small_cell_ms(plain)) for _ in range(2)]
        with_ms, without_ms = (median(sum(samples, [])) for samples in zip(*rounds, strict=True))
        bench.record("small cell at 1 GB, with a history of 30", with_ms, "ms")
        bench.record("small cell at 1 GB, with none", without_ms, "ms")
        bench.record("what a history adds to a small cell", 100 * (with_ms / without_ms - 1), "%", at_most=10)
        taken_ms = rewind_ms(kept)
        fork_ms = elapsed_ms(lambda: kept.request("fork"))
        bench.record(
            "rewind 1 GB to the next result (peer: a plain fork)", taken_ms, "ms", peer=fork_ms, times=100
        )
