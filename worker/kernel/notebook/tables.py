"""Serves the rows of frames, which the page knows by a variable's name or by a mark on their output."""

import contextlib
import hashlib
import weakref
from collections.abc import Callable
from typing import Any

from .. import secret_answers
from ..registry import Json, Query, Refusal, handler
from ..shell import Shell
from . import frames
from .selection import Selection

MARK = "kernelgate_table"
MAX_COLUMNS = 50
MAX_CELL_CHARACTERS = 300
_WORK_S = 0.25
_KEPT_SELECTIONS = 4
# A frame such as that of `display(df.head())` is held by nothing else.
_KEPT_FRAMES = 64
_KEPT_BYTES = 64_000_000

_shown: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_kept: list[tuple[Any, int]] = []
_selections: dict[tuple[object, ...], Selection] = {}


def install(shell: Shell, is_for_notebook: Callable[[], bool]) -> None:
    format_plainly = shell.display_formatter.format

    def format_and_mark(value: object, *args: Any, **kwargs: Any) -> tuple[Json, Json]:
        data, metadata = format_plainly(value, *args, **kwargs)
        if "text/html" in data and is_for_notebook() and frames.library_of(value):
            metadata = {**metadata, MARK: _mark(shell, value, str(data["text/html"]))}
        return data, metadata

    shell.display_formatter.format = format_and_mark


def _key_for(shell: Shell, value: Any, html: str) -> str:
    """The same on each run of a notebook, since it is saved in the file and would show in every diff."""
    key = ascii((shell.execution_count, value.shape, secret_answers.mask(html)))
    while True:
        key = hashlib.sha256(key.encode()).hexdigest()[:12]
        # Two frames may differ only in rows that their HTML leaves out.
        if _shown.get(key, value) is value:
            return key


def _mark(shell: Shell, value: Any, html: str) -> Json:
    """The variable's name finds the frame again after a checkpoint, which keeps nothing of this module."""
    key = _key_for(shell, value, html)
    _shown[key] = value
    names = [name for name, held in list(shell.user_ns.items()) if held is value and str(name)[:1] != "_"]
    if (size := frames.size_in_bytes(value)) <= _KEPT_BYTES:
        _kept.append((value, size))
        while len(_kept) > _KEPT_FRAMES or sum(size for _, size in _kept) > _KEPT_BYTES:
            del _kept[0]
    return {"table": key, "shape": list(value.shape), **({"variable": names[0]} if names else {})}


def _find(query: Query) -> Any:
    key, name = query.fields.get("table"), query.fields.get("variable")
    if key is None and name is None:
        raise Refusal("bad_request", "Give `table` or `variable`.")
    value = _shown.get(key or "")
    if value is None:
        value = query.shell.user_ns.get(name)
    if frames.library_of(value):
        return value
    if key is None:
        raise Refusal("not_found", f"The session has no pandas or polars frame named {name!r}.")
    raise Refusal("not_found", "The session no longer holds this frame. Run its cell again.")


def _forget_selections() -> None:
    _selections.clear()


def _select(query: Query, value: Any, frame: frames.Frame) -> Selection:
    search, sort = query.fields.get("search", ""), query.fields.get("sort")
    if sort is not None and sort >= len(frame.columns):
        raise Refusal("bad_request", f"The frame has no column {sort} to sort by.")
    # Any code that runs may change the frame, or delete it and expect its memory back.
    with contextlib.suppress(ValueError):
        query.shell.events.unregister("post_execute", _forget_selections)
    query.shell.events.register("post_execute", _forget_selections)
    key = (query.fields.get("table"), query.fields.get("variable"), id(value), value.shape, search, sort)
    selection = _selections.pop(key, None)
    if selection is None:
        selection = Selection(frame, search, sort)
    selection.advance(_WORK_S)  # If this raises, the half-made selection is dropped.
    _selections[key] = selection
    if len(_selections) > _KEPT_SELECTIONS:
        del _selections[next(iter(_selections))]
    return selection


def _shorten(text: str | None) -> str | None:
    if text is not None and len(text) > MAX_CELL_CHARACTERS:
        text = text[:MAX_CELL_CHARACTERS] + "…"
    return text and secret_answers.mask(text)


@handler("table")
def table(query: Query) -> Json:
    fields, value = query.fields, _find(query)
    frame = frames.adapt(value)
    selection = _select(query, value, frame)
    if selection.progress < 1:
        return {"progress": selection.progress}
    rows = selection.positions(
        fields.get("start", 0), fields.get("count", 100), fields.get("descending", False)
    )
    shown = range(len(frame.columns))[fields.get("first_column", 0) :][:MAX_COLUMNS]
    return {
        "height": frame.height,
        "width": len(frame.columns),
        "matches": len(selection),
        "positions": rows.tolist(),
        "columns": [
            {
                **frame.columns[at]._asdict(),
                "name": _shorten(frame.columns[at].name),
                "type": _shorten(frame.columns[at].type),
                "values": [_shorten(text) for text in frame.texts(at, rows)],
            }
            for at in shown
        ],
    }
