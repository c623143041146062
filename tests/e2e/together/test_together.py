"""Together's code interpreter: its real SDKs, and the wire."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import new_id, node_project, python_environment, wait_until

HERE = Path(__file__).parent
OUTPUTS = [
    {"type": "stdout", "data": "from a file\n"},
    {"type": "execute_result", "data": {"text/plain": "42"}},
]
COUNTS_RUNS = "runs = globals().get('runs', 0) + 1\nruns"


@pytest.fixture(scope="module")
def stack(start_module_stack):
    return start_module_stack({"launcher.preload": [], "worker.max_sessions": 40, "together.max_sessions": 4})


@pytest.fixture
def token(stack):
    return stack.make_token(new_id())["token"]


@pytest.fixture
def http(stack, token):
    return stack.http_as(token)


def run(http, code, attempt=None, **more):
    headers = {} if attempt is None else {"X-Stainless-Retry-Count": str(attempt)}
    reply = http.post("/v1/tci/execute", json={"code": code, "language": "python", **more}, headers=headers)
    assert reply.status_code == 200, reply.text
    return reply.json()["data"]


def sessions(http):
    return http.get("/tci/sessions").json()["data"]["sessions"]


def scenario(stack, token, *command):
    env = {"PATH": os.environ["PATH"], "TOGETHER_BASE_URL": f"{stack.url}/v1", "TOGETHER_API_KEY": token}
    done = subprocess.run(command, env=env | {"TOGETHER_NO_BANNER": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_the_javascript_sdk(stack, token):
    seen = scenario(stack, token, "node", node_project(HERE / "js") / "scenario.js")
    assert seen == {"outputs": OUTPUTS, "missing": "NotFoundError", "counts": [2]}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("line", "expected"),
    [(1, {"missing": "InvalidRequestError"}), (2, {"missing": "NotFoundError", "counts": [2]})],
)
def test_the_python_sdks(stack, token, line, expected):
    python = python_environment(f"together-{line}", HERE / f"requirements-{line}.txt")
    assert scenario(stack, token, python, HERE / "scenario.py") == {"outputs": OUTPUTS, **expected}


def test_outputs_keep_their_order_and_failures_are_outputs(http):
    code = "import sys\nprint('a'); print('b'); print('c', file=sys.stderr); display(1); 1 / 0"
    outputs = run(http, code)["outputs"]
    assert [output["type"] for output in outputs] == ["stdout", "stderr", "display_data", "error"]
    assert outputs[0]["data"] == "a\nb\n"
    assert (
        outputs[3]["data"].endswith("\nZeroDivisionError: division by zero")
        and "\x1b" not in outputs[3]["data"]
    )
    assert run(http, "def f(:")["outputs"][0]["data"].endswith("^\nSyntaxError: invalid syntax")
    assert "crashed" in run(http, "import os; os._exit(3)")["outputs"][-1]["data"]


@pytest.mark.parametrize(
    "fields",
    [
        {"language": "ruby"},
        {"files": [{"name": "../a", "encoding": "string", "content": ""}]},
        {"files": [{"name": "a", "encoding": "base64", "content": "!"}]},
    ],
)
def test_bad_requests_have_togethers_shape_and_make_no_session(http, fields):
    reply = http.post("/v1//tci/execute", json={"code": "1", "language": "python"} | fields)
    body = reply.json()
    assert (reply.status_code, body["data"], body["errors"]) == (400, None, [body["error"]["message"]])
    assert next(iter(fields)) in body["error"]["message"] and sessions(http) == []


def test_a_numbered_retry_does_not_run_again_but_a_new_call_does(http):
    first = run(http, COUNTS_RUNS, attempt=0)
    assert run(http, COUNTS_RUNS, attempt=1) == first
    results = [
        run(http, COUNTS_RUNS, attempt, session_id=first["session_id"]) for attempt in (0, 1, 0, None, None)
    ]
    assert [result["outputs"][0]["data"]["text/plain"] for result in results] == ["2", "2", "3", "4", "5"]


def test_a_call_that_its_client_gave_up_is_joined_by_the_retry(stack, http):
    code = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.01)\n" + COUNTS_RUNS
    with http.stream("POST", "/v1/tci/execute", json={"code": code, "language": "python"}) as abandoned:
        assert next(abandoned.iter_bytes()).isspace()
    (session,) = sessions(http)
    http.put(f"/v1/sessions/{session['id']}/files/go", content=b"").raise_for_status()
    retried = run(http, code)
    assert (retried["session_id"], retried["outputs"][0]["data"]) == (session["id"], {"text/plain": "1"})


def test_a_loop_without_session_id_never_fills_the_service(http):
    kept = run(http, "x = 1")["session_id"]
    run(http, "x += 1", session_id=kept)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda n: run(http, f"print({n})")["outputs"], range(50)))
    assert results == [[{"type": "stdout", "data": f"{n}\n"}] for n in range(50)]
    assert len(sessions(http)) <= 5
    assert run(http, "x", session_id=kept)["outputs"][0]["data"] == {"text/plain": "2"}


def test_sessions_expire_and_are_their_users_own(stack, token):
    http = stack.add_gateway({"together.session_life_s": 0.2}).http_as(token)
    again = {"code": "1", "session_id": run(http, "1")["session_id"]}
    assert stack.http.post("/tci/execute", json=again).status_code == 404
    wait_until(lambda: sessions(http) == [], "the session to expire")
    assert http.post("/tci/execute", json=again).status_code == 404
    run(http, "2")
    wait_until(lambda: http.get(f"/v1/sessions/{again['session_id']}").status_code == 404, "it to be closed")
