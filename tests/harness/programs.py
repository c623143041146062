"""Programs and SDKs that tests need, installed on first use."""

import contextlib
import fcntl
import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from .process import BINARY, DEV_HOME, KERNEL_PYTHON, ROOT

CONSTRAINTS = ROOT / "tests/requirements/constraints.txt"
PACKAGES = ["ipython", "cloudpickle", "numpy", "pandas", "matplotlib", "pillow", "tqdm"]
IPYTHON_FOR = {"3.10": "8.0.1", "3.11": "8.12.3", "3.12": "8.39.0", "3.13": "9.0.2", "3.14": "9.19.1"}
LAST_FOR_3_10 = [
    "contourpy==1.3.2",
    "fonttools==4.65.0",
    "matplotlib==3.10.9",
    "numpy==2.2.6",
    "pandas==2.3.3",
    "pillow==12.3.0",
    "python-dateutil==3.0.0",
]


@contextlib.contextmanager
def exclusive(name):
    DEV_HOME.mkdir(parents=True, exist_ok=True)
    with (DEV_HOME / f".{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _name_for(kind, *contents):
    return f"{kind}-" + hashlib.sha256(repr(contents).encode()).hexdigest()[:16]


def conda_program(package, program):
    """The path of `program` from a conda-forge package such as "nodejs=22". For tests marked `full`."""
    name = "conda-" + "".join(letter if letter.isalnum() else "-" for letter in package)
    path = DEV_HOME / name / "bin" / program
    with exclusive(name):
        if not path.exists():
            assert shutil.which("micromamba"), f"this test needs micromamba on PATH, to install {package}"
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", DEV_HOME / name, "-c", "conda-forge", package],
                check=True,
            )
    return path


def node_project(folder):
    """Installs what the lock file in `folder` names, links it there as node_modules, and returns `folder`."""
    folder = Path(folder)
    name = "node-" + hashlib.sha256((folder / "package-lock.json").read_bytes()).hexdigest()[:16]
    cache, modules = DEV_HOME / name, folder / "node_modules"
    with exclusive(name):
        if not (cache / "installed").exists():
            cache.mkdir(exist_ok=True)
            for file in ("package.json", "package-lock.json"):
                shutil.copy(folder / file, cache)
            subprocess.run(
                ["npm", "ci", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=cache, check=True
            )
            (cache / "installed").touch()
        if modules.resolve() != (cache / "node_modules").resolve():
            subprocess.run(["rm", "-rf", modules], check=True)
            modules.symlink_to(cache / "node_modules")
    return folder


def python_environment(name, requirements):
    """The Python of an environment of its own, for an SDK whose pins clash with the others'."""
    subprocess.run([ROOT / "tools/python-env", DEV_HOME / name, requirements], check=True)
    return DEV_HOME / name / "bin/python"


def locked_python(requirements):
    """The Python of an environment with just what the file lists. Nothing is compiled ahead, as little is imported."""
    folder = DEV_HOME / _name_for("locked", requirements.read_text())
    python, uv = folder / "bin/python", DEV_HOME / "tools/bin/uv"
    with exclusive(folder.name):
        if not (folder / "installed").exists():
            subprocess.run(
                [uv, "venv", "--quiet", "--clear", "--python", "/usr/bin/python3", folder], check=True
            )
            sync = [uv, "pip", "sync", "--quiet", "--system-certs", "--python", python, requirements]
            subprocess.run(sync, check=True)
            (folder / "installed").touch()
    return python


def kernel_python(*packages):
    """The Python that `up` builds when `packages` are added to python.packages. Building one takes a minute."""
    folder = DEV_HOME / _name_for("kernel", sorted(packages))
    subprocess.run([ROOT / "tools/kernel-env", BINARY, folder, *packages], check=True)
    return folder / "python/bin/python"


def _pins_without(pins):
    replaced = {pin.partition("==")[0] for pin in pins}
    return [line for line in CONSTRAINTS.read_text().splitlines() if line.partition("==")[0] not in replaced]


def download_packages(*packages, only_wheels=True):
    """A folder with `packages` and what they need, at the pinned versions unless `packages` give others."""
    folder = DEV_HOME / _name_for(
        "wheels", sorted(packages), CONSTRAINTS.read_text(), KERNEL_PYTHON.resolve()
    )
    with exclusive(folder.name):
        if not (folder / "downloaded").exists():
            download = [
                KERNEL_PYTHON,
                "-m",
                "pip",
                "download",
                "--quiet",
                *["--only-binary=:all:"] * only_wheels,
            ]
            with tempfile.NamedTemporaryFile("w") as pins:
                print(*_pins_without(pin for pin in packages if "==" in pin), sep="\n", file=pins, flush=True)
                subprocess.run([*download, "-c", pins.name, "-d", folder, *packages], check=True, umask=0o022)
            (folder / "downloaded").touch()
    return folder


def offer_packages(*packages):
    """Settings under which sessions can install `packages`, at the pinned versions and with no network."""
    return {"packages.find_links": [str(download_packages(*packages))], "packages.offline": True}


def users_python(version, packages, pins):
    """An environment of a user's own, on conda-forge's Python. `pins` replace the usual versions. For `full` tests."""
    usual = _pins_without(pins)
    folder = DEV_HOME / _name_for(f"python{version}", packages, pins, usual)
    python, uv = folder / "bin/python", DEV_HOME / "tools/bin/uv"
    with exclusive(folder.name):
        if not (folder / "installed").exists():
            base = conda_program(f"python={version}", "python")
            subprocess.run(
                [uv, "venv", "--quiet", "--clear", "--python", base, folder], check=True, umask=0o022
            )
            (folder / "constraints.txt").write_text("\n".join([*usual, *pins]))
            install = [
                uv,
                "pip",
                "install",
                "--quiet",
                "--system-certs",
                "--link-mode",
                "copy",
                "--python",
                python,
            ]
            subprocess.run([*install, "-c", folder / "constraints.txt", *packages], check=True, umask=0o022)
            (folder / "installed").touch()
    return python


def python_of(version):
    pins = [f"ipython=={IPYTHON_FOR[version]}", *(LAST_FOR_3_10 if version == "3.10" else [])]
    return users_python(version, PACKAGES, pins)
