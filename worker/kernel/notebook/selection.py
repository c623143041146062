"""The rows of a frame that match a search, in the order of a column.

The kernel can run no cell while it answers, so the work is done in short steps. Nor is a large frame ever sorted
whole: its rows are dealt into ordered buckets, a byte for each, and only the buckets on show are sorted.
"""

import importlib
import re
import time
from collections.abc import Iterator
from typing import Any

from .. import secret_answers
from .frames import Column, Frame

_STEP_ROWS = 100_000
_SAMPLE_ROWS = 8192
_MAX_BOUNDS = (
    127  # A bucket below each, one of its equals, one above them all, and the last for missing values.
)
_MISSING = 255
_KEPT_BUCKETS = 4
_IN_NUMBER = re.compile(r"[-+.\de]+|-?i?n?f?|n?a?n?")
_IN_DATE = re.compile(r"[-+.:\d ]+")


def _may_show(column: Column, text: str) -> bool:
    """Writing out numbers and dates is most of a search's work, and a word is in none of them."""
    if column.is_number:
        return _IN_NUMBER.fullmatch(text) is not None
    return not column.type.lower().startswith("date") or _IN_DATE.fullmatch(text) is not None


class Selection:
    def __init__(self, frame: Frame, search: str, sort: int | None) -> None:
        self._numpy = importlib.import_module("numpy")
        self._frame = frame
        self._search = search.lower()
        self._sort = sort
        self._matches: Any = None  # Positions, or None for every row.
        self._buckets: Any = None  # One for each match.
        self._sizes: Any = None
        self._sorted: dict[int, Any] = {}
        self._sorts_as_text = False
        self._steps = self._prepare()
        self.progress = 0.0  # It is 1 once `positions` may be called.

    def __len__(self) -> int:
        return self._frame.height if self._matches is None else len(self._matches)

    def advance(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.progress < 1 and time.monotonic() < deadline:
            self.progress = next(self._steps, 1.0)

    def _prepare(self) -> Iterator[float]:
        stages = [self._find] * bool(self._search) + [self._deal] * (self._sort is not None)
        for done, stage in enumerate(stages):
            for part in stage():
                yield (done + part) / len(stages)

    def _find(self) -> Iterator[float]:
        numpy, frame = self._numpy, self._frame
        columns = [at for at, column in enumerate(frame.columns) if _may_show(column, self._search)]
        found = numpy.zeros(frame.height, bool)
        for start in range(0, frame.height, _STEP_ROWS):
            rows = slice(start, start + _STEP_ROWS)
            for column in columns:
                found[rows] |= self._contains(column, rows)
                yield start / frame.height
        self._matches = numpy.flatnonzero(found)

    def _contains(self, column: int, rows: slice) -> Any:
        found = self._frame.contains(column, rows, self._search)
        if secret_answers.are_known() and found.any():  # Or a guest could guess one, letter by letter.
            hits = self._numpy.flatnonzero(found)
            texts = self._frame.texts(column, hits + rows.start)
            found = found.copy()
            found[hits] = [self._search in secret_answers.mask(text or "").lower() for text in texts]
        return found

    def _rows(self, among_matches: Any) -> Any:
        return among_matches if self._matches is None else self._matches[among_matches]

    def _keys(self, rows: Any) -> tuple[Any, Any]:
        assert self._sort is not None
        if not self._sorts_as_text:
            return self._frame.keys(self._sort, rows)
        numpy, texts = self._numpy, self._frame.texts(self._sort, rows)
        present = numpy.array([text is not None for text in texts], bool)
        return present, numpy.array(texts, object)[present]

    def _deal(self) -> Iterator[float]:
        try:
            yield from self._deal_by_keys()
        except (TypeError, ValueError):  # Its values cannot be compared, such as numbers among words.
            self._sorts_as_text = True
            yield from self._deal_by_keys()

    def _deal_by_keys(self) -> Iterator[float]:
        numpy, count = self._numpy, len(self)
        picks = numpy.random.default_rng(0).choice(count, min(count, _SAMPLE_ROWS), replace=False)
        sample = numpy.sort(self._keys(self._rows(picks))[1])
        bounds = numpy.unique(sample[:: len(sample) // _MAX_BOUNDS + 1])
        buckets = numpy.full(count, _MISSING, numpy.uint8)
        sizes = numpy.zeros(_MISSING + 1, numpy.int64)
        for start in range(0, count, _STEP_ROWS):
            step = slice(start, start + _STEP_ROWS)
            present, keys = self._keys(self._rows(step))
            if len(bounds):
                below = numpy.searchsorted(bounds, keys)
                buckets[step][present] = 2 * below + (bounds[numpy.minimum(below, len(bounds) - 1)] == keys)
            else:
                buckets[step][present] = 0
            sizes += numpy.bincount(buckets[step], minlength=len(sizes))
            yield start / count
        self._buckets, self._sizes = buckets, sizes

    def _bucket(self, number: int) -> Any:
        if number not in self._sorted:
            rows = self._rows(self._numpy.flatnonzero(self._buckets == number))
            if number % 2 == 0:  # The rows of an odd one are all equal.
                rows = rows[self._numpy.argsort(self._keys(rows)[1], kind="stable")]
            if len(self._sorted) == _KEPT_BUCKETS:
                del self._sorted[next(iter(self._sorted))]
            self._sorted[number] = rows
        return self._sorted[number]

    def positions(self, start: int, count: int, descending: bool) -> Any:
        """Where in the frame these rows of the selection are. Missing values come last, either way."""
        numpy = self._numpy
        if self._sort is None:
            return self._rows(numpy.arange(min(start, len(self)), min(start + count, len(self))))
        found: list[int] = []
        for number in (*range(_MISSING)[:: -1 if descending else 1], _MISSING):
            size = int(self._sizes[number])
            if start < size and len(found) < count:
                rows = self._bucket(number)[:: -1 if descending and number != _MISSING else 1]
                found += rows[start : start + count - len(found)].tolist()
            start = max(start - size, 0)
        return numpy.array(found, numpy.int64)
