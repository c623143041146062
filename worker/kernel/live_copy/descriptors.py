"""Gives a live copy descriptors of its own, under the numbers that its objects know."""

import contextlib
import fcntl
import os
import select
import socket
import stat

from ..open_files import replace

_DELETED = " (deleted)"
_NOT_FOR_REOPENING = os.O_NOFOLLOW | os.O_TMPFILE & ~os.O_DIRECTORY

Identity = tuple[int, int]  # A file's device and inode.


class OwnFiles:
    """Finds the copy's counterpart of each file of its original's."""

    def __init__(self, folders: list[str], trusts_names: bool, former_names: dict[int, str]) -> None:
        """`trusts_names`: the point is older than the present, so a deleted file may have had its name then.

        `former_names`: what descriptors' files were called then.
        """
        self.former_names = {os.readlink(f"/proc/self/fd/{fd}"): name for fd, name in former_names.items()}
        self._folders = tuple(f"{folder}/" for folder in folders)
        self._trusts_names = trusts_names
        self.nameless: dict[int, int] = {}  # Descriptors of private copies, by their originals' inodes.
        self.former_identities: dict[int, Identity] = {}  # By descriptor, of those that were replaced.

    def is_own(self, name: str) -> bool:
        """Otherwise it is a file that the two go on sharing, as in a workspace or a mount."""
        return f"{name}/".startswith(self._folders) or name.endswith(_DELETED)

    def find(self, name: str) -> str | None:
        if name in self.former_names:
            former = self.former_names[name]
            name = former if os.path.exists(former) else name
        elif name.endswith(_DELETED) and self._trusts_names:
            name = name.removesuffix(_DELETED)
        return name if os.path.exists(name) else None

    def copy_nameless(self, fd: int, inode: int) -> str:
        if inode not in self.nameless:
            copy = self.nameless[inode] = open_nameless(os.readlink(f"/proc/self/fd/{fd}"))
            with open(f"/proc/self/fd/{fd}", "rb", 0) as source:
                while os.sendfile(copy, source.fileno(), None, 1 << 30):
                    pass
        return f"/proc/self/fd/{self.nameless[inode]}"

    def close(self) -> None:
        for fd in self.nameless.values():
            os.close(fd)


def open_nameless(like: str) -> int:
    """A new file that counts towards the same limit as the one that was called `like`."""
    if like.startswith(("/memfd:", "/dev/")):
        return os.open("/dev/shm", os.O_RDWR | os.O_TMPFILE, 0o600)
    with contextlib.suppress(OSError):
        return os.open(os.path.dirname(like), os.O_RDWR | os.O_TMPFILE, 0o600)
    return os.open("/tmp", os.O_RDWR | os.O_TMPFILE, 0o600)


def _reopen_file(fd: int, files: OwnFiles) -> int:
    name, status = os.readlink(f"/proc/self/fd/{fd}"), os.fstat(fd)
    flags = fcntl.fcntl(fd, fcntl.F_GETFL)
    if flags & os.O_TMPFILE == os.O_TMPFILE:
        flags &= ~os.O_TMPFILE
    path = files.find(name) if files.is_own(name) else f"/proc/self/fd/{fd}"
    if path is None and stat.S_ISDIR(status.st_mode):
        return _dead_end()
    path = path or files.copy_nameless(fd, status.st_ino)
    try:
        fresh = os.open(path, flags & ~_NOT_FOR_REOPENING)
    except PermissionError:  # Its mode was changed after it was opened.
        if not files.is_own(name):
            raise
        os.chmod(path, 0o600)
        fresh = os.open(path, flags & ~_NOT_FOR_REOPENING)
        os.chmod(path, stat.S_IMODE(status.st_mode))
    if not flags & os.O_PATH and stat.S_ISREG(status.st_mode):
        os.lseek(fresh, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
    files.former_identities[fd] = (status.st_dev, status.st_ino)
    return fresh


def reopen(fd: int, files: OwnFiles) -> None:
    replace(fd, _reopen_file(fd, files))


def _dead_end() -> int:
    """As a point has in place of each pipe and socket."""
    ours, theirs = socket.socketpair()
    theirs.close()
    return ours.detach()


def _make_again(fd: int, name: str) -> int:
    """For what has no file behind it. Two sessions that shared one would take each other's events."""
    if name == "anon_inode:[eventpoll]":
        with select.epoll() as fresh:
            return os.dup(fresh.fileno())
    if name == "anon_inode:[eventfd]":
        return os.eventfd(0, 0 if os.get_blocking(fd) else os.EFD_NONBLOCK)
    return _dead_end()


def reopen_all(files: OwnFiles) -> None:
    found = []
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # The listing's own.
            found.append((fd, os.readlink(f"/proc/self/fd/{fd}"), os.fstat(fd)))
    for fd, name, status in found:
        if name.startswith("anon_inode:"):
            replace(fd, _make_again(fd, name))
        elif not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)) or name.startswith("/proc/"):
            continue
        elif files.is_own(name):
            reopen(fd, files)
        else:
            with contextlib.suppress(OSError):  # Then the two share its position as well.
                reopen(fd, files)
