"""What moving a large file costs the services, and their other sessions."""

import threading

import psutil

from .timing import elapsed_ms, percentile

MEGABYTES = 500


def measure(bench):
    with bench.stack() as stack, stack.connect() as client:
        path = f"/v1/sessions/{client.create().name}/files/large"
        neighbour = client.create()
        neighbour.value("1")
        parts = {"gateway": stack.gateway, "worker": stack.worker, "Redis": stack.redis}
        processes = {name: psutil.Process(part.pid) for name, part in parts.items()}
        before = {name: process.memory_info().rss for name, process in processes.items()}
        peaks, cells_ms, finished = dict(before), [], threading.Event()

        def watch():
            while not finished.wait(0.02):
                cells_ms.append(elapsed_ms(lambda: neighbour.value("1")))
                for name, process in processes.items():
                    peaks[name] = max(peaks[name], process.memory_info().rss)

        def upload():
            stack.http.put(path, content=iter([bytes(10**6)] * MEGABYTES)).raise_for_status()

        def download():
            with stack.http.stream("GET", path) as reply:
                assert sum(map(len, reply.iter_raw())) == MEGABYTES * 10**6

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            times_ms = {"upload": elapsed_ms(upload), "download": elapsed_ms(download)}
        finally:
            finished.set()
            watcher.join()

    for name, time_ms in times_ms.items():
        bench.record(f"{name} of a 500 MB file", MEGABYTES * 1000 / time_ms, "MB/s", higher_is_better=True)
    for name, peak in peaks.items():
        bench.record(f"memory that it adds to {name}", (peak - before[name]) / 1e6, "MB", at_most=50)
    bench.record("another session's cell meanwhile, p99", percentile(cells_ms, 99), "ms")
