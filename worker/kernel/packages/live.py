"""Lets a running kernel use what pip has just installed, which a plain Python would see only at its next start."""

import contextlib
import importlib
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

_read: dict[str, int] = {}  # The .pth files that have been read, with when each had last changed.
# What they added to sys.path, such as editable projects, whose modules a checkpoint treats as the user's own.
project_folders: set[str] = set()


def add_folder(folder: str) -> None:
    """Ahead of the shared packages, and behind the standard library and PYTHONPATH, as session_site.py has it."""
    shared = (at for at, path in enumerate(sys.path) if path.endswith(("/site-packages", "/dist-packages")))
    sys.path.insert(next(shared, len(sys.path)), folder)


def read_path_files() -> bool:
    """An editable install is such a file. Returns whether any was new."""
    folder = os.environ.get("SANDBOX_PACKAGES")
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith(".pth")) if folder else []
        changed = {name: os.stat(f"{folder}/{name}").st_mtime_ns for name in names}
    except OSError:
        return False
    new = [name for name in names if _read.get(name) != changed[name]]
    _read.update(changed)
    if new:
        importlib.invalidate_caches()
    for name in new:
        before = set(sys.path)
        site.addpackage(str(folder), name, None)
        project_folders.update(set(sys.path) - before)
    return bool(new)


class _NewInstalls:
    """Asked first, or a project's own folder would pass for a namespace package of its name."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if path is not None or not read_path_files():
            return None
        return next(filter(None, (finder.find_spec(name, None) for finder in list(sys.meta_path))), None)


def install() -> None:
    sys.meta_path.insert(0, _NewInstalls())


def after_command(began_ns: int) -> None:
    """Says so if the command installed another version of a module that the kernel has loaded."""
    folder = os.environ.get("SANDBOX_PACKAGES", "")
    with contextlib.suppress(OSError):
        if os.stat(folder).st_mtime_ns < began_ns:
            return
        importlib.invalidate_caches()
        read_path_files()
        for entry in sorted(os.listdir(folder)):
            name, path = entry.removesuffix(".py"), f"{folder}/{entry}"
            file = path if name != entry else f"{path}/__init__.py"
            if name in sys.modules and os.path.exists(file) and os.stat(file).st_ctime_ns >= began_ns:
                note = f"Note: the kernel has already loaded {name}; restart the session to use this version."
                print(note, file=sys.stderr)
