"""What the reducers share. A reducer tells pickle how to make one kind of object again."""

import importlib.machinery
import marshal
import operator
import os
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from . import makers

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
_LEAVES = {str, int, float, bool, bytes, complex, type(None)}

# Tells the user of a part that is missing from a variable that is otherwise kept.
Note = Callable[[str], None]
Reducer = Callable[[Any, Note], Any]


class NotKept(Exception):
    """Its text is the whole reason."""


class Call:
    """Loads as the result of the call."""

    def __init__(self, function: Any, /, *arguments: Any, **keywords: Any) -> None:
        self.reduction = (makers.call, (function, arguments, keywords)) if keywords else (function, arguments)

    def __reduce__(self) -> Any:
        return self.reduction

    def __call__(self) -> None:
        """Pickle wants a callable where this stands for a function."""


class Later:
    """Is reduced only when its turn comes, so that a failure is laid at its own door."""

    def __init__(self, reduce: Callable[[], Any]) -> None:
        self._reduce = reduce

    def __reduce__(self) -> Any:
        return self._reduce()


def with_state(make: Any, arguments: tuple[Any, ...], fill: Any, state: Any) -> Any:
    """Unlike the arguments, the state may lead back to the object."""
    return make, arguments, state, None, None, fill


def with_attributes(make: Any, arguments: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    return with_state(make, arguments, makers.set_attributes, attributes)


_MAKERS_CODE = importlib.machinery.SourceFileLoader("makers", makers.__file__).get_code("makers")
MAKERS = Call(
    eval,
    "exec(code, made) or made",
    {"code": Call(marshal.loads, marshal.dumps(_MAKERS_CODE)), "made": {"__name__": "kernelgate_makers"}},
)


def reduce_maker(function: FunctionType) -> Any:
    return operator.getitem, (MAKERS, function.__name__)


def is_importable(value: Any, name: str | None = None) -> bool:
    """Whether a new kernel finds this class or function by its name."""
    module = getattr(value, "__module__", None)
    found: Any = sys.modules.get(module) if isinstance(module, str) and module != "__main__" else None
    for part in (name or value.__qualname__).split("."):
        found = getattr(found, part, None)
    return found is value


def is_python_class(kind: type) -> bool:
    is_mutable = kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
    return is_mutable and type(vars(kind).get("__new__")) is not type(len)


def is_own_class(kind: type) -> bool:
    """Whether the checkpoint holds the class itself, and not just its name."""
    return is_python_class(kind) and not is_importable(kind)


def is_leaf(value: Any) -> bool:
    return type(value) in _LEAVES or (type(value) is tuple and all(type(item) in _LEAVES for item in value))


def portable_path(path: str) -> str:
    """For `expanduser`. Without bubblewrap, the working folder has another path in each sandbox."""
    home = os.path.expanduser("~")
    return "~" + path[len(home) :] if path.startswith(home + "/") else path
