"""Programs a second through POST /v1/run, beside a new interpreter for each, with no sandbox, on every core."""

import http.client
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from harness import TIMEOUT_S

from .frame import BENCH_PYTHON
from .timing import median

CORES = len(os.sched_getaffinity(0))
ROUNDS = 3
SECONDS = 2
STDIN, STDOUT = "3 1 2\n", "[1, 2, 3]\n"
STANDARD = """\
import bisect, collections, functools, heapq, itertools, json, math, random, re, typing
print(json.dumps(sorted(map(int, input().split()))))
"""
NUMPY = """\
import numpy as np
print(np.sort(np.array(input().split(), dtype=int)).tolist())
"""
ROWS = [
    ("programs a second, one call each", STANDARD, 1, 3),
    ("programs a second, 20 cases a call", STANDARD, 20, 5),
    ("programs a second, one call each, importing numpy", NUMPY, 1, 10),
]


def rate(run_some, callers):
    """`run_some` returns how many programs it ran."""
    start = time.perf_counter()

    def keep_calling(_):
        count = 0
        while time.perf_counter() < start + SECONDS:
            count += run_some()
        return count

    with ThreadPoolExecutor(callers) as pool:
        total = sum(pool.map(keep_calling, range(callers)))
    return total / (time.perf_counter() - start)


def new_interpreter(path):
    # More threads than one would only slow numpy's start, with every core busy.
    variables = {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([BENCH_PYTHON, path], input=STDIN, env=variables, capture_output=True, text=True)
    assert done.stdout == STDOUT, done
    return 1


def call(stack, code, cases):
    """On a new connection, as verl's calls are."""
    body = json.dumps({"code": code, "cases": [{"stdin": STDIN}] * cases, "timeout_s": 10}).encode()
    connection = http.client.HTTPConnection(urlsplit(stack.url).netloc, timeout=TIMEOUT_S)
    connection.request("POST", "/v1/run", body, {"Authorization": f"Bearer {stack.token}"})
    reply = json.load(connection.getresponse())
    connection.close()
    assert [result["stdout"] for result in reply.get("results", [])] == [STDOUT] * cases, reply
    return cases


def compare(stack, path, cases):
    """The two take turns, so that a slow spell of the machine falls on both."""
    code = path.read_text()
    call(stack, code, cases)
    rounds = [
        (rate(lambda: call(stack, code, cases), 4 * CORES), rate(lambda: new_interpreter(path), CORES))
        for _ in range(ROUNDS)
    ]
    return map(median, zip(*rounds, strict=True))


def measure(bench):
    with bench.stack() as stack, tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "main.py"
        for name, code, cases, times in ROWS:
            path.write_text(code)
            ours, peer = compare(stack, path, cases)
            bench.record(name, ours, "/s", peer=peer, times=times, higher_is_better=True)
