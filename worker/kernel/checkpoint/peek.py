"""Narrows a search of the libraries in C (../native/peek.c), which leaves their pages shared."""

import ctypes
import gc
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

_library = ctypes.PyDLL(str(Path(__file__).parents[1] / "libpeek.so"))
for _name in ("modules_outside", "names_starting", "without_library_functions"):
    getattr(_library, f"peek_{_name}").restype = ctypes.py_object


def _call(name: str, items: Mapping[str, Any], *arguments: object) -> dict[str, Any]:
    if type(items) is MappingProxyType:
        [items] = gc.get_referents(items)
    plain = items if type(items) is dict else dict(items)
    found: dict[str, Any] = getattr(_library, f"peek_{name}")(*map(ctypes.py_object, (plain, *arguments)))
    return found


def modules_outside(folders: Iterable[str]) -> dict[str, Any]:
    """The loaded modules, less plain ones whose file is in one of the folders."""
    return _call("modules_outside", sys.modules, "__file__", tuple(folders))


def module_names_starting(prefixes: Iterable[str]) -> list[str]:
    return list(_call("names_starting", sys.modules, tuple(prefixes)))


def without_library_functions(members: Mapping[str, Any]) -> dict[str, Any]:
    """Of a module's or a class's members."""
    return _call("without_library_functions", members, "__name__")
