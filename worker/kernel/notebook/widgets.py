"""The present state of widgets, for a page that missed their comm messages.

Jupyter's own way to ask is a comm message, which a watcher may not send and which would wake a paused session.
"""

import re
import sys
from collections.abc import Iterator
from typing import Any

from ..registry import Json, Query, handler

_REFERENCE = re.compile(r"IPY_MODEL_(.+)")
_VIEW_TYPE = "application/vnd.jupyter.widget-view+json"
_LINKS = ("LinkModel", "DirectionalLinkModel")


def hide_passwords(module: Any) -> None:
    """What a widget is sent, it repeats to every client, and so to the session's log."""
    module.Password._value_metadata = {"echo_update": False}


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if match := _REFERENCE.match(value):
            yield match[1]
    elif isinstance(value, dict):
        if isinstance(view := value.get(_VIEW_TYPE), dict):
            yield str(view.get("model_id"))
        for item in value.values():
            yield from _references(item)
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _references(item)


@handler("widgets")
def widgets(query: Query) -> Json:
    """Those asked for, and those that they refer to. Nothing refers to a `jslink`, so all of those come too."""
    module = sys.modules.get("ipywidgets.widgets.widget")
    live = dict(getattr(module, "_instances", {}))
    wanted = [*query.fields["models"], *(key for key, widget in live.items() if widget._model_name in _LINKS)]
    models: Json = {}
    while module and wanted:
        key = wanted.pop()
        if key in live and key not in models:
            state, paths, buffers = module._remove_buffers(live[key].get_state())
            if state["_model_name"] == "PasswordModel":
                del state["value"]
            models[key] = {"state": state, "buffer_paths": paths, "buffers": buffers}
            wanted += _references(state)
    return {"models": models}
