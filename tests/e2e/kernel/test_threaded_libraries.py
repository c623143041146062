"""Libraries with threads of their own give the same output whether or not standbys are forked between cells."""

from typing import NamedTuple

import pytest
from harness import offer_packages, wait_until

pytestmark = pytest.mark.full

ROUNDS = 3
PRELUDE = """
import contextlib, os, pathlib, numpy as np
m = np.random.default_rng(0).random((600, 600))
def newest_standby():
    siblings = []
    for stat in pathlib.Path('/proc').glob('[0-9]*/stat'):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(')')[2].split()[1]) == os.getppid():
                siblings.append(int(stat.parent.name))
    return max(set(siblings) - {os.getpid()}, default=None)
"""


class Library(NamedTuple):
    dependencies: list
    setup: str
    work: str  # An expression, which may use the round's number `n`.


LIBRARIES = {
    "openblas": Library(
        ["threadpoolctl"],
        "import threadpoolctl; threadpoolctl.threadpool_limits(2)",
        "round(np.linalg.solve(m @ m.T + n * np.eye(600), m).sum(), 4)",
    ),
    "scipy-fft": Library(["scipy"], "import scipy.fft", "round(abs(scipy.fft.fft2(m + n, workers=2)).sum())"),
    "grpcio": Library(
        ["grpcio"],
        """
import grpc, queue
from concurrent.futures import ThreadPoolExecutor
server = grpc.server(ThreadPoolExecutor(2))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler('demo', {
    'One': grpc.unary_unary_rpc_method_handler(lambda text, _: text.upper()),
    'Many': grpc.stream_stream_rpc_method_handler(lambda texts, _: (text.upper() for text in texts)),
})])
channel = grpc.insecure_channel(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
server.start()
outbox = queue.SimpleQueue()
stream = channel.stream_stream('/demo/Many')(iter(outbox.get, None))
""",
        "channel.unary_unary('/demo/One')(b'a' * n), outbox.put(b'b' * n), next(stream)",
    ),
    # gRPC stops its threads for a fork only if no call is under way, so here the server is another process.
    "grpcio-client": Library(
        ["grpcio"],
        """
import grpc, subprocess
server = subprocess.Popen(['python', '-c', '''
import grpc, concurrent.futures
server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler('demo', {
    'One': grpc.unary_unary_rpc_method_handler(lambda text, _: text.upper()),
})])
port = server.add_insecure_port('127.0.0.1:0'); server.start(); print(port); server.wait_for_termination()
'''], stdout=subprocess.PIPE)
channel = grpc.insecure_channel(f'127.0.0.1:{int(server.stdout.readline())}')
""",
        "channel.unary_unary('/demo/One')(b'a' * n)",
    ),
    "scikit-learn": Library(
        ["scikit-learn"],
        "from sklearn.cluster import KMeans; import threadpoolctl; threadpoolctl.threadpool_limits(2)",
        "round(KMeans(n + 1, n_init=1, max_iter=3, random_state=0).fit(m).inertia_)",
    ),
    "pyarrow": Library(
        ["pyarrow"],
        "import pyarrow as pa, pyarrow.parquet as pq\n"
        "pq.write_table(pa.table({'k': np.arange(200_000) % 7}), 'rows.parquet', row_group_size=10_000)",
        "pq.read_table('rows.parquet').group_by('k').aggregate([('k', 'sum')]).sort_by('k')['k_sum'][n]",
    ),
    "polars": Library(
        ["polars"],
        "import polars as pl; rows = pl.DataFrame({'v': range(200_000)})",
        "rows.group_by(k=pl.col('v') % 7).agg(pl.col('v').sum()).sort('k')['v'][n]",
    ),
    "duckdb": Library(
        ["duckdb"],
        "import duckdb; db = duckdb.connect(config={'threads': 2})\n"
        "db.execute('create table t as select range v from range(500000)')",
        "db.sql(f'select sum(v) from t group by v % 7 order by 1').fetchall()[n]",
    ),
    "numba": Library(
        ["numba"],
        """
import numba
@numba.njit(parallel=True)
def total(count):
    result = 0
    for i in numba.prange(count):
        result += i
    return result
""",
        "total(100_000 * n)",
    ),
    "opencv": Library(
        ["opencv-python-headless"],
        "import cv2; cv2.setNumThreads(2); image = np.tile(m * 255, (3, 3)).astype('uint8')",
        "cv2.GaussianBlur(image, (9, 9), n).sum()",
    ),
    "numexpr": Library(
        ["numexpr"],
        "import numexpr; numexpr.set_num_threads(2)",
        "round(numexpr.evaluate('sin(m) * n').sum())",
    ),
    "xgboost": Library(
        ["xgboost-cpu"],
        "import xgboost; rows = xgboost.DMatrix(m[:, :8], m[:, 0], nthread=2)",
        "xgboost.train({'nthread': 2}, rows, n).predict(rows)[0]",
    ),
    "jax": Library(
        ["jax"],
        "import jax.numpy as jnp; ones = jnp.ones((300, 300))",
        "(ones @ ones * n)[0, 0]",
    ),
    "pyzmq": Library(
        ["pyzmq"],
        "import zmq; context = zmq.Context(); push, pull = context.socket(zmq.PUSH), context.socket(zmq.PULL)\n"
        "push.connect(f\"tcp://127.0.0.1:{pull.bind_to_random_port('tcp://127.0.0.1')}\")",
        "push.send_json([n]), pull.recv_json()",
    ),
    "concurrent-futures": Library(
        [],
        "from concurrent.futures import *; pools = ProcessPoolExecutor(2), ThreadPoolExecutor(2)",
        "[sum(pool.map(abs, range(-10 * n, 0))) for pool in pools]",
    ),
    "asyncio-executor": Library(
        [],
        "import asyncio",
        "await asyncio.gather(*(asyncio.to_thread(pow, n, power) for power in range(4)))",
    ),
}


@pytest.fixture(scope="module")
def stack(start_module_stack):
    packages = {package for library in LIBRARIES.values() for package in library.dependencies}
    return start_module_stack(offer_packages(*packages))


def run_rounds(client, library, recovery):
    """What each round printed. With `recovery`, a standby is forked after each."""
    session = client.create(dependencies=library.dependencies, recovery=recovery)
    session.value("'installed'")
    start = len(session.events)
    session.value(PRELUDE + library.setup)
    printed = []
    for n in range(1, ROUNDS + 1):
        outcome = session.run(f"n = {n}\nprint({library.work})\nprevious = newest_standby()")
        assert outcome.status == "ok", outcome.error or outcome.done
        printed.append(outcome.stdout)
        if recovery:
            wait_until(lambda: session.value("newest_standby() != previous") == "True", "a new standby")
    if not recovery:
        assert session.value("previous, len(os.listdir('/proc/self/task')) > 1") == "(None, True)"
    # What a library's fork handler complains of comes between cells.
    complaints = [
        e["text"] for e in session.events[start:] if e["type"] == "stream" and e["name"] == "stderr"
    ]
    session.request("close")
    return printed, "".join(complaints)


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_library_does_not_feel_the_standby(client, name):
    without = run_rounds(client, LIBRARIES[name], recovery=False)
    assert len(set(without[0])) == ROUNDS
    assert run_rounds(client, LIBRARIES[name], recovery=True) == without


def test_a_thread_that_waits_for_a_librarys_pool_is_not_disturbed(client):
    session = client.create(dependencies=["scipy"])
    session.value(
        "import threading, numpy as np, scipy.fft\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "stop = threading.Event(); cube = np.ones((128, 128, 128))\n"
        "def transform():\n while not stop.is_set(): scipy.fft.fftn(cube, workers=2)\n"
        "job = ThreadPoolExecutor(1).submit(transform)"
    )
    for _ in range(20):
        session.value("stop.wait(0.03)")
    assert session.run("stop.set(); job.result()").error is None
