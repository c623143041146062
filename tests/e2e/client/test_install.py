"""The client installs as people install it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT

UV = Path(sys.executable).with_name("uv")
PROGRAM = """
import importlib.resources, sys
import kernelgate, kernelgate.rllm
assert kernelgate.__file__.startswith(sys.prefix) and (importlib.resources.files(kernelgate) / "py.typed").is_file()
with kernelgate.Client(*sys.argv[1:]) as client, client.session() as session:
    print(session.run("6 * 7").text)
"""


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def as_wheel(checkout):
    run(
        UV,
        "build",
        "-q",
        "--system-certs",
        "--python",
        sys.executable,
        "-o",
        checkout / "dist",
        checkout / "client",
    )
    return next(checkout.glob("dist/*.whl"))


def as_git_url(checkout):
    run("git", "init", "-q", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "commit",
        "-qm",
        "Client",
        cwd=checkout,
    )
    return f"git+{checkout.as_uri()}#subdirectory=client"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_it_installs_with_all_that_it_needs(stack, tmp_path, package):
    shutil.copytree(
        ROOT / "client", tmp_path / "checkout/client", ignore=shutil.ignore_patterns("build", "*.egg-info")
    )
    python = tmp_path / "environment/bin/python"
    run(UV, "venv", "-q", "--python", sys.executable, tmp_path / "environment")
    run(UV, "pip", "install", "-q", "--system-certs", "--python", python, package(tmp_path / "checkout"))
    assert run(python, "-I", "-c", PROGRAM, stack.url, stack.token) == "42\n"
