"""Finds the session's open SQLite connections."""

import gc
import os
import sys
from collections.abc import Iterator
from typing import Any


def connections() -> Iterator[tuple[Any, dict[bytes, str]]]:
    """Each with the paths of its databases that are files, by their names."""
    module = sys.modules.get("_sqlite3")
    if module is None:
        return
    classes = [module.Connection]
    for known in classes:
        classes.extend(known.__subclasses__())
    for found in gc.get_referrers(*classes):
        if not isinstance(found, module.Connection):
            continue
        try:
            rows = module.Cursor(found).execute("PRAGMA database_list").fetchall()
        except module.Error:  # It is closed, or its thread is gone.
            continue
        yield found, {os.fsencode(name): os.fsdecode(path) for _, name, path in rows if path}
