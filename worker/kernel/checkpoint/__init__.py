"""Saves and loads a session's state: one line of JSON with its surroundings, then its variables as pickles."""

from __future__ import annotations

import builtins
import contextlib
import importlib
import json
import linecache
import os
import platform
import random
import sys
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .. import secret_answers
from ..registry import Json, Query, Refusal, handler
from . import read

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
class _Baseline:
    """How a fresh kernel starts. Only what differs is saved, since another worker's start is not the same."""

    home: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    path: list[str] = field(default_factory=list)
    namespace: dict[str, Any] = field(default_factory=dict)


_baseline = _Baseline()


def mark_baseline(shell: Shell) -> None:
    _baseline.home = os.environ.get("HOME", "")
    _baseline.environment = dict(os.environ)
    _baseline.path = list(sys.path)
    _baseline.namespace = dict(shell.user_ns)


def _variables(shell: Shell) -> dict[str, Any]:
    """The user's own, with modules and definitions first, as loading an object may run code that needs them."""
    absent = object()
    own = [
        (name, value)
        for name, value in list(shell.user_ns.items())
        if isinstance(name, str)
        and name != "__builtins__"
        and shell.user_ns_hidden.get(name, absent) is not value
        and _baseline.namespace.get(name, absent) is not value
    ]
    own.sort(key=lambda item: 0 if issubclass(type(item[1]), ModuleType) else 1 if callable(item[1]) else 2)
    return dict(own)


def _submodules(variables: dict[str, Any]) -> list[str]:
    """`import a.b` binds only `a`, and importing `a` again need not bring `b`."""
    packages = {
        vars(value).get("__name__") for value in variables.values() if issubclass(type(value), ModuleType)
    }
    return [
        name
        for name in list(sys.modules)
        if "." in name and "._" not in name and name.split(".")[0] in packages
    ]


def _working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def _surroundings(shell: Shell, variables: dict[str, Any]) -> Json:
    cells = getattr(shell.compile, "_filename_map", {})
    numpy_random = sys.modules.get("numpy.random")
    return {
        "python": platform.python_version(),
        "bytecode": sys.implementation.cache_tag,
        "home": _baseline.home,
        "folder": _working_folder(),
        "environment": {
            name: os.environ.get(name)
            for name in {*os.environ, *_baseline.environment}
            if os.environ.get(name) != _baseline.environment.get(name)
        },
        "path": [[at, str(entry)] for at, entry in enumerate(sys.path) if entry not in _baseline.path],
        "modules": _submodules(variables),
        "cells": {name: [cells[name], linecache.getlines(name)] for name in cells if name in linecache.cache},
        "compiler_flags": shell.compile.flags,
        "random": random.getstate(),
        "numpy_random": numpy_random and numpy_random.get_state(legacy=False),
    }


def _restore_surroundings(shell: Shell, saved: Json) -> None:
    def moved(text: str) -> str:
        """Without bubblewrap, the working folder has another path in each sandbox."""
        return text.replace(saved["home"], _baseline.home) if saved["home"] else text

    for name, value in saved["environment"].items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = moved(value)
    for at, entry in saved["path"]:
        if moved(entry) not in sys.path:
            sys.path.insert(at, moved(entry))
    # It may have been under /tmp, which is not saved.
    with contextlib.suppress(OSError):
        os.chdir(moved(saved["folder"] or saved["home"]))
    for name, (count, lines) in saved["cells"].items():
        linecache.cache[name] = (sum(map(len, lines)), None, lines, name)
        getattr(shell.compile, "_filename_map", {})[name] = count
    shell.compile.flags |= saved["compiler_flags"]  # Set by `from __future__ import`.
    importlib.invalidate_caches()
    for name in saved["modules"]:
        # If this matters, the variable that needs the module is reported as skipped.
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def _restore_random_streams(saved: Json) -> None:
    version, words, gauss = saved["random"]
    random.setstate((version, tuple(words), gauss))
    if saved["numpy_random"]:
        with contextlib.suppress(ImportError, ValueError):  # No numpy here, or not its default generator.
            importlib.import_module("numpy.random").set_state(saved["numpy_random"])


def _skipped(reasons: dict[str, str]) -> list[Json]:
    entries = [{"name": name, "reason": reason} for name, reason in reasons.items()]
    if len(entries) > MAX_SKIPPED:
        rest = len(entries) - MAX_SKIPPED + 1
        entries[-rest:] = [{"name": "...", "reason": f"{rest} more are not listed"}]
    return entries


@handler("checkpoint_save")
def save(query: Query) -> Json:
    if not CAN_SAVE:
        raise Refusal("conflict", "Saving variables needs cloudpickle.", "Install it in the kernels' Python.")
    assert query.fd is not None
    variables = _variables(query.shell)
    try:
        pieces, reasons = write.dump(query.shell.user_ns, variables)
    except MemoryError:
        raise Refusal("too_large", "There is not enough memory to save the variables.") from None
    header = _surroundings(query.shell, variables)
    header["names"] = [name for name in variables if name not in reasons]
    for name, value in list(header["environment"].items()):
        if value is not None and secret_answers.is_in_text(value):
            del header["environment"][name]
            reasons[f"os.environ[{name!r}]"] = secret_answers.SKIP_REASON
    line = json.dumps(header, default=lambda array: array.tolist()).encode() + b"\n"
    try:
        with open(query.fd, "wb", closefd=False) as pipe:
            size = sum(pipe.write(piece) for piece in (line, *pieces))
    except BrokenPipeError:
        raise Refusal("unavailable", "The worker stopped taking the checkpoint.") from None
    return {"python": header["python"], "bytes": size, "skipped": _skipped(reasons)}


@handler("checkpoint_load", changes_state=True)
def load(query: Query) -> Json:
    """Asks for a retry if a variable fails: the fast unpickler cannot go on from there, but a careful one can."""
    assert query.fd is not None
    namespace, careful = query.shell.user_ns, query.fields.get("careful", False)
    with open(query.fd, "rb", closefd=False) as pipe:
        line = pipe.readline()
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
        _restore_surroundings(query.shell, header)
        before = dict(namespace)
        try:
            reasons = read.load(pipe, namespace, header["names"], careful)
        except (Exception, SystemExit) as error:
            namespace.clear()
            namespace.update(before)
            if not careful:
                return {"retry": True}
            cause = read.describe(error)
            raise Refusal("conflict", f"The checkpoint's variables could not be loaded: {cause}") from None
    namespace["__builtins__"] = before.get("__builtins__", builtins)  # cloudpickle puts in its own.
    _restore_random_streams(header)
    return {"skipped": _skipped(reasons)}
