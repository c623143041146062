"""A cluster is upgraded one process at a time, and its clients later still."""

import itertools
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from e2b_code_interpreter import Sandbox
from harness import BINARY
from harness.process import clean_environment

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def no_other_server(monkeypatch):
    for name in list(os.environ):
        if name.startswith("E2B_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


def test_the_released_client_works_with_todays_gateway(release, start_stack):
    stack = start_stack()
    program = Path(__file__).with_name("released_client.py")
    environment = clean_environment({"PYTHONPATH": str(release.client)})
    subprocess.run([sys.executable, program, stack.url, stack.token], env=environment, check=True)


def sdk_options(gateway):
    return {"api_url": gateway.url, "sandbox_url": gateway.url, "api_key": f"e2b_{gateway.token}"}


def work_through(gateway, name, step):
    """Cells, a prompt, transfers and commands, which all build on those of the step before."""
    session = gateway.connect().attach(name)
    assert session.run("steps.append(int(input())); len(steps)", [str(step)]).result == str(step + 1)
    files, content = f"/v1/sessions/{name}/files", random.Random(step).randbytes(3_000_000)
    gateway.http.put(f"{files}/{step}", content=content).raise_for_status()
    assert gateway.http.get(f"{files}/{step}").content == content
    assert gateway.http.get(f"{files}/0").content == random.Random(0).randbytes(3_000_000)
    assert len(gateway.http.get(f"{files}/").json()["entries"]) == step + 1

    commands = Sandbox.connect(name, **sdk_options(gateway)).commands
    assert commands.run(f"wc -c <{step}; seq 200000 | tail -c 1000000").stdout.endswith("199999\n200000\n")
    echo = commands.run("cat", background=True, stdin=True)
    commands.send_stdin(echo.pid, f"step {step}")
    commands.close_stdin(echo.pid)
    assert echo.wait().stdout == f"step {step}"

    # What is given up half-way leaves nothing waiting for it.
    with gateway.http.stream("GET", f"{files}/0") as download:
        next(download.iter_raw())
    flood = commands.run("read; seq 2000000; touch /tmp/flooded", background=True, stdin=True)
    flood.disconnect()
    commands.send_stdin(flood.pid, "\n")
    commands.run("until rm /tmp/flooded; do sleep 0.1; done", timeout=30)


@pytest.mark.parametrize("order", [("worker", "gateway"), ("gateway", "worker")], ids="-then-".join)
def test_each_mix_serves_a_live_session(release, start_stack, order):
    stack = start_stack({"launcher.preload": "[]"}, binary=release.binary)
    name = Sandbox.create(timeout=3600, **sdk_options(stack.gateway)).sandbox_id
    stack.connect().attach(name).value("steps = []")
    steps = itertools.count()

    def work():
        for gateway in stack.gateways:
            if gateway.running:
                gateway.wait_until_ready()
                work_through(gateway, name, next(steps))

    work()
    for part in order:
        old = getattr(stack, part)
        getattr(stack, f"add_{part}")(binary=BINARY)
        work()
        assert old.stop() == 0
        work()
    assert stack.gateways[1].http.get(f"/v1/sessions/{name}").json()["worker"] == "worker2"
