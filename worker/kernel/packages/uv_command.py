"""What `uv` on a session's PATH runs: the real one, with `uv pip` aimed at the session's own packages.

It is run by path, and imports nothing of the kernel's.
"""

import contextlib
import fcntl
import http.client
import json
import os
import re
import shutil
import signal
import site
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_STAND_IN = "kernelgate-shared"
_SEE_THE_SHARED = ("install", "list", "freeze", "show", "tree", "check")
_OWN_PLACE = ("--target", "-t", "--prefix")


def find_uv() -> str | None:
    return shutil.which("uv", path=f"{os.path.dirname(sys.executable)}:/usr/local/bin:/usr/bin")


def index_address() -> str:
    """The worker writes it where pip reads it."""
    settings = Path(os.environ["SANDBOX_PIP"], "pip/pip.conf").read_text()
    return str(re.findall(r"(http://[^/]+)", settings)[0])


def take_problems() -> dict[str, dict[str, Any]]:
    """Why the index has lately held projects back, by their names."""
    connection = http.client.HTTPConnection(index_address().removeprefix("http://"))
    try:
        connection.request("GET", "/problems")
        return dict(json.load(connection.getresponse()))
    except (OSError, ValueError, http.client.HTTPException):
        return {}
    finally:
        connection.close()


def _project_of(folder: Path) -> str:
    return re.sub(r"[_.]+", "_", folder.name.partition("-")[0]).lower()


def _remove_stand_ins(own: Path) -> None:
    for mark in own.glob(f"*.dist-info/{_STAND_IN}"):
        shutil.rmtree(mark.parent)


@contextlib.contextmanager
def _shared_packages_shown(own: Path) -> Iterator[None]:
    """uv looks in one folder only, and would install numpy again for scipy. So that folder gets the shared packages'
    metadata for a while, with records that list no other file."""
    lock = os.open(own, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        _remove_stand_ins(own)
        present = set(map(_project_of, own.glob("*.dist-info")))
        for folder in site.getsitepackages():
            for metadata in Path(folder).glob("*.dist-info/METADATA"):
                if _project_of(metadata.parent) not in present:
                    stand_in = own / metadata.parent.name
                    stand_in.mkdir(exist_ok=True)
                    (stand_in / _STAND_IN).touch()
                    shutil.copyfile(metadata, stand_in / "METADATA")
                    (stand_in / "WHEEL").write_text("Wheel-Version: 1.0\nTag: py3-none-any\n")
                    names = (_STAND_IN, "METADATA", "WHEEL", "RECORD")
                    (stand_in / "RECORD").write_text("".join(f"{stand_in.name}/{name},,\n" for name in names))
        yield
    finally:
        _remove_stand_ins(own)
        os.close(lock)


def _means_the_session(arguments: list[str]) -> bool:
    """Whether uv has been pointed at no other environment, by a flag, a variable or a .venv."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    if any(word in _OWN_PLACE for word in words):
        return False
    named = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("--python", "-p")]
    if named := named or os.environ.get("UV_PYTHON", "").split():
        return os.path.dirname(shutil.which(named[-1]) or "") == os.path.dirname(sys.executable)
    has_venv = any((folder / ".venv").is_dir() for folder in [Path.cwd(), *Path.cwd().parents])
    return "--system" in words or not (has_venv or "VIRTUAL_ENV" in os.environ)


def _run(command: list[str]) -> int:
    """uv gets the signals that we do, and has to end before we can tidy up."""
    with subprocess.Popen(command) as child:
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        signal.signal(signal.SIGHUP, lambda *_: child.terminate())
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def main(arguments: list[str]) -> int:
    if (uv := find_uv()) is None:
        sys.exit(f"uv: {sys.executable} has no uv; use pip, or run `pip install uv`")
    words = [word for word in arguments if not word.startswith("-")]
    if not {"pip", "add", "sync", "lock"} & set(words[:2]):
        os.execv(uv, [uv, *arguments])
    with contextlib.ExitStack() as stack:
        if words[0] == "pip" and words[1:2] != ["compile"] and words[1:] and _means_the_session(arguments):
            own = Path(os.environ["SANDBOX_PACKAGES"])
            os.environ.update(UV_PYTHON=sys.executable)
            arguments = [word for word in arguments if word not in ("--system", "--user")]
            if words[1] not in ("tree", "check"):
                arguments.insert(arguments.index(words[1], arguments.index("pip") + 1) + 1, f"--target={own}")
            if words[1] in _SEE_THE_SHARED:
                stack.enter_context(_shared_packages_shown(own))
        status = _run([uv, *arguments])
    if status in (1, 2):
        for problem in take_problems().values():
            print(f"note: {problem['reason']}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
