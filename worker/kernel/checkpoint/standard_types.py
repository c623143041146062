"""Reducers for the standard library's objects that pickle refuses, or would bring back changed."""

import collections
import contextlib
import gc
import io
import os
import re
import stat
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from . import makers, watch
from .calls import Call, Note, NotKept, Reducer, portable_path, with_attributes

_FILES = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def refuse(what: str, unless: Callable[[Any], bool] = lambda _: False) -> Reducer:
    def reduce(value: Any, _: Note) -> Any:
        if not unless(value):
            _cannot_save(what)
        return NotImplemented

    return reduce


def _cannot_save(what: str) -> NoReturn:
    raise NotKept(f"it is or holds {what}, which cannot be saved")


def reduce_lock(lock: Any, note: Note) -> Any:
    if not repr(lock).startswith("<unlocked"):  # Before Python 3.14, an RLock has no `locked`.
        note("all is kept but the hold on a lock, which is now free")
    return makers.lock, (type(lock).__name__ == "RLock",)


def reduce_condition(condition: Any, _: Note) -> Any:
    """The threads that wait for it do not come along."""
    return object.__new__, (type(condition),), vars(condition) | {"_waiters": collections.deque()}


def reduce_weak_reference(reference: Any, _: Note) -> Any:
    if type(reference) is not weakref.ref:
        return NotImplemented
    if reference.__callback__ is not None:
        _cannot_save("a weak reference with a callback")
    target = reference()
    return weakref.ref, (Call(set) if target is None else target,)  # The set dies when the load ends.


def reduce_weak_mapping(mapping: Any, _: Note) -> Any:
    if type(mapping).__module__ != "weakref":
        _cannot_save("a subclass of a weak dictionary")
    return type(mapping), (), None, None, iter(list(mapping.items()))


def reduce_view(view: Any, _: Note) -> Any:
    """A view of a dict goes on following it."""
    [mapping] = gc.get_referents(view)
    if type(view).__name__ != "mappingproxy":
        return getattr(dict, type(view).__name__.removeprefix("dict_")), (mapping,)
    return type(view), (mapping,)


def reduce_memory_view(view: memoryview, _: Note) -> Any:
    whole = memoryview(view.obj)
    if (whole.shape, whole.strides, whole.format) != (view.shape, view.strides, view.format):
        _cannot_save("a memoryview of a part of an object")
    return (
        (memoryview.toreadonly, (Call(memoryview, view.obj),)) if view.readonly else (memoryview, (view.obj,))
    )


def reduce_match(match: re.Match[Any], _: Note) -> Any:
    for start in (match.pos, match.start()):  # One from `finditer` is found only from where it starts.
        for find in (re.Pattern.search, re.Pattern.fullmatch):
            arguments = (match.re, match.string, start, match.endpos)
            if (again := find(*arguments)) and again.regs == match.regs:
                return find, arguments
    _cannot_save("a match of a regular expression")


def reduce_file(file: Any, _: Note) -> Any:
    """It is opened again at the same position, and never emptied or created."""
    kind = type(file)
    if kind.__module__ != "_io":
        return NotImplemented
    if file.closed:
        mode = getattr(file, "mode", "r")  # One that wraps no real file, as gzip's, has none.
        return makers.closed_file, (getattr(file, "name", ""), mode, kind is not io.FileIO)
    if watch.sealed and not isinstance(getattr(file, "buffer", None), io.BytesIO):
        raise NotKept("it is or holds an open file, which a save in the background cannot reach")
    if kind is io.FileIO:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or not status.st_nlink:
            _cannot_save("an open pipe, device or deleted file")
        path = os.readlink(f"/proc/self/fd/{file.fileno()}")
        return makers.raw_file, (portable_path(path), file.name, file.mode, file.tell())
    if not file.seekable():
        _cannot_save("an open pipe or device")
    if kind is not io.TextIOWrapper:
        return makers.wrapped_file, (kind, file.raw, {}, file.tell())
    options = {
        name: getattr(file, name) for name in ("encoding", "errors", "line_buffering", "write_through")
    }
    # No attribute gives `newline`. Among the texts that the file refers to, it follows the encoding.
    second = [text for text in gc.get_referents(file) if type(text) is str][1]
    options["newline"] = None if second.strip() else second
    return with_attributes(makers.wrapped_file, (kind, file.buffer, options, file.tell()), vars(file))


def reduce_log_file(handler: Any, _: Note) -> Any:
    """With no stream, it opens its file at the next record."""
    path = Call(os.path.expanduser, portable_path(handler.baseFilename))
    return (
        object.__new__,
        (type(handler),),
        vars(handler) | {"stream": None, "mode": "a", "baseFilename": path},
    )


def flush_files() -> None:
    """Text that Python still buffers belongs in the files that the checkpoint takes."""
    writable = set()
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(FileNotFoundError):
            path = f"/proc/self/fd/{name}"
            if os.lstat(path).st_mode & stat.S_IWUSR and os.path.isfile(path):
                writable.add(int(name))
    for candidate in gc.get_objects() if writable else ():
        if issubclass(type(candidate), _FILES):
            with contextlib.suppress(Exception):  # It may be closed, or wrap any object at all.
                if candidate.fileno() in writable:
                    candidate.flush()
