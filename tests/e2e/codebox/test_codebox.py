"""CodeBox-AI's five routes, used as its sample client uses them."""

import base64
import os
import shutil
import uuid
import zipfile
from datetime import datetime

import pytest
from harness import public_folder, wait_until


@pytest.fixture(scope="module")
def wheels():
    folder = public_folder()
    files = {
        "fig.py": "ripe = True",
        "fig-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: fig\nVersion: 1\n",
        "fig-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "fig-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(folder / "fig-1-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def stack(start_module_stack, wheels):
    return start_module_stack(
        {"codebox.user": "local", "packages.find_links": [str(wheels)], "packages.offline": True}
    )


@pytest.fixture(scope="module")
def http(stack):
    return stack.http_as(None)


@pytest.fixture(scope="module")
def box(http):
    return create(http)


def create(http, **options):
    reply = http.post("/sessions", json={"execution_options": options})
    assert reply.status_code == 200, reply.text
    return reply.json()["session_id"]


def submit(http, box, code, **more):
    return http.post("/execute", json={"code": code, "session_id": box, **more})


def finish(http, submitted):
    path = f"/execute/{submitted.json()['request_id']}"
    wait_until(lambda: http.get(f"{path}/status").json()["status"] in ("completed", "error"), "the execution")
    return http.get(f"{path}/results").json()


def run(http, box, code, **more):
    return finish(http, submit(http, box, code, **more))


def test_results_outlive_their_session(http):
    made = http.post("/sessions", json={}).json()
    box = made["session_id"]
    assert uuid.UUID(box).version == 4 and datetime.fromisoformat(made["created_at"]).tzinfo is None
    run(http, box, "x = 6")
    submitted = submit(http, box, "print('hi'); x * 7")
    result = finish(http, submitted)
    assert result["output"] == [{"type": "stream", "content": "hi\n"}, {"type": "result", "content": "42"}]
    assert (result["status"], result["error"], result["files"]) == ("completed", None, [])

    assert http.delete(f"/sessions/{box}").json() == {"status": "cleaned up"}
    assert finish(http, submitted) == result
    for gone in (http.delete(f"/sessions/{box}"), submit(http, box, "1")):
        assert (gone.status_code, gone.json()) == (404, {"detail": "Session not found"})


def test_an_unfinished_request_has_no_results(http):
    path = "/execute/" + submit(http, create(http), "import time; time.sleep(200)").json()["request_id"]
    wait_until(lambda: http.get(f"{path}/status").json()["status"] == "running", "it to start")
    assert http.get(f"{path}/status").json()["completed_at"] is None
    assert http.get(f"{path}/results").json() == {"detail": "Results not available"}
    assert http.get("/execute/unknown/status").json() == {"detail": "Request not found"}


def test_plots_and_exceptions(http, box):
    result = run(http, box, "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show()\n1 / 0")
    assert (result["status"], result["error"]["ename"]) == ("error", "ZeroDivisionError")
    assert [base64.b64decode(image)[:4] for image in result["files"]] == [b"\x89PNG"]
    assert run(http, box, "raise ValueError('é' * 500_000)")["error"]["evalue"] == "é" * 500_000


@pytest.mark.parametrize(
    ("code", "more", "message"),
    [
        ("!rm x", {}, "Shell command not allowed: rm"),
        ("import sys\neval('1')", {}, "Forbidden function call: eval; Forbidden import: sys"),
        ("!pip install flask", {}, "Package flask is blocked for security reasons"),
        ("import sys", {"disable_validation": ["all"]}, "codebox.allow_disable_validation"),
        ("1", {"language": "ruby"}, "language"),
        ("é" * 100_001, {}, "100000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(http, box, code, more, message):
    reply = submit(http, box, code, **more)
    assert (reply.status_code, reply.json()["status"]) == (400, "error") and message in reply.json()[
        "message"
    ]


@pytest.mark.parametrize(
    "body",
    [
        {"dependencies": ["flask"]},
        {"execution_options": {"timeout": 601}},
        {"execution_options": {"memory_limit": "plenty"}},
        {"execution_options": {"cpu_limit": "0"}},
        {"execution_options": {"mount_points": [{"host_path": "/srv", "container_path": "/data"}]}},
    ],
)
def test_bad_sessions_are_refused(http, body):
    reply = http.post("/sessions", json=body)
    assert (reply.status_code, reply.json()["status"]) == (400, "error")


def test_packages_are_installed_and_a_failed_install_leaves_no_session(stack, http):
    box = http.post("/sessions", json={"dependencies": ["fig"]}).json()["session_id"]
    assert run(http, box, "import fig; fig.ripe")["output"] == [{"type": "result", "content": "True"}]
    assert run(http, create(http), "!pip install fig\nimport fig")["status"] == "completed"

    theirs = stack.http_as(stack.make_token("unlucky")["token"])
    failed = theirs.post("/sessions", json={"dependencies": ["no-such-fruit"]})
    assert failed.status_code == 400 and "no-such-fruit" in failed.json()["detail"]
    wait_until(lambda: theirs.get("/v1/sessions").json()["sessions"] == [], "the session to close")


def test_the_operator_can_allow_disabling_rules(stack, box):
    http = stack.add_gateway({"codebox.allow_disable_validation": True}).http_as(None)
    disabled = {"disable_validation": ["dangerous_imports", "unknown"]}
    assert run(http, box, "import sys", **disabled)["status"] == "completed"
    assert submit(http, box, "eval('1')", **disabled).status_code == 400


def test_limits_are_enforced(http, stack):
    box = create(http, memory_limit="300M", cpu_limit="1", environment_variables={"A": "b"})
    stack.http_as(stack.make_token("local")["token"]).post(f"/v1/sessions/{box}/pause").raise_for_status()
    run(http, box, f"import os; os.sched_setaffinity(0, range({os.cpu_count()}))")
    seen = run(http, box, "import os; os.environ['A'], len(os.sched_getaffinity(0))")
    assert seen["output"] == [{"type": "result", "content": "('b', 1)"}]
    hungry = run(http, box, "import time; x = b'x' * 500_000_000; time.sleep(60)")
    assert "memory" in str(hungry["error"]).lower()
    assert run(http, create(http, timeout=1), "while True: pass")["error"].startswith("Execution error:")


def test_tokenless_calls_are_local_and_for_this_door_only(stack, http, box):
    assert http.get("/v1/sessions").status_code == 401
    assert http.post("/sessions", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 401
    assert http.post("/sessions", headers={"Origin": "http://elsewhere.example"}).status_code == 403
    assert stack.add_gateway({"codebox.user": ""}).http_as(None).post("/sessions").status_code == 401
    assert stack.http_as(stack.make_token("local")["token"]).get(f"/v1/sessions/{box}").status_code == 200
