"""Calls to run programs that a test can leave waiting, and ways to see where they are."""

import contextlib
import http.client
import json
import os
import re

import psutil
from harness import TIMEOUT_S, wait_until

CPUS = sorted(os.sched_getaffinity(0))[:2]
CORES = len(CPUS)
HELD = 2 * CORES  # How many of a user's calls a busy worker takes ahead.
ENDLESS = {"command": "exec sleep 86400"}
PRINT_TIME = "import time; print(time.time_ns())"


def add_worker(stack, settings=None):
    """With two cores at most, so that a few programs fill it."""
    worker = stack.add_worker(settings, prefix=["taskset", "-c", ",".join(map(str, CPUS))])
    stack.gateway.wait_until_ready()
    return worker


class Call:
    def __init__(self, gateway, token=None, **body):
        self._connection = http.client.HTTPConnection("127.0.0.1", gateway.port, timeout=TIMEOUT_S)
        headers = {"Authorization": f"Bearer {token or gateway.token}"}
        self._connection.request("POST", "/v1/run", json.dumps(body), headers)
        self.leave = self._connection.close

    def reply(self):
        with contextlib.closing(self._connection):
            return json.load(self._connection.getresponse())

    def outputs(self):
        reply = self.reply()
        assert "results" in reply, reply
        assert {(result["status"], result["exit_code"]) for result in reply["results"]} == {("exited", 0)}, (
            reply
        )
        return [result["stdout"] for result in reply["results"]]

    def error(self):
        return self.reply()["error"]


def sleepers(worker):
    """The processes of its ENDLESS programs."""
    found = []
    for process in worker.descendants():
        with contextlib.suppress(psutil.Error):
            found += [process] if process.cmdline() == ["sleep", "86400"] else []
    return found


def fill(gateway, worker, token=None):
    """Gives the calls that now hold all of its cores."""
    calls = [Call(gateway, token, **ENDLESS) for _ in range(CORES)]
    wait_until(lambda: len(sleepers(worker)) == CORES, "every core to be busy")
    await_waiting(gateway, 0)
    return calls


def leave(calls):
    for call in calls:
        call.leave()


def metric(gateway, name):
    samples = re.findall(rf"^kernelgate_{re.escape(name)}\S* (\S+)$", gateway.http.get("/metrics").text, re.M)
    return sum(map(float, samples))


def await_waiting(gateway, count):
    wait_until(lambda: metric(gateway, "programs_waiting") == count, f"{count} calls to wait")


def tickets(stack):
    return sum(stack.redis.db.zcard(key) for key in stack.redis.db.keys("kernelgate:tickets:*"))


def numbered(gateway, count):
    """Calls that each print their number, once they all wait."""
    calls = [Call(gateway, code=f"print({number})") for number in range(count)]
    await_waiting(gateway, count)
    return calls


def assert_all_ran(calls):
    assert [call.outputs() for call in calls] == [[f"{number}\n"] for number in range(len(calls))]


def audited(stack, **fields):
    """The newest record of a program that has these fields."""

    def find():
        records = stack.http.get("/v1/audit").json()["records"]
        return next(
            (record for record in records if (fields | {"action": "run"}).items() <= record.items()), None
        )

    return wait_until(find, f"an audit record with {fields}")
