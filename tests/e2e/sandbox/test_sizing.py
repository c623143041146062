"""Libraries that size themselves by the host see the session's limits."""

import json

import pytest
from harness import offer_packages

PACKAGES = ["duckdb", "polars", "joblib"]
SIZES = """
import duckdb, joblib, json, multiprocessing, os, polars
print(json.dumps({
    "os": os.cpu_count(),
    "multiprocessing": multiprocessing.cpu_count(),
    "joblib": joblib.cpu_count(),
    "polars": polars.thread_pool_size(),
    "duckdb": duckdb.sql("select current_setting('threads')").fetchall()[0][0],
}))
"""
IN_A_CHILD = f"import subprocess; subprocess.run(['python', '-c', {SIZES!r}], check=True)"
DUCKDB_MEMORY = (
    "import duckdb; print(duckdb.sql(\"select current_setting('memory_limit')\").fetchall()[0][0])"
)


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack(offer_packages(*PACKAGES))


def printed(session, code):
    outcome = session.run(code)
    assert outcome.status == "ok", outcome.error or outcome.done
    return outcome.stdout.strip()


@pytest.mark.parametrize("options", [{"env": {"SANDBOX_CPUS": "1"}}, {"limits": {"processes": 31}}])
def test_they_count_the_cpus_that_the_limits_allow(client, options):
    session = client.create(dependencies=PACKAGES, **options)
    for code in (IN_A_CHILD, SIZES):
        assert set(json.loads(printed(session, code)).values()) == {1}


def test_duckdb_spills_to_disk_rather_than_pass_the_memory_limit(client):
    session = client.create(dependencies=["duckdb"], limits={"memory_mb": 400}, env={"SANDBOX_CPUS": "1"})
    assert printed(session, DUCKDB_MEMORY) == "152.5 MiB"
    table = "duckdb.sql('create table t as select hash(range) a, hash(range + 1) b from range(30_000_000)')"
    printed(session, table)  # A progress bar, if it takes over two seconds.
    assert session.value("duckdb.sql('select count(*) from t').fetchall()[0][0]") == "30000000"


def test_polars_knows_the_memory_limit(client):
    session = client.create(dependencies=["polars"], limits={"memory_mb": 700}, env={"POLARS_VERBOSE": "1"})
    outcome = session.run(
        "import polars; polars.LazyFrame({'a': [2, 1]}).sort('a').collect(engine='streaming')"
    )
    assert "(500000000 bytes)" in outcome.stderr


def test_the_sessions_own_variables_win(client):
    session = client.create(env={"SANDBOX_CPUS": "1", "PYTHON_CPU_COUNT": "3"})
    assert session.value("import os; os.cpu_count()") == "3"


def test_under_landlock(start_stack):
    stack = start_stack({"sandbox.tier": "landlock", "launcher.preload": [], "launcher.spares": 0})
    session = stack.connect().create(limits={"processes": 31})
    assert (
        printed(
            session, "import os; print(os.cpu_count(), end='')\n!python -c 'import os; print(os.cpu_count())'"
        )
        == "11"
    )
