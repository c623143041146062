"""The modules that the user wrote or uploaded: where to find them again, and what their globals hold."""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from . import makers, peek
from .calls import is_importable

MADE_ANEW = "it is as a new import makes it"
EDITED = "its file was changed after it was imported, so the module comes back as the file now has it"

# Where a fresh kernel finds libraries.
library_folders: list[str] = []


def globals_of(module: Any) -> dict[str, Any]:
    """Without waking a lazy module."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _place(scope: dict[str, Any]) -> str | None:
    """A module's file, or the folder of a package that has none."""
    place = scope.get("__file__") or next(iter(getattr(scope.get("__path__"), "_path", ())), None)
    return place if isinstance(place, str) and scope.get("__spec__") else None


def is_own(scope: dict[str, Any]) -> bool:
    place = _place(scope)
    if not place or place.startswith(tuple(library_folders)) or "/site-packages/" in place:
        return False
    return not str(scope.get("__name__")).startswith(__name__.partition(".")[0])


def _all() -> dict[str, ModuleType]:
    modules = peek.modules_outside(library_folders)
    return {name: module for name, module in modules.items() if is_own(globals_of(module))}


def places() -> dict[str, str | None]:
    return {name: _place(globals_of(module)) for name, module in _all().items() if "." not in name}


def _codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)


def _was_edited(scope: dict[str, Any]) -> bool:
    path = scope.get("__file__") or ""
    if not path.endswith(".py"):
        return False
    try:
        now = set(_codes(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)))
    except (OSError, SyntaxError, ValueError):
        return os.path.exists(path)  # If it is gone, loading says so.
    classes = [vars(value) for value in scope.values() if issubclass(type(value), type)]
    functions = [
        value for each in (scope, *classes) for value in each.values() if type(value) is FunctionType
    ]
    return any(f.__code__.co_filename == path and f.__code__ not in now for f in functions)


def state(reasons: dict[str, str]) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Importing a module again would reset its data. Yields a reducer for each such global."""
    for module_name, module in _all().items():
        scope = globals_of(module)
        if _was_edited(scope):
            reasons[f"module {module_name}"] = EDITED
            continue
        for name, value in list(scope.items()):
            is_definition = issubclass(type(value), (type, FunctionType)) and is_importable(value)
            if not (name.startswith("__") or is_definition or issubclass(type(value), ModuleType)):
                reduction = (makers.set_module_global, (module, name, value))
                yield f"{module_name}.{name}", lambda reduction=reduction: reduction  # type: ignore[misc]


class _Finder:
    def __init__(self, known: dict[str, str]) -> None:
        self._known = known

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        place = self._known.get(name, "")
        if os.path.isdir(place):
            return importlib.machinery.PathFinder.find_spec(name, [os.path.dirname(place)])
        return importlib.util.spec_from_file_location(name, place) if os.path.isfile(place) else None


@contextlib.contextmanager
def found_at(known: dict[str, str]) -> Iterator[None]:
    """The current folder and `sys.path` may have changed since they were imported."""
    finder = _Finder(known)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
