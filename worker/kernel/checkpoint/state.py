"""Turns a session's state into a header and a stream of pickles, and back. It does not know where they go."""

from __future__ import annotations

import builtins
import json
import platform
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any

from .. import secret_answers
from ..registry import Json, Refusal
from . import apart, arrays, own_modules, patches, patience, read, settings, surroundings, watch
from .calls import Later
from .guard import Guard
from .instances import CACHED_HASH
from .standard_types import flush_files

if TYPE_CHECKING:
    from ..shell import Shell

try:
    from . import write
except ModuleNotFoundError:
    CAN_SAVE = False
else:
    CAN_SAVE = True

MAX_SKIPPED = 1000  # As many entries as the worker keeps.
_HASHED = "Each template of kernels has its own seed for hashes."


@dataclass
class Saved:
    header: bytes  # One line of JSON.
    buffers: list[Any]  # A large array is a buffer of its own, and is not copied.
    skipped: list[Json]


def _skipped(reasons: dict[str, str]) -> list[Json]:
    entries = [{"name": name, "reason": reason} for name, reason in reasons.items()]
    if len(entries) > MAX_SKIPPED:
        rest = len(entries) - MAX_SKIPPED + 1
        entries[-rest:] = [{"name": "...", "reason": f"{rest} more are not listed"}]
    return entries


def _timeout_s(fields: Json) -> float:
    return float(fields.get("variable_timeout_s", patience.DEFAULT_TIMEOUT_S))


def _search(what: str, find: Callable[[], Any], reasons: dict[str, str]) -> dict[Any, Any]:
    """A search looks at others' objects, and an odd one must not stop the save."""
    try:
        return dict(find())
    except Exception as error:
        reasons[what] = secret_answers.mask(read.describe(error))
        return {}


def _take(shell: Shell, on_progress: Callable[[], None]) -> Saved:
    variables, reasons = surroundings.own_variables(shell), dict[str, str]()
    header = surroundings.take(shell, variables, reasons)
    lines = (line for _, cell in surroundings.cells(shell).values() for line in cell)
    views = _search("the sharing of arrays' memory", lambda: arrays.views(variables.values()), reasons)
    in_modules = _search("the globals of your modules", lambda: own_modules.state(reasons), reasons)
    reducers = in_modules | _search("settings", settings.state, reasons)
    reducers |= _search("patches to modules", lambda: patches.state(variables, lines), reasons)
    # These live in modules, and not in variables. Loading one puts it back.
    extras = {label: Later(reduce) for label, reduce in reducers.items()}
    try:
        written = write.dump(shell.user_ns, variables | extras, views, on_progress)
    except MemoryError:
        raise Refusal("too_large", "There is not enough memory to save the variables.") from None
    for name in in_modules.keys() & written.reasons.keys():
        written.reasons[name] = f"{own_modules.MADE_ANEW}: {written.reasons[name]}"
    header["names"] = [name for name in variables if name not in written.reasons]
    header["extras"] = [name for name in extras if name not in written.reasons]
    header["text_hash"] = hash(_HASHED)
    header["cached_hashes"] = [name for name, notes in written.notes.items() if CACHED_HASH in notes]
    for name, notes in written.notes.items():
        if told := [note for note in notes if note != CACHED_HASH]:
            reasons[name] = "; ".join(told)
    line = json.dumps(header, default=lambda array: array.tolist()).encode() + b"\n"
    return Saved(line, written.buffers, _skipped(written.reasons | reasons))


def save(shell: Shell, deliver: Callable[[Saved], Json], fields: Json, fds: list[int]) -> Json:
    """Returns what `deliver` does. That may run in a fork, where only the descriptors `fds` are still open."""
    if not CAN_SAVE:
        raise Refusal("conflict", "Saving variables needs cloudpickle.", "Install it in the kernels' Python.")
    if watch.sealed:
        return deliver(_take(shell, lambda: None))
    flush_files()
    return apart.run(lambda advance: deliver(_take(shell, advance)), shell.channel, fds, _timeout_s(fields))


def _read_header(line: bytes) -> Json:
    if not line.endswith(b"\n"):
        raise Refusal("conflict", "The checkpoint's variables are cut short.")
    try:
        header: Json = json.loads(line)
        bytecode, python = header["bytecode"], header["python"]
    except (ValueError, RecursionError, TypeError, KeyError):
        raise Refusal(
            "conflict",
            "The checkpoint's variables are damaged.",
            "Restart the session to keep only its files.",
        ) from None
    if bytecode != sys.implementation.cache_tag:
        raise Refusal(
            "conflict",
            f"The checkpoint's variables were saved by Python {python}, "
            f"and this worker runs Python {platform.python_version()}.",
            "Resume it on a worker with that Python, or restart the session to keep only its files.",
        )
    return header


def load(shell: Shell, stream: IO[bytes], fields: Json) -> Json:
    """Reads the header and the buffers from `stream`. `fields` are the query's, and the result is its reply.

    Asks for a retry if a variable fails: the fast unpickler cannot go on from there, but a careful one can.
    """
    line = stream.readline()
    header, namespace = _read_header(line), shell.user_ns
    guard = Guard(surroundings.baseline.environment["TMPDIR"], line, _timeout_s(fields))
    careful = fields.get("careful", False) or guard.follows_a_death
    before = dict(namespace)
    with guard.watching(), surroundings.restoring(shell, header, guard):
        try:
            names, extras = header["names"], header.get("extras", [])
            reasons = read.load(guard.reader(stream), namespace, names, extras, guard, careful)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            namespace.clear()
            namespace.update(before)
            if not careful:
                return {"retry": True}
            cause = read.describe(error)
            raise Refusal("conflict", f"The checkpoint's variables could not be loaded: {cause}") from None
    namespace["__builtins__"] = before.get("__builtins__", builtins)  # cloudpickle puts in its own.
    if header.get("text_hash") != hash(_HASHED):
        reasons = dict.fromkeys(header.get("cached_hashes", ()), CACHED_HASH) | reasons
    return {"skipped": _skipped(reasons)}
