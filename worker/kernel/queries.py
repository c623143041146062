"""What editors ask between cells: completion, help, the variables and the history."""

import contextlib
import fnmatch
import platform
import reprlib
import signal
import sys
from collections.abc import Iterator, Sized
from types import FrameType, ModuleType
from typing import Any

import IPython
from IPython.core import completer
from IPython.core.completer import provisionalcompleter, rectify_completions
from IPython.utils.tokenutil import token_at_cursor

from . import secret_answers
from .cursor import ends_in_plain_string, find_method
from .outputs import shorten
from .registry import Json, Query, handler

MAX_MATCHES = 1000
MAX_VARIABLES = 5000
MAX_HELP_CHARACTERS = 1_000_000
PREVIEW_CHARACTERS = 120
_PREVIEW_LIMIT_S = 0.5
_NAME_TYPES = {"param", "variable", "keyword", "magic", "attribute"}

completer.MATCHES_LIMIT = sys.maxsize  # IPython would cut the list before we could count it.


class _TooSlow(BaseException):
    """Not an Exception, so that the code being stopped does not swallow it."""


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """One slow __repr__ must not hold up the whole list."""

    def expire(number: int, frame: FrameType | None) -> None:
        raise _TooSlow

    previous_timer = signal.setitimer(signal.ITIMER_REAL, 0)
    previous_handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if previous_handler is None else previous_handler)
        signal.setitimer(signal.ITIMER_REAL, *previous_timer)


def _count_left_out(items: Sized, limit: int) -> Json:
    return {"more": len(items) - limit} if len(items) > limit else {}


def _code_and_cursor(query: Query) -> tuple[str, int]:
    code = query.fields["code"]
    return code, min(query.fields.get("cursor", len(code)), len(code))


@handler("complete")
def complete(query: Query) -> Json:
    code, cursor = _code_and_cursor(query)
    with provisionalcompleter():
        found = list(rectify_completions(code, query.shell.Completer.completions(code, cursor)))
    found = [
        match for match in found if match.type != "dict key" or secret_answers.mask(match.text) == match.text
    ]
    if ends_in_plain_string(code[:cursor]):
        found = [match for match in found if match.type not in _NAME_TYPES]
    return {
        "matches": [match.text for match in found[:MAX_MATCHES]],
        "types": [match.type or "" for match in found[:MAX_MATCHES]],
        **_count_left_out(found, MAX_MATCHES),
        "start": found[0].start if found else cursor,
        "end": found[0].end if found else cursor,
    }


@handler("inspect")
def inspect(query: Query) -> Json:
    code, cursor = _code_and_cursor(query)
    detail_level = query.fields.get("detail_level", 0)
    try:
        if method := find_method(code, cursor, query.shell.user_ns):
            data = query.shell.inspector._get_info(method[1], method[0], detail_level=detail_level)
        else:
            data = query.shell.object_inspect_mime(token_at_cursor(code, cursor), detail_level)
    except (KeyError, SyntaxError):
        return {"found": False, "data": {}}
    return {
        "found": True,
        "data": {"text/plain": secret_answers.mask(shorten(data["text/plain"], MAX_HELP_CHARACTERS))},
    }


class _Preview(reprlib.Repr):
    def repr_bytes(self, value: bytes, level: int) -> str:
        return repr(value[:PREVIEW_CHARACTERS])

    repr_bytearray = repr_bytes

    def repr_DataFrame(self, frame: Any, level: int) -> str:
        return "columns: " + ", ".join(map(str, frame.columns[:40]))


_PREVIEW = _Preview()
_PREVIEW.maxstring = _PREVIEW.maxother = PREVIEW_CHARACTERS
_PREVIEW.maxlevel = 3


@handler("variables")
def variables(query: Query) -> Json:
    hidden = query.shell.user_ns_hidden
    found = {
        name: value
        for name, value in list(query.shell.user_ns.items())
        if isinstance(name, str)
        and not name.startswith("_")
        and not issubclass(type(value), ModuleType)
        and not (name in hidden and hidden[name] is value)
    }
    described = [_describe(name, found[name]) for name in sorted(found)[:MAX_VARIABLES]]
    return {"variables": described, **_count_left_out(found, MAX_VARIABLES)}


def _describe(name: str, value: Any) -> Json:
    variable: Json = {"name": name, "type": type(value).__name__, "size": 0}
    try:
        with _time_limit(_PREVIEW_LIMIT_S):
            variable.update(_measure(value))
            shown = _PREVIEW.repr(value)
        preview = secret_answers.mask(shown)
        if preview != shown and isinstance(value, (str, bytes)):  # Its length would give away the secret's.
            variable = {"name": name, "type": variable["type"], "size": 0}
        preview = " ".join(preview.split())
    except _TooSlow:
        preview = "<too slow to show>"
    except Exception as error:  # One object's broken methods must not hide the others.
        preview = f"<raised {type(error).__name__}>"
    if len(preview) > PREVIEW_CHARACTERS:
        preview = preview[: PREVIEW_CHARACTERS - 3] + "..."
    return {**variable, "preview": preview}


def _measure(value: Any) -> Json:
    """`size` is in bytes, not counting the objects that a container refers to."""
    kind = type(value)
    if hasattr(kind, "memory_usage") and hasattr(kind, "columns"):
        size = int(value.memory_usage().sum())
    else:
        size = int(value.nbytes) if hasattr(kind, "nbytes") else sys.getsizeof(value)
    if hasattr(kind, "shape") and isinstance(value.shape, tuple):
        return {"size": size, "shape": list(value.shape)}
    if isinstance(value, (str, bytes, list, tuple, dict, set, frozenset)):
        return {"size": size, "shape": [len(value)]}
    return {"size": size}


@handler("is_complete")
def is_complete(query: Query) -> Json:
    status, indent = query.shell.input_transformer_manager.check_complete(query.fields["code"])
    return {"status": status, **({"indent": " " * (indent or 0)} if status == "incomplete" else {})}


@handler("history")
def history(query: Query) -> Json:
    """As in Jupyter's history_request. A kernel knows only its own cells, and calls them session 1."""
    fields, manager = query.fields, query.shell.history_manager
    assert manager is not None
    inputs = manager.input_hist_raw if fields.get("raw", True) else manager.input_hist_parsed
    cells = [(line, code) for line, code in enumerate(inputs) if code]
    access = fields.get("hist_access_type", "tail")
    if access == "range":
        start, stop = fields.get("start", 0), fields.get("stop") or len(inputs)
        cells = [
            cell for cell in cells if start <= cell[0] < stop and fields.get("history_session", 0) in (0, 1)
        ]
    elif access == "search":
        cells = [cell for cell in cells if fnmatch.fnmatchcase(cell[1], fields.get("pattern", "*"))]
        if fields.get("unique"):
            cells = sorted({code: (line, code) for line, code in cells}.values())
    if access != "range" and "n" in fields:
        cells = cells[max(len(cells) - fields["n"], 0) :]
    results = manager.output_hist_reprs if fields.get("output") else None
    return {
        "history": [[1, line, code if results is None else [code, results.get(line)]] for line, code in cells]
    }


@handler("kernel_info")
def kernel_info(query: Query) -> Json:
    return {"python": platform.python_version(), "ipython": IPython.__version__}
