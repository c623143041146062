"""An OCI image with another Python and another C library than the host's."""

import os
import subprocess

import pytest
from e2e.environments.copies import check_live_copy
from e2e.sandbox.test_pip import shell, write
from harness import public_folder
from harness.environments import (
    IMAGE_GLIBC,
    IMAGE_PYTHON,
    add_prepared_worker,
    debian_image,
    pinned_index,
)
from harness.terminal import Terminal

pytestmark = pytest.mark.full

FACTS = "import os, platform, six; print(platform.python_version(), platform.libc_ver()[1], os.environ['FROM_IMAGE'])"


@pytest.fixture(scope="module")
def folder():
    folder = public_folder()
    yield folder
    subprocess.run(["rm", "-rf", folder])


@pytest.fixture(scope="module")
def stack(start_module_stack, folder):
    stack = start_module_stack(
        {"sandbox.mounts": [str(folder)], "policy.forbidden_imports": ["ftplib"]}, workers=0
    )
    settings = {
        "environments.next.image": f"oci:{debian_image()}:latest",
        "environments.next.packages": ["numpy", "pytest"],
    }
    add_prepared_worker(stack, settings, pinned_index(folder))
    stack.gateway.wait_until_ready()
    return stack


@pytest.fixture
def session(client):
    session = client.create(environment="next")
    yield session
    session.request("close")


def check_facts(output):
    python, glibc, variable = output.split()
    assert (python.rpartition(".")[0], glibc, variable) == (IMAGE_PYTHON, IMAGE_GLIBC, "yes")


def test_cells_commands_and_programs_have_its_python_and_c_library(stack, session):
    [_, listed] = stack.http.get("/v1/environments").json()["environments"]
    assert listed["image"] and listed["python"].startswith(IMAGE_PYTHON)
    check_facts(session.run(FACTS).stdout)
    command = {"command": f'python -c "{FACTS}"'}
    check_facts(stack.http.post(f"/v1/sessions/{session.name}/exec", json=command).json()["stdout"])
    for program in ({"code": FACTS}, command):
        [result] = stack.http.post("/v1/run", json=program | {"environment": "next"}).json()["results"]
        check_facts(result["stdout"])


def test_it_has_its_own_system_programs_and_none_of_the_hosts(stack, session):
    assert "|" in session.run("!figlet-figlet Hi").stdout
    assert os.path.exists("/usr/bin/bwrap")
    assert session.value("import shutil; shutil.which('bwrap') is None") == "True"
    assert "/usr/sbin" in session.value("import os; os.environ['PATH'].split(':')")
    assert "trixie" in session.value("open('/etc/os-release').read()")
    assert session.run("!whoami; cd /workspace; pwd -P").stdout.split() == ["user", "/home/user"]
    assert session.run("!pytest --version").stdout.startswith("pytest ")
    with Terminal(stack.gateway, session.name) as terminal:
        assert terminal.run("cat /etc/debian_version").startswith("13.")


def test_it_is_read_only(session):
    for path in ("/usr/bin/new", "/etc/new", "/var/new", "/new", "/opt/kernelgate/python/new"):
        assert "Read-only" in session.run(f"open({path!r}, 'w')").error["evalue"]


def test_what_it_has_is_not_installed_again(session):
    assert session.value("import six; six.__file__") == "'/usr/lib/python3/dist-packages/six.py'"


def test_a_crash_a_pause_and_a_fork_keep_the_variables(client, session):
    session.run("import numpy as np; x = np.arange(4)")
    assert session.run("import os; os.abort()").done["variables"] == "rolled_back"
    session.request("pause")
    copy = client.attach(session.request("fork")["session"])
    assert copy.value("int(x.sum())") == session.value("int(x.sum())") == "6"
    check_facts(copy.run(FACTS).stdout)


def test_a_session_can_have_mounts_and_a_new_interpreter(client, folder):
    (folder / "data.txt").write_text("mounted")
    mounts = [{"host_path": str(folder), "path": "/mnt/in"}]
    session = client.create(environment="next", mounts=mounts, env={"PYTHONHASHSEED": "1"})
    assert session.value("open('/mnt/in/data.txt').read()") == "'mounted'"
    check_facts(session.run(FACTS).stdout)


def test_a_session_installs_wheels_for_its_python(client):
    session = client.create(environment="next", dependencies=["msgpack==1.1.0"])
    assert "cpython-313" in session.value("import msgpack._cmsgpack as native; native.__file__")
    assert session.run("%pip install -q tabulate==0.9.0").done["status"] == "ok"
    assert session.run("!python -c 'import tabulate, msgpack; print(1)'").stdout.strip() == "1"


def test_an_editable_install_and_a_virtual_environment_work_in_it(session):
    project = '[build-system]\nrequires = ["setuptools==84.2.1"]\n[project]\nname = "mini"\nversion = "1"\n'
    write(session, {"mini/pyproject.toml": project, "mini/src/mini/__init__.py": "N = 42\n"})
    shell(session, "pip install -q -e mini; uv venv -q; uv pip install -q tabulate==0.9.0")
    assert shell(session, ".venv/bin/python -c 'import sys, tabulate; print(sys.version_info[1])'") == "13\n"
    assert session.value("import mini; mini.N") == "42"
    session.request("pause")
    assert shell(session, "python -c 'import mini; print(mini.N)'") == "42\n"


def test_the_policy_reads_its_newer_syntax(stack, session):
    code = "type Pair = tuple[int, int]\n"
    assert session.request("execute", code=code, dry_run=True)["problems"] == []
    assert session.refusal("execute", code=f"{code}import ftplib")["code"] == "policy"
    refused = stack.http.post("/v1/run", json={"code": f"{code}import ftplib", "environment": "next"})
    assert refused.json()["error"]["code"] == "policy"


def test_a_folder_can_be_the_image(start_stack, folder):
    stack = start_stack(workers=0)
    add_prepared_worker(
        stack, {"environments.plain.image": debian_image().with_name("root")}, pinned_index(folder)
    )
    stack.gateway.wait_until_ready()
    session = stack.connect().create(environment="plain")
    assert session.value("import platform; platform.libc_ver()[1]") == repr(IMAGE_GLIBC)


def test_a_live_copy_is_in_its_originals_environment(stack, client):
    check_live_copy(client, client.create(environment="next"))
