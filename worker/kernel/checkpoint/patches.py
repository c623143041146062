"""Finds what the user's code has changed in imported modules and their classes.

Nothing records such changes, so there are two searches: the cells' source for assignments to attributes, and
the modules that variables name for functions and classes that cells defined.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from . import makers, own_modules, peek, singletons
from .calls import Call, is_importable, is_python_class

_ASSIGNMENT = re.compile(r"(?:^|[;:])[ \t]*([^\W\d]\w*(?:\.\w+)+)[ \t]*[-+*|]?=(?!=)")
_IN_THE_HEADER = {"sys.path", "sys.modules", "sys.meta_path", "os.environ"}


def is_users(value: Any) -> bool:
    """Whether it is a function or class that a cell defined."""
    if type(value) is FunctionType:
        return value.__globals__.get("__name__") == "__main__"
    return issubclass(type(value), type) and vars(value).get("__module__") == "__main__"


def _holds_users(value: Any) -> bool:
    """Also in a property, a class method, or a descriptor such as pandas makes for an accessor."""
    kind = type(value)
    if kind is property:
        return is_users(value.fget)
    if kind in (classmethod, staticmethod):
        return is_users(value.__func__)
    if is_users(value) or is_users(kind):
        return True
    is_descriptor = "__get__" in vars(kind) and kind.__dictoffset__ and is_python_class(kind)
    return bool(is_descriptor) and any(map(is_users, object.__getattribute__(value, "__dict__").values()))


def _is_library_class(value: Any) -> bool:
    return issubclass(type(value), type) and is_python_class(value) and is_importable(value)


def _reduce_assignment(root: Any, path: list[str]) -> Any:
    *parents, name = path
    try:
        owner = operator.attrgetter(".".join(parents))(root) if parents else root
        value = vars(owner)[name] if isinstance(owner, type) else getattr(owner, name)
    except (AttributeError, KeyError):  # That line never ran, or its effect was deleted.
        return int, ()
    return setattr, (Call(operator.attrgetter(".".join(parents)), root) if parents else root, name, value)


def _assigned(variables: dict[str, Any], lines: Iterable[str]) -> Iterator[tuple[str, Callable[[], Any]]]:
    targets = dict.fromkeys(target for line in lines if "=" in line for target in _ASSIGNMENT.findall(line))
    for target in targets:
        name, *path = target.split(".")
        root = variables.get(name)
        is_module = issubclass(type(root), ModuleType)
        is_shared = is_module or _is_library_class(root) or id(root) in singletons.of_class(type(root))
        if is_shared and target not in _IN_THE_HEADER:
            yield target, partial(_reduce_assignment, root, path)


def _reduce_member(owner: Any, name: str) -> Any:
    if isinstance(owner, type):
        return makers.add_to_class, (owner, {name: vars(owner)[name]})
    return setattr, (owner, name, vars(owner)[name])


def _added(variables: dict[str, Any]) -> Iterator[tuple[str, Callable[[], Any]]]:
    owners: dict[int, tuple[str, Any, Any]] = {}
    for name, value in variables.items():
        scope = own_modules.globals_of(value)
        if scope and scope.get("__name__") != "__main__":
            owners.setdefault(id(value), (name, value, scope))
        inner = peek.without_library_functions(scope) if scope else {}
        for label, cls in [(name, value), *((f"{name}.{key}", each) for key, each in inner.items())]:
            if _is_library_class(cls):
                owners.setdefault(id(cls), (label, cls, vars(cls)))
    for label, owner, members in owners.values():
        for name, member in peek.without_library_functions(members).items():
            if name not in ("_", "last_value", "last_type", "last_exc") and _holds_users(member):
                yield f"{label}.{name}", partial(_reduce_member, owner, name)


def state(variables: dict[str, Any], lines: Iterable[str]) -> dict[str, Callable[[], Any]]:
    """A reducer for each change."""
    return dict([*_added(variables), *_assigned(variables, lines)])
