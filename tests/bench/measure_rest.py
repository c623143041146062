"""POST /v1/execute, with a fresh sandbox for each call, beside Jupyter Server's start, run and delete."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from harness import TIMEOUT_S

from .drivers import JupyterKernel

CLIENTS = 4
SECONDS = 8
CODE = "print(6 * 7)"


def call_rest(server):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=TIMEOUT_S)
    connection.request(
        "POST", "/v1/execute", json.dumps({"code": CODE}), {"Authorization": f"Bearer {server.token}"}
    )
    result = json.load(connection.getresponse())
    connection.close()
    assert result.get("stdout") == "42\n", result


def call_jupyter(server):
    with JupyterKernel(server) as kernel:
        assert "".join(text for _, text in kernel.run(CODE)) == "42\n"


def sustained_rate(call, server):
    """Calls a second, over long enough that the spares that were waiting hardly count."""
    call(server)
    start = time.perf_counter()

    def keep_calling(_):
        count = 0
        while time.perf_counter() < start + SECONDS:
            call(server)
            count += 1
        return count

    with ThreadPoolExecutor(CLIENTS) as pool:
        total = sum(pool.map(keep_calling, range(CLIENTS)))
    return total / (time.perf_counter() - start)


def measure(bench):
    with bench.jupyter() as jupyter:
        peer = sustained_rate(call_jupyter, jupyter)
    with bench.stack() as stack:
        ours = sustained_rate(call_rest, stack)
    bench.record("one-shot executions", ours, "/s", peer=peer, times=15, higher_is_better=True)
