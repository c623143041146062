"""SQLite refuses to write to a file whose inode is not the one that it opened, as a live copy's is not."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator
from typing import Any

from .. import sqlite_files
from ..registry import Json
from .descriptors import Identity

_FILE_POINTER = 7  # SQLITE_FCNTL_FILE_POINTER
_MAGIC = b"SQLite format 3\0"
_READ_ONLY = "Its open SQLite connection may only be able to read. Connect again."


class _UnixFile(ctypes.Structure):
    """How os_unix.c's `unixFile` has begun since 2010. Nothing is written unless the values prove that."""

    _fields_ = (
        ("methods", ctypes.c_void_p),
        ("system", ctypes.c_void_p),
        ("identity", ctypes.POINTER(ctypes.c_uint64 * 2)),
        ("fd", ctypes.c_int),
    )


def _is_database(fd: int) -> bool:
    with contextlib.suppress(OSError):
        return os.pread(fd, len(_MAGIC), 0) == _MAGIC
    return False


def _open_files(module: Any) -> Iterator[_UnixFile]:
    library = ctypes.PyDLL(getattr(module, "__file__", None))
    for connection, paths in sqlite_files.connections():
        handle = ctypes.c_void_p.from_address(id(connection) + object.__basicsize__)
        for name in paths:
            file = ctypes.POINTER(_UnixFile)()
            library.sqlite3_file_control(handle, name, _FILE_POINTER, ctypes.byref(file))
            if file and file.contents.methods:
                yield file.contents


def follow_files(former: dict[int, Identity]) -> list[Json]:
    """Gives the databases for which that failed."""
    module = sys.modules.get("_sqlite3")
    moved = {}
    for fd, identity in former.items() if module else ():
        status = os.fstat(fd)
        may_be_one = status.st_size == 0 or _is_database(fd)  # One is empty until its first table.
        if (status.st_dev, status.st_ino) != identity and status.st_nlink > 0 and may_be_one:
            moved[fd] = (status.st_dev, status.st_ino)
    with contextlib.suppress(AttributeError, OSError):  # This Python does not export SQLite's functions.
        for file in _open_files(module) if moved else ():
            if file.fd in moved and tuple(file.identity.contents) in (former[file.fd], moved[file.fd]):
                file.identity.contents[:] = moved.pop(file.fd)
    return [
        {"name": os.readlink(f"/proc/self/fd/{fd}"), "reason": _READ_ONLY} for fd in moved if _is_database(fd)
    ]
