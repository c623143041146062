"""Warms a slot's template up, and hands it over to native/programs/, which forks each program from it."""

import atexit
import contextlib
import ctypes
import gc
import io
import json
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from .. import confine
from . import ending, preloads

_PACKAGE = Path(__file__).parents[1]
_library = ctypes.PyDLL(str(_PACKAGE / "libprograms.so"))
_kept: list[object] = []  # What the native part points to.


class _PathRule(ctypes.Structure):
    _fields_ = (("path", ctypes.c_char_p), ("rights", ctypes.c_uint64))


class _Plan(ctypes.Structure):
    """See programs.h."""

    _fields_ = (
        ("home", ctypes.c_char_p),
        ("tmp", ctypes.c_char_p),
        ("script", ctypes.c_char_p),
        ("shell_script", ctypes.c_char_p),
        ("disk_bytes", ctypes.c_int64),
        ("nice", ctypes.c_int),
        ("has_namespaces", ctypes.c_int),
        ("carried", ctypes.POINTER(ctypes.c_char_p)),
        ("rules", ctypes.POINTER(_PathRule)),
        ("handled_rights", ctypes.c_uint64),
        ("scopes", ctypes.c_uint64),
        ("filter", ctypes.c_char_p),
        ("filter_size", ctypes.c_int),
    )


def run(plan_text: str, modules: Iterable[str], path: list[str], searched: set[str]) -> None:
    """`modules`, `path` and `searched` are what the interpreter started with."""
    plan = json.loads(plan_text)
    worker = os.dup(0)
    confine.set_limits(plan["limits"])
    with contextlib.suppress(OSError):  # Some container runtimes lack the file.
        Path("/proc/self/oom_score_adj").write_text(str(plan["oom_score"]))
    native_plan = _make_native_plan(plan)
    os.environ["PWD"] = plan["home"]
    _open_input()
    sys.path[:] = path
    for name in plan["preload"]:
        with contextlib.suppress(ImportError):
            __import__(name)

    sys.path.insert(0, plan["home"])
    for folder in sys.path_importer_cache.keys() - searched:
        if folder.startswith(str(_PACKAGE.parent)):
            del sys.path_importer_cache[folder]
    _hook_imports(modules)
    _hand_over(native_plan, worker, plan["script"])


def _make_native_plan(plan: dict[str, Any]) -> _Plan:
    native = _Plan(*(os.fsencode(plan[name]) for name in ("home", "tmp", "script", "shell_script")))
    native.disk_bytes, native.nice = plan["disk_bytes"], plan["nice"]
    if "carried" in plan:
        native.has_namespaces = True
        native.carried = (ctypes.c_char_p * (len(plan["carried"]) + 1))(*map(os.fsencode, plan["carried"]))
    if "grants" in plan:
        native.handled_rights, native.scopes, rules = confine.landlock_rules(plan["grants"])
        native.rules = (_PathRule * (len(rules) + 1))(
            *(_PathRule(os.fsencode(path), rights) for path, rights in rules)
        )
    if "filter" in plan:
        program = (_PACKAGE.parent / f"{plan['filter']}.bpf").read_bytes()
        native.filter, native.filter_size = program, len(program)
    return native


def _open_input() -> None:
    """A program's input is a file. Python opened sys.stdin on the worker's socket, and noted that it cannot seek."""
    empty = ctypes.CDLL(None).memfd_create(b"stdin", 0)  # Some builds of Python lack os.memfd_create.
    os.dup2(empty, 0)
    os.close(empty)
    raw = io.FileIO(0, "rb", closefd=False)
    raw.name = "<stdin>"
    buffer = io.BufferedReader(
        raw, io.DEFAULT_BUFFER_SIZE if sys.version_info >= (3, 14) else os.fstat(0).st_blksize
    )
    stream: Any = io.TextIOWrapper(buffer, sys.stdin.encoding, sys.stdin.errors, newline="\n")
    stream.mode = "r"
    vars(sys).update(stdin=stream, __stdin__=stream)


def _renewals() -> dict[str, Callable[[], object]]:
    """What these modules would have made afresh when they were imported."""
    found: dict[str, Callable[[], object]] = {}
    for name in ("random", "numpy.random"):
        if name in sys.modules:
            found[name] = sys.modules[name].seed
    if threading := sys.modules.get("threading"):
        found["threading"] = threading.main_thread()._set_native_id
    return found


def _hook_imports(original: Iterable[str]) -> None:
    preloads.hide(original, _renewals())
    _library.programs_import_hook.restype = ctypes.py_object
    parts = (preloads.hidden, preloads.reveal, preloads.find_and_load)
    _kept.append(parts)
    vars(sys.modules["_frozen_importlib"])["_find_and_load"] = _library.programs_import_hook(
        *map(ctypes.py_object, parts)
    )


def _replace_main(script: str) -> None:
    """With a new module, since the interpreter's own stack still holds ours."""
    ours, main = vars(sys.modules["__main__"]), ModuleType("__main__")
    vars(main).update({name: value for name, value in ours.items() if name.startswith("__")})
    vars(main).update(__doc__=None, __file__=script, __loader__=type(ours["__loader__"])("__main__", script))
    if sys.version_info < (3, 15):
        vars(main)["__cached__"] = None
    sys.modules["__main__"] = main


def _hand_over(plan: _Plan, worker: int, script: str) -> None:
    def settle() -> bool:
        sys.excepthook = sys.__excepthook__
        for name in ("last_type", "last_value", "last_traceback", "last_exc"):
            vars(sys).pop(name, None)
        _replace_main(script)
        sys.argv[:], sys.orig_argv[1:] = [script], [script]
        sys.path_importer_cache[script] = None  # type: ignore[assignment, unused-ignore]
        gc.collect()
        ending.settle()
        confine.fill_heap_holes()
        return True

    def start_afresh_if_shadowed() -> None:
        if preloads.is_any_shadowed():
            os.execv(sys.executable, sys.orig_argv)

    parts = {
        "settle": settle,
        "modules": sys.modules,
        "start_afresh_if_shadowed": start_afresh_if_shadowed,
        "call_atexit": atexit._run_exitfuncs,
        "foresee_exit": ending.foresee_exit,
        "knows_all_libraries": ending.knows_all_libraries,
        "may_skip_shutdown": ending.may_skip_shutdown,
        "prepare_shutdown": ending.prepare_shutdown,
    }
    _kept.append((plan, parts))
    _library.programs_server.restype = ctypes.py_object
    sys.excepthook = _library.programs_server(ctypes.byref(plan), worker, ctypes.py_object(parts))
