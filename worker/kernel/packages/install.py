"""Installs packages for one session. It runs in a sandbox of its own, which has the network and uv's cache.

Progress goes to standard error. If the install fails, standard output gets the reason.
"""

import fnmatch
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from .pip_settings import adopt_pip_settings

# Exit statuses, as worker/packages/install.c reads them.
_FAILED, _FORBIDDEN = 1, 3
_CHOSEN = re.compile(r"^ \+ (\S+.*)$", re.MULTILINE)
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")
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
    try:
        adopt_pip_settings(task["pip_files"], with_indexes=not task["own_index"])
    except ValueError as error:
        raise _Stop(_FAILED, str(error)) from None
    target = Path(task["target"])
    # With --target, uv would not know what the shared environment has, and would install numpy again for scipy.
    view = _describe_installed([target, *map(Path, sys.path)])
    options = [] if task["source_builds"] else ["--only-binary", ":all:"]
    options += [f"--find-links={place}" for place in task["find_links"]] + ["--no-index"] * task["offline"]
    upgrades = [f"--upgrade-package={_name_of(text)}" for text in task["requirements"] if task["upgrade"]]
    _say(f"Resolving {', '.join(task['requirements'])}\n")
    plan = _run_uv(
        ["--dry-run", "--target", str(view), *options, *upgrades], task["requirements"], quiet=True
    )
    chosen = _CHOSEN.findall(plan)
    if not chosen:
        _say("Already installed\n")
        return
    for requirement in chosen:
        _check_lists(_name_of(requirement), task["allow"], task["deny"])
    options += ["--no-deps", "--target", str(target), "--link-mode", task["link_mode"]]
    try:  # The versions are settled, so if the cache has them the index need not be asked again.
        _say(_run_uv([*options, "--offline"], chosen, quiet=True))
    except _Stop:
        _run_uv(options, chosen)
    for name in map(_name_of, chosen):
        if name.replace("-", "_") in sys.modules:
            _say(
                f"Note: a running kernel has already loaded {name}; restart the session to use this version.\n"
            )


def _describe_installed(folders: Iterable[Path]) -> Path:
    """A folder with just the metadata of what the session can import; the first of each name counts."""
    view = Path("installed").absolute()
    view.mkdir()
    seen = set()
    for folder in folders:
        for metadata in folder.glob("*.dist-info/METADATA"):
            name = _name_of(metadata.parent.name.partition("-")[0])
            if name not in seen and not metadata.is_symlink() and not metadata.parent.is_symlink():
                seen.add(name)
                (view / metadata.parent.name).mkdir()
                shutil.copyfile(metadata, view / metadata.parent.name / metadata.name)
    return view


def _name_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.*-]", requirement.strip())[0]).lower()


def _check_lists(name: str, allow: Sequence[str], deny: Sequence[str]) -> None:
    def listed(patterns: Sequence[str]) -> bool:
        return any(fnmatch.fnmatchcase(name, _name_of(pattern)) for pattern in patterns)

    if listed(deny):
        raise _Stop(_FORBIDDEN, f"this needs the package {name}, which packages.deny forbids")
    if allow and not listed(allow):
        raise _Stop(_FORBIDDEN, f"this needs the package {name}, which is not in packages.allow")


def _run_uv(options: Sequence[str], requirements: Sequence[str], *, quiet: bool = False) -> str:
    uv = shutil.which(
        "uv", path=os.pathsep.join([sysconfig.get_path("scripts"), "/usr/local/bin", "/usr/bin"])
    )
    if uv is None:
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
        raise _Stop(_FAILED, reason)
    return "".join(lines)


def _say(text: str) -> None:
    os.write(2, text.encode(errors="replace"))
