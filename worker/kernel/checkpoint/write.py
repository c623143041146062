"""Pickles a namespace: one pickle for each variable, all with one memo, so that shared objects stay shared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .. import secret_answers
from . import read, watch
from .pickler import Buffers, Pickler
from .secret_finder import SecretFinder


@dataclass
class Written:
    buffers: list[Any] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)  # For each that is left out.
    notes: dict[str, list[str]] = field(default_factory=dict)  # For each that is kept in part.


class _Searcher(SecretFinder, Pickler):
    def holds_secret(self, value: Any) -> bool:
        self.dump(value)
        return self.found


def _is_too_deep(error: BaseException) -> bool:
    return isinstance(error, RecursionError) or isinstance(error.__cause__, RecursionError)


def dump(
    namespace: dict[str, Any], values: dict[str, Any], views: dict[int, Any], on_progress: Callable[[], None]
) -> Written:
    written = Written(reasons={name: watch.left_out[name] for name in values if name in watch.left_out})
    deep: set[str] = set()

    def add(pickler: Pickler, name: str, value: Any) -> bool:
        start = len(pickler.buffers)
        pickler.notes.clear()
        try:
            (pickler.dump_deep if name in deep else pickler.dump)(value)
            is_suspect = secret_answers.may_be_in_pickle(pickler.buffers[start:])
            if is_suspect and _Searcher(namespace, views, Buffers(on_progress)).holds_secret(value):
                written.reasons[name] = secret_answers.SKIP_REASON
        except (MemoryError, KeyboardInterrupt):
            raise
        except BaseException as error:
            if _is_too_deep(error) and name not in deep:
                deep.add(name)
                return False
            written.reasons[name] = secret_answers.mask(read.describe(error))
        if pickler.notes and name not in written.reasons:
            written.notes[name] = list(pickler.notes)
        return name not in written.reasons

    # A failure spoils the memo. So a pass that meets one only finds the others, and another pass follows.
    while True:
        is_whole, written.notes = True, {}
        pickler = Pickler(namespace, views, Buffers(on_progress))
        for name, value in values.items():
            if name not in written.reasons:
                watch.begin(name)
                if not add(pickler, name, value):
                    is_whole, pickler = False, Pickler(namespace, views, Buffers(on_progress))
        if is_whole:
            watch.begin(None)
            written.buffers = pickler.buffers
            return written
