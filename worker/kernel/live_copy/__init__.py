"""What a fork of a point must do to be a live copy's kernel, once native/live_copy.c has moved it.

It is in its own sandbox by then, but all that it has open or mapped still leads to its original's files.
"""

import contextlib
import ctypes
import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from .. import confine, secret_answers, takeover
from ..open_files import OpenFiles
from ..registry import Json
from . import databases, descriptors, mappings, renaming, temporary

_PROCESS_STAYS = "It stays with the original. Start it again if you need it."
_MOST_NAMED = 100

_library = ctypes.PyDLL(str(Path(__file__).parents[1] / "libstandby.so"))


class _Birth(ctypes.Structure):
    _fields_ = (("task", ctypes.c_int), ("old_root", ctypes.c_int), ("folder", ctypes.c_char * 4096))


_birth = _Birth.in_dll(_library, "live_copy_birth")
_left_behind: list[Json] = []


def _lose_child(child: Any) -> None:
    """Here its pid names another process, or none."""
    if child._child_created and child.returncode is None:
        child.returncode = takeover.UNKNOWN_EXIT_CODE
        child._waitpid_lock = threading.Lock()
        command = child.args[0] if isinstance(child.args, list | tuple) else child.args
        _left_behind.append({"name": f"process {os.fsdecode(command)}", "reason": _PROCESS_STAYS})


def settle(opened: OpenFiles) -> None:
    task = json.loads(os.pread(_birth.task, os.fstat(_birth.task).st_size, 0))
    os.close(_birth.task)
    confine.set_limits({"NPROC": task["limits"]["NPROC"]})
    _left_behind[:] = temporary.copy_folders(f"/proc/self/fd/{_birth.old_root}", task["temporary"])
    os.close(_birth.old_root)
    for folder in (
        task["env"]["HOME"],
        task["cwd"],
        _birth.folder,
        opened.folder if task["from_mark"] else "",
    ):
        with contextlib.suppress(OSError):
            os.chdir(folder)
    files = descriptors.OwnFiles(
        task["own"], task["from_mark"], opened.former_names() if task["from_mark"] else {}
    )
    descriptors.reopen_all(files)
    mappings.remap_all(files)
    processes = sys.modules.get("multiprocessing.process")
    for child in processes._children if processes else ():
        _left_behind.append({"name": f"process {child.name}", "reason": _PROCESS_STAYS})
    takeover.repair(opened, _lose_child)
    _left_behind.extend(databases.follow_files(files.former_identities))
    files.close()
    if task["layered"]:
        renaming.install()


def describe_losses(others: list[Json]) -> list[Json]:
    """{name, reason} for each thing that this copy lacks."""
    return describe([*others, *_left_behind])


def describe(losses: list[Json]) -> list[Json]:
    """Fit to be sent to the worker."""
    if len(losses) > _MOST_NAMED:
        losses[_MOST_NAMED:] = [{"name": "...", "reason": f"There are {len(losses) - _MOST_NAMED} more."}]
    return [
        {key: secret_answers.mask(text).encode(errors="replace").decode()[:250] for key, text in loss.items()}
        for loss in losses
    ]
