"""What is at work in the kernel and will be in no checkpoint, so that the user can be told that it has ended."""

import contextlib
import os
import sys
import tempfile
import threading

from .registry import Json, Query, handler

MAX_NAMES = 100


def _is_users(thread: threading.Thread) -> bool:
    """Libraries start the others again when they need them."""
    return (
        thread is not threading.main_thread()
        and not thread.name.startswith(("asyncio_", "Dummy-"))
        and not type(thread).__module__.startswith("tqdm.")
    )


def users_threads() -> list[str]:
    return _printable([thread.name for thread in threading.enumerate() if _is_users(thread)])


def _printable(names: list[str]) -> list[str]:
    return [str(name).encode(errors="replace").decode() for name in names[:MAX_NAMES]]


def _tasks(query: Query) -> list[str]:
    return [getattr(task.get_coro(), "__qualname__", task.get_name()) for task in query.shell.loop.tasks()]


def _forks() -> list[str]:
    """The worker names the other processes, but cannot tell these from the kernel's own copies."""
    multiprocessing = sys.modules.get("multiprocessing")
    return [child.name for child in multiprocessing.active_children()] if multiprocessing else []


def _temporary_files() -> list[str]:
    """Hidden ones are libraries' caches."""
    with contextlib.suppress(OSError):
        return sorted(name for name in os.listdir(tempfile.gettempdir()) if not name.startswith("."))
    return []


@handler("census")
def census(query: Query) -> Json:
    found = {
        "threads": users_threads(),
        "tasks": _tasks(query),
        "processes": _forks(),
        "tmp": _temporary_files(),
    }
    return {kind: _printable(names) for kind, names in found.items()}
