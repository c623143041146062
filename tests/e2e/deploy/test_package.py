"""What `make install` and `make deb` lay out, used by an ordinary user."""

import os
import re
import shutil
import subprocess

import pytest
from harness import BINARY, KERNEL_PYTHON, ROOT, Process, public_folder

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]
USER = "nobody" if os.geteuid() == 0 else None


def make(*words):
    subprocess.run(["make", "-s", *words], cwd=ROOT, check=True, env={**os.environ, "MAKEFLAGS": ""})


@pytest.fixture
def root():
    folder = public_folder()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def home():
    folder = public_folder()
    if USER:
        shutil.chown(folder, USER)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def start(home, tmp_path):
    started = []

    def start(*command, **options):
        env = {"HOME": str(home), "XDG_STATE_HOME": "", "PATH": "/usr/bin:/bin"}
        started.append(Process(command, tmp_path / f"{len(started)}.log", user=USER, env=env, **options))
        return started[-1].start()

    yield start
    for process in started:
        process.discard()


def test_an_installed_copy_runs_the_example_and_uninstalls(root, home, start, tmp_path):
    places = [f"DESTDIR={root}/staging area", "PREFIX=/opt/kg"]
    make("install", *places)
    prefix = root / "staging area/opt/kg"
    program, manual = prefix / "bin/kernelgate", prefix / "share/doc/kernelgate"
    assert str(ROOT / "build").encode() not in program.read_bytes()
    assert (
        "ExecStart=/opt/kg/bin/kernelgate up"
        in (prefix / "lib/systemd/system/kernelgate.service").read_text()
    )
    assert "/opt/kg/share/doc/kernelgate" in (prefix / "share/man/man1/kernelgate.1").read_text()
    licences = (manual / "bundled-licenses.txt").read_text()
    assert "==== preact\n" in licences and "==== libc6-dev, from Debian\n" in licences

    (tmp_path / "answer").write_text("MSFT\n")
    with (tmp_path / "answer").open() as answer:
        example = manual / "examples/stocks.py"
        run = start(program, "run", example, "--python", KERNEL_PYTHON, "--output", home, stdin=answer)
    assert run.wait() == 0, run.log
    assert "rows of Stocks.csv" in run.log and "Which column shall I plot?" in run.log
    assert (home / "stocks-1.png").read_bytes().startswith(b"\x89PNG")

    make("uninstall", *places)
    assert [path for path in root.rglob("*") if not path.is_dir()] == []


def test_the_package_serves_an_ordinary_user_and_builds_its_python(root, start):
    make("deb")
    version = subprocess.check_output([BINARY, "--version"], text=True).split()[1]
    (package,) = (ROOT / "build").glob(f"kernelgate_{version}_*.deb")
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert all(
        name in depends for name in ("libhiredis", "libwebsockets-evlib-uv", "bubblewrap", "python3-venv")
    )

    subprocess.run(["dpkg-deb", "--raw-extract", package, root / "package"], check=True)
    root /= "package"
    assert (root / "usr/share/man/man1/kernelgate.1.gz").is_file()
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/kernelgate/config.toml\n"
    units = {path.name for path in root.glob("**/systemd/system/*.service")}
    assert len(units) == 3
    for script in ("postinst", "prerm"):
        calls = re.findall(r"deb-systemd-invoke .*", (root / "DEBIAN" / script).read_text())
        assert set(re.findall(r"[\w-]+\.service", " ".join(calls))) == units

    program = root / "usr/bin/kernelgate"
    up = start(program, "up", "--listen", "127.0.0.1:0", "--set", "python.packages=tqdm")
    up.wait_for_log(r"(?s)Building the Python environment.*Installed \d+ packages.*\?token=", timeout=800)
    run = start(program, "run", "-c", "import tqdm; 6 * 7")
    assert (run.wait(), run.log) == (0, "42\n")
    assert up.stop() == 0
    up.start().wait_for_log(r"\?token=")
    assert up.log.count("Building the Python environment") == 1
    assert up.stop() == 0
