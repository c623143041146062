"""One user's history, which the worker reads from Redis, and what of each record may go to the endpoint."""

import itertools
import queue
from typing import Any

from .line import Line, Message

Record = dict[str, Any]
_CODE_CHARACTERS, _OUTPUT_CHARACTERS = 700, 300


class HistoryError(Exception):
    pass


def order_of(record_id: str) -> tuple[int, int]:
    """An id is the record's time in milliseconds, and a count within that millisecond."""
    time_ms, _, count = record_id.partition("-")
    return int(time_ms), int(count)


def is_secret_answer(record: Record) -> bool:
    """Only a secret prompt is recorded as answered, and yet without its answer."""
    return record.get("kind") == "prompt" and record.get("outcome") == "answered" and "answer" not in record


def text_to_embed(record: Record, *, may_hold_secret: bool) -> str:
    """Code that knows a secret can print it, or put it in a question, in any encoding. So only the code is safe then."""
    parts = [record.get("code", "")[:_CODE_CHARACTERS]]
    if not may_hold_secret and not record.get("after_secret"):
        parts += [record.get(name, "")[:_OUTPUT_CHARACTERS] for name in ("output", "question", "answer")]
    return "\n".join(filter(None, parts)).strip()


class History:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[Message]] = {}

    def receive(self, message: Message) -> None:
        self._waiting.pop(message["number"]).put(message)

    def after(self, record_id: str | None, limit: int) -> list[Record]:
        """Oldest first."""
        return _records_of(self._ask(record_id, limit, newest_first=False))

    def find(self, record_ids: list[str]) -> list[Record | None]:
        """None for one that is gone."""
        asked = [
            self._ask(f"{time_ms}-{count + 1}", 1, newest_first=True)
            for time_ms, count in map(order_of, record_ids)
        ]
        return [
            next((record for record in _records_of(reply) if record["id"] == record_id), None)
            for record_id, reply in zip(record_ids, asked, strict=True)
        ]

    def _ask(self, after: str | None, limit: int, *, newest_first: bool) -> "queue.SimpleQueue[Message]":
        number = next(self._numbers)
        reply = self._waiting[number] = queue.SimpleQueue()
        self._line.send("history", number=number, after=after, limit=limit, newest_first=newest_first)
        return reply


def _records_of(reply: "queue.SimpleQueue[Message]") -> list[Record]:
    message = reply.get()
    if "failure" in message:
        raise HistoryError(message["failure"])
    records: list[Record] = message["records"]
    return records
