"""Real pip and uv inside a session, with an index that the test serves on loopback."""

import ast
import hashlib

import pytest
from e2e.folders.steps import kill_everything
from e2e.sandbox import test_packages
from e2e.sandbox.test_packages import BACKEND, PASSWORD, Index, failure_of
from harness import KERNEL_PYTHON, wait_until

index = test_packages.index


@pytest.fixture(scope="module")
def stack(start_module_stack, index):
    return start_module_stack(
        {"packages.index_url": index.url, "packages.deny": ["bad-*"], "launcher.preload": []}
    )


def shell(session, script):
    """What it prints. Each of its commands must succeed."""
    session.value(f"import subprocess\nscript = {script!r}")
    outcome = session.run("subprocess.run(['bash', '-ec', script]).returncode")
    assert outcome.result == "0", outcome.stdout + outcome.stderr
    return outcome.stdout


def write(session, files):
    session.value(
        f"import pathlib\nfor name, text in {files!r}.items():\n"
        "    (path := pathlib.Path(name)).parent.mkdir(parents=True, exist_ok=True); path.write_text(text)"
    )


def project(name):
    return {
        f"{name}/pyproject.toml": BACKEND,
        f"{name}/name": name,
        f"{name}/src/{name}/__init__.py": "N = 42\n",
        f"{name}/test_it.py": f"import {name}, fig\ndef test_it(): assert {name}.N == 42\n",
    }


def test_an_editable_install_reaches_the_kernel_and_pytest_and_goes_along(stack, client, session):
    write(session, project("mini"))
    assert session.run("%pip install -e mini fig\nimport mini; mini.N").result == "42"
    assert "1 passed" in shell(session, "cd mini; pytest -q")
    write(session, {"mini/src/mini/__init__.py": "N = 43\n"})
    for number in (1, 2):
        session.value(f"mini.note = {number}")
        session.request("pause")
    assert session.value("mini.note") == "2"
    copy = client.attach(session.request("fork")["session"])
    assert (
        shell(copy, "env -i $(which python) -I -c 'import mini; print(mini.N)'; pip uninstall -qy mini")
        == "43\n"
    )
    assert "ImportError" in copy.run("!python -c 'from mini import N'").stderr
    assert shell(session, "python -c 'import mini; print(mini.N)'") == "43\n"


def test_a_project_that_a_child_installed_is_not_hidden_by_its_own_folder(session):
    write(session, project("mini"))
    shell(session, "pip install -q -e mini")
    assert session.value("import mini; mini.N") == "42"


def test_a_live_copy_installs_for_itself_even_once_its_original_is_gone(stack, client):
    original = client.create(dependencies=["fig"])
    reply = original.request("fork", live=True)
    assert reply["exact"]
    copy = client.attach(reply["session"])
    shell(copy, "echo 'N = 1' >> $SANDBOX_PACKAGES/fig/__init__.py; uv pip install -q plum")
    assert (
        original.value("import fig, importlib.util as u; hasattr(fig, 'N'), u.find_spec('plum')")
        == "(False, None)"
    )
    original.request("close")
    assert copy.run("!pip install -q jam\nimport fig, jam; fig.N").result == "1"


def test_the_users_pythonpath_hides_no_package(client):
    session = client.create(dependencies=["fig"])
    write(session, project("mini"))
    assert "1 passed" in shell(session, "cd mini; PYTHONPATH=src pytest -q")


def test_a_folder_a_wheel_and_a_source_package(session):
    write(session, project("mini"))
    shell(session, "pip download -q fig; pip install -q --user ./mini fig-1.0-*.whl raw; rm -r mini")
    assert session.value("import fig, mini, raw; mini.N, raw.N") == "(42, 7)"
    assert shell(session, "fig-hello; pip uninstall -qy fig; ls $SANDBOX_PACKAGES/bin 2>/dev/null || :") == (
        "hello from fig\n"
    )


def test_nested_and_hashed_requirements(session):
    digest = hashlib.sha256(Index.files["plum-1.0-py3-none-any.whl"]).hexdigest()
    line = "plum==1.0 \\\n --hash=sha256:{}\n"
    write(session, {"all.txt": "-r more/base.txt\n", "more/base.txt": line.format("0" * 64)})
    assert "DO NOT MATCH THE HASHES" in session.run("!pip install -r all.txt").stderr
    write(session, {"more/base.txt": line.format(digest)})
    outcome = session.run("!pip install -q --require-hashes -r all.txt; pip freeze")
    assert "plum==1.0" in outcome.stdout.split() and outcome.stderr == ""


def test_the_shared_packages_count_as_installed_and_stay(session):
    assert "numpy" not in shell(session, "pip install -q jam; pip uninstall -qy numpy; ls $SANDBOX_PACKAGES")
    assert session.value("import jam, numpy; numpy.__version__ != '0.1'") == "True"


def test_uv_installs_lists_and_removes_beside_the_shared_packages(session):
    own = shell(session, "uv pip install -q jam; cd $SANDBOX_PACKAGES; ls -d *.dist-info")
    assert own.split() == ["jam-1.0.dist-info", "plum-2.0.dist-info"]
    listed = {
        line.partition("==")[0] for line in shell(session, "uv pip uninstall -q jam; uv pip freeze").split()
    }
    assert {"plum", "numpy"} <= listed and "jam" not in listed


def test_virtual_environments_keep_to_themselves(client):
    session = client.create(dependencies=["fig"])
    show = 'python -c \'import importlib.util as u; print([n for n in ("fig", "plum", "pandas") if u.find_spec(n)])\''
    assert shell(session, f"uv venv -q; uv pip install -q plum; .venv/bin/{show}") == "['plum']\n"
    assert shell(session, f"uv init -q app; cd app; uv add -q plum; uv run -q {show}") == "['plum']\n"
    assert shell(session, show) == "['fig', 'pandas']\n"


@pytest.mark.full
def test_the_pip_of_a_virtual_environment_has_the_same_index(session):
    assert (
        shell(session, "python -m venv v; . v/bin/activate; pip install -q fig; fig-hello")
        == "hello from fig\n"
    )
    assert session.run("import fig").error["ename"] == "ModuleNotFoundError"
    assert "packages.deny" in session.run("!v/bin/pip install pie").stderr


def test_the_index_serves_only_listed_files_of_permitted_projects(session, index):
    session.value(
        "import http.client, os, re\n"
        "address = re.search('//([^/]+)', open(os.environ['SANDBOX_PIP'] + '/pip/pip.conf').read())[1]\n"
        "def ask(path, method='GET'):\n"
        "    connection = http.client.HTTPConnection(address)\n"
        "    connection.request(method, path, headers={'X-Note': 'from the session'})\n"
        "    return connection.getresponse()"
    )
    index.requests.clear(), index.headers.clear()
    for path, status in {
        "/files/fig/fig-1.0-py3-none-any.whl": 200,
        "/simple/Bad.Apple/": 403,
        "/files/bad-apple/bad_apple-1.0-py3-none-any.whl": 403,
        "/files/fig/bad_apple-1.0-py3-none-any.whl": 404,
        "/files/fig/..%2F..%2Fsimple": 404,
        "/simple/fig/?note=1": 404,
        "/simple/": 404,
    }.items():
        assert session.value(f"ask({path!r}).status") == str(status), path
    assert session.value("ask('/simple/fig/', 'POST').status") == "404"
    assert set(index.requests) <= {"fig", "fig-1.0-py3-none-any.whl"} and "X-Note" not in index.headers
    seen = session.value("ask('/simple/fig/').read()") + shell(session, "env; pip config list")
    assert "fig-1.0" in seen and PASSWORD not in seen and f":{index.server_port}" not in seen


@pytest.mark.parametrize(
    "page",
    [
        b"<![x[ ]]>",
        b'{"files": [{"filename": "odd-1.zip", "url": "a", "requires-python": 3}]}',
        b'{"files": ' + b"[" * 100_000,
    ],
    ids=["section", "number", "deep"],
)
def test_a_page_that_cannot_be_read_still_gets_an_answer(session, index, monkeypatch, page):
    monkeypatch.setitem(index.files, "odd", page)
    status = session.value(
        "import http.client\n"
        "from kernelgate_kernel.packages.uv_command import index_address\n"
        "connection = http.client.HTTPConnection(index_address().removeprefix('http://'))\n"
        "connection.request('GET', '/simple/odd/')\n"
        "connection.getresponse().status"
    )
    # Newer Pythons take the section for a comment, and so find a page with no files.
    assert status == "424" or (status == "404" and page.startswith(b"<"))


def test_another_address_is_explained(session):
    port = session.value(
        "import socket; closed = socket.socket(); closed.bind(('127.0.0.1', 0)); closed.getsockname()[1]"
    )
    outcome = session.run(f"!pip install --retries 0 -i http://127.0.0.1:{port}/simple fig")
    assert "this session has no network" in outcome.stderr


def test_the_operators_settings_still_bind(start_stack, index):
    settings = {
        "packages.source_builds": False,
        "packages.allow": ["raw", "jam", "plum"],
        "launcher.preload": [],
    }
    session = start_stack(settings | {"packages.index_url": index.url}).connect().create()
    assert "packages.source_builds" in failure_of(session, "raw")["message"]
    assert "packages.source_builds" in session.run("!pip install raw").stderr
    assert "not in packages.allow" in session.run("!uv pip install fig").stderr
    # numpy is not allowed, but is there already.
    assert session.run("import jam", dependencies=["jam"]).status == "ok"


@pytest.mark.full
def test_an_environment_of_the_operators_own(start_stack, index):
    stack = start_stack({"launcher.preload": [], "packages.index_url": index.url}, workers=0)
    own = stack.make_folder("own")
    [usual] = KERNEL_PYTHON.parents[1].glob("lib/*/site-packages")
    packages = own / usual.relative_to(KERNEL_PYTHON.parents[1])
    packages.mkdir(parents=True)
    (packages / "usual.pth").write_text(str(usual))
    (own / "bin").mkdir()
    (own / "pyvenv.cfg").write_text("home = /usr/bin\n")
    (own / "bin/python").symlink_to("/usr/bin/python3")
    stack.add_worker({"python.path": own / "bin/python"})
    stack.gateway.wait_until_ready()
    session = stack.connect().create()
    assert shell(session, "pip install -q fig; fig-hello") == "hello from fig\n"


def test_links_among_the_packages_survive_a_pause(session):
    links = {"out": "/tmp", "up": "../x", "near": "fig", "like_stored": "/dev/null/until-upgraded/x"}
    session.value(
        f"import os\nlinks = {links!r}\nfolder = os.environ['SANDBOX_PACKAGES']\n"
        "for name, target in links.items(): os.symlink(target, f'{folder}/{name}'); os.symlink(target, name)"
    )
    session.request("pause")
    for folder in "folder", "'.'":
        found = session.value(f"{{name: os.readlink(os.path.join({folder}, name)) for name in links}}")
        assert ast.literal_eval(found) == links


def test_packages_that_an_earlier_worker_hard_linked_become_each_sessions_own(start_up, index):
    up = start_up({"packages.index_url": index.url, "launcher.preload": []})
    client = up.connect()
    for name in "first", "second":
        client.create(session=name, dependencies=["fig"]).value("import fig; open('note', 'w').close()")
    kill_everything(up)
    # As a worker left it whose sessions had the stand-in for pip.
    root = up.state_dir / "worker/launcher"
    first, second = root.glob("packages/sessions/*/fig/__init__.py")
    second.unlink()
    second.hardlink_to(first)
    (root / "runtime/pip").mkdir()

    up.start().wait_until_ready()
    client = up.connect()
    for name in "first", "second":
        client.request("resume", session=name)
    client.attach("first").value("import fig; open(fig.__file__, 'a').write('CHANGED = 1')")
    assert client.attach("second").value("import fig; 'CHANGED' in open(fig.__file__).read()") == "False"
    assert ["CHANGED" in file.read_text() for file in (first, second)].count(True) == 1


def test_a_session_that_never_stops_downloading_cannot_pass_the_caches_bound(start_stack, index):
    stack = start_stack({"packages.index_url": index.url, "packages.cache_mb": 0, "launcher.preload": []})
    stack.connect().create().value(
        "import socket, urllib.request\nheld = socket.create_connection(('127.0.0.1', 61441))\n"
        "for name in 'fig', 'jam', 'plum':\n"
        "    urllib.request.urlopen(f'http://127.0.0.1:61441/files/{name}/{name}-1.0-py3-none-any.whl').read()"
    )
    assert len(list(stack.worker.state_dir.glob("worker/launcher/packages/cache/downloads/*"))) == 1


ASK_FOR_REFUSED_NAMES = """
import http.client
from kernelgate_kernel.packages.uv_command import index_address
statuses = set()
for number in range(150):
    connection = http.client.HTTPConnection(index_address().removeprefix("http://"))
    connection.request("GET", f"/simple/bad-{number}/")
    statuses.add(connection.getresponse().status)
statuses
"""


def test_refused_names_cannot_flood_the_audit(stack, session):
    def recorded():
        records = stack.http.get("/v1/audit?limit=1000").json()["records"][::-1]
        own = [each for each in records if (each["action"], each.get("session")) == ("install", session.name)]
        return [name for each in own for name in each["requirements"]]

    assert session.value(ASK_FOR_REFUSED_NAMES) == "{403}"
    shell(session, "pip install -q fig")
    wait_until(lambda: "fig" in recorded())
    note = "(further failures in this hour are not recorded)"
    assert recorded() == [*(f"bad-{number}" for number in range(100)), note, "fig"]
