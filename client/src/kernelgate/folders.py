"""Copying whole folders: choosing what goes, and moving several files at a time."""

from __future__ import annotations

import os
import stat
import warnings
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from .tasks import run_together

FILES_AT_ONCE = 8
NAMES_IN_WARNING = 10


@dataclass
class Contents:
    """Paths within one folder, with forward slashes."""

    exclude: Sequence[str]
    folders: list[str] = field(default_factory=lambda: [""])
    files: list[str] = field(default_factory=list)
    executables: set[str] = field(default_factory=set)
    others: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if isinstance(self.exclude, str):
            self.exclude = [self.exclude]

    def add(self, folder: str, name: str, kind: str, mode: int) -> None:
        """A folder goes to the end of `folders`, so a loop over that list reaches every one."""
        path = join(folder, name)
        if any(fnmatchcase(text, pattern) for text in (name, path) for pattern in self.exclude):
            return
        {"folder": self.folders, "file": self.files}.get(kind, self.others).append(path)
        if kind == "file" and mode & stat.S_IXUSR:
            self.executables.add(path)

    @property
    def empty_folders(self) -> list[str]:
        parents = {path.rpartition("/")[0] for path in (*self.folders, *self.files) if path}
        return [folder for folder in self.folders if folder not in parents]

    def warn_of_others(self) -> None:
        # Following a link could copy anything at all, such as a key from outside the folder.
        warn("Links and special files were not copied", self.others)


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def warn(what: str, paths: list[str]) -> None:
    if paths:
        more = f" and {len(paths) - NAMES_IN_WARNING} more" if len(paths) > NAMES_IN_WARNING else ""
        warnings.warn(f"{what}: {', '.join(sorted(paths)[:NAMES_IN_WARNING])}{more}", stacklevel=2)


def scan(root: Path, exclude: Sequence[str]) -> Contents:
    contents = Contents(exclude)
    for folder in contents.folders:
        with os.scandir(root / folder) as entries:
            for entry in entries:
                mode = entry.stat(follow_symlinks=False).st_mode
                kind = "folder" if stat.S_ISDIR(mode) else "file" if stat.S_ISREG(mode) else "other"
                contents.add(folder, entry.name, kind, mode)
    return contents


async def for_each(paths: Iterable[str], work: Callable[[str], Awaitable[object]]) -> None:
    """The first failure stops the rest, and is raised."""
    waiting = iter(paths)

    async def take_turns() -> None:
        for path in waiting:
            await work(path)

    await run_together(take_turns() for _ in range(FILES_AT_ONCE))
