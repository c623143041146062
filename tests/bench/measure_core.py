"""Starts, round trips, output and memory: Jupyter Server beside our Jupyter door and our native socket."""

import contextlib
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor

from .drivers import JupyterKernel, McpKernel, NativeKernel, RestKernel
from .timing import elapsed_ms, family_pss_mb, median, percentile

PERSON_S = 0.2
PLOT = "import pandas as pd, matplotlib.pyplot as plt\npd.DataFrame({'v': [1, 4, 9]}).plot()\nplt.show()"
LINES = 200_000
FLOOD = "for _ in range(20_000):\n    print('x' * 999)"
BIG_IMAGE = "display({'image/png': 'QUJD' * 2_500_000}, raw=True)"


class Subject:
    def __init__(self, driver, server, processes):
        self.driver, self.server, self.processes = driver, server, processes

    def start(self):
        return self.driver(self.server)

    @contextlib.contextmanager
    def warm(self):
        with self.start() as kernel:
            kernel.run("1")
            yield kernel


def _start_ms(subject, code, mime, count):
    samples = []
    for _ in range(count + 1):
        time.sleep(PERSON_S)
        begun = time.perf_counter()
        with subject.start() as kernel:
            outputs = kernel.run(code)
            samples.append((time.perf_counter() - begun) * 1000)
        assert any(kind != "stream" and mime in bundle for kind, bundle in outputs), outputs
    return median(samples[1:])


def first_result(subject):
    return [_start_ms(subject, "1 + 1", "text/plain", 11)]


def first_plot(subject):
    return [_start_ms(subject, PLOT, "image/png", 5)]


def _start_many_ms(subject, sessions=100):
    """Until the last has its first result. None is closed before then."""

    def start(_):
        kernel = subject.start()
        assert kernel.run("1 + 1")
        return kernel

    time.sleep(2)  # What the last measure closed is still being cleared away.
    with ThreadPoolExecutor(sessions) as pool:
        begun = time.perf_counter()
        kernels = list(pool.map(start, range(sessions)))
        taken_ms = (time.perf_counter() - begun) * 1000
        list(pool.map(lambda kernel: kernel.close(), kernels))
    return taken_ms


def _jupyter_many_ms(bench):
    with bench.jupyter() as jupyter:
        peer = Subject(JupyterKernel, jupyter, [jupyter])
        with peer.warm():
            return _start_many_ms(peer)


def round_trip(subject):
    with subject.warm() as kernel:
        samples = [elapsed_ms(lambda: kernel.run("x=1")) for _ in range(800)][100:]
    return [median(samples), percentile(samples, 99)]


def _paced(subject, measure):
    with subject.warm() as kernel:
        return [median(time.sleep(PERSON_S) or measure(kernel) for _ in range(15))]


def paced_round_trip(subject):
    return _paced(subject, lambda kernel: elapsed_ms(lambda: kernel.run("x=1")))


def first_byte(subject):
    def measure(kernel):
        outputs = kernel.outputs("print('first'); import time; time.sleep(0.3)")
        waited = elapsed_ms(lambda: next(outputs))
        list(outputs)
        return waited

    return _paced(subject, measure)


def _delivery_ms(subject, code, size):
    def deliver():
        assert sum(len(text) for _, text in kernel.outputs(code)) == size

    with subject.warm() as kernel:
        return median(elapsed_ms(deliver) for _ in range(3))


def short_lines(subject):
    size = sum(len(str(number)) + 1 for number in range(LINES))
    return [_delivery_ms(subject, f"for i in range({LINES}):\n    print(i)", size)]


def bulk_output(subject):
    return [20_000 / _delivery_ms(subject, FLOOD, 20_000_000)]


def _count_cells(subject, together, counts, seconds):
    with subject.warm() as kernel:
        together.wait()
        # The first seconds are left out: they hold the standby's opening burst of forks.
        begin, count = time.perf_counter() + 3, 0
        while (now := time.perf_counter()) < begin + seconds:
            kernel.run("x=1")
            count += now >= begin
        counts.put(count)
        together.wait()


def cell_rate(subject, sessions=8, seconds=4):
    processes = multiprocessing.get_context("fork")
    together, counts = processes.Barrier(sessions, timeout=60), processes.Queue()
    clients = [
        processes.Process(target=_count_cells, args=(subject, together, counts, seconds))
        for _ in range(sessions)
    ]
    for client in clients:
        client.start()
    total = sum(counts.get(timeout=90) for _ in clients)
    for client in clients:
        client.join()
    return [total / seconds]


def idle_memory(subject, sessions=40):
    with subject.warm(), contextlib.ExitStack() as kernels:
        time.sleep(1)
        before = family_pss_mb(*subject.processes)
        for _ in range(sessions):
            kernels.enter_context(subject.warm())
        time.sleep(1)
        return [(family_pss_mb(*subject.processes) - before) / sessions]


def _disturb(subject, code, started, stop):
    with subject.warm() as kernel:
        deadline = time.monotonic() + 60
        while not stop.is_set() and time.monotonic() < deadline:
            started.set()
            kernel.run(code)


def _beside(subject, code):
    processes = multiprocessing.get_context("fork")
    started, stop = processes.Event(), processes.Event()
    neighbour = processes.Process(target=_disturb, args=(subject, code, started, stop))
    neighbour.start()
    with subject.warm() as kernel:
        assert started.wait(60)
        samples = [time.sleep(0.02) or elapsed_ms(lambda: kernel.run("x=1")) for _ in range(100)]
    stop.set()
    neighbour.join()
    assert neighbour.exitcode == 0
    return [median(samples), percentile(samples, 99)]


def beside_flood(subject):
    return _beside(subject, FLOOD)


def beside_images(subject):
    return _beside(subject, BIG_IMAGE)


HIGHER = {"higher_is_better": True}
MEASURES = {
    # First, while no earlier measure's logs are expiring.
    idle_memory: [("memory of an idle session", "MB", {"times": 7})],
    first_result: [("create to first result", "ms", {"times": 60})],
    first_plot: [("create to first pandas plot", "ms", {"times": 5})],
    round_trip: [
        ("round trip, back to back, p50", "ms", {"times": 5}),
        ("round trip, back to back, p99", "ms", {}),
    ],
    paced_round_trip: [("round trip, 200 ms apart", "ms", {"times": 2.5})],
    first_byte: [("first printed byte", "ms", {"times": 25})],
    short_lines: [("200,000 short lines", "ms", {"times": 6})],
    bulk_output: [("20 MB of output", "MB/s", {"times": 2, **HIGHER})],
    cell_rate: [("cells a second, 8 sessions", "/s", {"times": 7, **HIGHER})],
    beside_flood: [
        ("small cell beside a flood, p50", "ms", {"at_most": 20}),
        ("small cell beside a flood, p99", "ms", {}),
    ],
    beside_images: [
        ("small cell beside 10 MB images, p50", "ms", {"at_most": 20}),
        ("small cell beside 10 MB images, p99", "ms", {}),
    ],
}

# A machine's speed wanders, so the servers take turns at these, and the median round counts.
ROUNDS = dict.fromkeys([round_trip, paced_round_trip, bulk_output, cell_rate], 3)


def _take_in_turns(take, subjects):
    rounds = [[take(subject) for subject in subjects] for _ in range(ROUNDS.get(take, 1))]
    return [list(map(median, zip(*takes, strict=True))) for takes in zip(*rounds, strict=True)]


def _measure_http_doors(bench, stack):
    subjects = [Subject(driver, stack, stack.processes) for driver in (NativeKernel, RestKernel, McpKernel)]
    [native_ms], *others = _take_in_turns(paced_round_trip, subjects)
    for door, [taken_ms] in zip(("REST", "MCP"), others, strict=True):
        bench.record(f"round trip, 200 ms apart ({door})", taken_ms, "ms")
        bench.record(f"the same, over the native socket's ({door})", taken_ms / native_ms, "×", at_most=1.25)


def _measure_many_at_once(bench, ours):
    try:
        peer_ms = _jupyter_many_ms(bench)
    except OSError:  # On a busy machine, Jupyter Server may give up on a kernel or drop a connection.
        peer_ms = _jupyter_many_ms(bench)
    for door, subject in ours.items():
        taken_ms = median(_start_many_ms(subject) for _ in range(3))
        bench.record(
            f"100 sessions at once, to their first results ({door})", taken_ms, "ms", peer=peer_ms, times=20
        )


def measure(bench):
    with bench.jupyter() as jupyter, bench.stack() as stack:
        peer = Subject(JupyterKernel, jupyter, [jupyter])
        ours = {
            "Jupyter door": Subject(JupyterKernel, stack, stack.processes),
            "native": Subject(NativeKernel, stack, stack.processes),
        }
        for take, figures in MEASURES.items():
            peer_values, *our_values = _take_in_turns(take, [peer, *ours.values()])
            for door, values in zip(ours, our_values, strict=True):
                for (name, unit, target), value, peer_value in zip(figures, values, peer_values, strict=True):
                    bench.record(f"{name} ({door})", value, unit, peer=peer_value, **target)
        _measure_http_doors(bench, stack)
        _measure_many_at_once(bench, ours)
