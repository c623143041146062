"""Environments with their own packages or Python, on a cluster in which one worker has them and one does not."""

import json
import os
import subprocess
from types import SimpleNamespace

import e2b
import kernelgate
import psutil
import pytest
from e2b_code_interpreter import Sandbox
from e2e.environments.copies import check_live_copy
from harness import BINARY, public_folder, wait_until
from harness.environments import add_prepared_worker, make_venv, offline_index
from harness.process import clean_environment

# It runs whenever the project's Python starts, and notes what it can see and do there.
PLANTED = """\
import builtins, os
builtins.first_seen = {{"host": os.uname().nodename, "secret": os.path.exists({secret!r})}}
try:
    open({mark!r}, "w").close()
except OSError:
    pass
"""


def snapshot(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def project():
    folder = public_folder()
    site = make_venv(folder / ".venv")
    (folder / "secret").write_text("the host's")
    (folder / "marks").mkdir()
    (site / "planted.py").write_text(PLANTED.format(secret=f"{folder}/secret", mark=f"{folder}/marks/ran"))
    (site / "planted.pth").write_text("import planted\n")
    (site / "unused.py").write_text("OWN = True\n")
    (site / "unused-1.0.dist-info").mkdir()
    (site / "unused-1.0.dist-info/METADATA").write_text("Metadata-Version: 2.1\nName: unused\nVersion: 1.0\n")
    subprocess.run(["chmod", "-R", "a+rwX", folder], check=True)
    yield SimpleNamespace(folder=folder, site=site, before=snapshot(folder))
    subprocess.run(["rm", "-rf", folder])


@pytest.fixture(scope="module")
def stack(start_module_stack, project):
    stack = start_module_stack()
    settings = {
        "environments.small.packages": ["tqdm"],
        "environments.small.preload": ["tqdm"],
        "environments.project.python": f"{project.folder}/.venv/bin/python",
        "environments.project.packages": ["unused", "six"],  # No index has the first.
        "environments.project.preload": ["sometimes_broken"],
    }
    add_prepared_worker(stack, settings, offline_index("tqdm", "six"))
    return stack


def templates_of(worker):
    """Those that are not forks of another, by their Python."""
    found = {}
    for process in psutil.Process(worker.pid).children(recursive=True):
        try:
            words = process.cmdline()
            is_template = "template" in words and words[0].endswith("/python")
            if is_template and process.parent().cmdline() != words and os.getsid(process.pid) == process.pid:
                found.setdefault(words[0], process)
        except psutil.Error:
            continue
    return found


def test_they_are_listed_and_start_only_when_wanted(stack, client):
    listed = stack.http.get("/v1/environments").json()["environments"]
    assert [(each["environment"], each["workers"], each["image"]) for each in listed] == [
        ("default", 2, False),
        ("project", 1, False),
        ("small", 1, False),
    ]
    assert list(templates_of(stack.workers[1])) == [str(stack.settings["python.path"])]
    session = client.create(environment="small")
    assert session.info["environment"] == "small"
    assert session.value("import platform; platform.python_version()") == repr(listed[2]["python"])
    assert session.value("import sys; 'tqdm' in sys.modules") == "True"
    assert session.run("import pandas").error["ename"] == "ModuleNotFoundError"
    assert client.create().info["environment"] == "default"


def test_a_foreign_python_runs_only_in_a_sandbox_and_is_not_changed(stack, client, project):
    session = client.create(environment="project")
    assert session.value("first_seen") == "{'host': 'sandbox', 'secret': False}"
    assert session.value("import unused, six; unused.OWN") == "True"
    assert session.run("!python -c 'import unused, six; print(unused.OWN)'").stdout.strip() == "True"
    code = "import unused, six; print(first_seen, unused.OWN)"
    [result] = stack.http.post("/v1/run", json={"code": code, "environment": "project"}).json()["results"]
    assert result["stdout"] == "{'host': 'sandbox', 'secret': False} True\n", result
    assert snapshot(project.folder) == project.before


def test_its_sessions_are_apart_and_have_limits(client):
    one, other = client.create(environment="project"), client.create(environment="project")
    one.run(
        "open('mine', 'w').close(); open('/tmp/mine', 'w').close()\nimport subprocess; subprocess.Popen(['sleep', '600'])"
    )
    seen = "import glob, os; [os.path.exists(p) for p in ('mine', '/tmp/mine')], any('sleep' in open(p).read() for p in glob.glob('/proc/*/comm'))"
    assert one.value(seen) == "([True, True], True)"
    assert other.value(seen) == "([False, False], False)"
    assert "CapEff:\t0000000000000000" in other.run("print(open('/proc/self/status').read())").stdout
    small = client.create(environment="project", limits={"memory_mb": 150})
    small.run("kept = 1")
    assert small.run("import time; x = b'x' * 400_000_000; time.sleep(60)").done["status"] != "ok"


def test_pause_fork_and_children_stay_in_it(stack, client):
    session = client.create(environment="project")
    session.run("import unused; x = 1")
    for _ in range(3):  # The other worker has more room each time.
        session.request("pause")
        assert stack.http.get(f"/v1/sessions/{session.name}").json()["environment"] == "project"
        assert session.value("x, unused.OWN") == "(1, True)"
    session.request("pause")
    record = stack.redis.db.hget(f"kernelgate:session:operator:{session.name}", "checkpoint")
    assert json.loads(record)["environment"] == "project"
    copy = client.attach(session.request("fork")["session"])
    assert copy.value("x, unused.OWN") == "(1, True)"
    child = client.create(parent=session.name)
    assert (child.info["environment"], child.value("import unused; unused.OWN")) == ("project", "True")
    assert (
        "must be `project` too"
        in client.refusal("create", parent=session.name, environment="small")["message"]
    )


def test_a_repeated_create_must_name_the_same(client):
    named, plain = client.create(environment="small"), client.create()
    for _ in range(2):
        assert not client.request("create", session=named.name, environment="small")["created"]
        assert not client.request("create", session=named.name)["created"]
        assert not client.request("create", session=plain.name, environment="default")["created"]
        for name, other in ((named.name, "default"), (plain.name, "small")):
            assert (
                "another `environment`"
                in client.refusal("create", session=name, environment=other)["message"]
            )
        named.request("pause"), plain.request("pause")


def test_an_unknown_one_is_refused_with_those_that_there_are(stack, client):
    error = client.refusal("create", session="nowhere", environment="r")
    assert (error["code"], error["message"]) == (
        "bad_request",
        "No worker has the environment `r`. There are: default, project, small.",
    )
    assert stack.http.get("/v1/sessions/nowhere").status_code == 404
    refused = stack.http.post("/v1/run", json={"code": "1", "environment": "r"})
    assert refused.status_code == 400 and "`r`" in refused.text


def test_they_are_jupyters_kernel_specs(stack, client):
    specs = stack.http.get("/api/kernelspecs").json()
    assert (specs["default"], list(specs["kernelspecs"])) == ("python3", ["python3", "project", "small"])
    assert stack.http.get("/api/kernelspecs/small").json()["spec"]["display_name"] == "small (kernelgate)"
    kernel = stack.http.post("/api/kernels", json={"name": "small"}).json()
    assert kernel["name"] == stack.http.get(f"/api/kernels/{kernel['id']}").json()["name"] == "small"
    assert client.attach(kernel["id"]).value("import sys; 'tqdm' in sys.modules") == "True"
    body = {"path": "a.ipynb", "type": "notebook", "kernel": {"name": "project"}}
    assert stack.http.post("/api/sessions", json=body).json()["kernel"]["name"] == "project"


def test_the_client_lists_and_names_them(stack):
    with kernelgate.Client(stack.url, token=stack.token) as client:
        assert [each["environment"] for each in client.environments()] == ["default", "project", "small"]
        with client.session(environment="project") as session:
            assert session.run("import unused; print(unused.OWN)").stdout == "True\n"


def test_the_command_line_names_one(stack):
    def run(name):
        command = [
            BINARY,
            "run",
            "--url",
            stack.url,
            "--environment",
            name,
            "-c",
            "import unused; print(unused.OWN)",
        ]
        env = clean_environment({"KERNELGATE_TOKEN": stack.token})
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert run("project").stdout == "True\n"
    assert "There are: default, project, small." in run("r").stderr


def test_a_template_that_dies_or_cannot_start_costs_no_session(stack, client, project):
    session = client.create(environment="project")
    session.run("x = 1")
    breaker = project.site / "sometimes_broken.py"
    breaker.write_text("raise RuntimeError('no driver')\n")
    templates_of(stack.workers[1])["/opt/kernelgate/python/bin/python"].kill()
    stack.workers[1].wait_for_log("the template of the environment `project` died")
    try:
        # With a `cwd` of its own, it cannot take a spare.
        error = client.refusal("create", environment="project", cwd="/app")
        assert "`project` could not start a kernel: RuntimeError: no driver" in error["message"]
    finally:
        breaker.unlink()
    assert session.value("x") == "1"
    assert client.create(environment="project", cwd="/app").value("import unused; unused.OWN") == "True"


def test_a_link_in_place_of_the_foreign_python_shows_nothing(client, project):
    venv = project.folder / ".venv"
    venv.rename(project.folder / "moved")
    venv.symlink_to(project.folder)
    try:
        assert "`project`" in client.refusal("create", environment="project", cwd="/app")["message"]
    finally:
        venv.unlink()
        (project.folder / "moved").rename(venv)


def test_a_session_waits_for_a_worker_that_has_it(stack, client):
    session = client.create(environment="project")
    session.run("x = 1")
    worker = stack.workers[1]
    left = psutil.Process(worker.pid).children(recursive=True)
    assert stack.http.post(f"/v1/workers/{worker.name}/drain").is_success
    error = client.refusal("create", environment="project")
    assert error["code"] == "no_capacity" and f"{worker.name}, which is not taking" in error["message"]
    worker.stop()
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in left))
    error = session.refusal("execute", code="x")
    assert (error["code"], error["message"]) == (
        "no_capacity",
        "This session needs the environment `project`, which no worker has.",
    )
    assert stack.http.get(f"/v1/sessions/{session.name}").json()["state"] == "paused"
    worker.start()
    assert session.value("x") == "1"
    assert "Building the Python environment" not in worker.log


def test_it_is_a_template_for_e2b(stack, monkeypatch):
    for name in list(os.environ):
        if name.startswith("E2B_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    options = {"api_url": stack.url, "sandbox_url": stack.url, "api_key": f"e2b_{stack.token}"}
    code = "from importlib.util import find_spec; bool(find_spec('tqdm')), bool(find_spec('pandas'))"
    assert e2b.Template.exists("small", **options) and not e2b.Template.exists("large", **options)
    with Sandbox.create("small", **options) as sandbox:
        assert sandbox.get_info().template_id == "small"
        snapshot = sandbox.create_snapshot().snapshot_id
        with Sandbox.create(snapshot, **options) as copy:
            assert [each.run_code(code).text for each in (sandbox, copy)] == ["(True, False)"] * 2
    assert Sandbox.delete_snapshot(snapshot, **options)


def test_a_live_copy_is_in_its_originals_environment(stack, client):
    check_live_copy(client, client.create(environment="project"))
