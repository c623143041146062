"""The image that the Dockerfile's steps make, run as Docker would run it by default."""

import shutil
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from harness.tour import take_tour

from . import dockerfile
from .root import SET_UP_S

pytestmark = pytest.mark.timeout(SET_UP_S)


def dockers_seccomp_profile(folder):
    subprocess.run(["apt-get", "download", "-qq", "golang-github-docker-docker-dev"], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
    return folder / "usr/share/gocode/src/github.com/docker/docker/profiles/seccomp/default.json"


def docker_run(image, *command):
    """With the host's network, so it listens on a free port. As in Docker, the command is process 1."""
    return image.root.command(
        "root",
        *image.environment(KERNELGATE_GATEWAY_LISTEN="127.0.0.1:0"),
        *[
            "unshare",
            "--pid",
            "--fork",
            "--mount-proc",
            "python3",
            "/contain.py",
            "/seccomp.json",
            image.user,
        ],
        *image.entrypoint,
        *(command or image.cmd),
    )


def test_the_image_serves_under_dockers_default_seccomp_profile(new_root, serve, tmp_path):
    image = dockerfile.build(ROOT / "deploy/docker/Dockerfile", ROOT, new_root)
    shutil.copy(Path(__file__).with_name("contain.py"), image.path("/contain.py"))
    shutil.copy(dockers_seccomp_profile(tmp_path), image.path("/seccomp.json"))

    doctor = subprocess.run(docker_run(image, "doctor"), capture_output=True, text=True)
    assert doctor.returncode == 0 and "Sandbox  landlock" in doctor.stdout, doctor.stdout + doctor.stderr

    up = serve(docker_run(image))
    assert "Building the Python environment" not in up.log
    take_tour(up, "landlock")
    assert up.terminate() == 0
