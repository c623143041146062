"""Jupyter's comms, which carry ipywidgets. They are set up when a library imports the `comm` package."""

import base64
import sys
from types import SimpleNamespace
from typing import Any

from . import wire
from .channel import Channel
from .imports import when_imported
from .registry import Json, Query, handler


class Comms:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.parent: Json = {}  # The Jupyter request being served. Output widgets capture by its id.

    def is_for_notebook(self) -> bool:
        """Whether the latest request came from kernelgate's own page."""
        return self.parent.get("notebook") is True

    def install(self) -> None:
        when_imported("comm", self._adapt)

    def _adapt(self, package: Any) -> None:
        if not hasattr(package, "create_comm"):  # A module of the user's, with the same name.
            return
        publish = self._publish

        class Comm(package.base_comm.BaseComm):  # type: ignore[misc]
            kernel = SimpleNamespace(get_parent=lambda *_: self.parent)

            def publish_msg(self, msg_type: str, **parts: Any) -> None:
                publish(msg_type, self.comm_id, **parts)

            def __reduce__(self) -> str:
                raise TypeError("a widget lasts only as long as its kernel")

        package.create_comm = Comm

    def _publish(
        self,
        action: str,
        comm_id: str,
        data: Any = None,
        metadata: Any = None,
        buffers: Any = None,
        **keys: Any,
    ) -> None:
        if not self._channel.connected:
            return
        binary = [bytes(buffer) for buffer in buffers or ()]
        if len(binary) > wire.MAX_COMM_BUFFERS:
            raise ValueError(f"a comm message may hold at most {wire.MAX_COMM_BUFFERS:,} buffers")
        body = wire.encode(
            {
                "action": action,
                "content": {**keys, "comm_id": comm_id, "data": data or {}},
                "metadata": dict(metadata or {}),
                "buffers": binary,
            }
        )
        if len(body) > wire.MAX_OUTPUT_BYTES:
            raise ValueError(f"a comm message may hold at most {wire.MAX_OUTPUT_BYTES // 10**6} MB")
        self._channel.send_frame(wire.Kind.COMM, body)

    def receive(self, message: Json) -> None:
        action, content = message["action"], message["content"]
        if action not in ("comm_open", "comm_msg", "comm_close"):
            raise ValueError(f"unknown comm action {action!r}")
        if manager := _manager():
            buffers = [memoryview(base64.b64decode(text)) for text in message.get("buffers", ())]
            parts = {"content": content, "metadata": message.get("metadata", {}), "buffers": buffers}
            getattr(manager, action)(None, None, {"header": self.parent.get("header", {}), **parts})
        elif action == "comm_open":
            self._publish("comm_close", content["comm_id"])


def _manager() -> Any:
    get_manager = getattr(sys.modules.get("comm"), "get_comm_manager", None)
    return get_manager() if get_manager else None


@handler("comm_info")
def comm_info(query: Query) -> Json:
    manager, target = _manager(), query.fields.get("target_name")
    comms = manager.comms.items() if manager else ()
    return {
        "comms": {
            key: {"target_name": comm.target_name}
            for key, comm in comms
            if target in (None, comm.target_name)
        }
    }
