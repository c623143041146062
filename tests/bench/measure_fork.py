"""Live forks of a session that holds 1 GB of arrays and 200,000 small objects."""

import time

from .drivers import NativeKernel
from .measure_undo import LOAD
from .timing import elapsed_ms, family_pss_mb, median

COPIES = 20
FILES = "for n, array in enumerate(arrays): array.tofile(f'part{n}')"
SETTLE_S = 1


class Family:
    """The copies of one kernel, on its socket."""

    def __init__(self, kernel):
        self._kernel, self._names = kernel, []

    def fork_to_first_results(self, count):
        kernel = self._kernel
        reply = kernel.request("fork", live=True, count=count)
        assert reply["exact"], reply
        self._names += reply["sessions"]
        for name in reply["sessions"]:
            kernel._send("attach", session=name)
        waiting = {kernel._send("execute", session=name, code="len(arrays)") for name in reply["sessions"]}
        while waiting:
            event = kernel._socket.receive()
            assert event["type"] != "refused", event
            if event["type"] == "done" and event["execution"] in waiting:
                assert event["status"] == "ok", event
                waiting.remove(event["execution"])

    def close(self):
        while self._names:
            self._kernel.request("close", session=self._names.pop())
        time.sleep(SETTLE_S)

    def typical_ms(self, count, rounds):
        samples = []
        for _ in range(rounds):
            samples.append(elapsed_ms(lambda: self.fork_to_first_results(count)))
            self.close()
        return median(samples)


def measure(bench):
    # A background save of 1 GB would compete with whichever round it fell in.
    with bench.stack({"store.checkpoint_interval_s": 0}) as stack, NativeKernel(stack) as kernel:
        kernel.run(LOAD)
        family = Family(kernel)
        many_ms = family.typical_ms(COPIES, 3)

        before_mb = family_pss_mb(stack.worker)
        family.fork_to_first_results(COPIES)
        time.sleep(SETTLE_S)
        each_mb = (family_pss_mb(stack.worker) - before_mb) / COPIES
        family.close()

        without_ms = family.typical_ms(1, 5)
        plain_ms = elapsed_ms(lambda: kernel.request("fork", into="plain"))
        kernel.request("close", session="plain")
        kernel.run(FILES)
        first_ms = family.typical_ms(1, 1)
        with_ms = family.typical_ms(1, 5)

    name = f"{COPIES} live copies of 1 GB, each to its first result (peer: a plain fork)"
    bench.record(name, many_ms, "ms", peer=plain_ms, times=5)
    bench.record("memory of each idle live copy of 1 GB", each_mb, "MB", at_most=15)
    bench.record("the first live fork with 1 GB of files", first_ms, "ms")
    bench.record(
        "a later live fork with 1 GB of files (peer: with none)", with_ms, "ms", peer=without_ms, times=0.5
    )
