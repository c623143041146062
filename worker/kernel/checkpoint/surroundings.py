"""What a session has changed beside its variables. It is the JSON header of a checkpoint."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import os
import platform
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .. import secret_answers
from ..packages import live
from ..registry import Json
from . import own_modules, peek
from .guard import Guard

if TYPE_CHECKING:
    from ..shell import Shell


@dataclass
class _Baseline:
    """How a fresh kernel starts. Only what differs is saved, since another worker's start is not the same."""

    home: str = ""
    folder: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    path: list[str] = field(default_factory=list)
    namespace: dict[str, Any] = field(default_factory=dict)


baseline = _Baseline()


def mark_baseline(shell: Shell) -> None:
    baseline.home = os.environ.get("HOME", "")
    baseline.folder = os.getcwd()
    baseline.environment = {name: os.environ[name] for name in os.environ}  # Copies fewer pages than dict().
    baseline.path = list(sys.path)
    baseline.namespace = dict(shell.user_ns)
    own_modules.library_folders[:] = [
        f"{entry}/"
        for entry in sys.path
        if os.path.isabs(entry) and entry != baseline.folder and entry not in live.project_folders
    ]


def own_variables(shell: Shell) -> dict[str, Any]:
    """The user's own, with modules and definitions first, as loading an object may run code that needs them."""
    absent = object()
    own = [
        (name, value)
        for name, value in list(shell.user_ns.items())
        if isinstance(name, str)
        and name != "__builtins__"
        and shell.user_ns_hidden.get(name, absent) is not value
        and baseline.namespace.get(name, absent) is not value
    ]
    own.sort(key=lambda item: 0 if issubclass(type(item[1]), ModuleType) else 1 if callable(item[1]) else 2)
    return dict(own)


def _submodules(variables: dict[str, Any]) -> list[str]:
    """`import a.b` binds only `a`, and importing `a` again need not bring `b`."""
    packages = {own_modules.globals_of(value).get("__name__") for value in variables.values()}
    prefixes = [f"{name}." for name in packages if isinstance(name, str) and "." not in name]
    return [name for name in peek.module_names_starting(prefixes) if "._" not in name]


def _working_folder() -> str | None:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return None


def cells(shell: Shell) -> dict[str, tuple[int, list[str]]]:
    """The number and the lines of each, by its file name."""
    numbers = getattr(shell.compile, "_filename_map", {})
    return {name: (numbers[name], linecache.getlines(name)) for name in numbers if name in linecache.cache}


def _describe(shell: Shell, variables: dict[str, Any]) -> Json:
    jax = sys.modules.get("jax")
    numpy_random = sys.modules.get("numpy.random")
    return {
        "python": platform.python_version(),
        "bytecode": sys.implementation.cache_tag,
        "home": baseline.home,
        "folder": _working_folder(),
        "environment": {
            name: os.environ.get(name)
            for name in sorted({*os.environ, *baseline.environment})
            if os.environ.get(name) != baseline.environment.get(name)
        },
        "path": [[at, str(entry)] for at, entry in enumerate(sys.path) if entry not in baseline.path],
        "modules": _submodules(variables),
        "cells": cells(shell),
        "own_modules": own_modules.places(),
        "jax_x64": bool(jax and jax.config.jax_enable_x64),
        "compiler_flags": shell.compile.flags,
        "random": random.getstate(),
        "numpy_random": numpy_random and numpy_random.get_state(legacy=False),
    }


def take(shell: Shell, variables: dict[str, Any], reasons: dict[str, str]) -> Json:
    """Adds what it leaves out to `reasons`."""
    header = _describe(shell, variables)
    for name, value in list(header["environment"].items()):
        if value is not None and secret_answers.is_in_setting(value):
            del header["environment"][name]
            reasons[f"os.environ[{name!r}]"] = secret_answers.SKIP_REASON
    return header


@contextlib.contextmanager
def restoring(shell: Shell, saved: Json, guard: Guard) -> Iterator[None]:
    """The variables are to be loaded inside."""

    def moved(text: str) -> str:
        """Without bubblewrap, the working folder has another path in each sandbox."""
        return text.replace(saved["home"], baseline.home) if saved["home"] else text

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
    with own_modules.found_at({name: moved(place) for name, place in saved.get("own_modules", {}).items()}):
        for name in saved["modules"]:
            # If this matters, the variable that needs the module is reported as skipped.
            with contextlib.suppress(Exception, SystemExit):
                guard.enter(None, f"importing {name.partition('.')[0]}")
                importlib.import_module(name)
        if saved.get("jax_x64"):  # Or its arrays would load with half their digits.
            importlib.import_module("jax").config.update("jax_enable_x64", True)
        guard.enter(None, None)
        yield
    _restore_random_streams(saved)


def _restore_random_streams(saved: Json) -> None:
    version, words, gauss = saved["random"]
    random.setstate((version, tuple(words), gauss))
    if saved["numpy_random"]:
        with contextlib.suppress(ImportError, ValueError):  # No numpy here, or not its default generator.
            importlib.import_module("numpy.random").set_state(saved["numpy_random"])
