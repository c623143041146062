"""Puts what is shown inside `with output:` into that Output widget.

Jupyter leaves this to the browser, which sends the result back. Done here, it also holds with no page open,
with several, or with one that may only watch.
"""

import json
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from .. import wire
from ..channel import Channel
from ..registry import Json
from ..streams import TextStream

MAX_OUTPUTS = 500
MAX_CHARACTERS = 400_000
_DROPPED = "[Earlier output was dropped: an Output widget keeps only its latest.]\n"
_OUTPUT_TYPES = {wire.Kind.DISPLAY: "display_data", wire.Kind.ERROR: "error"}


class _Entered(threading.local):
    def __init__(self) -> None:
        self.widgets: list[Any] = []  # None for one that another kind of client entered.


class Capture:
    def __init__(
        self, channel: Channel, streams: Sequence[TextStream], is_for_notebook: Callable[[], bool]
    ) -> None:
        self._channel = channel
        self._streams = streams
        self._is_for_notebook = is_for_notebook
        self._entered = _Entered()
        self._is_diverting = False
        self._clear_before_next: weakref.WeakSet[Any] = weakref.WeakSet()
        self._displays: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()

    def adapt(self, module: Any) -> None:
        enter, leave = module.Output.__enter__, module.Output.__exit__

        def enter_and_capture(widget: Any) -> Any:
            result = enter(widget)
            self._begin(widget if self._is_for_notebook() else None)
            return result

        def leave_and_release(widget: Any, *error: Any) -> Any:
            try:
                return leave(widget, *error)  # It shows the traceback, which belongs in the widget.
            finally:
                del self._entered.widgets[-1:]

        module.Output.__enter__, module.Output.__exit__ = enter_and_capture, leave_and_release

    def _begin(self, widget: Any) -> None:
        if widget is not None:
            for stream in self._streams:
                stream.end_cell()  # After a flood, `print` would go past `write`.
                if not self._is_diverting:
                    self._divert_text(stream)
            if not self._is_diverting:
                self._divert_frames()
            self._is_diverting = True
        self._entered.widgets.append(widget)

    def _target(self) -> Any:
        widgets = self._entered.widgets
        return widgets[-1] if widgets and self._channel.connected else None

    def _divert_text(self, stream: TextStream) -> None:
        write, name = stream.write, stream.name.strip("<>")

        def divert(text: str) -> int:
            widget = self._target()
            if widget is None or not isinstance(text, str):
                return write(text)
            if text:
                self._add(widget, {"output_type": "stream", "name": name, "text": text})
            return len(text)

        vars(stream)["write"] = divert

    def _divert_frames(self) -> None:
        send = self._channel.send_frame

        def divert(kind: wire.Kind, body: bytes, fd: int | None = None) -> None:
            is_output = kind in _OUTPUT_TYPES or kind == wire.Kind.CLEAR
            may_take = is_output and (self._target() is not None or self._displays)
            if not (may_take and self._take(kind, json.loads(body))):
                send(kind, body, fd)

        vars(self._channel)["send_frame"] = divert

    def _take(self, kind: wire.Kind, members: Json) -> bool:
        display_id = members.pop("display_id", None)
        if members.pop("update", False):
            self._update(display_id, members)
            return False  # A cell may show that display too.
        widget = self._target()
        if widget is None:
            return False
        if kind != wire.Kind.CLEAR:
            if display_id is not None:
                members["transient"] = {"display_id": display_id}
                self._displays[display_id] = widget
            self._add(widget, {"output_type": _OUTPUT_TYPES[kind], **members})
        elif members["wait"]:
            self._clear_before_next.add(widget)
        else:
            widget.outputs = ()
        return True

    def _update(self, display_id: str, members: Json) -> None:
        if (widget := self._displays.get(display_id)) is not None:
            mark = {"display_id": display_id}
            widget.outputs = [
                output | members if output.get("transient") == mark else output for output in widget.outputs
            ]

    def _add(self, widget: Any, output: Json) -> None:
        if widget in self._clear_before_next:
            self._clear_before_next.discard(widget)
            widget.outputs = (output,)
            return
        outputs = _appended(widget.outputs, output)
        last = outputs[-1]
        if len(last.get("text", "")) > MAX_CHARACTERS:
            widget.outputs = (*outputs[:-1], last | {"text": _DROPPED + last["text"][-MAX_CHARACTERS // 2 :]})
        elif len(outputs) > MAX_OUTPUTS:
            note = {"output_type": "stream", "name": "stderr", "text": _DROPPED}
            widget.outputs = (note, *outputs[-MAX_OUTPUTS // 2 :])
        else:
            # Setting the trait would send every earlier output again.
            widget._trait_values["outputs"] = outputs
            widget.send({"kernelgate_append": output})


def _appended(outputs: Sequence[Json], output: Json) -> tuple[Json, ...]:
    """The page does the same, in model/widgets.ts."""
    if outputs and "text" in output and outputs[-1].get("name") == output["name"]:
        return (*outputs[:-1], output | {"text": outputs[-1]["text"] + output["text"]})
    return (*outputs, output)
