"""Pythons and images for named environments."""

import os
import subprocess

from .process import DEV_HOME, ROOT, clean_environment, setting_flags
from .programs import CONSTRAINTS, exclusive, offer_packages

SYSTEM_PYTHON = "/usr/bin/python3"
# Debian 13, so another Python and another C library than Debian 12's. `figlet` stands for a system program.
IMAGE_SUITE, IMAGE_PYTHON, IMAGE_GLIBC = "trixie", "3.13", "2.41"
_IMAGE_PACKAGES = "base-files,bash,coreutils,dash,python3,python3-six,libstdc++6,figlet"


def offline_index(*packages):
    """Variables under which a worker builds environments of the system's Python with no network."""
    [folder] = offer_packages("ipython", "cloudpickle", "pip", "uv", *packages)["packages.find_links"]
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": folder}


def pinned_index(folder):
    """Variables under which it takes the tests' versions from the index. `folder` is one that it can read."""
    pins = folder / "constraints.txt"
    pins.write_text(CONSTRAINTS.read_text())
    return {"PIP_CONSTRAINT": str(pins)}


def prepare(stack, state_dir, settings, env=None):
    """Runs `kernelgate prepare`, which on a busy machine takes longer than a worker is given to start."""
    command = [stack.binary, "prepare", "--state-dir", state_dir, *setting_flags(stack.settings | settings)]
    return subprocess.run(command, env=clean_environment(env), capture_output=True, text=True)


def add_prepared_worker(stack, settings, env):
    built = prepare(stack, stack.make_folder(f"worker{len(stack.workers) + 1}"), settings, env)
    assert built.returncode == 0, built.stderr
    return stack.add_worker(settings)


def make_venv(folder):
    """An empty virtual environment of the system's Python. Returns its site-packages."""
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", folder], check=True, umask=0o022)
    [site] = folder.glob("lib/python*/site-packages")
    return site


def debian_image():
    """An OCI layout, built once from Debian's packages. Its root file system is beside it, as `root`."""
    folder = DEV_HOME / f"image-{IMAGE_SUITE}-{_IMAGE_PACKAGES.replace(',', '-')}"
    root, layout = folder / "root", folder / "layout"
    with exclusive(folder.name):
        if not (folder / "built").exists():
            subprocess.run(["rm", "-rf", folder], check=True)
            folder.mkdir()
            mode = "root" if os.geteuid() == 0 else "chrootless"
            image = ["--image", f"{layout}:latest"]
            extract = [f"--mode={mode}", "--variant=extract", f"--include={_IMAGE_PACKAGES}"]
            for command in (
                [ROOT / "tools/bootstrap", IMAGE_SUITE, root, *extract],
                ["umoci", "init", "--layout", layout],
                ["umoci", "new", *image],
                ["umoci", "insert", "--rootless", *image, root, "/"],
                ["umoci", "config", *image, "--config.env", "FROM_IMAGE=yes"],
                ["chmod", "-R", "a+rX", layout],
            ):
                subprocess.run(command, check=True, umask=0o022)
            folder.chmod(0o755)
            (folder / "built").touch()
    return layout
