"""Lets multiprocessing's spawn and forkserver methods run functions and classes that were defined in cells.

A fresh process finds them by importing the main script, and a session has none. So they are sent along with the
child's start-up data instead, together with the globals that they use.
"""

import pickle
import sys
from types import FunctionType
from typing import Any

import cloudpickle  # type: ignore[import-untyped, import-not-found, unused-ignore]

from .imports import when_imported

# Run in the child, which cannot import this package. Functions are rebuilt on the real __main__, so that they share
# their globals as in a script, and a pool's initializer can set one for the others.
_UNPACK = """
import pickle, sys, types
main = vars(sys.modules["__main__"])
for name, value in pickle.loads(definitions).items():
    if isinstance(value, types.FunctionType) and value.__globals__.get("__name__") == "__main__":
        for key, used in value.__globals__.items():
            main.setdefault(key, used)
        moved = types.FunctionType(value.__code__, main, value.__name__, value.__defaults__, value.__closure__)
        moved.__kwdefaults__, moved.__qualname__ = value.__kwdefaults__, value.__qualname__
        moved.__dict__.update(value.__dict__)
        value = moved
    main[name] = value
"""


class _Definitions:
    def __reduce__(self) -> tuple[Any, ...]:
        own = {
            name: value
            for name, value in list(vars(sys.modules["__main__"]).items())
            if issubclass(type(value), (FunctionType, type)) and value.__module__ == "__main__"
        }
        try:
            definitions = cloudpickle.dumps(own)
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError):
            definitions = cloudpickle.dumps({name: value for name, value in own.items() if _can_send(value)})
        return exec, (_UNPACK, {"definitions": definitions})


def _can_send(value: object) -> bool:
    """One that uses an open file or a lock cannot be sent, but the child may well not need it."""
    try:
        cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError):
        return False
    return True


def _adapt(spawn: Any) -> None:
    get_preparation_data = spawn.get_preparation_data
    spawn.get_preparation_data = lambda name: {**get_preparation_data(name), "definitions": _Definitions()}


def install() -> None:
    when_imported("multiprocessing.spawn", _adapt)
