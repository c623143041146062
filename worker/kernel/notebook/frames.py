"""One face for pandas' and polars' frames. `rows` is a slice or an array of positions."""

import sys
from typing import Any, NamedTuple, Protocol


class Column(NamedTuple):
    name: str
    type: str
    is_number: bool
    is_index: bool = False


class Frame(Protocol):
    height: int
    columns: list[Column]

    def texts(self, column: int, rows: Any) -> list[str | None]:
        """The values as they are shown, with None for a missing one."""

    def contains(self, column: int, rows: Any, text: str) -> Any:
        """For each row, whether what is shown has this lower-case text."""

    def keys(self, column: int, rows: Any) -> tuple[Any, Any]:
        """Which rows have a value, and an array by which those sort."""


def library_of(value: object) -> str | None:
    """Imports nothing, and runs none of the value's code."""
    for name in ("pandas", "polars"):
        module = sys.modules.get(name)
        kinds = tuple(getattr(module, kind) for kind in ("DataFrame", "Series") if hasattr(module, kind))
        if issubclass(type(value), kinds):
            return name
    return None


def size_in_bytes(value: Any) -> int:
    if library_of(value) == "polars":
        return int(value.estimated_size())
    usage = value.memory_usage()  # Of each column, unless it is a Series.
    return int(usage if value.ndim == 1 else usage.sum())


def adapt(value: Any) -> Frame:
    frame = value.to_frame() if len(value.shape) == 1 else value
    return _Pandas(frame) if library_of(value) == "pandas" else _Polars(frame)


class _Pandas:
    def __init__(self, frame: Any) -> None:
        self._pandas = pandas = sys.modules["pandas"]
        self._frame = frame
        self.height = len(frame)
        index = frame.index
        only_counts = isinstance(index, pandas.RangeIndex) and (index.start, index.step) == (0, 1)
        self._levels = 0 if only_counts and index.name is None else index.nlevels
        levels = [index[:0].get_level_values(level) for level in range(self._levels)]
        self.columns = [
            *(self._describe("index" if it.name is None else it.name, it.dtype, True) for it in levels),
            *(self._describe(name, kind, False) for name, kind in frame.dtypes.items()),
        ]

    @staticmethod
    def _describe(name: object, kind: Any, is_index: bool) -> Column:
        label = " / ".join(map(str, name)) if isinstance(name, tuple) else str(name)
        return Column(label, str(kind), kind.kind in "iuf", is_index)

    def _series(self, column: int, rows: Any) -> Any:
        if column < self._levels:
            return self._pandas.Series(self._frame.index[rows].get_level_values(column))
        return self._frame.iloc[:, column - self._levels].iloc[rows]

    @staticmethod
    def _as_text(series: Any) -> Any:
        if series.dtype == object:  # `astype` would decode bytes, and fail on some.
            return series.map(str).astype(str)
        return series.astype(str)

    def texts(self, column: int, rows: Any) -> list[str | None]:
        series = self._series(column, rows)
        return [
            None if gone else text for gone, text in zip(series.isna(), self._as_text(series), strict=True)
        ]

    def contains(self, column: int, rows: Any, text: str) -> Any:
        series = self._series(column, rows)
        found = self._as_text(series).str.lower().str.contains(text, regex=False, na=False)
        return found.to_numpy(bool) & series.notna().to_numpy()

    def keys(self, column: int, rows: Any) -> tuple[Any, Any]:
        series = self._series(column, rows)
        present = series.notna().to_numpy()
        values = series[present]
        if getattr(values.dtype, "ordered", False):
            return present, values.cat.codes.to_numpy()
        if hasattr(values.array, "asi8"):  # Times, which would otherwise become slow objects.
            return present, values.array.asi8
        return present, values.to_numpy()


class _Polars:
    def __init__(self, frame: Any) -> None:
        self._polars = sys.modules["polars"]
        self._frame = frame
        self.height = frame.height
        self.columns = [Column(name, str(kind), kind.is_numeric()) for name, kind in frame.schema.items()]

    def _series(self, column: int, rows: Any) -> Any:
        return self._frame.to_series(column)[rows]

    def _as_text(self, series: Any) -> Any:
        polars = self._polars
        if series.dtype.is_nested() or series.dtype in (polars.Object, polars.Binary, polars.Duration):
            return polars.Series(
                [None if it is None else str(it) for it in series.to_list()], dtype=polars.String
            )
        return series.cast(polars.String)

    def texts(self, column: int, rows: Any) -> list[str | None]:
        return list(self._as_text(self._series(column, rows)))

    def contains(self, column: int, rows: Any, text: str) -> Any:
        lower = self._as_text(self._series(column, rows)).str.to_lowercase()
        return lower.str.contains(text, literal=True).fill_null(False).to_numpy()

    def keys(self, column: int, rows: Any) -> tuple[Any, Any]:
        polars, series = self._polars, self._series(column, rows)
        if series.dtype.is_float():
            series = series.fill_nan(None)
        elif series.dtype.is_temporal() or series.dtype == polars.Enum:
            series = series.to_physical()
        elif not series.dtype.is_numeric():
            series = self._as_text(series)
        return series.is_not_null().to_numpy(), series.drop_nulls().to_numpy()
