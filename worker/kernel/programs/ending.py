"""Python's shutdown frees every object, which in a fork costs more than most programs do.

So it is skipped when nothing that the program made has a finaliser, since then nobody could tell. All that the
template made is frozen, so the collector lists only the program's own objects.
"""

import _io
import atexit
import sys
import warnings
from _weakref import CallableProxyType, ProxyType, ref
from gc import freeze, get_objects, unfreeze
from types import BuiltinFunctionType, FunctionType, GeneratorType, ModuleType
from typing import Any

from . import preloads

_FILES = (_io.FileIO, _io.BufferedReader, _io.BufferedWriter, _io.BufferedRandom, _io.TextIOWrapper)
_WITH_CALLBACKS = (ref, ProxyType, CallableProxyType)
_ACT_AT_EXIT = {"_ctypes", "_curses", "_dbm", "_gdbm", "_sqlite3", "_tkinter", "readline"}
_is_class = type.__instancecheck__.__get__(type)
_streams: list[Any] = []
_filters: list[object] = []
_marker: list[object] = []
_python_may_end: list[bool] = []


def settle() -> None:
    """The template's last step."""
    _streams[:] = sys.stdout, sys.stderr
    atexit.register(_prepare_if_python_ends)
    _filters[:] = warnings.filters
    freeze()
    _marker.append([])


def foresee_exit(error: Any) -> int:
    """The exit status that an uncaught error leads to, or -1 if only Python's own handling can tell."""
    if isinstance(error, SystemExit):
        if type(error) is SystemExit and (error.code is None or type(error.code) in (int, bool)):
            code = int(error.code or 0)
            if abs(code) < 2**31:
                return code & 255
    elif getattr(sys, "excepthook", None) is sys.__excepthook__:
        return 1
    _python_may_end.append(True)
    return -1


def _ends_silently(value: Any) -> bool:
    kind = type(value)
    if kind is GeneratorType:
        code = value.gi_code
        return (
            value.gi_frame is None
            or code.co_name == "<genexpr>"
            or not getattr(code, "co_exceptiontable", True)
        )
    if kind in _FILES:
        # One that is left open gives a warning, which the usual filters hide.
        return bool(value.closed or (not value.writable() and warnings.filters == _filters))
    if issubclass(kind, ref):
        # Those of the weak containers, which abstract classes use too, only tidy up.
        callback = value.__callback__
        if type(callback) is BuiltinFunctionType:
            return bool(callback.__name__ == "_destroy")
        if type(callback) is FunctionType:
            return callback.__module__ in ("_weakrefset", "weakref") and callback.__name__ in (
                "_remove",
                "remove",
            )
        return callback is None
    return kind in (_io.StringIO, _io.BytesIO)


def knows_all_libraries() -> bool:
    """Whether the compiled code that the program loaded is all Python's own, and does nothing at exit."""
    compiled = {
        name
        for name, module in sys.modules.items()
        if type(module) is ModuleType and str(vars(module).get("__file__")).endswith(".so")
    }
    is_standard = compiled - preloads.hidden.keys() <= sys.stdlib_module_names
    return is_standard and _ACT_AT_EXIT.isdisjoint(sys.modules)


def _has_frozen_its_own(made: list[Any]) -> bool:
    return id(_marker[0]) not in map(id, made)


def may_skip_shutdown() -> bool:
    """If so, the streams have been flushed. An error counts as a no."""
    if sys.stdout is not _streams[0] or sys.stderr is not _streams[1]:
        return False
    made = get_objects()
    if _has_frozen_its_own(made):
        return False
    kinds = set(map(type, made))
    if any("__del__" in vars(value) for value in filter(_is_class, made)):
        return False
    watched = {kind for kind in kinds if hasattr(kind, "__del__") or issubclass(kind, _WITH_CALLBACKS)}
    if watched and not all(_ends_silently(value) for value in made if type(value) in watched):
        return False
    for stream in _streams:
        stream.flush()
    return True


def prepare_shutdown() -> None:
    """Lets go of every module, so that Python frees them, and what they hold of the program's, in its usual order."""
    if not _has_frozen_its_own(get_objects()):
        unfreeze()
    for module in preloads.forget():
        vars(module).clear()


def _prepare_if_python_ends() -> None:
    if _python_may_end:
        prepare_shutdown()
