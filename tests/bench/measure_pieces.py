"""What a checkpoint costs when little has changed since the one before."""

import time

from e2e.checkpoint.stored import description
from harness import new_id, wait_until

from .timing import elapsed_ms

ARRAYS = "import numpy as np\narrays = [np.random.default_rng(n).random(12_500_000) for n in range(10)]"
FILES = """
import os
for n in range({count}):
    os.makedirs(f"data/{{n % 100}}", exist_ok=True)
    with open(f"data/{{n % 100}}/{{n}}", "wb") as file:
        file.write(os.urandom(10**9 // {count}))
"""
LARGE_FILES, SMALL_FILES = FILES.format(count=4), FILES.format(count=40_000)
SMALL_CELL = "arrays[3][1234567] += 1\nwith open('data/0/0', 'ab') as file: file.write(b'more')"
ROOMY = {"memory_mb": 4000, "disk_mb": 4000}
REST_S = 3  # For the disk to take what the last step wrote.


def run(session, code):
    id = new_id()
    assert session.run(code, id=id, timeout=600, timeout_s=600).status == "ok"
    return id


def pauses_ms(stack, code):
    """The first, and the second after a resume."""
    session = stack.connect().create(**ROOMY)
    run(session, code)
    taken = []
    for _ in range(2):
        time.sleep(REST_S)
        taken.append(elapsed_ms(lambda: session.request("pause")))
        session.request("resume")
    session.request("close")
    return taken


def written_percent(stack, files):
    session = stack.connect().create(**ROOMY)

    def save_after(code):
        id = run(session, code)
        return wait_until(
            lambda: (saved := description(stack, session)) and saved.get("after") == id and saved, timeout=600
        )

    save_after(f"{ARRAYS}\n{files}")
    saved = save_after(SMALL_CELL)
    assert saved["bytes"] > 2 * 10**9
    session.request("close")
    return 100 * saved["written"] / saved["bytes"]


def measure(bench):
    with bench.stack({"store.checkpoint_interval_s": 0}) as stack:
        for name, code in ("arrays", ARRAYS), ("4 files", LARGE_FILES), ("40,000 files", SMALL_FILES):
            first_ms, second_ms = pauses_ms(stack, code)
            bench.record(
                f"pause 1 GB in {name} again, against the first time",
                second_ms,
                "ms",
                peer=first_ms,
                times=10,
            )
    with bench.stack({"store.checkpoint_interval_s": 5}) as stack:
        for name, files in ("4 files", LARGE_FILES), ("40,000 files", SMALL_FILES):
            percent = written_percent(stack, files)
            bench.record(
                f"written after a small cell, of 1 GB of arrays and 1 GB in {name}", percent, "%", at_most=1
            )
