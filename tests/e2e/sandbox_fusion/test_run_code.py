"""SandboxFusion's /run_code, with its own client and with verl."""

import base64
import contextlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from harness import wait_until

pytestmark = pytest.mark.timeout(600)  # The first one installs the clients.

DOUBLES = {"inputs": [f"{n}\n" for n in range(3)], "outputs": [f"{2 * n}\n" for n in range(3)]}


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "limits.output_mb": 1})


def python(code, **more):
    return {"code": code, "language": "python", **more}


def verdict(reply):
    run = reply["run_result"]
    return reply["status"], run["status"], run["return_code"], run["stdout"]


def test_the_real_client_gets_each_verdict(call):
    passes, fails = "def test_it():\n    assert 1 + 1 == 2", "def test_it():\n    assert 1 + 1 == 3"
    content = base64.b64encode(bytes(range(256))).decode()
    copies = python(
        "import shutil; shutil.copy('in/data', 'copy')",
        files={"in/data": content, "passed-over": None},
        fetch_files=["copy", "passed-over"],
    )
    replies = call(
        ("run_code", python("print(input()[::-1])", stdin="é\0b")),
        ("run_code_async", python("import sys; print('out'); sys.exit('err')")),
        ("run_code", python("import os; os.abort()")),
        ("run_code", python("print('before', flush=True)\nwhile True: pass", run_timeout=2)),
        ("run_code", {"language": "bash", "code": "read word\necho $word $word\nexit 3", "stdin": "hi\n"}),
        ("run_code", python("")),
        ("run_code", copies),
        ("run_code", {"language": "pytest", "code": passes, "run_timeout": 60}),
        ("run_code", {"language": "pytest", "code": fails, "run_timeout": 60}),
    )
    assert [verdict(reply) for reply in replies[:7]] == [
        ("Success", "Finished", 0, "b\0é\n"),
        ("Failed", "Finished", 1, "out\n"),
        ("Failed", "Finished", -6, ""),
        ("Failed", "TimeLimitExceeded", None, "before\n"),
        ("Failed", "Finished", 3, "hi hi\n"),
        ("Success", "Finished", 0, ""),
        ("Success", "Finished", 0, ""),
    ]
    assert replies[1]["run_result"]["stderr"] == "err\n" and replies[1]["compile_result"] is None
    assert replies[3]["run_result"]["execution_time"] >= 1.9
    assert replies[6]["files"] == {"copy": content}
    assert verdict(replies[7])[:3] == ("Success", "Finished", 0) and "1 passed" in verdict(replies[7])[3]
    assert verdict(replies[8])[:3] == ("Failed", "Finished", 1) and "1 failed" in verdict(replies[8])[3]


def test_verl_gives_the_right_rewards(call):
    def check(generation, in_outs=DOUBLES, **more):
        return "check_correctness", {"generation": generation, "in_outs": in_outs, **more}

    deep = """\
import sys, threading
def depth(n): return n and 1 + depth(n - 1)
sys.setrecursionlimit(10**6); threading.stack_size(1 << 26)
threading.Thread(target=lambda: print(2 * int(open(0).read()) + depth(50000) - 50000)).start()
"""
    method = "class Solution:\n    def middle(self, xs: List[int]): return [median(xs)]"
    once = {"inputs": [""], "outputs": [""]}
    many = {"inputs": [f"{n}" for n in range(32)], "outputs": [f"{2 * n}" for n in range(32)]}
    assert call(
        check(deep),
        check(method, {"fn_name": "middle", "inputs": ["[1, 5, 9]", "[2]"], "outputs": ["[5]", "[3]"]}),
        check("print(2 // int(input()))"),
        check("while True: pass", once, timeout=1),
        check("data = b'x' * 10**9\nimport time; time.sleep(8)", once, memory_limit_mb=100),
        *[check("print(2 * int(input()))", many)] * 8,
    ) == [[True] * 3, [True, False], [-2, True, False], [-3], [-2], *[[True] * 32] * 8]


def test_a_limit_is_named(http):
    reply = http.post("/run_code", json=python("while True: print('x' * 1000)")).json()
    assert verdict(reply)[:3] == ("Failed", "Finished", -9) and "limits.output_mb" in reply["message"]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"code": "1"}, "language"),
        ({"code": "1", "language": "cpp"}, "language"),
        (python(1), "code"),
        (python("1", run_timeout=0), "run_timeout"),
        (python("1", files={"data": "!"}), "base64"),
    ],
)
def test_a_request_of_the_wrong_shape(http, body, named):
    reply = http.post("/run_code", json=body)
    assert reply.status_code == 422 and named in reply.json()["detail"]


def test_a_call_needs_a_token_that_may_execute(stack):
    watcher = stack.make_token("watcher", scopes=["watch"])["token"]
    for path, body in ("/run_code", python("1")), ("/run_jupyter", {"cells": []}):
        statuses = [stack.http_as(token).post(path, json=body).status_code for token in (None, watcher)]
        assert statuses == [401, 403]


def wait_for_sleeper(stack):
    def is_sleeper(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.name() == "sleep"

    wait_until(lambda: any(map(is_sleeper, stack.worker.descendants())), "the program to begin")


def test_a_call_is_answered_before_verl_gives_up(stack, token, http):
    holder = HTTPConnection(urlsplit(stack.url).netloc)
    every_core = json.dumps({"command": "sleep 100", "cases": [{}] * os.cpu_count()})
    holder.request("POST", "/v1/run", every_core, {"Authorization": f"Bearer {token}"})
    with ThreadPoolExecutor(1) as threads, contextlib.closing(holder):
        wait_for_sleeper(stack)
        late = threads.submit(
            http.post, "/run_code", json=python("print(1)", compile_timeout=0, run_timeout=9)
        )
        refused = http.post("/run_code", json=python("print(2)", compile_timeout=0, run_timeout=0.1))
        assert refused.status_code == 504 and "did not run" in refused.json()["detail"]
        holder.close()
        # Less than its run_timeout was left of the caller's patience, so its reply began with the program.
        assert late.result().text[0] == " " and verdict(late.result().json()) == (
            "Success",
            "Finished",
            0,
            "1\n",
        )
    assert http.post("/run_code", json=python("")).text[0] == "{"


def test_a_rate_limit_is_a_504_too(stack, token):
    http = stack.add_gateway({"auth.requests_per_s": 0.01, "auth.request_burst": 1}).http_as(token)
    assert [http.post("/run_code", json=python("")).status_code for _ in range(2)] == [200, 504]


def test_the_services_faults_are_no_verdicts(start_stack):
    stack = start_stack({"launcher.preload": [], "worker.heartbeat_timeout_s": 3})
    hide = base64.b64encode(b"import sys; sys.exit('python: No module named pytest')").decode()
    without = {"language": "pytest", "code": "", "files": {"pytest.py": hide}}
    reply = stack.http.post("/run_code", json=without).json()
    assert reply["status"] == "SandboxError" and "python.packages" in reply["message"]
    with ThreadPoolExecutor(1) as threads:
        sleeps = {"language": "bash", "code": "sleep 100", "run_timeout": 100}
        running = threads.submit(stack.http.post, "/run_code", json=sleeps)
        wait_for_sleeper(stack)
        stack.worker.kill()
        reply = running.result().json()
    assert (reply["status"], reply["run_result"]) == ("SandboxError", None) and reply["message"]
