"""What the kernel has open as a point is forked. By the time that wakes, the files may have moved or gone."""

import contextlib
import fcntl
import os
from typing import NamedTuple


class FileLock(NamedTuple):
    fd: int
    whole_file: bool  # flock, as HDF5 uses; otherwise a range, as SQLite uses.
    mode: int
    start: int
    length: int


class OpenFile(NamedTuple):
    name: str
    inode: int
    version: tuple[int, int]  # Its size and time of change.


class OpenFiles(NamedTuple):
    files: dict[int, OpenFile]  # By descriptor.
    locks: list[FileLock]  # A point must hold none while it sleeps, and all of them once it is the kernel.
    folder: str  # The current one.

    def former_names(self) -> dict[int, str]:
        """By descriptor, of those that are still open."""
        found = {}
        for fd, file in self.files.items():
            with contextlib.suppress(OSError):
                if os.fstat(fd).st_ino == file.inode:
                    found[fd] = file.name
        return found

    def lock_again(self) -> None:
        for lock in self.locks:
            with contextlib.suppress(OSError):  # Another process took it meanwhile.
                if lock.whole_file:
                    fcntl.flock(lock.fd, lock.mode | fcntl.LOCK_NB)
                else:
                    fcntl.lockf(lock.fd, lock.mode | fcntl.LOCK_NB, lock.length, lock.start)


def replace(fd: int, fresh: int) -> None:
    os.dup2(fresh, fd, os.get_inheritable(fd))
    os.close(fresh)


def _locks_of(fd: int) -> list[FileLock]:
    locks = []
    with open(f"/proc/self/fdinfo/{fd}", "rb", 0) as file:
        for line in file.read().split(b"\nlock:")[1:]:
            _, kind, _, access, _, _, start, end = line.split()[:8]
            mode = fcntl.LOCK_EX if access == b"WRITE" else fcntl.LOCK_SH
            length = 0 if end == b"EOF" else int(end) - int(start) + 1
            locks.append(FileLock(fd, kind == b"FLOCK", mode, int(start), length))
    return locks


def look() -> OpenFiles:
    files, locks, folder = {}, [], ""
    with contextlib.suppress(OSError):  # Out of descriptors; then the fork fails too.
        for fd in map(int, os.listdir("/proc/self/fd")):
            try:
                name = os.readlink(f"/proc/self/fd/{fd}")
                if name.startswith("/"):
                    status = os.fstat(fd)
                    files[fd] = OpenFile(name, status.st_ino, (status.st_size, status.st_mtime_ns))
                    locks += _locks_of(fd)
            except OSError:  # The listing's own, or one that a thread has closed.
                continue
        folder = os.getcwd()
    return OpenFiles(files, locks, folder)
