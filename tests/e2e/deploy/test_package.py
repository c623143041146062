import os
import shutil
import subprocess

import pytest
from harness import BINARY, ROOT, Process, public_folder


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_package_serves_an_ordinary_user_and_builds_its_python():
    subprocess.run(["make", "-s", "deb"], cwd=ROOT, check=True, env={**os.environ, "MAKEFLAGS": ""})
    (package,) = BINARY.parent.glob("kernelgate_*.deb")
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert all(
        name in depends for name in ("libhiredis", "libwebsockets-evlib-uv", "bubblewrap", "python3-venv")
    )

    root = public_folder()
    subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    assert (root / "usr/share/man/man1/kernelgate.1.gz").is_file()
    assert len(list(root.glob("lib/systemd/system/kernelgate*.service"))) == 3
    user = "nobody" if os.geteuid() == 0 else None
    (root / "home").mkdir()
    if user:
        shutil.chown(root / "home", user)
    options = {
        "user": user,
        "env": {"HOME": str(root / "home"), "XDG_STATE_HOME": "", "PATH": "/usr/bin:/bin"},
    }
    program = root / "usr/bin/kernelgate"
    up = Process(
        [program, "up", "--listen", "127.0.0.1:0", "--set", "python.packages=tqdm"],
        root / "up.log",
        **options,
    ).start()
    try:
        up.wait_for_log(r"(?s)Building the Python environment.*Successfully installed.*\?token=", timeout=800)
        run = Process([program, "run", "-c", "import tqdm; 6 * 7"], root / "run.log", **options).start()
        assert (run.wait(), run.log) == (0, "42\n")
        assert up.stop() == 0
        up.start().wait_for_log(r"\?token=")
        assert up.log.count("Building the Python environment") == 1
    finally:
        up.discard()
        shutil.rmtree(root)
