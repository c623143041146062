"""Finds the objects of which each kernel has its own. A variable that names one means the live one."""

import builtins
import getpass
import os
import sys
from typing import Any

from IPython.core.getipython import get_ipython

from . import instances, makers, own_modules
from .calls import is_python_class

# These hold state and say how to pickle it. But `from random import randint` must go on following `seed`.
_WITH_STATE = (("random", "_inst"), ("numpy.random.mtrand", "_rand"), ("matplotlib", "rcParams"))


def of_kernel() -> dict[int, Any]:
    """Reductions, by the object's id."""
    homes = {
        sys: ("__stdin__", "__stdout__", "__stderr__"),
        os: ("environ",),
        getpass: ("getpass",),
        builtins: ("input", "ask_user"),
    }
    reductions: dict[int, Any] = {
        id(getattr(module, name)): (getattr, (module, name))
        for module, names in homes.items()
        for name in names
        # Not one of the user's that has been put in its place.
        if getattr(getattr(module, name, None), "__module__", "__main__") != "__main__"
    }
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream:
            reductions[id(stream.buffer)] = (getattr, (stream, "buffer"))
    for module_name, name in _WITH_STATE:
        if module := sys.modules.get(module_name):
            reductions[id(getattr(module, name))] = (getattr, (module, name))
    return {**reductions, id(get_ipython()): (get_ipython, ())}


def of_class(kind: type) -> dict[int, Any]:
    """A module's sentinels, such as `dataclasses.MISSING`, and a library's public objects, such as `np.r_`."""
    if kind is object:
        modules = [name for name in list(sys.modules) if name not in ("__main__", "__mp_main__", "builtins")]
    elif is_python_class(kind) and kind.__module__ != "__main__" and not instances.has_hooks(kind):
        parts = str(kind.__module__).split(".")
        modules = [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
    else:
        return {}
    found: dict[int, Any] = {}
    for module_name in modules:
        scope = own_modules.globals_of(sys.modules.get(module_name))
        for name, value in list(scope.items()):
            if type(value) is kind and (
                _is_empty(value) or (name[:1] != "_" and not own_modules.is_own(scope))
            ):
                found.setdefault(id(value), (makers.library_object, (module_name, name, kind)))
    return found


def _is_empty(value: Any) -> bool:
    kind = type(value)
    has_attributes = kind.__dictoffset__ and object.__getattribute__(value, "__dict__")
    return instances.native_base(kind) is object and not has_attributes and not getattr(kind, "__slots__", ())
