"""Finds what a Python on this host needs, without running it.

A project's `.venv` may have been written by a session, so its links and its pyvenv.cfg can point anywhere. Only folders
that hold a Python installation or a virtual environment are shown.
"""

import os
from pathlib import Path

from .system import HOST_ETC, HOST_SYSTEM, Refusal, System

_MAX_LINKS = 40
_MAX_FOLDERS = 8  # CONFINEMENT_MAX_FOREIGN
_MAX_CONFIG_BYTES = 65536


def find_system(python: str) -> System:
    if not os.path.isabs(python):
        raise Refusal(f"`python` must be an absolute path, not {python}")
    if not os.access(python, os.X_OK) or not os.path.isfile(python):
        raise Refusal(f"{python} does not exist, or the user that kernels run as may not run it")
    system = System(python=os.path.normpath(python))
    _follow(system, system.python)
    # One that was made with --copies has no link to the installation that it came from.
    if home := _read_home(Path(system.python).parent.parent / "pyvenv.cfg"):
        _show_prefix_of(system, os.path.join(os.path.normpath(home), "python"))
    if len(system.foreign) > _MAX_FOLDERS:
        raise Refusal(f"{python} leads through more than {_MAX_FOLDERS} installations")
    system.links = {path: target for path, target in system.links.items() if not _is_shown(system, path)}
    return system


def _follow(system: System, path: str) -> None:
    for _ in range(_MAX_LINKS):
        is_shown = _show_prefix_of(system, path)
        if not os.path.islink(path):
            if is_shown:
                return
            break
        target = os.path.join(os.path.realpath(os.path.dirname(path)), os.readlink(path))
        system.links[path] = os.path.normpath(target)
        path = system.links[path]
    raise Refusal(
        f"{path} is in neither a Python installation nor a virtual environment. "
        "Name the interpreter itself, not a script that starts it"
    )


def _is_shown(system: System, path: str) -> bool:
    return any(Path(path).is_relative_to(folder) for folder in (*HOST_SYSTEM, *HOST_ETC, *system.foreign))


def _show_prefix_of(system: System, program: str) -> bool:
    """Returns whether a sandbox can now see `program`."""
    prefix = Path(program).parent.parent
    real = Path(os.path.realpath(prefix))
    is_python = os.path.isfile(real / "pyvenv.cfg") or any(real.glob("lib*/python3.*/os.py"))
    if is_python and prefix.is_absolute() and real != Path("/"):
        for inner in (prefix, real):
            if not _is_shown(system, str(inner)):
                system.foreign[str(inner)] = str(real)
    return _is_shown(system, program)


def _read_home(config: Path) -> str | None:
    if not os.path.isfile(config):
        return None
    with config.open(errors="replace") as file:
        lines = (line.partition("=") for line in file.read(_MAX_CONFIG_BYTES).splitlines())
    return next((value.strip() for key, _, value in lines if key.strip() == "home"), None)
