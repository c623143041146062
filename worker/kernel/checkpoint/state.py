"""Turns a session's state into a header and a stream of pickles, and back. It does not know where they go."""

from __future__ import annotations

import builtins
import json
import platform
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

from ..registry import Json, Refusal
from . import read, surroundings

if TYPE_CHECKING:
    from ..shell import Shell

try:
    from . import write
except ModuleNotFoundError:
    CAN_SAVE = False
else:
    CAN_SAVE = True

MAX_SKIPPED = 1000  # As many entries as the worker keeps.


@dataclass
class Saved:
    header: bytes  # One line of JSON.
    buffers: list[
        Any
    ]  # Together they are the stream. A large array is a buffer of its own, and is not copied.
    skipped: list[Json]


def _skipped(reasons: dict[str, str]) -> list[Json]:
    entries = [{"name": name, "reason": reason} for name, reason in reasons.items()]
    if len(entries) > MAX_SKIPPED:
        rest = len(entries) - MAX_SKIPPED + 1
        entries[-rest:] = [{"name": "...", "reason": f"{rest} more are not listed"}]
    return entries


def save(shell: Shell, deliver: Callable[[Saved], Json], fields: Json, fds: list[int]) -> Json:
    """Returns what `deliver` does. That may run in a fork, where only the descriptors `fds` are still open."""
    if not CAN_SAVE:
        raise Refusal("conflict", "Saving variables needs cloudpickle.", "Install it in the kernels' Python.")
    variables = surroundings.own_variables(shell)
    try:
        buffers, reasons = write.dump(shell.user_ns, variables)
    except MemoryError:
        raise Refusal("too_large", "There is not enough memory to save the variables.") from None
    header = surroundings.take(shell, variables, reasons)
    header["names"] = [name for name in variables if name not in reasons]
    line = json.dumps(header, default=lambda array: array.tolist()).encode() + b"\n"
    return deliver(Saved(line, buffers, _skipped(reasons)))


def load(shell: Shell, stream: IO[bytes], fields: Json) -> Json:
    """Reads the header and the buffers from `stream`. `fields` are the query's, and the result is its reply.

    Asks for a retry if a variable fails: the fast unpickler cannot go on from there, but a careful one can.
    """
    namespace, careful = shell.user_ns, fields.get("careful", False)
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise Refusal("conflict", "The checkpoint's variables are cut short.")
    header = json.loads(line)
    if header["bytecode"] != sys.implementation.cache_tag:
        raise Refusal(
            "conflict",
            f"The checkpoint's variables were saved by Python {header['python']}, "
            f"and this worker runs Python {platform.python_version()}.",
            "Resume it on a worker with that Python, or restart the session to keep only its files.",
        )
    surroundings.restore(shell, header)
    before = dict(namespace)
    try:
        reasons = read.load(stream, namespace, header["names"], careful)
    except (Exception, SystemExit) as error:
        namespace.clear()
        namespace.update(before)
        if not careful:
            return {"retry": True}
        cause = read.describe(error)
        raise Refusal("conflict", f"The checkpoint's variables could not be loaded: {cause}") from None
    namespace["__builtins__"] = before.get("__builtins__", builtins)  # cloudpickle puts in its own.
    surroundings.restore_random_streams(header)
    return {"skipped": _skipped(reasons)}
