"""Pickles a namespace: one pickle for each variable, all with one memo, so that shared objects stay shared."""

import builtins
import functools
import io
import marshal
import os
import pickle
import sys
from types import CellType, CodeType, FunctionType
from typing import Any

import cloudpickle  # type: ignore[import-untyped, import-not-found, unused-ignore]
from IPython.core.getipython import get_ipython

from .. import secret_answers
from . import read, rebuild
from .secret_finder import SecretFinder

_CACHED_FUNCTION = type(functools.cache(len))
_DISPATCHER_CODE = functools.singledispatch(len).__code__  # type: ignore[attr-defined]


class _Pieces(list[Any]):
    """Holds a pickle until it is known to be whole. A large buffer arrives uncopied, and stays that way."""

    def write(self, piece: Any) -> None:
        self.append(piece.raw() if isinstance(piece, pickle.PickleBuffer) else piece)


class _Namespace:
    def __reduce__(self) -> Any:
        return rebuild.live_namespace, ()


def _kernel_objects() -> dict[int, Any]:
    """Every kernel has its own of these, and a variable that names one means the live one."""
    homes = {
        sys: ("__stdin__", "__stdout__", "__stderr__"),
        os: ("environ",),
        builtins: ("input", "ask_user"),
    }
    reductions: dict[int, Any] = {
        id(getattr(module, name)): (getattr, (module, name))
        for module, names in homes.items()
        for name in names
        # Not one of the user's that has been put in its place.
        if getattr(getattr(module, name, None), "__module__", "__main__") != "__main__"
    }
    return {**reductions, id(get_ipython()): (get_ipython, ())}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, namespace: dict[str, Any], views: set[int]) -> None:
        self.pieces = _Pieces()
        super().__init__(self.pieces, protocol=5)
        self.namespace, self.views = namespace, views
        self.kernel_objects = _kernel_objects()
        self.cells: dict[int, tuple[CellType, CellType]] = {}
        self.globals_ref[id(namespace)] = namespace
        # The namespace takes over a stand-in's place in the memo, so every mention of it loads as the live one.
        stand_in = _Namespace()
        self.dump(stand_in)
        memo = self.memo.copy()  # type: ignore[has-type]
        memo[id(namespace)] = (memo.pop(id(stand_in))[0], namespace)
        self.memo = memo

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if id(value) in self.kernel_objects:
            return self.kernel_objects[id(value)]
        if kind is functools.cached_property:  # It holds a lock before Python 3.12.
            return rebuild.cached_property, (value.func, value.attrname)
        if kind is FunctionType and value.__code__ is _DISPATCHER_CODE and value.__module__ == "__main__":
            return rebuild.dispatcher, (dict(value.registry),)
        if kind is io.TextIOWrapper and value not in (sys.stdout, sys.stderr):
            # cloudpickle would quietly turn it into a copy of its text.
            raise TypeError("cannot pickle a file object")
        if kind is _CACHED_FUNCTION and value.__module__ == "__main__":
            return rebuild.cached_function, (value.__wrapped__, value.cache_parameters())
        if kind is CodeType:
            # cloudpickle would drop the file's name, by which tracebacks find the source.
            return marshal.loads, (marshal.dumps(value),)
        if id(value) in self.views:
            offset = value.ctypes.data - value.base.ctypes.data
            return kind, (value.shape, value.dtype, value.base, offset, value.strides)
        reduced = super().reducer_override(value)
        if kind is not FunctionType or reduced is NotImplemented:
            return reduced
        make, (*arguments, empty_cells), state, *rest = reduced
        if value.__globals__ is self.namespace:
            # It finds its globals when it runs, so one that cannot be saved does not take the function along.
            state[1]["__globals__"] = {}
        if value.__closure__:
            # cloudpickle gives each function cells of its own, which would part two that share a `nonlocal`.
            pairs = zip(value.__closure__, empty_cells, strict=True)
            empty_cells = tuple(self.cells.setdefault(id(pair[0]), pair)[1] for pair in pairs)
        return make, (*arguments, empty_cells), state, *rest


class _Searcher(SecretFinder, _Pickler):
    def holds_secret(self, value: Any) -> bool:
        self.dump(value)
        return self.found


def _views(variables: dict[str, Any]) -> set[int]:
    """The arrays that are views of another variable. Others are copied: pandas counts on that."""
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    arrays = {id(value): value for value in variables.values() if type(value) is array}
    return {
        key
        for key, value in arrays.items()
        if id(value.base) in arrays and value.base.flags.forc and value.size and not value.dtype.hasobject
    }


def dump(namespace: dict[str, Any], variables: dict[str, Any]) -> tuple[list[Any], dict[str, str]]:
    """The pieces of the stream, and the reason for each variable that is left out."""
    views = _views(variables)
    reasons: dict[str, str] = {}
    # A failure spoils the memo. So a pass that meets one only finds the others, and another pass follows.
    while True:
        known = len(reasons)
        pickler = _Pickler(namespace, views)
        for name, value in variables.items():
            if name in reasons:
                continue
            start = len(pickler.pieces)
            try:
                pickler.dump(value)
                is_suspect = secret_answers.may_be_in_pickle(pickler.pieces[start:])
                if is_suspect and _Searcher(namespace, views).holds_secret(value):
                    reasons[name] = secret_answers.SKIP_REASON
            except MemoryError:
                raise
            except (Exception, SystemExit) as error:
                reasons[name] = secret_answers.mask(read.describe(error))
            if name in reasons:
                pickler = _Pickler(namespace, views)
        if len(reasons) == known:
            return pickler.pieces, reasons
