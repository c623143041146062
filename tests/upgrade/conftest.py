"""Each released commit, built from git."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import ROOT
from harness.process import DEV_HOME
from harness.programs import exclusive

RELEASES = ["a8b61c2"]


@dataclass
class Release:
    binary: Path
    client: Path


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    folder = DEV_HOME / f"release-{request.param}"
    binary = folder / "build/kernelgate"
    with exclusive(folder.name):
        if not binary.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            tree = subprocess.run(
                ["git", "archive", request.param], cwd=ROOT, check=True, stdout=subprocess.PIPE
            )
            subprocess.run(["tar", "-x"], cwd=folder, input=tree.stdout, check=True)
            # Without MAKEFLAGS, which would pass on this build's own options. Newer compilers may warn of more.
            subprocess.run(
                ["env", "-u", "MAKEFLAGS", "make", "-s", "OPTIMIZE=-O0", "WARNINGS=-w"],
                cwd=folder,
                check=True,
            )
    return Release(binary, folder / "client/src")
