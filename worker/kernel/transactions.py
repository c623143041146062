"""A point's open SQLite transaction holds pages of the file as it was. Written over a newer one, they corrupt it."""

import contextlib
import os
import sys
from typing import Any

from IPython.core.getipython import get_ipython

from . import sqlite_files
from .open_files import OpenFiles, replace

_CHANGED = "The SQLite database {} has changed since the state that this session went back to, "
_ENDED = _CHANGED + "so the transaction that was open then has been ended. What was committed stays."
_CLOSED = _CHANGED + "so its connection has been closed. What was committed stays: connect again."
_STILL_OPEN = _CHANGED + "and a transaction is still open. Committing it could corrupt the file."


def _has_changed(path: str, opened: OpenFiles) -> bool:
    for file in opened.files.values():
        if file.name not in (path, f"{path}-wal", f"{path}-journal"):
            continue
        try:
            now = os.stat(file.name)
        except OSError:
            return True
        # A journal also grows while its transaction goes on in memory.
        if not file.name.endswith("-journal") and (now.st_size, now.st_mtime_ns) != file.version:
            return True
    return False


def _make_read_only(fd: int) -> None:
    replace(fd, os.open(f"/proc/self/fd/{fd}", os.O_RDONLY))


def _roll_back(connection: Any, paths: list[str], names: dict[int, str]) -> None:
    """In memory only, for the old journal's pages must not be written either. WAL mode writes none."""
    with contextlib.suppress(OSError, connection.Error), contextlib.ExitStack() as stack:
        for fd, name in names.items():
            if name in paths and f"{name}-wal" not in names.values():
                stack.callback(replace, fd, os.dup(fd))
                _make_read_only(fd)
        connection.rollback()
    with contextlib.suppress(connection.Error):  # In WAL mode it would go on trusting its cache.
        connection.execute("PRAGMA shrink_memory")


def _close(connection: Any, paths: list[str], opened: OpenFiles) -> None:
    """Without its last step, which would write the old log's pages to the file."""
    with contextlib.suppress(OSError, connection.Error):
        for fd, name in opened.former_names().items():
            if name in paths:
                _make_read_only(fd)
        connection.close()


def _end_stale(opened: OpenFiles) -> None:
    names = opened.former_names()
    deleted = {name for fd, name in names.items() if os.fstat(fd).st_nlink == 0}
    for connection, paths in list(sqlite_files.connections()):
        if logless := [path for path in paths.values() if f"{path}-wal" in deleted]:
            _close(connection, logless, opened)
            print(_CLOSED.format(logless[0]), file=sys.stderr)
            continue
        changed = [
            path for path in paths.values() if connection.in_transaction and _has_changed(path, opened)
        ]
        if not changed:
            continue
        # A journal that is there now is all that can mend the file, and a rollback would delete it.
        journals = [f"{path}-journal" for path in changed]
        if not any(os.path.exists(journal) and os.path.getsize(journal) for journal in journals):
            _roll_back(connection, changed, names)
        print((_STILL_OPEN if connection.in_transaction else _ENDED).format(changed[0]), file=sys.stderr)


def check_before_next_cell(opened: OpenFiles) -> None:
    """No sooner, since a rewind may yet put the files back."""
    shell = get_ipython()
    if shell is None or not opened.locks or "_sqlite3" not in sys.modules:
        return

    def check() -> None:
        shell.events.unregister("pre_execute", check)
        _end_stale(opened)

    shell.events.register("pre_execute", check)
