"""Fills a new environment on the host, and is run by that environment's Python. See cli/host/python.c."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from .pip_settings import adopt_pip_settings

_PIP = [sys.executable, "-I", "-m", "pip", "--disable-pip-version-check"]
_SECTIONS = ["global", "install", ":env:"]  # The weakest first.


def main(requirements: str, scratch: str) -> int:
    uv = Path(sysconfig.get_path("scripts"), "uv")
    try:
        if not uv.exists():
            subprocess.run([*_PIP, "install", "--quiet", "--no-cache-dir", "uv"], check=True)
        install = [str(uv), "pip", "install", "--python", sys.executable, "--cache-dir", f"{scratch}/cache"]
        # The pip that comes with Python is often years old.
        install += [*adopt_pip(), "--upgrade-package", "pip", "--requirements", requirements]
        subprocess.run(install, check=True, cwd=scratch)
    except subprocess.CalledProcessError:
        return 1
    finally:
        shutil.rmtree(scratch)
    # Sessions cannot write here, so each would compile what it imports again. The libraries' own tests are half of
    # the source, and nobody imports them. A file that does not compile is no reason to fail.
    compile_all = ["-m", "compileall", "-qq", "-j0", "-x", r"site-packages/.*/tests/"]
    subprocess.run([sys.executable, "-I", "-W", "ignore", *compile_all, sysconfig.get_path("purelib")])
    return 0


def adopt_pip() -> list[str]:
    """Has uv look where pip would on this host. Returns the options that no variable gives."""
    listing = subprocess.run([*_PIP, "config", "list"], check=True, stdout=subprocess.PIPE, text=True).stdout
    entries = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    values = {
        key.removeprefix(f"{section}."): str(ast.literal_eval(value))
        for section in _SECTIONS
        for key, value in entries.items()
        if key.startswith(f"{section}.")
    }
    os.environ.update({"PIP_" + key.upper().replace("-", "_"): value for key, value in values.items()})
    adopt_pip_settings([], with_indexes=True)
    places = [
        place for place in values.get("find-links", "").split() if "://" in place or os.path.exists(place)
    ]
    options = [f"--find-links={_absolute(place)}" for place in places]
    options += [f"--constraints={_absolute(path)}" for path in values.get("constraint", "").split()]
    for flag in ("no-index", "quiet"):
        if values.get(flag, "").lower() in ("1", "true", "yes", "on"):
            options.append(f"--{flag}")
    return options


def _absolute(place: str) -> str:
    return place if "://" in place else os.path.abspath(place)
