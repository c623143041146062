"""Reducers for numpy's and polars' objects."""

import collections
import itertools
import mmap
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from . import makers
from .calls import Call, Note, NotKept, portable_path

_SEARCH_DEPTH, _SEARCH_WIDTH, _SEARCH_BUDGET = 3, 10_000, 200_000


def _held(value: Any) -> Iterable[Any]:
    kind = type(value)
    if kind is dict:
        return dict.values(value)
    if kind in (list, tuple):
        return value  # type: ignore[no-any-return]
    if kind.__module__ == "__main__" and kind.__dictoffset__ and not issubclass(kind, type):
        return object.__getattribute__(value, "__dict__").values()  # type: ignore[no-any-return]
    return ()


def _users_arrays(values: list[Any], array: type) -> Iterator[Any]:
    """Those in variables, and in the user's own containers near them. pandas counts on its own being copied."""
    for _ in range(_SEARCH_DEPTH + 1):
        yield from (value for value in values if type(value) is array)
        inner = (itertools.islice(_held(value), _SEARCH_WIDTH) for value in values)
        values = list(itertools.islice(itertools.chain.from_iterable(inner), _SEARCH_BUDGET))


def views(variables: Iterable[Any]) -> dict[int, Any]:
    """The reduction for each array that shares its memory with another, by the array's id."""
    array = getattr(sys.modules.get("numpy"), "ndarray", None)
    families = collections.defaultdict(dict)  # type: dict[int, dict[int, Any]]
    for value in _users_arrays(list(variables), array) if array else ():
        families[id(value.base if type(value.base) is array else value)][id(value)] = value
    return {
        key: (
            makers.array_view,
            (
                *(view.base, view.shape, view.dtype),
                *(view.ctypes.data - view.base.ctypes.data, view.strides, view.flags.writeable),
            ),
        )
        for root, family in families.items()
        for key, view in family.items()
        if len(family) > 1 and key != root and view.base.flags.forc and view.size and not view.dtype.hasobject
    }


def reduce_mapped_array(array: Any, note: Note) -> Any:
    """Pickle would make it an array in memory, whose changes no longer reach the file."""
    if array.filename is None:
        return NotImplemented
    if array.mode == "c":
        note("all is kept but its mapping from a file")
        return NotImplemented
    if not isinstance(array.base, mmap.mmap):
        raise NotKept("it is or holds a part of a numpy.memmap; take that part again")
    path = Call(os.path.expanduser, portable_path(str(array.filename)))
    order = "C" if array.flags.c_contiguous else "F"
    return type(array), (path, array.dtype, array.mode.replace("w", "r"), array.offset, array.shape, order)


def reduce_polars_series(series: Any, _: Note) -> Any:
    """polars joins chunks on its pool of threads, and a fork has none."""
    if series.n_chunks() == 1:
        return NotImplemented
    return makers.polars_series, ([(type(chunk), chunk.__getstate__()) for chunk in series.get_chunks()],)


def reduce_polars_frame(frame: Any, _: Note) -> Any:
    is_plain = type(frame) is sys.modules["polars"].DataFrame
    return (type(frame), (frame.get_columns(),)) if is_plain and frame.width else NotImplemented
