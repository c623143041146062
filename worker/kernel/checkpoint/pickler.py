"""A pickler that chooses a reducer for each class, and writes one pickle after another with one memo."""

import argparse
import copyreg
import functools
import pickle
import sys
import threading
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped, import-not-found, unused-ignore]

from . import arrays, calls, databases, definitions, instances, makers, rebuild, singletons
from . import standard_types as standard
from .calls import Call, Reducer

_DEEP_FRAMES, _DEEP_STACK_BYTES = 600_000, 1 << 30  # Six frames to a level. The stack is only reserved.

# By the name of the class or of a base, so that no library has to be imported.
_REDUCERS: dict[str, Reducer] = {
    "builtins.code": definitions.reduce_code,
    "builtins.member_descriptor": definitions.reduce_slot,
    "builtins.cell": definitions.reduce_cell,
    "functools._lru_cache_wrapper": definitions.reduce_cached_function,
    **dict.fromkeys(
        [f"typing.{name}" for name in ("TypeVar", "ParamSpec", "TypeVarTuple", "NewType", "TypeAliasType")],
        definitions.reduce_type_variable,
    ),
    **dict.fromkeys(["_thread.lock", "_thread.RLock"], standard.reduce_lock),
    **dict.fromkeys(["builtins.weakref", "weakref.ReferenceType"], standard.reduce_weak_reference),
    **dict.fromkeys(
        ["weakref.WeakValueDictionary", "weakref.WeakKeyDictionary"], standard.reduce_weak_mapping
    ),
    **dict.fromkeys(
        [f"builtins.{name}" for name in ("dict_keys", "dict_values", "dict_items", "mappingproxy")],
        standard.reduce_view,
    ),
    **dict.fromkeys(
        [
            f"_io.{name}"
            for name in ("FileIO", "BufferedReader", "BufferedWriter", "BufferedRandom", "TextIOWrapper")
        ],
        standard.reduce_file,
    ),
    "threading.Condition": standard.reduce_condition,
    "builtins.memoryview": standard.reduce_memory_view,
    "re.Match": standard.reduce_match,
    "logging.FileHandler": standard.reduce_log_file,
    # Pickle would take these, and they would come back as the husks of what they stood for.
    "threading.Thread": standard.refuse("a thread"),
    "subprocess.Popen": standard.refuse("a running process", lambda child: child.returncode is not None),
    "concurrent.futures._base.Executor": standard.refuse("a pool of threads or processes"),
    "concurrent.futures._base.Future": standard.refuse("unfinished work", lambda future: future.done()),
    "multiprocessing.connection._ConnectionBase": standard.refuse("a pipe"),
    "tempfile._TemporaryFileCloser": standard.refuse("an open temporary file", lambda own: own.close_called),
    "selectors.BaseSelector": standard.refuse("a selector"),
    "weakref.finalize": standard.refuse("a finaliser", lambda finaliser: not finaliser.alive),
    "sqlalchemy.orm.mapper.Mapper": standard.refuse("a class that SQLAlchemy has mapped"),
    "sqlalchemy.pool.base.Pool": standard.refuse("a pool of database connections"),
    "sqlite3.Connection": databases.reduce_sqlite,
    "sqlite3.Cursor": databases.reduce_sqlite_cursor,
    **dict.fromkeys(
        ["_duckdb.DuckDBPyConnection", "duckdb.duckdb.DuckDBPyConnection"], databases.reduce_duckdb
    ),
    "numpy.memmap": arrays.reduce_mapped_array,
    "pandas.core.generic.NDFrame": instances.reduce_with_attributes,
    "polars.series.series.Series": arrays.reduce_polars_series,
    "polars.dataframe.frame.DataFrame": arrays.reduce_polars_frame,
}


class Buffers(list[Any]):
    """Holds a pickle until it is known to be whole. A large buffer arrives uncopied, and stays that way."""

    def __init__(self, on_progress: Callable[[], None]) -> None:
        self._on_progress = on_progress

    def write(self, buffer: Any) -> None:
        self.append(buffer.raw() if isinstance(buffer, pickle.PickleBuffer) else buffer)
        self._on_progress()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, namespace: dict[str, Any], views: dict[int, Any], buffers: Buffers) -> None:
        super().__init__(buffers, protocol=5)
        self.namespace, self.buffers = namespace, buffers
        self.notes: dict[str, None] = {}  # In order, and each once.
        self._by_id = views | singletons.of_kernel()
        self._by_class: dict[int, tuple[type, Reducer | None]] = {}
        self._unlisted_modules: dict[int, Any] = {}
        self._class_tokens: dict[int, list[type]] = {}
        # Pickle asks no reducer about a dict or a text. So these take over stand-ins' places in the memo, and
        # every mention of them loads as the live one. argparse compares its constant with `is`.
        originals = (namespace, argparse.SUPPRESS)
        stand_ins = (Call(rebuild.live_namespace), Call(getattr, argparse, "SUPPRESS"))
        self.dump((stand_ins, calls.MAKERS))
        memo = self.memo.copy()  # type: ignore[has-type]
        for original, stand_in in zip(originals, stand_ins, strict=True):
            memo[id(original)] = (memo.pop(id(stand_in))[0], original)
        self.memo = memo

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if id(kind) not in self._by_class:
            self._by_class[id(kind)] = (kind, self._choose(kind))
            self._by_id = singletons.of_class(kind) | self._by_id
        if id(value) in self._by_id:
            return self._by_id[id(value)]
        reduce = self._by_class[id(kind)][1]
        return reduce(value, self.notes.setdefault) if reduce else NotImplemented

    def _choose(self, kind: type) -> Reducer | None:
        if issubclass(kind, type):
            return self._reduce_class
        if kind is ModuleType:
            return lambda module, _: definitions.reduce_module(module, self._unlisted_modules)
        if kind is FunctionType:
            return self._reduce_function
        if kind is Call or kind in copyreg.dispatch_table or kind.__name__.startswith("odict_"):
            return None
        for owner in kind.__mro__:
            if reducer := _REDUCERS.get(f"{owner.__module__}.{owner.__qualname__}"):
                return reducer
        return None if kind in self.dispatch_table else instances.choose(kind)

    def _reduce_class(self, cls: type, _: object) -> Any:
        if calls.is_own_class(cls):
            return definitions.reduce_class(cls, self._class_tokens)
        reduced = super().reducer_override(cls)
        if reduced is not NotImplemented and len(reduced) > 2:  # cloudpickle would make a Python class of it.
            raise calls.NotKept(f"it is or holds the native class {cls.__name__}, which cannot be imported")
        return reduced

    def _reduce_function(self, function: FunctionType, _: object) -> Any:
        if function.__globals__ is vars(makers):
            return calls.reduce_maker(function)
        reduced = definitions.reduce_function(function, self.namespace, self._unlisted_modules)
        return super().reducer_override(function) if reduced is None else reduced

    def dump_deep(self, value: Any) -> None:
        """For a long chain of objects. The C pickler's depth has a fixed limit, and the Python one's has not."""
        deep: Any = pickle._Pickler(self.buffers, protocol=5)
        deep.memo, deep.dispatch_table = self.memo.copy(), self.dispatch_table
        deep.reducer_override = self.reducer_override
        # Python 3.12 counts a method that is called with * against the C limit, but not a function.
        deep.save_reduce = lambda make, arguments, state=None, items=None, pairs=None, fill=None, obj=None: (
            pickle._Pickler.save_reduce(deep, make, arguments, state, items, pairs, fill, obj=obj)  # type: ignore[attr-defined]
        )
        _with_deep_stack(functools.partial(deep.dump, value))
        self.memo = deep.memo


def _with_deep_stack(work: Callable[[], None]) -> None:
    errors: list[BaseException] = []

    def run() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error.with_traceback(None))

    limit, size = sys.getrecursionlimit(), threading.stack_size(_DEEP_STACK_BYTES)
    try:
        sys.setrecursionlimit(_DEEP_FRAMES)
        thread = threading.Thread(target=run)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(size)
        sys.setrecursionlimit(limit)
    if errors:
        raise errors[0]
