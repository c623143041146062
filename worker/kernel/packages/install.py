"""Installs packages for one session, in a sandbox of its own; see worker/packages/install.c.

Progress goes to standard error. If the install fails, standard output gets the reason.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .names import normalize, refusal_of
from .pip_settings import adopt_pip_settings
from .uv_command import find_uv, index_address, take_problems

# Exit statuses, as worker/packages/install.c reads them.
_FAILED, _FORBIDDEN = 1, 3
_CHOSEN = re.compile(r"^ \+ (\S+.*)$", re.MULTILINE)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")
# uv's advice names flags, which a session cannot give.
_ADVICE = {
    "i.e., with `--no-build`": "the operator's packages.source_builds",
    "use `--index-strategy unsafe-best-match`": "the operator can set UV_INDEX_STRATEGY=unsafe-best-match",
}


class _Stop(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def run(task: dict[str, Any]) -> int:
    try:
        _install(task)
    except _Stop as stop:
        os.write(1, str(stop).encode(errors="replace"))
        return stop.status
    return 0


def _install(task: dict[str, Any]) -> None:
    if not task["requirements"]:
        return
    target, sources = Path(task["target"]), task.get("sources")
    options = [] if task["source_builds"] else ["--only-binary", ":all:"]
    options += _use_host(sources, target) if sources else _use_index()
    # With --target, uv would not know what the shared environment has, and would install numpy again for scipy.
    view = _describe_installed([target, *map(Path, sys.path)])
    upgrades = [f"--upgrade-package={normalize(text)}" for text in task["requirements"] if task["upgrade"]]
    _say(f"Resolving {', '.join(task['requirements'])}\n")
    plan = _run_uv(
        ["--dry-run", "--target", str(view), *options, *upgrades], task["requirements"], quiet=True
    )
    chosen = _CHOSEN.findall(plan)
    if not chosen:
        _say("Already installed\n")
        return
    for name in map(normalize, chosen):
        if sources and (reason := refusal_of(name, sources["allow"], sources["deny"])):
            raise _Stop(_FORBIDDEN, f"this needs the package {name}, which {reason}")
    options += ["--no-deps", "--target", str(target), "--link-mode", "copy"]
    try:  # The versions are settled, so if the cache has them the index need not be asked again.
        _say(_run_uv([*options, "--offline"], chosen, quiet=True))
    except _Stop:
        _run_uv(options, chosen)
    for name in map(normalize, chosen):
        if name.replace("-", "_") in sys.modules:
            _say(
                f"Note: a running kernel has already loaded {name}; restart the session to use this version.\n"
            )


def _use_index() -> list[str]:
    """The worker begins to listen at about the time that this process starts. packages.timeout_s bounds the wait."""
    os.environ.update(
        UV_NO_CONFIG="1", UV_PYTHON_DOWNLOADS="never", UV_NO_PROGRESS="1", UV_HTTP_TIMEOUT="200"
    )
    host, _, port = index_address().removeprefix("http://").partition(":")
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((host, int(port))) == 0:
                return [f"--default-index={index_address()}/simple"]
        time.sleep(0.01)


def _use_host(sources: dict[str, Any], target: Path) -> list[str]:
    try:
        adopt_pip_settings(sources["pip_files"], with_indexes=not sources["own_index"])
    except ValueError as error:
        raise _Stop(_FAILED, str(error)) from None
    # A session that has moved here could write this folder, and uv would follow its links into the shared cache.
    for path in target.rglob("*"):
        if path.is_symlink():
            raise _Stop(
                _FAILED,
                f"the session's packages hold a link ({path.name}), so this worker cannot add to them",
            )
    return [f"--find-links={place}" for place in sources["find_links"]] + ["--no-index"] * sources["offline"]


def _describe_installed(folders: Iterable[Path]) -> Path:
    """A folder with just the metadata of what the session can import; the first of each name counts."""
    view = Path("installed").absolute()
    view.mkdir()
    seen = set()
    for folder in folders:
        for metadata in folder.glob("*.dist-info/METADATA"):
            name = normalize(metadata.parent.name.partition("-")[0])
            if name not in seen and not metadata.is_symlink() and not metadata.parent.is_symlink():
                seen.add(name)
                (view / metadata.parent.name).mkdir()
                shutil.copyfile(metadata, view / metadata.parent.name / metadata.name)
    return view


def _run_uv(options: Sequence[str], requirements: Sequence[str], *, quiet: bool = False) -> str:
    if (uv := find_uv()) is None:
        raise _Stop(
            _FAILED, f"the worker's Python has no uv; the operator can run {sys.executable} -m pip install uv"
        )
    command = [
        uv,
        "pip",
        "install",
        "--python",
        sys.executable,
        "--color=never",
        *options,
        "--",
        *requirements,
    ]
    lines = []
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
    ) as process:
        for line in process.stdout or ():
            if not line.startswith("Using "):
                lines.append(_CREDENTIALS.sub("", line))
                if not quiet:
                    _say(lines[-1])
    if process.returncode != 0:
        reason = " ".join(re.sub("[×╰├│─▶]|^error:", "", "".join(lines)).split())
        for flag, setting in _ADVICE.items():
            reason = reason.replace(flag, setting)
        if any(option.startswith("--default-index") for option in options) and "--offline" not in options:
            _stop_for_problems(reason)
        raise _Stop(_FAILED, reason)
    return "".join(lines)


def _stop_for_problems(reason: str) -> None:
    """If the index held back a project that uv names in `reason`, its own reason says more."""
    words = set(re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", reason))
    problems = [problem for project, problem in take_problems().items() if project in words]
    for problem in problems:
        if problem["forbidden"]:
            raise _Stop(_FORBIDDEN, problem["reason"])
    if problems:
        raise _Stop(_FAILED, f"{problems[0]['reason']}. {reason}")


def _say(text: str) -> None:
    os.write(2, text.encode(errors="replace"))
