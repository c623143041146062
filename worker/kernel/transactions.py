"""A point's open SQLite transaction holds pages of the file as it was. Written over a newer one, they corrupt it."""

import contextlib
import os
import sys
from collections.abc import Iterator

from IPython.core.getipython import get_ipython

from . import sqlite_files
from .open_files import OpenFiles

_CHANGED = "The SQLite database {} has changed since the state that this session went back to, "
_ENDED = _CHANGED + "so the transaction that was open then has been ended. What was committed stays."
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


@contextlib.contextmanager
def _read_only(paths: list[str], opened: OpenFiles) -> Iterator[None]:
    """A rollback would write the old journal's pages too. WAL mode has none, and must keep its lock on the file."""
    with contextlib.ExitStack() as stack:
        names = opened.former_names()
        for fd, name in names.items():
            if name in paths and f"{name}-wal" not in names.values():
                stack.callback(os.close, kept := os.dup(fd))
                stack.callback(os.dup2, kept, fd, False)
                stack.callback(os.close, stand_in := os.open(f"/proc/self/fd/{fd}", os.O_RDONLY))
                os.dup2(stand_in, fd, False)
        yield


def _end_stale(opened: OpenFiles) -> None:
    for connection, paths in sqlite_files.connections():
        changed = [
            path for path in paths.values() if connection.in_transaction and _has_changed(path, opened)
        ]
        if not changed:
            continue
        # A journal that is there now is all that can mend the file, and a rollback would delete it.
        if not any(
            os.path.exists(f"{path}-journal") and os.path.getsize(f"{path}-journal") for path in changed
        ):
            with contextlib.suppress(OSError, connection.Error), _read_only(changed, opened):
                connection.rollback()
            with contextlib.suppress(connection.Error):  # In WAL mode it would go on trusting its cache.
                connection.execute("PRAGMA shrink_memory")
        print((_STILL_OPEN if connection.in_transaction else _ENDED).format(changed[0]), file=sys.stderr)


def check_before_next_cell(opened: OpenFiles) -> None:
    """No sooner, since a rewind may yet put the files back."""
    shell = get_ipython()  # type: ignore[no-untyped-call]
    if shell is None or not opened.locks or "_sqlite3" not in sys.modules:
        return

    def check() -> None:
        shell.events.unregister("pre_execute", check)
        _end_stale(opened)

    shell.events.register("pre_execute", check)
