"""Installing packages, from an index that the test makes and serves on loopback."""

import base64
import contextlib
import http.server
import io
import ssl
import subprocess
import tarfile
import threading
import zipfile

import pytest
from harness import Refused, wait_until

PASSWORD = "index-password"
BACKEND = '[build-system]\nrequires = ["baker"]\nbuild-backend = "baker"\n'
# A build backend that is quicker than setuptools. It packs src/, for the project that the file `name` names.
BAKER = """
import os, pathlib, zipfile
def pack(folder, files):
    name = open("name").read()
    info, result = f"{name}-1.0.dist-info", f"{name}-1.0-py3-none-any.whl"
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\\nName: {name}\\nVersion: 1.0\\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(f"{folder}/{result}", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return result
def build_wheel(folder, *_, **__):
    return pack(folder, {str(p.relative_to("src")): p.read_text() for p in pathlib.Path("src").rglob("*.py")})
def build_editable(folder, *_, **__):
    return pack(folder, {open("name").read() + ".pth": os.path.abspath("src")})
"""


def wheel(name, version, requires=(), code=""):
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    files = {
        f"{name}/__init__.py": f"__version__ = {version!r}\ndef main(): print('hello from {name}')\n{code}",
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {other}\n" for other in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name}-hello = {name}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return f"{name}-{version}-py3-none-any.whl", content.getvalue()


def source_archive(name):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for path, text in {"pyproject.toml": BACKEND, "name": name, f"src/{name}.py": "N = 7"}.items():
            member = tarfile.TarInfo(f"{name}-1.0/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return f"{name}-1.0.tar.gz", content.getvalue()


class Index(http.server.BaseHTTPRequestHandler):
    files = dict(
        [
            wheel("plum", "1.0"),
            wheel("plum", "2.0"),
            wheel("jam", "1.0", ["plum", "numpy"]),
            wheel("fig", "1.0"),
            wheel("bad_apple", "1.0"),
            wheel("pie", "1.0", ["Bad.Apple"]),
            wheel("numpy", "0.1"),
            wheel("baker", "1.0", code=BAKER),
            source_archive("raw"),
        ]
    )

    def do_GET(self):
        name = self.path.strip("/").rpartition("/")[2]
        self.server.requests.append(name)
        self.server.headers.update(self.headers)
        if name == "stalled":
            self.server.stalled.set()
            self.rfile.read()
            self.server.abandoned.set()
            return
        links = [
            f'<a href="/files/{file}">{file}</a>'
            for file in self.server.files
            if file.startswith(name.replace("-", "_") + "-")
        ]
        body = self.server.files.get(name) or "".join(links).encode()
        allowed = (
            self.headers["Authorization"] == "Basic " + base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        )
        self.send_response(401 if not allowed else 200 if body else 404)
        self.send_header("Content-Type", "application/json" if body.startswith(b"{") else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "max-age=3600")
        self.end_headers()
        if self.command == "GET":
            with contextlib.suppress(ConnectionError):
                self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serve_index(tls=None, files=Index.files):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Index) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests, server.stalled, server.abandoned = [], threading.Event(), threading.Event()
        server.files, server.headers = files, set()
        server.url = f"{'https' if tls else 'http'}://me:{PASSWORD}@127.0.0.1:{server.server_port}/simple"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def index():
    with serve_index() as server:
        yield server


@pytest.fixture(scope="module")
def stack(start_module_stack, index):
    return start_module_stack(
        {"packages.index_url": index.url, "packages.deny": ["BAD_*"], "launcher.preload": ["numpy"]}
    )


def failure_of(session, requirement):
    """The error of an execution whose dependency cannot be installed."""
    try:
        outcome = session.run("print('ran')", dependencies=[requirement])
    except Refused as refusal:
        return refusal.error
    assert outcome.status != "ok" and "ran" not in outcome.stdout.split()
    return outcome.done["error"]


def test_dependencies_go_into_one_session_and_reuse_what_is_shared(client, session, index):
    own = client.create(dependencies=["jam"])
    assert (
        own.value("import jam, plum, numpy; plum.__version__, numpy.__version__ != '0.1'") == "('2.0', True)"
    )
    assert own.run("!jam-hello").stdout == "hello from jam\n"
    assert session.run("import jam").error["ename"] == "ModuleNotFoundError"


def test_an_executions_dependencies_show_progress(session):
    outcome = session.run("import plum; plum.__version__", dependencies=["plum < 2"])
    assert outcome.result == "'1.0'" and "+ plum==1.0" in outcome.stdout + outcome.stderr


@pytest.mark.parametrize(
    "line",
    [
        "%pip install fig",
        "!pip --timeout 60 install fig",
        "!uv --version && uv pip install --system fig",
        "!pip install --no-cache-dir --progress-bar off --only-binary=:all: -U 'fig>=1'",
        "import subprocess, sys; subprocess.run([sys.executable, '-m', 'pip', 'install', 'fig'])",
        "open('r.txt', 'wb').write(b'\\xef\\xbb\\xbfFIG  # fruit\\r\\n\\r\\n')\n!pip install -r r.txt",
    ],
)
def test_every_form_of_pip_installs(session, line):
    outcome = session.run(line + "\nimport fig; fig.__version__")
    assert outcome.result == "'1.0'", outcome.stdout + outcome.stderr


def test_a_dry_run_takes_no_options_value_for_a_package(session):
    reply = session.request("execute", code="!pip install --progress-bar off fig", dry_run=True)
    assert reply["installs"] == ["fig"]


def test_the_audit_names_the_token_whose_cell_ran_pip(stack):
    token = stack.make_token("installer")
    stack.connect(token["token"]).create().run("!pip install fig")
    wanted = {"action": "install", "token_id": token["id"], "requirements": ["fig"]}.items()
    wait_until(lambda: any(wanted <= each.items() for each in stack.http.get("/v1/audit").json()["records"]))


def test_a_second_install_comes_from_a_cache_that_no_session_can_change(client, index):
    first = client.create(dependencies=["fig"])
    first.value("import fig; open(fig.__file__, 'w').write('__version__ = 0')")
    index.requests.clear()
    assert client.create(dependencies=["fig"]).value("import fig; fig.__version__") == "'1.0'"
    assert not [name for name in index.requests if name.endswith(".whl")]


def test_pinning_a_preloaded_package_takes_effect(client, session):
    assert client.create(dependencies=["numpy==0.1"]).value("import numpy; numpy.__version__") == "'0.1'"
    assert "restart the session" in session.run("!pip install numpy==0.1").stderr
    session.request("restart")
    assert session.value("import numpy; numpy.__version__") == "'0.1'"


def test_packages_come_along_in_a_pause_and_a_fork(client):
    session = client.create(dependencies=["plum==1.0"])
    session.value("from plum import main")
    assert session.request("pause")["skipped"] == []
    session.request("resume")
    copy = client.attach(session.request("fork")["session"])
    for each in (session, copy):
        assert each.run("main()\n!plum-hello").stdout == "hello from plum\n" * 2
    assert (
        copy.run("!pip install -q -U plum && python -c 'import plum; print(plum.__version__)'").stdout
        == "2.0\n"
    )
    assert session.run("!python -c 'import plum; print(plum.__version__)'").stdout == "1.0\n"


def test_the_deny_list_covers_every_way_in_and_dependencies(stack, client, session):
    assert client.refusal("create", dependencies=["Bad.Apple"])["code"] == "policy"
    for requirement in ("bad-apple==1.0", "pie"):
        error = failure_of(session, requirement)
        assert error["code"] == "policy" and "bad-apple" in error["message"]
        for command in ("%pip", "!pip"):
            assert "packages.deny" in session.run(f"{command} install {requirement}").stderr
    assert (
        session.value("import os; [n for n in os.listdir(os.environ['SANDBOX_PACKAGES']) if n != '.lock']")
        == "[]"
    )


def test_failures_name_the_package_and_never_the_password(stack, session):
    assert "no-such-fruit" in failure_of(session, "no-such-fruit")["message"]
    assert session.run("!pip install no-such-fruit; echo status $?; env").stdout.count("status 1") == 1
    assert PASSWORD not in str(session.events) + stack.worker.log


def test_an_interrupt_ends_an_install(session, index):
    for code, options in [("!pip install stalled", {}), ("1", {"dependencies": ["stalled"]})]:
        index.stalled.clear(), index.abandoned.clear()
        cell = session.start(code, **options)
        assert index.stalled.wait(60)
        session.request("interrupt")
        assert session.finish(cell).status in ("interrupted", "cancelled")
        assert index.abandoned.wait(60)
    assert session.run("!pip install -q fig\nimport fig").status == "ok"


def test_a_dependency_is_built_from_its_source(client):
    assert client.create(dependencies=["raw"]).value("import raw; raw.N") == "7"


def test_landlock_installs_from_a_folder_with_an_allow_list(start_stack, attempt):
    stack = start_stack(workers=0)
    wheels = stack.make_folder("wheels")
    for name, content in Index.files.items():
        (wheels / name).write_bytes(content)
    settings = {
        "packages.find_links": [str(wheels)],
        "packages.offline": True,
        "packages.allow": ["fig", "jam", "raw"],
    }
    stack.add_worker(settings | {"sandbox.tier": "landlock", "launcher.preload": []})
    stack.gateway.wait_until_ready()
    session = stack.connect().create()
    session.value("import os; open(os.environ['SANDBOX_PIP'] + '/request', 'wb').write(b'[{\\xff' * 120_000)")
    outcome = session.run("%pip install fig\nimport fig")
    assert outcome.status == "ok", outcome.stdout + outcome.stderr
    assert attempt(session, "open(fig.__file__, 'w')") == "EACCES"
    assert "plum, which is not in packages.allow" in failure_of(session, "jam")["message"]
    assert "wheel" in failure_of(session, "raw")["message"]
    listed = session.run("!pip freeze")
    assert "fig==1.0" in listed.stdout.split() and listed.stderr == ""
    assert "-e cannot be used here" in session.run("!pip install -e .").stderr
    assert session.run("!PYTHONPATH=src python -c 'import fig; fig.main()'").stdout == "hello from fig\n"


def test_the_users_own_pip_settings_name_the_index(start_stack, index):
    stack = start_stack({"launcher.preload": []}, workers=0)
    home = stack.make_folder("home")
    (home / ".pip").mkdir()
    settings = home / ".pip/pip.conf"
    empty = stack.make_folder("empty")
    env = {
        "HOME": str(home),
        "PIP_CONFIG_FILE": "",
        "PIP_EXTRA_INDEX_URL": "",
        "PIP_INDEX_URL": f"file://{empty}",
    }
    stack.add_worker({"sandbox.read_paths": [str(empty)]}, env=env)
    stack.gateway.wait_until_ready()
    session = stack.connect().create()
    settings.write_text(f"[install]\r\nextra_index_url =\r\n  {index.url}\r\n", encoding="utf-8-sig")
    assert session.run("import fig", dependencies=["fig"]).status == "ok"
    settings.write_text(f"index-url = {index.url}\n")
    assert "pip.conf is not a valid" in failure_of(session, "plum")["message"]
    assert PASSWORD not in str(session.events)


@pytest.mark.parametrize("strategy", [None, "unsafe-best-match"])
def test_an_extra_index_keeps_its_packages_to_itself_unless_the_operator_says(start_stack, index, strategy):
    stack = start_stack({"launcher.preload": []}, workers=0)
    extra = stack.make_folder("extra")
    (extra / "plum").mkdir()
    name, content = wheel("plum", "1.0")
    (extra / "plum" / name).write_bytes(content)
    (extra / "plum/index.html").write_text(f'<a href="{name}">{name}</a>')
    env = {
        "PIP_CONFIG_FILE": "/dev/null",
        "PIP_INDEX_URL": index.url,
        "PIP_EXTRA_INDEX_URL": f"file://{extra}",
    }
    env |= {"UV_INDEX_STRATEGY": strategy} if strategy else {}
    stack.add_worker({"sandbox.read_paths": [str(extra)]}, env=env)
    stack.gateway.wait_until_ready()
    session = stack.connect().create()
    if strategy:
        assert session.run("import plum; plum.__version__", dependencies=["plum>=2"]).result == "'2.0'"
    else:
        assert "UV_INDEX_STRATEGY=unsafe-best-match" in failure_of(session, "plum>=2")["message"]


@pytest.mark.full
def test_an_index_signed_by_an_authority_that_the_system_trusts(start_stack):
    stack = start_stack({"launcher.preload": []}, workers=0)
    trusted, key, certificate = stack.make_folder("certs"), stack.folder / "key", stack.folder / "certificate"
    authority = trusted / "ca-certificates.crt"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    subprocess.run(
        [*make, "-subj", "/CN=Company", "-keyout", key.with_suffix(".ca"), "-out", authority], check=True
    )
    make += ["-CA", authority, "-CAkey", key.with_suffix(".ca"), "-addext", "basicConstraints=CA:false"]
    make += ["-subj", "/CN=index", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    # Only this worker sees the authority in the system's folder, and no variable names it.
    prefix = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", trusted, "/etc/ssl/certs"]
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "PIP_CERT"):
        prefix += ["--unsetenv", name]
    with serve_index(tls) as index:
        stack.add_worker(
            {"packages.index_url": index.url}, prefix=prefix, env={"PIP_CONFIG_FILE": "/dev/null"}
        )
        stack.gateway.wait_until_ready()
        outcome = stack.connect().create().run("import fig", dependencies=["fig"])
        assert outcome.status == "ok", outcome.done
