"""What the kernel reads: its mappings and locks in /proc, a checkpoint's header, uv's output and table searches."""

import contextlib
import fcntl
import io
import mmap
import os
import struct
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import atheris
import IPython  # noqa: F401  (Before ctypes is replaced.)
import numpy
from choice import fuzz

# The libraries in C exist only in a sandbox, and these two modules cannot load without them.
sys.modules["kernel.standby"] = mock.Mock()
sys.modules["kernel.live_copy"] = ModuleType("kernel.live_copy")
sys.modules["kernel.live_copy"].__path__ = ["worker/kernel/live_copy"]
with (
    mock.patch("ctypes.PyDLL"),
    mock.patch("ctypes.CDLL"),
    atheris.instrument_imports(include=["kernel.open_files", "kernel.packages.install"]),
):
    from kernel import open_files, pages, registry
    from kernel.checkpoint import state
    from kernel.environments import layer
    from kernel.live_copy import mappings
    from kernel.notebook import frames, selection
    from kernel.packages import install

for function in (mappings._parse, mappings.remap_all, state._read_header, selection._may_show):
    atheris.instrument_func(function)


def check_mapping(name: bytes) -> None:
    """A mapped file is found under its own name, whatever that is, and upsets no other reader."""
    path = os.fsdecode(b"/tmp/mapped" + name.replace(b"/", b"").replace(b"\0", b"")[:200] + b"x")
    files: Any = SimpleNamespace(is_own=lambda found: found.startswith("/tmp/mapped"))
    found: list[Any] = []
    mappings._remap_shared = lambda mapping, files: found.append(mapping)
    with open(path, "w+b") as file:
        file.truncate(2 * mmap.PAGESIZE)
        with mmap.mmap(file.fileno(), mmap.PAGESIZE, offset=mmap.PAGESIZE):
            mappings.remap_all(files)
            layer._copy_seccomp(Path("/tmp"))
            with mock.patch("ctypes.CDLL"):
                pages.gather_into_huge_pages()
            assert pages.heap and all(address % mmap.PAGESIZE == 0 for address in pages.heap)
            del pages.heap[:]
        inode = os.fstat(file.fileno()).st_ino
    os.unlink(path)
    assert [(it.name, it.inode, it.offset, it.size) for it in found] == [
        (path, inode, mmap.PAGESIZE, mmap.PAGESIZE)
    ]


def check_lock(data: bytes) -> None:
    """Linux's account of a lock reads as the lock that was taken."""
    kind, start, length = struct.unpack("<BQQ", data[:17].ljust(17, b"\0"))
    mode, whole_file = fcntl.LOCK_EX if kind & 1 else fcntl.LOCK_SH, bool(kind & 2)
    start, length = (0, 0) if whole_file else (start % 2**62, length % 2**62)
    with open("/tmp/locked", "w+b") as file:
        if whole_file:
            fcntl.flock(file, mode)
        else:
            fcntl.lockf(file, mode, length, start)
        assert open_files._locks_of(file.fileno()) == [(file.fileno(), whole_file, mode, start, length)]


def check_header(line: bytes) -> None:
    """It is for this Python, or it is refused in words."""
    with contextlib.suppress(registry.Refusal):
        assert state._read_header(line)["bytecode"] == sys.implementation.cache_tag


def uv_says(output: str, status: int) -> str:
    process = SimpleNamespace(stdout=io.StringIO(output, newline=None), returncode=status)
    install.find_uv = lambda: "uv"
    install.subprocess = SimpleNamespace(
        Popen=lambda *_, **__: contextlib.nullcontext(process), PIPE=0, STDOUT=0
    )
    try:
        return install._run_uv([], [], quiet=True)
    except install._Stop as stop:
        assert status != 0 and "\n" not in str(stop)
        return str(stop)


def check_uv(data: bytes) -> None:
    """As all of its output, and as a password in an address, of which nothing may be left."""
    text = data.decode(errors="replace")
    uv_says(text, 1)
    for chosen in install._CHOSEN.findall(uv_says(text, 0)):
        assert chosen.strip() and "\n" not in chosen
    password = "".join(text.replace("/", "").split())
    for status in (0, 1):
        assert uv_says(f"at https://me:{password}@host/simple", status) == "at https://host/simple"


def check_table(data: bytes) -> None:
    """The search on one line, then a cell on each. A plain filter and sort are the judge."""
    search, *lines = data.decode(errors="replace").split("\n")
    cells = numpy.array([line or None for line in lines], object)
    present = numpy.array([bool(line) for line in lines], bool)
    frame: Any = SimpleNamespace(
        height=len(lines),
        columns=[frames.Column("a", "object", False)],
        contains=lambda _, rows, text: numpy.array([text in (it or "").lower() for it in cells[rows]], bool),
        keys=lambda _, rows: (present[rows], cells[rows][present[rows]]),
    )
    chosen = selection.Selection(frame, search, 0)
    chosen.advance(float("inf"))
    matches = [at for at, line in enumerate(lines) if search.lower() in line.lower()]
    expected = sorted(matches, key=lambda at: (not lines[at], lines[at]))
    assert chosen.positions(0, len(lines), False).tolist() == expected


def check_number_search(data: bytes) -> None:
    """No part of a number, as it is shown, makes a search pass over its column."""
    for value in (*struct.unpack("<d", data[:8].ljust(8, b"\0")), int.from_bytes(data[:8], signed=True)):
        shown, column = str(value), frames.Column("a", "float64", True)
        for end in range(len(shown) + 1):
            assert all(selection._may_show(column, shown[start:end]) for start in range(end))


fuzz(check_mapping, check_lock, check_header, check_uv, check_table, check_number_search)
