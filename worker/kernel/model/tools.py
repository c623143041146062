"""A sub-agent's tools. The worker passes each call to the gateways, and one runs it: see gateway/doors/subagent."""

import contextlib
import json
import queue
import secrets
import time
from collections.abc import Callable
from typing import Any

from .. import wire
from .line import Line, Message

_PING_S = 1.0
_UNFINISHED = ("queued", "running", "waiting")
_LOST = "The gateway stopped during this call. It may have taken effect: check before you repeat it."


class ToolsError(Exception):
    """The sub-agent cannot go on. `code` is one of the protocol's."""

    def __init__(self, text: str, code: str) -> None:
        super().__init__(text)
        self.code = code


class Tools:
    def __init__(self, line: Line, patience_s: float) -> None:
        self._line, self._patience_s = line, patience_s
        self._replies: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def receive(self, message: Message) -> None:
        self._replies.put(message)

    def describe(self) -> list[dict[str, Any]]:
        """As a chat request lists them."""
        listing = self._ask(_new_id(), {}) or self._ask(_new_id(), {})
        if not listing:
            raise ToolsError("No gateway answered the sub-agent.", "unavailable")
        functions = []
        for tool in listing["tools"]:
            schema = {"properties": {}} | tool["inputSchema"]
            function = {"name": tool["name"], "description": tool["description"], "parameters": schema}
            functions.append({"type": "function", "function": function})
        return functions

    def call(self, name: str, arguments: dict[str, Any], tell: Callable[[str], None]) -> Message:
        """{text, is_error}. It waits for the call's end, so that the model spends no steps on waiting."""
        call_id, told = _new_id(), None
        result = self._ask(call_id, {"name": name, "arguments": arguments})
        if not result and name == "execute_code":
            result = {"status": "running", "execution": call_id}
        while result and result.get("status") in _UNFINISHED and _is_awaited(name, arguments, result):
            if result["status"] == "waiting" and (place := result.get("notebook_url", "")) != told:
                tell(f"It waits for a person's approval. {place}".strip())
                told = place
            which = {
                "session": result.get("session"),
                "execution": result.get("execution", result.get("job")),
            }
            result = self._ask(_new_id(), {"name": "wait", "arguments": which}) or result
        return result or {"text": _LOST, "is_error": True}

    def _ask(self, call_id: str, request: Message) -> Message | None:
        """
        None if its gateway stopped or fell silent. Signals can be lost, so the request is repeated until a gateway has
        taken it; only one ever does. From then on, that one is asked whether it is still there.
        """
        text: str | None = wire.encode(request).decode()
        silent_pings = 0
        while silent_pings * _PING_S < self._patience_s:
            self._line.send("tool", call=call_id, request=text)
            silent_pings += 1
            next_ping = time.monotonic() + _PING_S
            with contextlib.suppress(queue.Empty):
                while True:
                    reply = self._replies.get(timeout=max(0, next_ping - time.monotonic()))
                    if reply["call"] != call_id:
                        continue
                    if "refusal" in reply:
                        raise ToolsError(reply["refusal"], reply["code"])
                    if "outcome" in reply:
                        outcome: Message | None = json.loads(reply["outcome"])
                        return outcome
                    text, silent_pings = None, 0
        return None


def _new_id() -> str:
    return secrets.token_hex(8)


def _is_awaited(name: str, arguments: dict[str, Any], result: Message) -> bool:
    """Not a command that was meant to go on running, though its approval is."""
    is_left_running = name in ("jobs", "wait") or (name == "exec" and arguments.get("background") is True)
    has_id = "execution" in result or "job" in result
    return has_id and (result["status"] == "waiting" or not is_left_running)
