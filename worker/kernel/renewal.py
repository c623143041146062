"""Rebuilds a standby that has taken over, where a library in it would wait for threads that a fork lacks.

The process saves its state to memory, starts Python anew in its own place, and loads that state. It keeps its
process id and its links to the worker, which holds cells back until the new Python says that it is ready.
"""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import secret_answers
from .checkpoint import state, surroundings
from .interrupts import PROBE
from .registry import Json, Refusal

if TYPE_CHECKING:
    from .shell import Shell

_ANSWERS = " secret answers"  # No user's variable has this name.
_NAMED = 20
_LISTED = 500

# The name for the user, the module, and whether that has started its threads.
_LIBRARIES: list[tuple[str, str, Callable[[Any], object]]] = [
    ("polars", "polars", lambda _: True),
    ("JAX", "jax._src.xla_bridge", lambda bridge: vars(bridge).get("_backends", True)),
    ("DuckDB", "duckdb", lambda _: True),
    ("OpenCV", "cv2", lambda _: True),
    ("pyzmq", "zmq", lambda _: True),
]


def libraries_in_use() -> str:
    found = (
        name
        for name, module, is_used in _LIBRARIES
        if sys.modules.get(module) and is_used(sys.modules[module])
    )
    return " and ".join(found)


def failure_notice(cause: str) -> str:
    return (
        f"A rollback or a rewind ends the threads of {libraries_in_use()}, and the kernel could not be rebuilt to give them "
        f"back. {cause} Calls into that library may hang or crash: pause and resume the session, or restart it."
    )


def _write(fd: int, saved: state.Saved) -> Json:
    with open(fd, "wb", closefd=False) as file:
        file.writelines([saved.header, *saved.buffers])
    return {"skipped": saved.skipped}


def start_anew(shell: Shell, options: Json, fds: dict[str, int]) -> str:
    """Returns only if it fails, with a notice. `fds` are the worker's: control, notices, stdout and stderr."""
    # The state stays in this sandbox's memory, so it may hold secrets.
    answers = shell.user_ns[_ANSWERS] = secret_answers.forget()
    opened: list[int] = []
    try:
        opened.extend(os.memfd_create(name) for name in ("state", "plan"))
        saved = state.save(shell, lambda saved: _write(opened[0], saved), {}, opened[:1])
        plan = {"options": options, "libraries": libraries_in_use(), "folder": surroundings.baseline.folder}
        os.write(opened[1], json.dumps(plan | saved | fds | {"state": opened[0]}).encode())
        for fd in (*opened, *fds.values()):
            os.set_inheritable(fd, True)
        # The new Python unblocks these once it has handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, PROBE])
        signal.setitimer(signal.ITIMER_REAL, 0)
        # From here, no file of the user's can stand in for a module of ours.
        os.chdir(os.path.dirname(sys.modules[str(__package__)].__path__[0]))
        arguments = [sys.executable, "-m", str(__package__), "renewed", str(opened[1])]
        os.execve(sys.executable, arguments, surroundings.baseline.environment)
    except (Refusal, OSError) as error:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, PROBE])
        for fd in opened:
            os.close(fd)
        del shell.user_ns[_ANSWERS]
        for answer in answers:
            secret_answers.remember(answer)
        return failure_notice(str(error))


def load(shell: Shell, plan: Json) -> tuple[str, list[Json]]:
    """In the new Python. Gives the notice for the next cell, and the variables that were skipped."""
    with open(plan["state"], "rb") as file:
        for careful in (False, True):
            file.seek(0)
            if "skipped" in (loaded := state.load(shell, file, {"careful": careful})):
                break
    for answer in shell.user_ns.pop(_ANSWERS, ()):
        secret_answers.remember(answer)
    notice = (
        f"A rollback or a rewind ends the threads of {plan['libraries']}, so the kernel was rebuilt from a checkpoint of its "
        "variables, as after a pause."
    )
    if skipped := plan["skipped"] + loaded["skipped"]:
        names = ", ".join(f"{entry['name']} ({entry['reason']})" for entry in skipped[:_NAMED])
        more = f" and {len(skipped) - _NAMED} more" if len(skipped) > _NAMED else ""
        notice += f" These could not be kept whole: {names}{more}. Make them again before you use them."
    masked = [{key: secret_answers.mask(text) for key, text in entry.items()} for entry in skipped[:_LISTED]]
    return secret_answers.mask(notice), masked
