"""SQLite refuses to write to a file whose inode is not the one that it opened, as a live copy's is not."""

import contextlib
import ctypes
import gc
import os
import sys
from collections.abc import Iterator
from typing import Any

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


def _connections(base: type) -> Iterator[Any]:
    classes = [base]
    for known in classes:
        classes.extend(known.__subclasses__())
    return (found for found in gc.get_referrers(*classes) if isinstance(found, base))


def _open_files(module: Any) -> Iterator[_UnixFile]:
    library = ctypes.PyDLL(getattr(module, "__file__", None))
    for connection in _connections(module.Connection):
        handle = ctypes.c_void_p.from_address(id(connection) + object.__basicsize__)
        with contextlib.suppress(module.Error):  # It is closed, or its thread is gone.
            names = [row[1] for row in module.Cursor(connection).execute("PRAGMA database_list") if row[2]]
            for name in names:
                file = ctypes.POINTER(_UnixFile)()
                encoded = name.encode() if isinstance(name, str) else name
                library.sqlite3_file_control(handle, encoded, _FILE_POINTER, ctypes.byref(file))
                if file and file.contents.methods:
                    yield file.contents


def follow_files(former: dict[int, Identity]) -> list[Json]:
    """Gives the databases for which that failed."""
    module = sys.modules.get("_sqlite3")
    moved = {}
    for fd, identity in former.items() if module else ():
        status = os.fstat(fd)
        if (status.st_dev, status.st_ino) != identity and status.st_nlink > 0 and _is_database(fd):
            moved[fd] = (status.st_dev, status.st_ino)
    with contextlib.suppress(AttributeError, OSError):  # This Python does not export SQLite's functions.
        for file in _open_files(module) if moved else ():
            if file.fd in moved and tuple(file.identity.contents) in (former[file.fd], moved[file.fd]):
                file.identity.contents[:] = moved.pop(file.fd)
    return [{"name": os.readlink(f"/proc/self/fd/{fd}"), "reason": _READ_ONLY} for fd in moved]
