"""Displays, results and errors on their way from IPython to the worker."""

from __future__ import annotations

import io
import sys
import tokenize
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from IPython.core.displayhook import DisplayHook
from IPython.core.displaypub import DisplayPublisher

from . import wire
from .channel import Channel
from .prompts import flush_replaced_streams
from .registry import Json

if TYPE_CHECKING:
    from .shell import Shell

MAX_TRACEBACK_ENTRY = 20_000
MAX_TRACEBACK_ENTRIES = 200
_KEPT_RESULT_TEXT = 10_000


def send_bundle(
    channel: Channel, kind: wire.Kind, data: Mapping[str, Any], metadata: object, **more: Any
) -> None:
    if not channel.connected:  # A forked child has only the pipes.
        print(data.get("text/plain", ""))
        return
    flush_replaced_streams()
    data = dict(data)
    members = {"data": data, "metadata": metadata if isinstance(metadata, Mapping) else {}, **more}
    while len(body := wire.encode(members)) > wire.MAX_OUTPUT_BYTES:
        sizes = {name: len(wire.encode(part)) for name, part in data.items()}
        largest = max(sizes, key=sizes.__getitem__, default=None)
        print(
            f"Output left out: {largest or 'its metadata'} takes {sizes.get(largest or '', len(body)) / 1e6:.0f} MB, "
            f"and one display may hold {wire.MAX_OUTPUT_BYTES // 10**6} MB. Save it to a file instead.",
            file=sys.stderr,
        )
        if largest is None or len(data) == 1:
            return
        del data[largest]
    channel.send_frame(kind, body)


def encode_error(error: BaseException, traceback: list[str]) -> bytes:
    """The value stays whole if one event can hold it, since programs carry their answers in exceptions."""
    try:
        text = str(error)
    except Exception as failure:  # The user's own __str__ is broken.
        text = f"<str() of the exception raised {type(failure).__name__}>"
    if len(traceback) > MAX_TRACEBACK_ENTRIES:
        half = MAX_TRACEBACK_ENTRIES // 2
        traceback = [*traceback[:half], f"[... {len(traceback) - 2 * half} more ...]", *traceback[-half:]]
    described: Json = {
        "ename": type(error).__name__[:200],
        "evalue": text,
        "traceback": [shorten(str(entry), MAX_TRACEBACK_ENTRY) for entry in traceback],
    }
    if isinstance(error, SystemExit) and not isinstance(error.code, int | None):
        described["exit_message"] = True  # `evalue` is the same for sys.exit(0) and sys.exit("0").
    kept = len(text)
    while len(body := wire.encode(described)) > wire.MAX_OUTPUT_BYTES and kept > 1:
        kept = max(int(kept * 0.9 * wire.MAX_OUTPUT_BYTES / len(body)), 1)
        described["evalue"] = shorten(text, kept)
    return body


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [... {len(text) - limit} characters left out ...] {text[-limit // 2 :]}"


class Publisher(DisplayPublisher):
    shell: Shell
    on_clear: Callable[[], None]

    def publish(
        self,
        data: Json,
        metadata: Json | None = None,
        source: object = None,
        *,
        transient: Json | None = None,
        update: bool = False,
        **_: object,
    ) -> None:
        if not isinstance(data, Mapping):
            raise TypeError(f"data must be a dict of MIME types, not {type(data).__name__}")
        more: Json = {}
        if transient and transient.get("display_id") is not None:
            more["display_id"] = str(transient["display_id"])
            if update:
                more["update"] = True
        send_bundle(self.shell.channel, wire.Kind.DISPLAY, data, metadata, **more)

    def clear_output(self, wait: bool = False) -> None:
        self.on_clear()
        if self.shell.channel.connected:
            flush_replaced_streams()
            self.shell.channel.send_frame(wire.Kind.CLEAR, wire.encode({"wait": bool(wait)}))


class ResultHook(DisplayHook):
    shell: Shell
    exec_result: Any = None  # Not a trait, since each cell sets it twice.
    showing_result = False

    def quiet(self) -> bool:
        """IPython looks at the history, which misses cells that are run without it."""
        source = self.shell.source
        if ";" not in source:
            return False
        tokens = tokenize.generate_tokens(io.StringIO(source).readline)
        words = [token.string for token in tokens if token.string.strip() and token.type != tokenize.COMMENT]
        return words[-1:] == [";"]

    def start_displayhook(self) -> None:
        self.showing_result = True

    def write_output_prompt(self) -> None:
        """Clients draw their own."""

    def compute_format_data(self, result: object) -> tuple[Json, Json]:
        before = self.shell.shown_error
        data, metadata = super().compute_format_data(result)
        if not data and self.shell.shown_error is not before:
            self.shell.output_error = self.shell.shown_error
        return data, metadata

    def write_format_data(self, format_dict: Json, md_dict: Json | None = None) -> None:
        send_bundle(self.shell.channel, wire.Kind.RESULT, format_dict, md_dict)

    def log_output(self, format_dict: Json) -> None:
        """IPython would keep every bundle, images included, for as long as the session lives."""
        text = format_dict.get("text/plain")
        if isinstance(text, str) and self.shell.history_manager is not None:
            self.shell.history_manager.output_hist_reprs[self.prompt_count] = text[:_KEPT_RESULT_TEXT]

    def finish_displayhook(self) -> None:
        self.showing_result = False
