"""IPython's tracebacks, with the standard library's for what IPython shows wrongly, slowly or not at all."""

import contextlib
import re
import traceback
from types import TracebackType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell
from stack_data.core import Line

_MAX_RICH_FRAMES = 100  # IPython takes seconds over a runaway recursion.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def install() -> None:
    """stack_data colours a function up to its last token, and so drops a comment on its last line."""
    render_line = Line.render

    def render_whole_line(line: Any, *args: Any, **kwargs: Any) -> str:
        rendered: str = render_line(line, *args, **kwargs)
        shown, text = _COLOUR.sub("", rendered).strip(), line.text.strip()
        missing = text[len(shown) :] if shown and text.startswith(shown) else ""
        return rendered.rstrip("\n") + missing if missing else rendered

    Line.render = render_whole_line  # type: ignore[method-assign, assignment]


def render(
    shell: InteractiveShell,
    error: Any,
    frames: TracebackType | None,
    offset: int,
    exception_only: bool,
    was_running: bool,
) -> list[str]:
    kind, (frames, depth) = type(error), _without_our_frames(frames)
    try:
        if hasattr(error, "_render_traceback_"):
            return list(error._render_traceback_() or [])
        if exception_only or isinstance(error, (SystemExit, UsageError)):
            return list(shell.InteractiveTB.get_exception_only(kind, error))
        if isinstance(error, SyntaxError):
            entries: Any = traceback.extract_tb(frames) if was_running else []
            return list(shell.SyntaxTB.structured_traceback(kind, error, entries))
        if depth <= _MAX_RICH_FRAMES and not _holds_group(error):
            return list(shell.InteractiveTB.structured_traceback(kind, error, frames, tb_offset=offset))
    except Exception:  # Formatting runs the user's __str__ and __repr__.
        return _plain(error, frames)
    return _plain(error, frames)


def _plain(error: BaseException, frames: TracebackType | None) -> list[str]:
    try:
        entries = traceback.format_exception(type(error), error, frames)
    except Exception:  # It asks for attributes, and the user's __getattr__ may raise anything.
        entries = ["Traceback (most recent call last):", *traceback.format_tb(frames), type(error).__name__]
        with contextlib.suppress(Exception):
            entries[-1] += f": {error}"
    return [entry.rstrip("\n") for entry in entries]


def _without_our_frames(frames: TracebackType | None) -> tuple[TracebackType | None, int]:
    kept = []
    while frames is not None:
        if str(frames.tb_frame.f_globals.get("__package__")).partition(".")[0] != __package__:
            kept.append(frames)
        frames = frames.tb_next
    for entry in reversed(kept):
        frames = TracebackType(frames, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return frames, len(kept)


def _holds_group(error: BaseException | None) -> bool:
    """IPython's formatter leaves out the members of an ExceptionGroup."""
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(getattr(error, "exceptions", None), tuple):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False
