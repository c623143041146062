"""What a writer's cells do. This runs in kernels, from the shared folder, and leaves them only two variables."""

import hashlib
import json
import os
import time
from pathlib import Path

SHARED = Path("/shared")
TABLE_SIZE = 1 << 20  # Several pieces, of which a cell changes one.


def content(name):
    """Most are small, and a few span several pieces."""
    return hashlib.shake_128(name.encode()).digest(600_000 if name.endswith("00") else 1000)


def _fingerprint(variables):
    if "cells" not in variables and "table" not in variables:
        return None
    cells, table = repr(variables.get("cells")).encode(), bytes(variables.get("table", b""))
    return hashlib.sha256(cells + table).hexdigest()[:16]


def _note(book, line):
    with (SHARED / book).open("a") as file:
        file.write(line + "\n")


def work(variables, id, last_id):
    """Changes both variables some time apart, so that a state from within a cell is that after none."""
    import numpy  # Only kernels have it.

    _note("ledger", id)
    state = {"id": id, "before": _fingerprint(variables), "had_last_file": Path(f"made-{last_id}").exists()}
    try:
        variables.setdefault("cells", []).append(id)
        time.sleep(0.05)
        table = variables.setdefault("table", numpy.zeros(TABLE_SIZE, numpy.uint8))
        table[int(id, 16) % TABLE_SIZE] += 1
        Path(f"made-{id}").write_bytes(content(f"made-{id}"))
    finally:
        _note("states", json.dumps(state | {"after": _fingerprint(variables)}))


def list_whole_files():
    """Also those in recovered/."""
    paths = [Path(folder, name) for folder, _, names in os.walk(".") for name in names]
    print(*(path.name for path in paths if path.read_bytes() == content(path.name)))
